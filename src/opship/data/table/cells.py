"""What each cell of a column holds, whichever format it came from and whatever cells stand beside it."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opship.core.formats.answers import Array
from opship.core.formats.bundle import Spelling
from opship.core.formats.cells import GAP_MARK, MAY_BE_RESPELLED, TRUTHS, number_as_text, spelled
from opship.data.chunk import GUESSED, STATED

EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2**24, 2**53
LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_NUMERAL = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_INTEGER = r"^[+-]?[0-9]+$"
_CODE = r"^([+-]?0[0-9]+|\+[0-9]{7,}|[0-9]+[eE][0-9]+)$"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_TIME = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0:.]*[1-9Z+-]"


class Kind(IntEnum):
    EMPTY = 0
    MARK = 1
    """Such as NA: a gap among numbers, and a word among words."""
    TRUTH = 2
    WHOLE = 3
    FRACTION = 4
    GROUPED = 5
    """A fraction such as 1.234, whose mark could separate thousands."""
    OTHER_MARK = 6
    """A fraction with the decimal mark that is unusual for its file."""
    DOUBTFUL = 7
    """Both of those."""
    CODE = 8
    """Digits that would not survive as a number, such as 007."""
    WORD = 9
    TIME = 10
    """A timestamp that says more than its date."""


class Need(Enum):
    """How much has to be known of a column of text. Telling its cells' kinds takes as long as reading their numbers."""

    KINDS = auto()
    TEXT = auto()
    """A model takes it as text, so each cell may pass for a word."""
    NUMBERS = auto()
    """A model takes it as floats, and it is settled that its points mark decimals."""


@dataclass(frozen=True)
class Cells:
    """The values of a column in a run of rows. Several columns, or the elements of lists, stand one after another."""

    values: pa.Array
    stored: str
    """The Arrow type that the values had in their file."""
    mark: str = ""
    """As in `Chunk.decimal_marks`."""
    parsed: tuple[Array, Array] | None = None
    """The kinds and the numbers, where the values are text."""
    lengths: Array | None = None
    """Of each row's list."""
    inner_shape: Sequence[int] = ()
    """Of an element of such a list."""

    @cached_property
    def numbers(self) -> Array:
        """The values as numbers, and NaN where there is none."""
        if self.parsed:
            return self.parsed[1]
        values = self.values.cast(pa.uint8()) if self.values.type == pa.bool_() else self.values
        return np.asarray(values.to_numpy(zero_copy_only=False))

    @cached_property
    def kinds(self) -> Array:
        if self.parsed:
            return self.parsed[0]
        is_float = pa.types.is_floating(self.values.type)
        kind = np.uint8(Kind.FRACTION if is_float else Kind.TRUTH if self.stored == "bool" else Kind.WHOLE)
        return ~np.isnan(self.numbers) * kind if self.numbers.dtype.kind == "f" else np.full(len(self.values), kind)

    @cached_property
    def integers(self) -> Array:
        """The values as int64, exact where `is_whole`."""
        if not self.parsed and not pa.types.is_floating(self.values.type):
            return np.asarray(self.values.cast(pa.int64()).fill_null(0))
        sizes = np.abs(self.numbers)
        integers = np.where(sizes < 2**63, self.numbers, 0).astype(np.int64)
        if self.parsed and len(large := np.flatnonzero(sizes >= EXACT_IN_FLOAT64)):
            digits = plain_numerals(self.values.take(large), self.mark)
            is_exact = _matches(digits, _INTEGER)
            integers[large[is_exact]] = np.asarray(digits.filter(is_exact).cast(pa.int64()))
        return integers

    @property
    def is_gap(self) -> Array:
        return self.kinds <= np.uint8(Kind.MARK)

    @property
    def is_whole(self) -> Array:
        if self.numbers.dtype.kind != "f":
            return np.ones(len(self.values), bool)
        fits = (np.trunc(self.numbers) == self.numbers) & (np.abs(self.numbers) < 2**63)
        return np.asarray(fits | (self.kinds == np.uint8(Kind.WHOLE)))

    @property
    def rows(self) -> Array:
        """The row of each value."""
        if self.lengths is None:
            return np.arange(len(self.values))
        return np.repeat(np.arange(len(self.lengths)), self.lengths * math.prod(self.inner_shape))

    def text(self, spelling: Spelling = "") -> pa.Array:
        """Return the values as bytes, which are empty for a gap."""
        if spelling:
            texts, indices = self.encoded_text(spelling)
            return texts.take(indices)
        text = (self.values if self.parsed else self.values.cast(pa.string())).cast(pa.binary())
        return text if self.parsed else pc.if_else(self.is_gap, b"", text)

    def encoded_text(self, spelling: Spelling) -> tuple[pa.Array, pa.Array]:
        """Return each different value as `text` gives it, and the index among those of each cell's."""
        if spelling and not self.parsed:
            encoded = pc.if_else(self.is_gap, None, self.values).dictionary_encode(null_encoding="encode")
            words = ["" if number is None else number_as_text(number) for number in encoded.dictionary.to_pylist()]
            return pa.array(words, pa.binary()), encoded.indices
        texts = (encoded := self.text().dictionary_encode()).dictionary
        if spelling and (may_change := _matches(texts, MAY_BE_RESPELLED)).any():
            changed = [spelled(content, spelling) for content in texts.filter(may_change).to_pylist()]
            texts = pc.replace_with_mask(texts, may_change, pa.array(changed, pa.binary()))
        return texts, encoded.indices

    def between(self, start: int, stop: int) -> "Cells":
        """Return a range of cells that are not lists."""
        parsed = self.parsed and (self.parsed[0][start:stop], self.parsed[1][start:stop])
        return Cells(self.values[start:stop], self.stored, self.mark, parsed)

    def take(self, chosen: Array) -> "Cells":
        """Return the cells, or the lists, that are chosen."""
        values, lengths = (chosen, None) if self.lengths is None else (chosen[self.rows], self.lengths[chosen])
        parsed = self.parsed and (self.parsed[0][values], self.parsed[1][values])
        return replace(self, values=self.values.filter(values), parsed=parsed, lengths=lengths)

    def shown(self, index: int) -> str:
        return f"{self.values[index].as_py()!r:.60}"


def read_cells(column: pa.Array, mark: str = "", need: Need = Need.KINDS) -> Cells:
    """Parse a column. Raises ValueError for lists of lists that differ in length."""
    if not isinstance(column.type, LISTS):
        return _read_values(column, mark, need)
    lengths, column, shape = np.asarray(column.value_lengths().fill_null(0)), column.flatten(), []
    while isinstance(column.type, LISTS):
        if len(sizes := column.value_lengths().unique().to_pylist()) > 1 or None in sizes:
            raise ValueError("only the outermost list may vary in length")
        shape.append(sizes[0] if sizes else 0)
        column = column.flatten()
    return replace(_read_values(column, "", need), lengths=lengths, inner_shape=shape)


def plain_numerals(text: pa.Array, mark: str) -> pa.Array:
    """Return numerals with a decimal point, a plain minus, and neither a plus nor thousands separators."""
    if mark.endswith(STATED):
        text = pc.replace_substring(text, _other(mark), "")
    return pc.utf8_ltrim(pc.replace_substring(pc.replace_substring(text, "\N{MINUS SIGN}", "-"), ",", "."), "+")


def hash_rows(cells: Cells, salts: Array) -> Array:
    """Return a uint64 for each row and column, which is 0 for a gap. It is part of the split's rule.

    `salts` has the digest of each column's name.
    """
    with np.errstate(over="ignore"):
        rounded = cells.numbers.astype("<f4").view("<u4").astype(np.uint64)
    hashes = np.where(cells.is_whole, cells.integers.view(np.uint64), mixed(rounded))
    if (is_text := np.isnan(cells.numbers) & ~cells.is_gap).any():
        encoded = cells.text().filter(is_text).dictionary_encode()
        hashes[is_text] = digests(encoded.dictionary.to_pylist())[np.asarray(encoded.indices)]
    if cells.lengths is None:
        return mixed(hashes.reshape(len(salts), -1) ^ salts[:, None]) * ~cells.is_gap.reshape(len(salts), -1)
    rows, totals = cells.rows, np.zeros(len(cells.lengths), np.uint64)
    positions = (np.arange(len(rows)) - np.searchsorted(rows, rows)).astype(np.uint64)
    np.add.at(totals, rows, mixed(hashes ^ mixed(salts + positions)) * ~cells.is_gap)
    return totals[None]


def digests(texts: Sequence[bytes]) -> Array:
    """Return a uint64 for each text."""
    return np.frombuffer(b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts]), "<u8")


def mixed(bits: Array) -> Array:
    """Scramble each uint64, with the finalizer of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))


def _read_values(values: pa.Array, mark: str, need: Need) -> Cells:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    stored = str(values.type)
    if pa.types.is_decimal(values.type) or (stored == "uint64" and (pc.max(values).as_py() or 0) >= 2**63):
        values, mark = values.cast(pa.string()), "."
    if pa.types.is_temporal(values.type):
        values = _times_as_text(values)
    if pa.types.is_boolean(values.type) or pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return Cells(values.cast(pa.float32()) if stored == "halffloat" else values, stored)
    try:
        text = values.cast(pa.string()).fill_null("")
    except pa.ArrowInvalid:  # Bytes that are not text, such as an image's.
        return _words(values.cast(pa.binary()).fill_null(b""), stored)
    if need is Need.NUMBERS and mark.startswith("."):
        with suppress(pa.ArrowInvalid):
            floats = Cells(text.cast(pa.float64()), stored)
            if floats.numbers.min() > -(2**63) and floats.numbers.max() < 2**63:  # Not NaN, infinity or a long code.
                return floats
    if mark and _bytes_of(text)[0].view(np.int8).min(initial=127) <= ord(" "):  # Other bytes are no part of a space.
        text = pc.utf8_trim_whitespace(text)
    if need is Need.TEXT:
        return _words(text, stored)
    if mark:
        return Cells(text, stored, mark, _parse(text, mark))
    # What a format stores as text stays text, however it looks.
    kinds, numbers = _parse_any(text, ".")
    kinds[(kinds >= Kind.WHOLE) & (kinds <= Kind.CODE)], kinds[kinds == Kind.TRUTH] = Kind.CODE, Kind.WORD
    return Cells(text, stored, parsed=(kinds, numbers))


def _words(text: pa.Array, stored: str) -> Cells:
    kinds = (np.asarray(pc.binary_length(text)) > 0) * np.uint8(Kind.WORD)
    return Cells(text, stored, parsed=(kinds, np.full(len(kinds), np.nan)))


def _parse(text: pa.Array, mark: str) -> tuple[Array, Array]:
    """Return each cell's kind and number. Numbers as programs write them take a quick way."""
    is_plain, kinds = _find_plain(text, mark)
    plain = text if (are_all_plain := is_plain.all()) else text.filter(is_plain)
    values = np.asarray((plain if mark[0] == "." else pc.replace_substring(plain, ",", ".")).cast(pa.float64()))
    if are_all_plain:
        return kinds, values
    numbers = np.empty(len(text))
    numbers[is_plain] = values
    kinds[~is_plain], numbers[~is_plain] = _parse_any(text.filter(~is_plain), mark)
    return kinds, numbers


def _find_plain(text: pa.Array, mark: str) -> tuple[Array, Array]:
    """Return which cells are numerals such as 0, -12.5 and 1.5e-07, and the kinds of those.

    It looks at the bytes, because a regular expression for each cell would take longer than all the rest of reading.
    """
    content, offsets = _bytes_of(text)
    starts, lengths = offsets[:-1], np.diff(offsets)
    points = np.asarray(pc.find_substring(text, mark[0]))
    has_point, leading = points >= 0, content.take(starts, mode="clip") if len(content) else lengths
    is_negative = (leading == ord("-")) & (lengths > 0)
    if is_negative.any():
        leading = content.take(starts + is_negative, mode="clip")
    before = np.minimum(points.view(np.uint32), lengths.view(np.uint32)).view(np.int32)  # No point is one at the end.
    whole_digits, after, is_from_zero = before - is_negative, lengths - before, leading == ord("0")
    is_plain = ((whole_digits == 1) | ((whole_digits > 1) & (whole_digits <= 18) & ~is_from_zero)) & (after != 1)
    if np.count_nonzero(content - np.uint8(ord("0")) > 9) > np.count_nonzero(has_point) + np.count_nonzero(is_negative):
        # With its sign and its point made into digits, a numeral has nothing else, unless it has an exponent.
        digits = content.copy()
        digits[starts[is_negative]] = digits[(starts + points)[has_point]] = ord("0")
        masked = pa.StringArray.from_buffers(len(text), pa.py_buffer(offsets), pa.py_buffer(digits))
        has_more = np.flatnonzero(is_plain & ~np.asarray(pc.ascii_is_decimal(masked)))
        is_plain[has_more] = _matches(text.take(has_more), rf"^-?[0-9]+\{mark[0]}[0-9]+[eE][-+][0-9]+$")
    kinds = np.uint8(Kind.WHOLE) + has_point
    if mark.endswith(GUESSED):
        kinds[(after == 4) & (whole_digits <= 3) & ~is_from_zero] = Kind.GROUPED
    return is_plain, kinds


def _bytes_of(text: pa.Array) -> tuple[Array, Array]:
    """Return the bytes of all the cells, and the offsets among them at which the cells start and the last one ends."""
    _, starts, content = text.buffers()
    offsets = np.frombuffer(starts, np.int32)[text.offset :][: len(text) + 1] if len(text) else np.zeros(1, np.int32)
    first = offsets[0]
    return np.frombuffer(content or b"", np.uint8)[first : offsets[-1]], offsets - first if first else offsets


def _parse_any(text: pa.Array, mark: str) -> tuple[Array, Array]:
    encoded = text.dictionary_encode()
    distinct = pc.replace_substring(encoded.dictionary, "\N{MINUS SIGN}", "-")
    kinds, numbers = np.full(len(distinct), Kind.WORD, np.uint8), np.full(len(distinct), np.nan)
    is_numeral, has_other_mark = _matches(distinct, _NUMERAL), _matches(distinct, rf"\{_other(mark)}")
    if mark.endswith(STATED):
        grouped = rf"^[+-]?[1-9][0-9]{{0,2}}(\{_other(mark)}[0-9]{{3}})+(\{mark[0]}[0-9]*)?$"
        is_numeral = np.where(has_other_mark, _matches(distinct, grouped), is_numeral)
        has_other_mark = np.zeros_like(has_other_mark)
    if is_numeral.any():
        plain = plain_numerals(distinct, mark)
        numbers[is_numeral] = np.asarray(plain.filter(is_numeral).cast(pa.float64()))
        could_be_thousands = _matches(distinct, _THOUSANDS)
        kinds[is_numeral] = Kind.FRACTION
        kinds[could_be_thousands & mark.endswith(GUESSED)] = Kind.GROUPED
        kinds[is_numeral & has_other_mark] = Kind.OTHER_MARK
        kinds[could_be_thousands & has_other_mark] = Kind.DOUBTFUL
        kinds[is_numeral & _matches(plain, _INTEGER)] = Kind.WHOLE
        for index in np.flatnonzero((kinds == Kind.WHOLE) & (np.abs(numbers) >= 2**63)):
            if abs(numbers[index]) >= 2**64 or abs(int(plain[index].as_py())) >= 2**63:
                kinds[index], numbers[index] = Kind.CODE, np.nan
        kinds[_matches(distinct, _CODE)] = Kind.CODE
    for kind, pattern in ((Kind.TIME, _TIME), (Kind.MARK, GAP_MARK), (Kind.EMPTY, "^$")):
        kinds[_matches(distinct, pattern)] = kind
    for index in np.flatnonzero(_matches(distinct, f"^(?i:{'|'.join(TRUTHS)})$")):
        kinds[index], numbers[index] = Kind.TRUTH, TRUTHS.get(distinct[index].as_py().casefold(), 0)
    indices = np.asarray(encoded.indices)
    return kinds[indices], numbers[indices]


def _other(mark: str) -> str:
    return "," if mark[0] == "." else "."


def _matches(text: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _times_as_text(values: pa.Array) -> pa.Array:
    """Return times as pandas writes them to a CSV. The split's rule hashes this text, and `spelled` starts from it."""
    text = pc.replace_substring_regex(values.cast(pa.string()), r"\.0+(Z|[+-][0-9]+)?$", r"\1")
    are_dates = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
    return pc.replace_substring(text, " 00:00:00", "") if are_dates else text
