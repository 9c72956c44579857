"""Which encoding a text file is in."""

import codecs
import io
import logging
import re
from pathlib import Path

from opship.errors import OpshipError
from opship.training.data.readers.compression import open_plain

log = logging.getLogger(__name__)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it begins with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_UTF8_BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
_NOT_WINDOWS_1252 = re.compile("[\udc81\udc8d\udc8f\udc90\udc9d]")


def detect_encoding(path: Path) -> str:
    with open_plain(path) as stream:
        head = stream.read(512)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > 0.6 * len(high_bytes) and head.count(0) < 0.6 * len(head):
            return encoding
    if b"\0" in head:
        raise OpshipError(
            f"{path} is not CSV, TSV, Parquet, NPZ, TFRecord or an image.",
            fix="Leave it out with a glob, or read it in a load_data function.",
        )
    return _utf8_or_windows(path)


def _utf8_or_windows(path: Path) -> str:
    """One byte anywhere can decide, so this reads the whole file. A mixture would garble labels unseen."""
    first_foreign_row, fits_windows = 0, True
    with io.TextIOWrapper(open_plain(path), "utf-8", "surrogateescape") as text:
        for row, line in enumerate(text, 1):
            if line.isascii():
                continue
            if not first_foreign_row and _NOT_UTF8.search(line):
                first_foreign_row = row
            fits_windows = fits_windows and not (_UTF8_BEYOND_ASCII.search(line) or _NOT_WINDOWS_1252.search(line))
    if not first_foreign_row:
        return "utf-8"
    if not fits_windows:
        raise OpshipError(
            f"{path}, row {first_foreign_row}: the text is not UTF-8, and the file is not all Windows-1252 either.",
            fix="Save the file as UTF-8.",
        )
    log.info("%s is not UTF-8: reading it as Windows-1252.", path)
    return "cp1252"
