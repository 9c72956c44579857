"""Opening files that may be gzipped, whatever their names say."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(3) == b"\x1f\x8b\x08"


def open_plain(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if is_gzipped(path) else path.open("rb")


@contextmanager
def seekable_file(path: Path) -> Iterator[Path]:
    """The file itself, or an unpacked copy for formats that are read from their end."""
    if not is_gzipped(path):
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy, gzip.open(path) as stream:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)
