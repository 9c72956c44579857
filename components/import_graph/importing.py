"""Import a model from any location. TensorFlow runs in a child, so a graph that crashes it is a report."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from opship import storage
from opship.bundle import BundleManifest
from opship.child import Child
from opship.components.import_graph.inputs import check_unchanged, fetch_graph
from opship.components.import_graph.locating import locate
from opship.components.import_graph.request import Request
from opship.errors import UsageError
from opship.files import check_replaceable

_CONVERSION = "opship.components.import_graph.conversion"


def import_model(
    location: str,
    destination: str,
    request: Request,
    *,
    libraries: Sequence[str] = (),
    examples: str = "",
    digest: str = "",
    inputs_digest: str = "",
) -> dict[str, Any]:
    """Write a bundle at `destination` and return the report. A failure leaves nothing there."""
    if not location:
        raise UsageError("No model was given: expected a local path or a gs:// URI.", fix="Set `graph`.")
    remote = storage.is_remote(destination)
    if not remote:
        _check_destination(Path(destination), location)
    with TemporaryDirectory(prefix="opship-import-") as folder, Child(preload=[_CONVERSION]) as child:
        scratch = Path(folder)
        source = locate(fetch_graph(location, scratch / "model"), scratch)
        bundle = scratch / "bundle" if remote else Path(destination)
        arguments = {
            "source": source.as_json(),
            "request": request.model_dump(),
            "libraries": [storage.fetch(path, scratch / f"library-{i}") for i, path in enumerate(libraries)],
            "examples": storage.fetch(examples, scratch / "examples") if examples else "",
            "inputs_digest": inputs_digest,
            "scratch": scratch,
            "destination": bundle,
        }
        if digest:
            check_unchanged(location, examples, digest)
        report: dict[str, Any] = child.call(f"{_CONVERSION}:convert_in_child", arguments, doing=f"importing {location}")
        if "usage_error" in report:
            raise UsageError(report["usage_error"], fix=report["fix"])
        if remote:
            storage.publish(bundle, destination, last=BundleManifest.FILE)
    return {"bundle": destination, **report}


def _check_destination(destination: Path, location: str) -> None:
    check_replaceable(destination, BundleManifest.FILE)
    if not storage.is_remote(location) and Path(location).resolve().is_relative_to(destination.resolve()):
        raise UsageError(f"Writing to {destination} would replace {location}.", fix="Choose another folder.")
