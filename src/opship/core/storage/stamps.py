"""Knowing that a large file still has the digest that it was found to have, without reading it again."""

from collections.abc import Mapping
from pathlib import Path

from opship.core.storage.files import is_large

Stamps = Mapping[str, int]
"""By a file's digest, inode, size and modification time: its `ctime`, or 0 if it has several names."""


def take_stamps(folder: Path, digests: Mapping[str, str], earlier: Stamps) -> tuple[Stamps, dict[str, str]]:
    """Return the stamps of a folder's files, and the digests of those that the `earlier` stamps do not vouch for.

    The new stamps count once those files are checked. They are taken first, so that a write during the check shows.
    """
    stamps, unchecked = {}, dict(digests)
    for name, digest in digests.items():
        if not is_large(folder / name):
            continue
        status = (folder / name).stat()
        key = f"{digest} {status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns}"
        # Only `ctime` shows a write whose modification time was put back, but each link and unlink moves it too.
        stamps[key] = status.st_ctime_ns if status.st_nlink == 1 else 0
        if key in earlier and (earlier[key] == stamps[key] or 0 in (earlier[key], stamps[key])):
            del unchecked[name]
    return stamps, unchecked
