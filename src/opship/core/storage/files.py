"""Writes that either finish or leave nothing."""

import errno
import filecmp
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from opship.core.errors import OpshipError, writing
from opship.core.storage.temporary import draft_name, draft_of

log = logging.getLogger(__name__)

LARGE_FILE_BYTES = 64 * 1024
"""From this size on, a file is worth sharing between versions, and worth not reading twice."""
WRITE_BYTES = 2 * 2**20
"""Linux caches a file that is written in such pieces in huge pages, so a server that maps it looks rows up faster."""


def cache_folder() -> Path:
    """Return the folder in which opship keeps what it can make again."""
    if chosen := os.environ.get("OPSHIP_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opship"


def write_atomically(path: Path, content: bytes | str) -> None:
    draft = draft_name(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def copy_files(source: Path, names: Iterable[str], destination: Path, *, reuse: Sequence[Path] = ()) -> None:
    """Copy the contents of the named files of one folder to the same relative paths in a new one.

    A large file that a folder in `reuse` has too is linked from there, on the terms of `link_or_copy`.
    """
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        if not link_same(source / name, [folder / name for folder in reuse], destination / name):
            _copy(source / name, destination / name)


def link_same(file: Path, candidates: Iterable[Path], target: Path) -> bool:
    """Link `target` to the first candidate with the content of `file`, if that is large. Return whether one had."""
    for candidate in candidates if is_large(file) else ():
        with suppress(OSError):  # It may be pruned at any moment.
            if candidate.samefile(file) or filecmp.cmp(candidate, file, shallow=False):
                link_or_copy(candidate, target)
                return True
    return False


def is_inside(path: Path, folder: Path) -> bool:
    """Return whether a path lies in a folder, and no symbolic link leads it out."""
    return path.resolve().is_relative_to(folder.resolve())


def is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size >= LARGE_FILE_BYTES


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target`, which must not exist, a hard link to `source`, or a copy where the file system has no such link.

    A write to either name changes both, so both must be files that opship made and that nothing rewrites in place.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:  # Another device, a bucket's mount, another's file. Any other cause fails the copy too.
        _copy(source, target)


def _copy(source: Path, target: Path) -> None:
    """Copy to a new file. One that exists may have other names, or be mapped by a server."""
    with source.open("rb") as original, target.open("xb") as copy:
        try:
            shutil.copyfileobj(original, copy, WRITE_BYTES)
            copy.flush()
        except BaseException:
            target.unlink()
            raise


def check_replaceable(destination: Path, marker: str) -> None:
    """Refuse a destination that holds anything but an earlier result, which is known by its `marker` file."""
    found = _identity(destination)
    if found is None or (destination / marker).is_file():
        return
    with suppress(FileNotFoundError):
        if destination.is_dir() and not any(destination.iterdir()):
            return
    if _identity(destination) == found:  # Or else another command is just replacing it.
        raise OpshipError(
            f"{destination} already exists and is not an earlier result (it has no {marker}).",
            fix="Choose a new or empty folder.",
        )


@contextmanager
def staged_folder(destination: Path, *, marker: str) -> Iterator[Path]:
    """Yield an empty folder that becomes `destination` when the block succeeds, and vanishes when it fails."""
    destination = destination.resolve()
    with draft_of(destination) as draft:
        check_replaceable(destination, marker)
        found = _identity(destination)
        draft.mkdir()
        yield draft
        if _identity(destination) not in (found, None):
            check_replaceable(destination, marker)
            log.warning("Something else wrote %s in the meantime. This result replaces it.", destination)
        _swap(draft, destination)


@contextmanager
def unchanging(files: Iterable[Path]) -> Iterator[None]:
    """Fail if any of the files is written, replaced or deleted while the block reads them."""
    before = {path: _stamp(path) for path in files}

    def check() -> None:
        if changed := next((path for path, stamp in before.items() if _stamp(path) != stamp), None):
            raise OpshipError(
                f"{changed} changed while it was being read.", fix="Run again once it has stopped changing."
            )

    try:
        yield
    except Exception:
        check()  # The change is then the likely cause.
        raise
    check()


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Return what any write to a file changes. A copy can keep its modification time, but not its `ctime`."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _swap(draft: Path, destination: Path) -> None:
    """Put the draft in the destination's place. If processes race, each result is whole and the last one stays."""
    while True:
        replaced = draft_name(destination)
        try:
            with suppress(FileNotFoundError):
                destination.rename(replaced)
            draft.rename(destination)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        finally:
            if draft.exists() and not destination.exists():
                with suppress(OSError):
                    replaced.rename(destination)
            shutil.rmtree(replaced, ignore_errors=True)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns
