"""Which files a trainer and a data set consist of: their digests, and how they reach local disk."""

import posixpath
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from opship import storage
from opship.digests import value_digest
from opship.errors import OpshipError, UsageError
from opship.parameters import SAMPLE

"""Names the built-in sample, as a trainer and as data."""
DEFAULT_ENTRY = "model.py"


class TrainerFiles(NamedTuple):
    folder: str
    entry: str
    """The name of the file in `folder` that defines `build_model`."""

    def keep(self, relative_path: str) -> bool:
        """Whether a file in `folder` belongs to the trainer: the entry, and each module that it could import."""
        path = PurePosixPath(relative_path)
        importable = path.suffix == ".py" and all(part.isidentifier() for part in path.with_suffix("").parts)
        # Of a virtual environment only the scripts have importable paths, and gradients count with the kernels.
        foreign = path.parent.name == "bin" or relative_path == "kernels/gradients.py"
        return relative_path == self.entry or (importable and not foreign)


def trainer_files(location: str) -> TrainerFiles:
    """Where a trainer's files are. `location` is a .py file, or a folder with a model.py."""
    if _is_sample(location):
        return TrainerFiles(str(Path(__file__).with_name("sample")), DEFAULT_ENTRY)
    folder, entry = posixpath.split(location) if location.endswith(".py") else (location, DEFAULT_ENTRY)
    files = TrainerFiles(folder or ".", entry)
    if not storage.exists(storage.join(files.folder, entry)):
        raise OpshipError(
            f"The trainer {storage.join(files.folder, entry)} does not exist.",
            fix=f"Set `trainer` to a .py file that defines build_model, or to a folder with a {DEFAULT_ENTRY}.",
        )
    return files


def trainer_digest(location: str) -> str:
    files = trainer_files(location)
    return storage.digest(files.folder, keep=files.keep)


def fetch_trainer(location: str, into: Path, *, digest: str = "") -> Path:
    """The trainer's entry file on local disk, with its helper modules beside it."""
    files = trainer_files(location)
    return storage.fetch_files(files.folder, into, digest=digest, keep=files.keep).root.absolute() / files.entry


def data_digest(location: str) -> str:
    return value_digest([SAMPLE, version("scikit-learn")]) if _is_sample(location) else storage.digest(location)


def _is_sample(location: str) -> bool:
    if location.startswith("builtin:") and location != SAMPLE:
        raise UsageError(f"There is no built-in sample named {location!r}.", fix=f"The only one is {SAMPLE}.")
    return location == SAMPLE
