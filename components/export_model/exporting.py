"""Make a bundle from a SavedModel and libraries, wherever they are stored."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from opship import storage
from opship.answers import read_example
from opship.bundle import Bundle, BundleManifest, Provenance, Training
from opship.child import Child
from opship.components.export_model.bundling import make_bundle
from opship.kernels.toolchain import adopt
from opship.library import Library, open_libraries


def bundle_from(
    model: str,
    libraries: Sequence[str],
    destination: Path,
    *,
    inputs_digest: str = "",
    examples: str = "",
    include_sources: bool = True,
    include_examples: bool = True,
) -> Bundle:
    with Child(preload=["opship.bare_tensorflow"]) as child, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        saved_model = storage.fetch(model, scratch / "model")
        origin = "trained" if Training.is_in(saved_model) else "bundled"
        return make_bundle(
            saved_model,
            destination,
            libraries=fetch_libraries(libraries, scratch / "libraries"),
            examples=read_example(storage.fetch(examples, scratch / "examples")) if examples else None,
            provenance=Provenance.model_validate({"origin": origin, "inputs_digest": inputs_digest}),
            include_sources=include_sources,
            include_examples=include_examples,
            child=child,
        )


def publish_bundle(bundle: Bundle, destination: str) -> None:
    storage.publish(bundle.path, destination, last=BundleManifest.FILE)


def fetch_libraries(locations: Sequence[str], into: Path) -> list[Library]:
    """Each location is an op library, a set of them or a bare .so. An empty one is passed over."""
    libraries: list[Library] = []
    for number, location in enumerate(filter(None, locations)):
        path = storage.fetch(location, into / str(number))
        libraries += [adopt(path, into / f"{number}-adopted")] if path.is_file() else open_libraries(path)
    return libraries
