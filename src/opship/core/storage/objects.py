"""What Cloud Storage and S3 have in common: an object, the calls on it, and a download that is checked."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import IO, Any, Literal, Protocol, cast

from opship.core.errors import OpshipError, UsageError
from opship.core.progress import Advance
from opship.core.storage.locations import Location, MissingError

REQUESTS_AT_ONCE = 8
_DOWNLOAD_ATTEMPTS = 3


@dataclass(frozen=True)
class Object:
    """One version of an object, so that what is read is what was listed."""

    uri: str
    version: str
    """Its generation in Cloud Storage, or its ETag in S3."""
    size: int
    checksum: str
    """Its MD5 where that is known without a download, and otherwise other text that changes with its content."""
    crc32c: str = ""
    gzipped: bool = False


class Cloud(Protocol):
    """The functions of a cloud's module."""

    def find(self, uri: str) -> Object | None:
        """Return the object of exactly this name, or None."""

    def under(self, uri: str, *, starting: str = "", deep: bool = True, limit: int | None = None) -> dict[str, Object]:
        """List the objects in a folder, by relative path, without the placeholders that consoles make for folders."""

    def subfolders(self, uri: str) -> list[str]:
        """Return the names of the folders directly inside one."""

    def download(self, source: Object, stream: IO[bytes], advance: Advance) -> None:
        """Write an object's content to an empty stream."""

    def upload(self, stream: IO[bytes], uri: str, advance: Advance) -> None:
        """Store all of a stream as an object."""

    def has_content(self, source: Object, stream: IO[bytes]) -> bool:
        """Return whether an object whose `checksum` is the stream's MD5 really holds the stream's bytes."""

    def copy(self, source: Object, uri: str, advance: Advance) -> None:
        """Store an object under another name too, without its bytes leaving the service."""

    def replace(self, uri: str, content: bytes, earlier: Object | None) -> bool:
        """Store `content` only if the object is still `earlier`, or with None still absent. Return whether it was."""

    def delete(self, target: Object) -> None:
        """Remove an object, unless it is already gone."""


def cloud(uri: Location) -> Cloud:
    """Return the module for a gs:// or s3:// URI. Only then is its client imported."""
    if str(uri).startswith("gs://"):
        return cast(Cloud, import_module("opship.core.storage.gcs"))
    if not find_spec("boto3"):
        raise UsageError(
            f"{uri} needs boto3, which is not installed.",
            fix="Run `pip install 'opship[s3]'`, and then build the images again if you have any.",
        )
    return cast(Cloud, import_module("opship.core.storage.s3"))


def patience() -> float:
    """Return for how many seconds a failing request is tried again."""
    return float(os.environ.get("OPSHIP_STORAGE_PATIENCE", 120))


def replaced(source: Object) -> MissingError:
    """Return the error for an object that is no longer as it was listed."""
    return MissingError(
        f"{source.uri} was replaced or deleted while it was being read.", fix="Run again once it has stopped changing."
    )


class CheckedSink:
    """A writable stream that counts and checksums what passes through it."""

    def __init__(self, stream: IO[bytes], advance: Advance, new_checksum: Callable[[], Any]) -> None:
        self._stream, self._advance, self._new_checksum = stream, advance, new_checksum
        self.size, self._checksum = 0, new_checksum()

    def write(self, chunk: bytes) -> None:
        self._stream.write(chunk)
        self.size += len(chunk)
        self._checksum.update(chunk)
        self._advance(len(chunk))

    def seek(self, _start: Literal[0]) -> None:
        """Start again, which is all that a client ever seeks for."""
        self._advance(-self.size)
        self._stream.seek(0)
        self._stream.truncate()
        self.size, self._checksum = 0, self._new_checksum()

    def download(self, source: Object, fill: Callable[["CheckedSink", Object], str]) -> None:
        """Call `fill` until the bytes have the checksum that it returns, which is empty if the object has none."""
        for _ in range(_DOWNLOAD_ATTEMPTS):
            expected, found = fill(self, source), self._checksum.digest().hex()
            if expected in ("", found):
                return
            self.seek(0)
        raise OpshipError(
            f"{source.uri} arrived damaged {_DOWNLOAD_ATTEMPTS} times: expected checksum {expected}, found {found}.",
            fix="Check for a proxy that alters downloads, and try again.",
        )
