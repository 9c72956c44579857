"""Put a library from the cache where the user asked for it."""

from contextlib import suppress
from pathlib import Path

from opship.errors import OpshipError
from opship.kernels.toolchain.cache import Cache
from opship.library import Library, copy_library, open_library


def deliver(cache: Cache, library: Library, destination: Path | None) -> Library:
    """A destination that already holds it is left untouched, so that file watchers and `make` see no change."""
    if destination is None:
        return library
    with suppress(OpshipError, OSError):
        if (present := open_library(destination)).manifest == library.manifest:
            return present
    with cache.lock("delivering"):  # Two builds may have the same destination.
        return copy_library(library, destination)
