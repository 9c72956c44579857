"""Turn a SavedModel into a bundle."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from opship.core import progress, storage
from opship.core.digests import file_digest, folder_digests
from opship.core.errors import OpshipError
from opship.core.formats.answers import ANY_SIGNATURE, Example, read_example, read_examples, write_example
from opship.core.formats.bundle import (
    ADAPTED_FILE,
    COLUMNS_FILE,
    EXAMPLES_FILE,
    EXTRAS,
    HISTORY_FILE,
    LEARNED_ROWS_FILE,
    METRICS_FILE,
    PROVEN_FILE,
    WEIGHTS_FILE,
    Bundle,
    BundleManifest,
    Provenance,
    Training,
    is_saved_model,
)
from opship.core.formats.library import Library, open_libraries, open_library
from opship.core.formats.made_from import MadeFrom
from opship.core.processes.child import Child
from opship.core.storage.files import is_inside, is_large, link_or_copy, staged_folder, write_atomically
from opship.core.storage.temporary import temporary_folder
from opship.export.request import BundleRequest
from opship.kernels.toolchain import adopt

_SAVED_MODEL_PARTS = ("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb")
_SAVED_MODEL_FOLDERS = ("variables", "assets", "assets.extra")
_FROM_TRAINING = (WEIGHTS_FILE, HISTORY_FILE, COLUMNS_FILE, ADAPTED_FILE, LEARNED_ROWS_FILE, METRICS_FILE)


def make_bundle(
    saved_model: Path,
    destination: Path,
    *,
    libraries: Sequence[Library] = (),
    packages: Sequence[str] = (),
    examples: Example | Mapping[str, Example] | None = None,
    provenance: Provenance | None = None,
    sources: dict[str, dict[str, dict[str, str]]] | None = None,
    unproven: str | None = None,
    child: Child | None = None,
    link: bool = False,
    **options: Any,
) -> Bundle:
    """Copy a SavedModel with the libraries that it uses, prove it in a fresh process, and record its answers.

    `examples` are by signature name, or one for every signature that it fits. Their outputs, where given, are what
    the first call after loading must answer. `sources` gives imported tensors' original names,
    as {signature: {"inputs" or "outputs": {key: name}}}. `child` is a process that the caller started early.
    With `link`, large files are linked, so the SavedModel must be opship's own.
    `options` are those of ExportParameters.
    """
    _check_places(saved_model, destination)
    training = Training.read(saved_model) if Training.is_in(saved_model) else None
    if BundleManifest.is_in(saved_model):
        earlier = BundleManifest.read(saved_model)
        training = earlier.training
        libraries = libraries or [open_library(saved_model / library.path) for library in earlier.libraries]
    if examples is None:
        examples = read_examples(saved_model / EXAMPLES_FILE)
    with (
        nullcontext(child) if child else Child(preload=["opship.core.loaders.bare_tensorflow"]) as process,
        staged_folder(destination, marker=BundleManifest.FILE) as draft,
        temporary_folder() as scratch,
        progress.task("Checking the model in a fresh process"),
    ):
        _copy_saved_model(saved_model, draft, link=link)
        request = BundleRequest(
            folder=draft,
            libraries=[library.path for library in libraries],
            packages=list(packages),
            examples=_write_examples(examples, scratch),
            proven=(saved_model / PROVEN_FILE).is_file(),
            sources=sources or {},
            **options,
        )
        drafted = process.call(
            "opship.export.assembler:assemble", request.model_dump(), doing="running the saved model"
        )
        drafted["training"] = training
        drafted["provenance"] = provenance or Provenance(origin="trained" if training else "bundled")
        drafted["unproven"] = unproven or drafted["unproven"]
        sealed = seal(draft, BundleManifest.model_validate(drafted))
    return Bundle(destination.resolve(), sealed.manifest, sealed.digest)


def seal(folder: Path, manifest: BundleManifest) -> Bundle:
    """List every file of `folder` in the manifest, and write that last."""
    (folder / BundleManifest.FILE).unlink(missing_ok=True)
    manifest = manifest.model_copy(update={"files": folder_digests(folder)})
    manifest.write(folder)
    return Bundle(folder.resolve(), manifest, file_digest(folder / BundleManifest.FILE))


def _check_places(saved_model: Path, destination: Path) -> None:
    if not is_saved_model(saved_model):
        found = "has no saved_model.pb" if saved_model.is_dir() else "is not a folder"
        raise OpshipError(
            f"{saved_model} is not a SavedModel: it {found}.",
            fix="Write one with Keras's model.export or tf.saved_model.save. For a TF1 graph use `opship import`.",
        )
    source, target = saved_model.resolve(), destination.resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise OpshipError(f"The bundle {destination} and its SavedModel overlap.", fix="Choose a folder beside it.")


def _copy_saved_model(source: Path, draft: Path, *, link: bool) -> None:
    """Copy what TensorFlow reads, with symbolic links as files: Cloud Storage has no links."""

    def copy(file: str | Path, target: str | Path) -> None:
        may_link = link and is_large(Path(file)) and is_inside(Path(file), source)
        (link_or_copy if may_link else shutil.copyfile)(Path(file), Path(target))

    def extras(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) == source / EXTRAS]

    for name in _SAVED_MODEL_FOLDERS:
        if (source / name).is_dir():
            shutil.copytree(source / name, draft / name, copy_function=copy, ignore=extras)
    for folder in (path for path in draft.rglob("*") if path.is_dir()):
        folder.chmod(0o755)
    (draft / EXTRAS).mkdir(parents=True)
    for name in (*_SAVED_MODEL_PARTS, *_FROM_TRAINING):
        if (source / name).is_file():
            copy(source / name, draft / name)
    if (reported := source / Path(METRICS_FILE).name).is_file():
        write_atomically(draft / METRICS_FILE, reported.read_bytes())


def _write_examples(examples: Example | Mapping[str, Example] | None, folder: Path) -> dict[str, Path]:
    named = {ANY_SIGNATURE: examples} if isinstance(examples, Example) else examples or {}
    paths = {name: folder / f"{number}.npz" for number, name in enumerate(named)}
    for name, path in paths.items():
        write_example(path, named[name])
    return paths


def bundle_from(
    model: str,
    libraries: Sequence[str],
    destination: Path,
    *,
    inputs_digest: str = "",
    made_from: str = "",
    examples: str = "",
    op_packages: Sequence[str] = (),
    link: bool = False,
    **options: Any,
) -> Bundle:
    """Fetch a SavedModel, its libraries and its examples from their locations, and make a bundle of them."""
    with Child(preload=["opship.core.loaders.bare_tensorflow"]) as child, temporary_folder() as scratch:
        saved_model = storage.fetch(model, scratch / "model")
        origin = "trained" if Training.is_in(saved_model) else "bundled"
        return make_bundle(
            saved_model,
            destination,
            libraries=fetch_libraries(libraries, scratch / "libraries"),
            packages=op_packages,
            examples=read_example(storage.fetch(examples, scratch / "examples")) if examples else None,
            provenance=Provenance.model_validate(
                {"origin": origin, "inputs_digest": inputs_digest, "made_from": MadeFrom.parse(made_from)}
            ),
            child=child,
            link=link or storage.is_remote(model),
            **options,
        )


def fetch_libraries(locations: Sequence[str], into: Path) -> list[Library]:
    """Fetch and open each location: an op library, a set of them or a bare .so. An empty one is passed over."""
    libraries: list[Library] = []
    for number, location in enumerate(filter(None, locations)):
        path = storage.fetch(location, into / str(number))
        libraries += [adopt(path, into / f"{number}-adopted")] if path.is_file() else open_libraries(path)
    return libraries
