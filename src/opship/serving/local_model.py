"""Get the model onto local disk, check it, and learn what the front must know before any worker loads it."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opship.core import storage
from opship.core.errors import OpshipError
from opship.core.formats.bundle import EXTRAS, BundleManifest, is_saved_model, open_bundle
from opship.core.storage.files import is_large
from opship.core.storage.stamps import Stamps


@dataclass(frozen=True)
class LocalModel:
    path: Path
    size: int
    digest: str = ""
    """The bundle's digest, which is empty for a plain SavedModel."""
    changes_state: bool = False
    needs_trial: bool = False
    stamps: Stamps = field(default_factory=dict)
    """They spare a worker, and the next version, from reading what has been checked."""
    downloads: Mapping[str, Path] = field(default_factory=dict)
    """The large files of a bundle that came from a bucket, by their checksums there."""


def fetch_source(location: str, digest: str, scratch: Path, others: Sequence[LocalModel] = ()) -> LocalModel:
    """Fetch and check a version. A file that it shares with the `others` is neither downloaded nor read again."""
    checksums = storage.checksums(location) if storage.is_remote(location) else {}
    # Only a manifest could show that a file has changed on this disk since it was downloaded.
    held = [file for other in others for file in other.downloads.items()] if BundleManifest.FILE in checksums else []
    path = storage.fetch(location, scratch / "model", held=held).resolve()
    # A bundle that has lost its manifest must not pass for a plain SavedModel, which nothing checks.
    if not digest and is_saved_model(path) and not (path / EXTRAS).exists():
        return LocalModel(path, _model_bytes(path))
    path = _with_empty_files(path, scratch / "whole")
    stamps = {key: stamp for other in others for key, stamp in other.stamps.items()}
    try:
        bundle = open_bundle(path, digest=digest, stamps=stamps)
    except OpshipError:
        if not held:
            raise
        shutil.rmtree(scratch)  # The damage may be in a file that was held.
        return fetch_source(location, digest, scratch)
    signatures = bundle.manifest.signatures.values()
    return LocalModel(
        path,
        _model_bytes(path),
        bundle.digest,
        changes_state=any(signature.changes_state for signature in signatures),
        needs_trial=any(s.recording and (s.changes_state or s.random) for s in signatures),
        stamps=bundle.stamps,
        downloads={checksum: path / name for name, checksum in checksums.items() if is_large(path / name)},
    )


def _with_empty_files(bundle: Path, spare: Path) -> Path:
    """Return a bundle with the empty files that KServe's downloader leaves out. Its own folder is read-only there."""
    files = BundleManifest.read(bundle).files if BundleManifest.is_in(bundle) else {}
    empty = hashlib.sha256().hexdigest()
    if not (missing := [name for name, digest in files.items() if digest == empty and not (bundle / name).exists()]):
        return bundle
    for name in [*files, BundleManifest.FILE]:
        (spare / name).parent.mkdir(parents=True, exist_ok=True)
        if name in missing:
            (spare / name).touch()
        else:
            (spare / name).symlink_to(bundle / name)
    return spare


def _model_bytes(path: Path) -> int:
    return sum(file.stat().st_size for pattern in ("saved_model.*", "variables/*") for file in path.glob(pattern))
