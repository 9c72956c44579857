"""The chief leaves the training rows in a folder that all the workers can reach, and each fetches its own shards.

The data is read, split and checked once, by the chief. A worker takes only files with the digests that the chief sends.
"""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from opship.core import storage
from opship.core.digests import find_damage, folder_digests
from opship.core.errors import OpshipError
from opship.data import Shard

log = logging.getLogger(__name__)
Digests = Mapping[str, Mapping[str, str]]
"""Of each shard's files, by the shard's number as text."""
_SHARDS_AT_ONCE = 8


@dataclass(frozen=True)
class Handover:
    """Where a job's shards lie."""

    location: str
    """In a bucket if the workers are on several machines."""
    downloads: Path
    """Where the workers of this machine keep what they fetch from a bucket."""

    def leave(self, shards: Mapping[int, Shard]) -> Digests:
        """Store the shards, and return their digests."""

        def store(number: int) -> dict[str, str]:
            with storage.local_draft(storage.join(self.location, str(number)), last="") as folder:
                shards[number].write(folder)
                return folder_digests(folder)

        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
            return dict(zip(map(str, shards), pool.map(store, shards), strict=True))

    def fetch(self, numbers: Iterable[int], digests: Digests) -> dict[int, Shard]:
        """Return these shards on local disk, or refuse them if they are not the chief's."""
        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
            return dict(pool.map(lambda number: (number, self._fetch(str(number), digests[str(number)])), numbers))

    def _fetch(self, name: str, digests: Mapping[str, str]) -> Shard:
        location, folder = storage.join(self.location, name), self.downloads / name
        with FileLock(folder.with_suffix(".lock")):  # The workers of a machine's GPUs may want the same shard.
            folder = folder if folder.exists() else storage.fetch(location, folder)
        if damage := find_damage(folder, digests):
            raise OpshipError(
                f"A worker found other rows in {location} than the chief left there: {damage}.",
                fix="Run again, and let nothing else write to that folder.",
            )
        return Shard.open(folder)


def shards_location(shared: str | Path) -> str:
    """Return the folder for a job's shards, inside the one that its workers share."""
    return storage.join(str(shared), "shards")


def remove_shards(location: str) -> None:
    """Delete a job's shards. A failure is only logged, so that it hides neither a model nor another error."""
    try:
        storage.remove_folder(location)
    except OpshipError as error:
        log.warning("Training rows may be left in %s. %s", location, error.message)
