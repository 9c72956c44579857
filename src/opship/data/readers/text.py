"""Text files: their encoding, and whether they hold JSON or a delimited table."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import chardet

from opship.core.errors import OpshipError
from opship.data.chunk import Chunk
from opship.data.options import ReadOptions
from opship.data.readers.compression import open_plain
from opship.data.readers.delimited import SEARCHED_LINES, read_delimited
from opship.data.readers.json_lines import read_json_array, read_json_lines

_READ = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_REFUSED = ("cp1251", "koi8-r", "cp866", "gb18030", "cp1250", "cp1254")
"""Their bytes pass for Windows-1252 too. chardet tells them from that one, but not surely from each other."""
_SURE = 2
"""How many times likelier than Windows-1252 another must be. Western words often score a little higher as cp1250."""
_ONLY_SIGNS = re.compile(rb"(?:[\x00-\x7f]|(?<![A-Za-z\x80-\xff])[\x80-\xbf](?![\x80-\xff]))*")
"""Such as £5 or 12 €, which are words of no language."""
_BLOCK_BYTES = 1 << 16
_CHARACTERS_AT_ONCE = 1 << 18
_SAMPLED_BLOCKS = 2
_BETWEEN_CELLS = re.compile(rb'[,;\t|"\r\n]')
_NAME_IT = "set `encoding` to the one that it has, such as cp1252, cp1251 or shift_jis."


def read_text(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows of a file of CSV, TSV or JSON."""
    encoding = options.encoding or _encoding_of(path)
    try:
        with io.TextIOWrapper(open_plain(path), encoding) as text:
            yield from _read_decoded(text, path, options)
    except UnicodeDecodeError as error:
        line = error.object[: error.end].rpartition(b"\n")[2]
        raise OpshipError(
            f"{path} is not all in one encoding: the line that starts {line!r:.80} is not {encoding}.",
            fix=f"Save the file as UTF-8, or {_NAME_IT}",
        ) from error


def _read_decoded(text: TextIO, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    start = text.read(_BLOCK_BYTES).removeprefix("\ufeff")
    if re.match(r"\s*\[\s*[\[\]{]", start):
        return read_json_array(chain([start], iter(partial(text.read, _BLOCK_BYTES), "")), path, options)
    opening = io.StringIO(start + text.readline())
    first = [line.removeprefix("\ufeff") for line in islice(chain(opening, text), SEARCHED_LINES)]
    if re.match(r'\s*\{\s*"', start):
        return read_json_lines(chain(first, opening, text), path, options)
    runs = iter(lambda: text.read(_CHARACTERS_AT_ONCE) + text.readline(), "")
    return read_delimited(chain(first, opening, runs), path, options)


def _encoding_of(path: Path) -> str:
    sample = _sample(path)
    candidates = _READ if _ONLY_SIGNS.fullmatch(sample) else _READ + _REFUSED
    ranked = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=candidates, no_match_encoding=None, compat_names=False
    )
    found = max(ranked, key=lambda one: one["confidence"] * (_SURE if one["encoding"] == "cp1252" else 1))["encoding"]
    if found is None:
        raise OpshipError(
            f"{path} is not CSV, TSV, JSON, .xlsx, Parquet, NPZ, TFRecord or an image.",
            fix=f"Leave it out with a glob, or read it in a load_data function. If it is text, {_NAME_IT}",
        )
    if found not in _READ and sample.decode(found, "replace") != sample.decode("cp1252", "replace"):
        raise OpshipError(
            f"{path} is not UTF-8, and its text does not show which encoding it has. It may be {found}.",
            fix=f"Save it as UTF-8, or {_NAME_IT}",
        )
    return found if found in _READ else "cp1252"


def _sample(path: Path) -> bytes:
    """Return the first different cells that are not ASCII, which may be millions of rows down.

    Among all the digits of a table, they would be too few for chardet to go by.
    """
    cells: dict[bytes, None] = {}
    with open_plain(path) as stream:
        if b"\0" in (first := stream.read(_BLOCK_BYTES)):
            return first  # Its cells do not end at single bytes.
        blocks = chain([first], iter(partial(stream.read, _BLOCK_BYTES), b""))
        for block in islice((block for block in blocks if not block.isascii()), _SAMPLED_BLOCKS):
            rest = stream.readline(_BLOCK_BYTES)
            *whole, last = _BETWEEN_CELLS.split(block + rest)
            cells |= dict.fromkeys([*whole, last] if len(rest) < _BLOCK_BYTES else whole)
    return b"".join(b" " + cell.strip() for cell in cells if not cell.isascii())
