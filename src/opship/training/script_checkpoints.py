"""A script's folder of checkpoints, which follows to a bucket that is not mounted."""

import logging
import os
import sys
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from opship.core import storage
from opship.core.errors import OpshipError
from opship.core.storage.archives import unpack

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 5.0


@contextmanager
def checkpoint_folder(location: str, scratch: Path, seconds: float, *, is_chief: bool) -> Iterator[Path]:
    """Yield the folder to write to, as an earlier attempt left it. It is stored at most once in so many seconds.

    A bucket gets one archive of a moment at which no file changed, so a retry finds what a kill could have left.
    """
    if not storage.is_remote(location):
        yield Path(location or scratch / "checkpoints")
        return
    archive, folder = f"{location}.tar", scratch / "checkpoints"
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(storage.MissingError):
        _restore(storage.fetch(archive, folder.with_name("earlier")), folder)
    over, stored = threading.Event(), _state(folder)

    def store() -> bool:
        nonlocal stored
        try:
            if (state := _state(folder)) != stored:
                # Not compressed: weights hardly shrink, and the copy must end before the script writes again.
                with tarfile.open(copy := folder.with_suffix(".tar"), "w", dereference=True) as packed:
                    for path in state:
                        packed.add(path, path.relative_to(folder), recursive=False)
                if _state(folder) == state:
                    storage.publish(copy, archive)
                    stored = state
                    return True
        except FileNotFoundError:  # The script is removing an older checkpoint.
            pass
        except (OpshipError, OSError) as error:
            log.warning("The script's checkpoints were not uploaded. %s", error)
        return False

    def follow() -> None:
        while is_chief and not over.wait(_SECONDS_BETWEEN_LOOKS):
            over.wait(seconds if store() else 0)

    (follower := threading.Thread(target=follow, daemon=True)).start()
    has_succeeded = False
    try:
        yield folder
        has_succeeded = True
    finally:
        over.set()
        follower.join()
        if is_chief and has_succeeded:
            with suppress(OpshipError):  # What is left over is not worth the trained model.
                storage.remove(archive)
        elif is_chief:
            store()


def _restore(file: Path, folder: Path) -> None:
    """Unpack an archive with its files' times, by which many scripts find their latest checkpoint."""
    unpack(file, folder, max_bytes=sys.maxsize)
    with tarfile.open(file) as packed:
        for entry in packed:
            os.utime(folder / entry.name, (entry.mtime, entry.mtime))
    file.unlink()


def _state(folder: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and the time of everything in a folder, through links, but for those that lead nowhere."""
    paths = (Path(root, name) for root, *names in os.walk(folder, followlinks=True) for name in chain(*names))
    return {path: (found.st_size, found.st_mtime_ns) for path in paths if path.exists() for found in [path.stat()]}
