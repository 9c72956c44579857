"""What each column of a table is, from all of its cells."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from opship.core.errors import OpshipError, did_you_mean
from opship.core.formats.cells import TRUTHS
from opship.data.chunk import Chunk
from opship.data.columns import name_key
from opship.data.table.cells import EXACT_IN_FLOAT32, Cells, Kind
from opship.data.table.parts import Part

_MOST_WORDS = 20
_FEWEST_ROWS = 20
"""That show a column to count the rows, or to be numbers beside one word."""
_FRACTIONS = (Kind.FRACTION, Kind.GROUPED, Kind.OTHER_MARK, Kind.DOUBTFUL)
_PAIRS_OF_LETTERS = ({"t", "f"}, {"y", "n"})


@dataclass(slots=True)
class ColumnSurvey:
    """What has been seen in one column."""

    name: str
    rows: int = 0
    counts: Counter[Kind] = field(default_factory=Counter)
    first: dict[Kind, str] = field(default_factory=dict)
    """The place and the content of the first cell of each kind."""
    words: dict[Kind, set[str]] = field(default_factory=dict)
    """The different marks, truths and words, until there are more than a few."""
    stored: set[str] = field(default_factory=set)
    """The Arrow types of its values."""
    is_typed: bool = True
    """Its files say which cells are text, as a CSV does not."""
    largest: float = 0
    are_whole: bool = True
    lengths: set[int] = field(default_factory=set)
    """The least and the greatest, for lists."""
    inner_shape: tuple[int, ...] | None = None
    has_single_values: bool = False
    rises: bool = True
    """From each row to the next, but for a new start in another file."""
    next_in_count: float | None = 0
    """What the next row would have, while it counts the rows from 0 or 1."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(*self.lengths, 1), *(self.inner_shape or ())) if self.lengths else ()

    @property
    def varies_in_length(self) -> bool:
        """Whether its lists differ in length. Among lists, a single value counts as a list of one."""
        return len(self.lengths) + self.has_single_values > 1

    @property
    def counts_rows(self) -> bool:
        return self.next_in_count is not None and self.largest + 1 >= _FEWEST_ROWS

    @property
    def has_plain_fractions(self) -> bool:
        """Whether it has only numerals with the usual mark, of which some show that the mark stands for decimals."""
        return bool(self.counts[Kind.FRACTION]) and self.counts.keys() <= {Kind.WHOLE, Kind.FRACTION, Kind.GROUPED}

    @property
    def takes_truths(self) -> bool:
        """Whether `yes` could stand among its cells, as it has no numbers but 0 and 1."""
        return self.largest <= 1 and self.are_whole

    @property
    def truths(self) -> set[str]:
        return {word.lower() for word in self.words.get(Kind.TRUTH, ())}

    @property
    def gap_words(self) -> set[str]:
        """Its words, if they are few and have no digits, so that they can only say that a number is missing."""
        words = {word.strip() for word in self.words.get(Kind.WORD, ())}
        is_few = len(self.words.get(Kind.WORD, ())) <= _MOST_WORDS
        return words if is_few and not any(map(str.isdigit, "".join(words))) else set()

    def count(self, *kinds: Kind) -> int:
        return sum(map(self.counts.get, kinds, repeat(0)))

    def gaps(self, rows: int) -> int:
        """Count its gaps in a table of so many rows. It has them too where it is absent, as a key of JSON may be."""
        return self.count(Kind.EMPTY, Kind.MARK) + rows - self.rows

    def may_be_ambiguous(self, rows: int) -> bool:
        """Return whether `Survey.check_marks` could refuse it, in a table of so many rows, whatever was not seen."""
        is_unsettled = not self.counts[Kind.FRACTION] and self.count(Kind.GROUPED, Kind.EMPTY, Kind.MARK) < rows
        return bool(self.counts[Kind.DOUBTFUL] or (self.counts[Kind.GROUPED] and is_unsettled))

    def infer_dtype(self, rows: int) -> str:
        """Return the type that keeps its cells. Numbers with some words among them are numbers, and will be refused."""
        fractions, words = self.count(*_FRACTIONS), self.count(Kind.WORD, Kind.TIME, Kind.TRUTH)
        numbers = fractions + self.count(Kind.WHOLE)
        if self._are_truths():
            return "float32" if self.gaps(rows) else "bool"
        if not numbers:
            return "string" if words or self.count(Kind.CODE, Kind.MARK) else "float32"
        is_mostly_missing = len(self.gap_words) == 1 and numbers >= _FEWEST_ROWS and (fractions or self.largest > 100)
        if (self.count(Kind.CODE) and not fractions) or (words >= numbers and not is_mostly_missing):
            return "string"
        # pandas writes whole numbers as 1.0 once a column has had a gap. That matters only for ids.
        return "int64" if self.are_ids or not (fractions or self.gaps(rows)) else "float32"

    @property
    def are_ids(self) -> bool:
        """Whether its numbers are whole, and too large for float32."""
        return self.are_whole and self.largest > EXACT_IN_FLOAT32

    def _are_truths(self) -> bool:
        if not self.counts[Kind.TRUTH] or self.count(*(kind for kind in Kind if kind > Kind.TRUTH)):
            return False
        marks, is_one_sided = self.words.get(Kind.MARK, ()), len({TRUTHS.get(one) for one in self.truths}) == 1
        if "none" in marks or (marks and is_one_sided):  # The mark is one of the answers.
            return False
        letters = {truth for truth in self.truths if len(truth) == 1}
        return not letters or letters in _PAIRS_OF_LETTERS  # A lone F is more likely a grade.


@dataclass
class Survey:
    """What has been seen in every column."""

    origin: str
    rows: int = 0
    columns: dict[str, ColumnSurvey] = field(default_factory=dict)
    """By `name_key`, in the order in which they first appear."""
    is_array: bool = False
    has_classes: bool = False
    """Both as in `Chunk`."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def describe(self, rows: int) -> Any:
        """Return it as JSON's values, for so many of its rows, without the cells that it quotes."""
        columns = {
            key: replace(one, first=dict.fromkeys(one.first, f"A cell of {one.name!r}"), words={})
            for key, one in self.columns.items()
        }
        return TypeAdapter(Survey).dump_python(replace(self, rows=rows, columns=columns), mode="json")

    def has(self, name: str) -> bool:
        return name_key(name) in self.columns

    def column(self, name: str, needed_by: str = "the model", fix: str = "") -> ColumnSurvey:
        """Return a column by its name in any spelling, or refuse its absence."""
        if (column := self.columns.get(name_key(name))) is None:
            raise OpshipError(
                f"{self.origin} has no column {name!r}, which {needed_by} needs. {did_you_mean(name, self.names)}",
                fix=fix,
            )
        return column

    def expect(self, chunk: Chunk, names: list[str]) -> None:
        """Note what kind of rows a chunk has, and the order of its columns that will be added."""
        self.is_array, self.has_classes = self.is_array or chunk.is_array, self.has_classes or chunk.has_classes
        self.columns |= {name_key(name): ColumnSurvey(name) for name in names if not self.has(name)}

    def add(self, part: Part) -> None:
        """Survey rows that have been parsed."""
        self.rows += part.rows
        for group, cells in part.groups:
            columns = [self.columns[name_key(name)] for name in group]
            _add_kinds(columns, cells, part)
            _add_numbers(columns, cells)
            _add_shapes(columns, cells, part)

    def check_marks(self, names: Iterable[str]) -> None:
        """Refuse columns of numbers in which nothing says whether 1.234 is over a thousand."""
        columns = [self.column(name) for name in names]
        seen = {kind for one in self.columns.values() if not one.is_typed for kind in one.counts}
        is_other_usual = Kind.OTHER_MARK in seen and seen.isdisjoint([Kind.FRACTION, Kind.GROUPED])
        for column in (column for column in columns if not column.is_typed):
            counts, doubt = column.counts, ""
            has_usual = counts[Kind.FRACTION] or counts[Kind.GROUPED]
            if counts[Kind.DOUBTFUL] and (has_usual or not (counts[Kind.OTHER_MARK] or is_other_usual)):
                doubt = column.first[Kind.DOUBTFUL]
            # Whoever meant decimals would have written 900.000 or 12.5.
            is_beside_hundreds = counts[Kind.WHOLE] and column.largest < 1000
            if counts[Kind.GROUPED] and not counts[Kind.FRACTION] and (is_beside_hundreds or counts[Kind.OTHER_MARK]):
                doubt = column.first[Kind.GROUPED]
            if doubt:
                raise OpshipError(
                    f"{doubt} is ambiguous: its mark may stand for decimals or for thousands.",
                    fix='Set decimal = "." or "," to the mark for decimals. The other then separates thousands.',
                )


def _add_kinds(columns: list[ColumnSurvey], cells: Cells, part: Part) -> None:
    kinds = cells.kinds.reshape(len(columns), -1)
    size = kinds.shape[1]
    for kind in map(Kind, range(kinds.min(initial=max(Kind)), kinds.max(initial=0) + 1)):
        is_kind = kinds == np.uint8(kind)
        keeps_words = kind in (Kind.MARK, Kind.TRUTH, Kind.WORD) and cells.values.type == pa.string()
        for at, (column, count) in enumerate(zip(columns, is_kind.sum(axis=1).tolist(), strict=True)):
            if not count:
                continue
            column.counts[kind] += count
            if kind not in column.first:
                index = int(is_kind[at].argmax())
                row = index if cells.lengths is None else cells.rows[index]
                column.first[kind] = f"{part.place_in(column.name)(row)}: {cells.shown(at * size + index)}"
            if keeps_words and len(words := column.words.setdefault(kind, set())) <= _MOST_WORDS:
                different = cells.values[at * size : (at + 1) * size].filter(is_kind[at]).unique()
                words.update(word[:200] for word in different[: _MOST_WORDS + 1].to_pylist())


def _add_numbers(columns: list[ColumnSurvey], cells: Cells) -> None:
    numbers = cells.numbers.reshape(len(columns), -1)
    lowest, highest = (extreme.reduce(numbers, axis=1, initial=0).astype(float) for extreme in (np.fmin, np.fmax))
    are_whole = np.asarray((cells.is_whole.reshape(numbers.shape) | np.isnan(numbers)).all(axis=1))
    for column, size, is_whole in zip(columns, np.maximum(-lowest, highest).tolist(), are_whole.tolist(), strict=True):
        column.largest, column.are_whole = max(column.largest, size), column.are_whole and is_whole
    for column, values in zip(columns, numbers, strict=True):
        column.rises = column.rises and cells.lengths is None and bool((values[1:] > values[:-1]).all())
        goes_on = column.rises and column.next_in_count is not None and values[0] in (0, 1, column.next_in_count)
        is_count = goes_on and column.are_whole and values[-1] - values[0] == len(values) - 1
        column.next_in_count = float(values[-1]) + 1 if is_count else None


def _add_shapes(columns: list[ColumnSurvey], cells: Cells, part: Part) -> None:
    for column in columns:
        column.rows += part.rows
        column.stored.add(cells.stored)
        column.is_typed &= not cells.mark
        if cells.lengths is None:
            column.has_single_values = True
            continue
        seen = {*column.lengths, int(cells.lengths.min()), int(cells.lengths.max())}
        column.lengths = {min(seen), max(seen)}
        if len(cells.values) and column.inner_shape not in (None, tuple(cells.inner_shape)):
            raise OpshipError(
                f"{part.place_in(column.name)(0)}: its cells have another shape from here on.",
                fix="Only the outermost list may vary in length.",
            )
        column.inner_shape = tuple(cells.inner_shape) if len(cells.values) else column.inner_shape
