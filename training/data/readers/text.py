"""Opening a text file, whichever common encoding it was saved in."""

import io
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from opship.errors import OpshipError
from opship.training.data.readers.compression import open_plain

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK_BYTES = 1 << 16


def open_text(path: Path) -> TextIO:
    encoding = chardet.detect(_sample(path), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise OpshipError(
            f"{path} is not CSV, TSV, Parquet, NPZ, TFRecord or an image.",
            fix="Leave it out with a glob, or read it in a load_data function.",
        )
    return io.TextIOWrapper(open_plain(path), encoding)


def _sample(path: Path) -> bytes:
    """The first part that is not plain ASCII. In a table of numbers, that may be millions of rows down."""
    with open_plain(path) as stream:
        blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
        return next((block for block in blocks if b"\0" in block or not block.isascii()), b"") + next(blocks, b"")
