"""Digests of a run's inputs, by content."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

import opship.kernels
from opship import storage, tf1, training
from opship.bundle import BundleManifest
from opship.components.fingerprint.environment import environment_digest
from opship.digests import bytes_digest, pin, value_digest


class Digests(NamedTuple):
    kernels_digest: str
    trainer_digest: str
    data_digest: str
    eval_data_digest: str
    graph_digest: str
    bundle_digest: str
    inputs_digest: str


def take_fingerprints(
    settings: Mapping[str, object],
    *,
    kernels: str = "",
    kernel_options: str = "{}",
    trainer: str = "",
    data: str = "",
    eval_data: str = "",
    graph: str = "",
    examples: str = "",
    model: str = "",
    bundle: str = "",
    pipeline_root: str = "",
    **other_locations: str,
) -> Digests:
    """`settings` count by value. The rest count by content: where an input is stored counts for nothing."""
    environment = environment_digest()
    contents = {
        "kernels": opship.kernels.kernels_digest(kernels, kernel_options),
        "trainer": trainer
        and training.trainer_digest(trainer, [data, eval_data], for_script=bool(settings.get("command"))),
        "data": data and training.data_digest(data),
        "graph": graph and tf1.graph_digest(graph, examples),
        "model": model and storage.digest(model),
    }
    eval_content = eval_data and training.data_digest(eval_data)
    if settings.get("command") and eval_data:  # A script is given them, and may stop early by them.
        contents["trainer"] = pin(contents["trainer"], eval_content)
    others = {name: storage.digest(location) for name, location in other_locations.items() if location}
    # New evaluation rows make no new model, but having any changes which rows are trained on.
    made_from = [contents, others, dict(settings), bool(eval_data), environment]
    key = value_digest([environment, others, _cache_epoch(pipeline_root)])
    return Digests(
        kernels_digest=pin(contents["kernels"], key),
        trainer_digest=pin(contents["trainer"], key),
        data_digest=pin(contents["data"], key),
        eval_data_digest=eval_data and pin(eval_content, key),
        graph_digest=pin(contents["graph"], key),
        bundle_digest=bundle and bytes_digest(storage.read_bytes(storage.join(bundle, BundleManifest.FILE))),
        inputs_digest=value_digest(made_from),
    )


def _cache_epoch(pipeline_root: str) -> str:
    """Vertex AI's cache outlives the artifacts that it points at. This marker is older than all that were made under
    it, so whatever expires them takes it first, and the new marker makes new cache keys.
    """
    if not storage.is_remote(pipeline_root):
        return ""
    marker = storage.join(pipeline_root, "cache-epoch")
    if not storage.exists(marker):
        storage.write_bytes(marker, secrets.token_hex(8).encode())
    return storage.read_bytes(marker).decode()
