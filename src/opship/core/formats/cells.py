"""What a cell's text means. Files and requests are read by these same rules, which are part of the bundle format."""

import re

import numpy as np

from opship.core.formats.answers import Array
from opship.core.formats.bundle import Spelling

TRUTHS = {"true": 1, "false": 0, "t": 1, "f": 0, "yes": 1, "no": 0, "y": 1, "n": 0}
GAP_MARK = r"^((?i:n/?a|nan|null|none)|\?|<NA>|\\N|#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!))$"
"""What programs write for a missing value."""
GAP_AMONG_IDS = -1
MAY_BE_RESPELLED = r"^[^!-~]|[^!-~]$|\.0+$|^[0-9]{4}-[0-9]{2}-[0-9]{2}"
"""Bytes that do not match this are already as `spelled` gives them."""

_MAY_BE_RESPELLED = re.compile(MAY_BE_RESPELLED.encode())
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(\.\d+)?)? ?(?:(Z|UTC)|([+-]\d\d):?(\d\d)?)?)?", re.ASCII
)
_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def spelled(content: bytes, spelling: Spelling) -> bytes:
    """Return a cell of text in the one spelling that a model gets, however a program wrote it.

    Spaces round it go, `10001.0` is `10001`, and a timestamp is `2026-03-01 05:00:00.25+01:00`. Bytes that are not
    text, such as an image's, stay as they are.
    """
    if not spelling or not _MAY_BE_RESPELLED.search(content):
        return content
    try:
        text = content.decode().strip()
    except UnicodeDecodeError:
        return content
    if _CONTROL.search(text):
        return content
    if whole := _WHOLE.fullmatch(text):
        text = whole[1]
    elif time := _TIME.fullmatch(text):
        date, minutes, seconds, fraction, utc, zone_hours, zone_minutes = time.groups("")
        clock = (minutes or "00:00") + (seconds or ":00") + fraction.rstrip("0").rstrip(".")
        zone = "+00:00" if utc else zone_hours and f"{zone_hours}:{zone_minutes or '00'}"
        text = date if (clock, zone, spelling) == ("00:00:00", "", "dates") else f"{date} {clock}{zone}"
    return text.encode()


def spelled_array(texts: Array, spelling: Spelling) -> Array:
    """Return an array of bytes with each one `spelled`."""
    if not spelling or not any(map(_MAY_BE_RESPELLED.search, set(texts.flat))):
        return texts
    return np.array([spelled(text, spelling) for text in texts.flat], object).reshape(texts.shape)


def number_as_text(number: float) -> str:
    """Return the text of a number or a boolean that stands in a column of text."""
    if isinstance(number, float) and number.is_integer():
        return str(int(number))
    return str(number).lower()


def is_numeral(text: str) -> bool:
    """Return whether the text is a number with at most a decimal point."""
    return _NUMERAL.fullmatch(text) is not None
