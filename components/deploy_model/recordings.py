"""Requests made from a bundle's recorded calls."""

from dataclasses import replace
from typing import Any

from opship.answers import read_example
from opship.bundle import DEFAULT_SIGNATURE, Bundle, Signature
from opship.images.serving.client import request_body


def example_request(bundle: Bundle, name: str = "") -> dict[str, Any] | None:
    """The first recorded input of a signature, by default the main one. None when it has no recording."""
    signatures = bundle.manifest.signatures
    name = name or main_signature(bundle)
    signature = signatures[name]
    if not signature.recording:
        return None
    inputs = read_example(bundle.path / signature.recording.file).inputs
    if signature.rows_independent:
        inputs = {key: value[:1] for key, value in inputs.items()}
    named = {} if name == DEFAULT_SIGNATURE else {"signature_name": name}
    return named | request_body(signature, inputs)


def main_signature(bundle: Bundle) -> str:
    signatures = bundle.manifest.signatures
    return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in signatures else next(iter(signatures))


def safe_to_replay(bundle: Bundle) -> Bundle:
    """The recordings that can be put to a server which is taking real traffic and will go on to serve.

    A call that changes state would spoil that server. And since real traffic may make such calls, the other
    signatures' values may rightly have moved, so they are held to their dtypes and shapes alone.
    """
    signatures = bundle.manifest.signatures
    if not any(signature.changes_state for signature in signatures.values()):
        return bundle
    loosened = {name: _loosened(signature) for name, signature in signatures.items()}
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"signatures": loosened}))


def _loosened(signature: Signature) -> Signature:
    kept = None if signature.changes_state else signature.recording
    return signature.model_copy(update={"recording": kept and kept.model_copy(update={"tolerances": {}})})
