"""Numbers in a text table, which may have decimal points or decimal commas but never both."""

import re

from opship.errors import OpshipError

_NUMERAL = re.compile(r"[+-]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE][+-]?[0-9]+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MARK_NAMES = {".": "point", ",": "comma"}
_MINUS = "\N{MINUS SIGN}"
FIX = "Write plain numbers with one kind of decimal mark, and no units or thousands separators."


def is_numeral(text: str) -> bool:
    return _NUMERAL.fullmatch(text) is not None


class DecimalMark:
    """Learns a file's decimal mark from its cells, and refuses to guess whether 1.234 is a thousand."""

    def __init__(self, delimiter: str) -> None:
        self._usual = "," if delimiter == ";" else "."
        self._seen = ""
        self._first = ""
        self._doubtful = False

    @property
    def trusted(self) -> str | None:
        """The mark with which the next rows can be parsed unseen; None while each cell must be looked at."""
        return None if self._doubtful else self._seen or self._usual

    @property
    def is_known(self) -> bool:
        return bool(self._seen)

    def with_point(self, cell: str, place: str) -> str | None:
        """The cell as Python writes numbers, or None when it is not a number."""
        text = cell.strip().replace(_MINUS, "-")
        if not (match := _NUMERAL.fullmatch(text)):
            return None
        if mark := match[1] or match[2]:
            self._observe(mark, text, place)
        return text.replace(",", ".")

    def check_settled(self) -> None:
        """Call at the end of the file."""
        if self._doubtful:
            raise OpshipError(
                f"{self._first} is ambiguous: the {_MARK_NAMES[self._seen]} may mark decimals or thousands, "
                "and no other cell says which.",
                fix="Save the file with commas between cells, decimal points and no thousands separators.",
            )

    def _observe(self, mark: str, text: str, place: str) -> None:
        if not self._seen:
            self._seen, self._first, self._doubtful = mark, f"{place}: {text!r}", mark != self._usual
        if mark != self._seen:
            raise OpshipError(
                f"{place}: {text!r} has a {_MARK_NAMES[mark]}, but {self._first} has a {_MARK_NAMES[self._seen]}.",
                fix=FIX,
            )
        self._doubtful = self._doubtful and _COULD_BE_THOUSANDS.fullmatch(text) is not None
