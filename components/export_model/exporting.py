"""The export step: from wherever the SavedModel and its libraries are stored, to wherever the bundle goes."""

from pathlib import Path

from opship import storage
from opship.answers import read_example
from opship.bundle import BundleManifest, Provenance, Training
from opship.components.export_model.bundling import make_bundle
from opship.library import open_libraries


def export(
    model: str,
    libraries: str,
    destination: str,
    scratch: Path,
    *,
    inputs_digest: str,
    examples: str = "",
    include_sources: bool = True,
    include_examples: bool = True,
) -> str:
    """Return the bundle's digest."""
    saved_model = storage.fetch(model, scratch / "model")
    bundle = make_bundle(
        saved_model,
        scratch / "bundle",
        libraries=open_libraries(storage.fetch(libraries, scratch / "libraries")) if libraries else (),
        examples=read_example(storage.fetch(examples, scratch / "examples")) if examples else None,
        provenance=Provenance(
            origin="trained" if Training.is_in(saved_model) else "bundled", inputs_digest=inputs_digest
        ),
        include_sources=include_sources,
        include_examples=include_examples,
    )
    storage.publish(bundle.path, destination, last=BundleManifest.FILE)
    return bundle.digest
