"""Writes that either finish or leave nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opship.errors import OpshipError


def cache_folder() -> Path:
    """Where opship keeps what it can make again."""
    if chosen := os.environ.get("OPSHIP_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opship"


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(path)
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_replaceable(destination: Path, marker: str) -> None:
    """Refuse a destination that holds anything but an earlier result, which is known by its `marker` file."""
    if not destination.exists() or (destination / marker).is_file():
        return
    if not destination.is_dir() or any(destination.iterdir()):
        raise OpshipError(
            f"{destination} already exists and is not an earlier result (it has no {marker}).",
            fix="Choose a new or empty folder.",
        )


@contextmanager
def staged_folder(destination: Path, *, marker: str) -> Iterator[Path]:
    """Yield an empty folder that becomes `destination` when the block succeeds, and vanishes when it fails."""
    destination = destination.resolve()
    check_replaceable(destination, marker)
    draft, replaced = _draft_beside(destination), _draft_beside(destination)
    draft.mkdir(parents=True)
    try:
        yield draft
        if destination.exists():
            destination.rename(replaced)
        draft.rename(destination)
    finally:
        if replaced.exists() and not destination.exists():
            replaced.rename(destination)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
