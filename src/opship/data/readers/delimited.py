"""CSV and TSV, as people save them.

A regular block of lines is split at once. Any other is looked at row by row, which accepts what is harmless and says
exactly where the rest is. Rows are numbered as an editor does.
"""

import io
import logging
import re
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from opship.core.errors import OpshipError
from opship.core.formats.answers import Array
from opship.core.formats.cells import GAP_MARK, is_numeral
from opship.data.chunk import GUESSED, STATED, Chunk, blocks_of, map_chunks, numbered_as
from opship.data.columns import DEFAULT_LABEL, choose_columns, name_key
from opship.data.options import ReadOptions

_MOST_LINES_IN_A_ROW = 1000
log = logging.getLogger(__name__)
SEARCHED_LINES = 50
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class TableHeader:
    delimiter: str
    names: list[str]
    """One for each cell of the header row; empty where a column has no name."""
    row: int
    positions: list[int]
    """Of the columns to read."""

    @cached_property
    def index_columns(self) -> int:
        """How many columns with no name come first, as the index of pandas or R does."""
        return next(position for position, name in enumerate(self.names) if name)


class Row(NamedTuple):
    first_line: int
    last_line: int
    """Beyond the lines that were given, if a quoted cell is still open at their end."""
    cells: list[str]


def read_delimited(
    lines: Iterator[str], origin: object, options: ReadOptions, *, has_typed_cells: bool = False
) -> Iterator[Chunk]:
    """Yield the cells as text. With `has_typed_cells` they come from a workbook, whose points are decimal points.

    After the first `SEARCHED_LINES`, an item of `lines` may hold any number of whole lines.
    """
    first_lines = list(islice(lines, SEARCHED_LINES))
    header = _find_header(first_lines, options, origin)
    usual = "," if header.delimiter == ";" else "."
    mark = "." if has_typed_cells else options.decimal + STATED if options.decimal else usual + GUESSED
    table = _Table(origin, header, keeps_bad_rows=options.for_prediction)
    return table.chunks(chain(first_lines[header.row :], lines), mark)


class _Table:
    def __init__(self, origin: object, header: TableHeader, *, keeps_bad_rows: bool) -> None:
        self.header, self._origin, self._keeps_bad_rows = header, origin, keeps_bad_rows
        self._errors: dict[int, str] = {}
        self._lines_read = header.row
        self._unfinished: list[str] = []
        """The lines of a row whose quoted cell reaches into the next block."""

    def chunks(self, lines: Iterator[str], mark: str) -> Iterator[Chunk]:
        blocks = blocks_of(map(str.encode, lines), _count_lines)
        for block, regular in map_chunks(lambda runs: (one := b"".join(runs), self._split_regular(one)), blocks):
            self._errors = {}
            cells, rows = (
                self._numbered(*regular) if regular and not self._unfinished else self._split_row_by_row(block)
            )
            columns = {self.header.names[position]: cells[position] for position in self.header.positions}
            place, marks = numbered_as(self._origin, rows), dict.fromkeys(columns, mark)
            yield Chunk(pa.record_batch(columns), place, self._errors, decimal_marks=marks)
        if self._unfinished:
            raise self._not_closed()

    def _split_regular(self, block: bytes) -> tuple[list[pa.Array], Array] | None:
        """Return the columns and which lines have no cell filled, if each line is a row. It may run on any thread."""
        block = block if block.endswith(b"\n") else block + b"\n"
        try:
            table = _parse_table(block, self.header.delimiter, self._text_types)
        except pa.ArrowInvalid:
            return None
        columns = table.combine_chunks().to_batches()[0].columns
        # A quoted cell that goes on takes in the lines after it, or the end of the last.
        if len(table) != _count_lines(block) or "\n" in (columns[-1][-1].as_py() or ""):
            return None
        is_blank = np.ones(len(table), bool)
        for column in (column for column in columns if column.type == pa.string()):
            is_blank &= np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
            if not is_blank.any():
                return columns, is_blank
        return [column.filter(~is_blank) for column in columns], is_blank

    def _numbered(self, columns: list[pa.Array], is_blank: Array) -> tuple[list[pa.Array], Sequence[int]]:
        first, self._lines_read = self._lines_read + 1, self._lines_read + len(is_blank)
        rows = range(first, self._lines_read + 1)
        return columns, array("q", compress(rows, ~is_blank)) if is_blank.any() else rows

    def _split_row_by_row(self, block: bytes) -> tuple[list[pa.Array], Sequence[int]]:
        filled = self._filled_rows([*self._unfinished, *io.StringIO(block.decode())])
        for index, (row, cells) in enumerate(filled.items()):
            try:
                self._check_width(cells, row)
            except OpshipError as error:
                if not self._keeps_bad_rows:
                    raise
                self._errors[index] = error.message
                cells.extend([""] * len(self.header.names))
        columns = [
            pa.array([cells[position] if name else "" for cells in filled.values()], pa.string())
            for position, name in enumerate(self.header.names)
        ]
        return columns, array("q", filled)

    @cached_property
    def _text_types(self) -> list[pa.DataType]:
        header = self.header
        return [pa.string() if name or at < header.index_columns else pa.null() for at, name in enumerate(header.names)]

    def _filled_rows(self, lines: list[str]) -> dict[int, list[str]]:
        """Return the cells of the rows that have any, by row number. One that is not whole waits for more lines."""
        rows = [row for row in _split_rows(lines, self.header.delimiter) if row.last_line <= len(lines)]
        # A stray quotation mark must not take in all the rows up to another, far down in the next block.
        reach = rows[0].last_line - len(self._unfinished) if rows else len(lines)
        if reach > _MOST_LINES_IN_A_ROW and (self._unfinished or not rows):
            raise self._not_closed()
        filled = {self._lines_read + first_line: cells for first_line, _, cells in rows if any(map(str.strip, cells))}
        taken = rows[-1].last_line if rows else 0
        self._lines_read, self._unfinished = self._lines_read + taken, lines[taken:]
        return filled

    def _not_closed(self) -> OpshipError:
        return OpshipError(
            f"{self._origin}, row {self._lines_read + 1}: a quoted cell is not closed.",
            fix="Check its quotation marks.",
        )

    def _check_width(self, cells: list[str], row: int) -> None:
        names = self.header.names
        for position, cell in islice(enumerate(cells), self.header.index_columns, None):
            if (position >= len(names) or not names[position]) and cell.strip():
                raise OpshipError(
                    f"{self._origin}, row {row}, column {position + 1}: found {cell!r:.60} in a column with no name.",
                    fix="Name the column or remove it, and quote cells that hold a delimiter.",
                )
        if missing := [position for position in range(len(cells), len(names)) if names[position]]:
            raise OpshipError(
                f"{self._origin}, row {row}, column {names[missing[0]]!r}: the row ends before this column.",
                fix="Complete or remove the row.",
            )


def _find_header(lines: Sequence[str], options: ReadOptions, origin: object) -> TableHeader:
    """Return the widest of a file's first rows that names the label column, or with no label the likeliest."""
    wanted = name_key(options.label or DEFAULT_LABEL)
    lines = _through_last_mention(lines, wanted) if options.has_label else lines
    delimiters = [one for one in _DELIMITERS if one == "," or any(one in line for line in lines)]
    rows = [(delimiter, row, cells) for delimiter in delimiters for row, cells in _rows(lines, delimiter)]
    if not rows:
        raise OpshipError(f"{origin} is empty: expected a header and rows.")
    candidates = [entry for entry in rows if wanted in map(name_key, entry[2])]
    if not options.has_label and not (options.label and candidates):  # In a prediction it names a feature.
        candidates = [_likeliest(rows, origin)]
    worded = [entry for entry in rows if not any(map(_is_number, entry[2]))] if options.label_is_optional else []
    delimiter, row, names = max(candidates or worded or rows, key=lambda entry: _width(entry[2]))
    place = f"{origin}, row {row}" if candidates else origin
    features, label = choose_columns([name for name in names if name], options, place)
    above = [(number, cells) for between, number, cells in rows if between == delimiter and number < row]
    for number, cells in above:
        if sum(map(_is_number, cells)) >= _width(names) - 1 and _width(cells) >= _width(names):
            raise OpshipError(
                f"{origin}, row {number} looks like data, but stands above the header in row {row}.",
                fix="Move the header to the top.",
            )
    if above:
        log.info("%s: the header is in row %d; what stands above it is not read.", origin, row)
    positions = {name: position for position, name in enumerate(names) if name}
    return TableHeader(delimiter, names, row, sorted(positions[name] for name in filter(None, [*features, label])))


def _likeliest(rows: list[tuple[str, int, list[str]]], origin: object) -> tuple[str, int, list[str]]:
    """Return the header of a table with no label to tell it by: the first row that reaches as far as most."""
    lengths = Counter((delimiter, len(cells)) for delimiter, _, cells in rows)
    half = max(lengths.values()) / 2
    # The delimiter splits most lines alike. Decimal commas do too, but not the header.
    splitting = [key for key in lengths if key[1] > 1 and lengths[key] > half]
    usual, _ = max(splitting, key=lambda key: (lengths[key], key[0] != ","), default=(",", 1))
    split = [entry for entry in rows if entry[0] == usual]
    ends = [max(at for at, cell in enumerate(cells) if cell) for _, _, cells in split]
    header = next(entry for entry, end in zip(split, ends, strict=True) if end >= statistics.median_high(ends))
    names = list(filter(None, header[2]))
    if all(map(_is_number, names)) and names != list(map(str, range(len(names)))):
        raise OpshipError(f"{origin}, row {header[1]}: expected a header, found numbers.", fix="Name the columns.")
    below = [entry for entry in split if entry[1] > header[1]]
    if len(below) > 2 and _width(below[0][2]) >= len(names) and _is_words_over_numbers([cells for *_, cells in below]):
        raise OpshipError(
            f"{origin}: rows {header[1]} and {below[0][1]} both look like the header.",
            fix="Remove a title or a row of units. If the second is data, move it further down.",
        )
    return header


def _is_words_over_numbers(rows: Sequence[list[str]]) -> bool:
    """Return whether the first row has a word wherever the others have only numbers, and there is such a column."""
    columns = ([cell for cell in column if not re.match(GAP_MARK, cell)] for column in zip(*rows[1:], strict=False))
    tops = [
        top
        for top, cells in zip(rows[0], columns, strict=False)
        if any(cells) and all(map(_is_number, filter(None, cells)))
    ]
    return bool(tops) and not any(not top or _is_number(top) or re.match(GAP_MARK, top) for top in tops)


def _through_last_mention(lines: Sequence[str], label: str) -> Sequence[str]:
    """Return the lines down to the last that may have the label as a cell, so that a small file is not split whole."""
    as_cell = re.compile(rf'(?<![^,;|"]){re.escape(label)}(?![^,;|"])')
    keys = (name_key.__wrapped__(line.replace("\t", ",")) for line in lines)
    end = max((number for number, key in enumerate(keys, 1) if label in key and as_cell.search(key)), default=0)
    is_in_a_quoted_cell = "".join(lines[:end]).count('"') % 2
    return lines[:end] if end and not is_in_a_quoted_cell else lines


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    for row in _split_rows(lines, delimiter):
        if _width(names := [" ".join(cell.split()) for cell in row.cells]):
            yield row.last_line, names


def _width(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_number(cell: str) -> bool:
    return is_numeral(cell.replace(",", "."))


def _is_byte(content: bytes, character: str) -> Array:
    return np.asarray(np.frombuffer(content, np.uint8) == ord(character))


def _count_lines(content: bytes) -> int:
    return int(np.count_nonzero(_is_byte(content, "\n")))


def _parse_table(
    content: bytes,
    delimiter: str,
    types: Sequence[pa.DataType],
    on_other_width: Callable[[csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Return rows with one cell for each of `types`. Raises `ArrowInvalid` for a row or a cell that does not fit."""
    # Arrow takes a quotation mark for one only at the very start of a cell.
    if (has_quotes := b'"' in content) and (_is_byte(content, " ")[:-1] & _is_byte(content, '"')[1:]).any():
        content = re.sub(rf'(?<![^{delimiter}\n]) *("[^"]*(?:""[^"]*)*"?)'.encode(), rb"\1", content)
    columns = {str(position): column_type for position, column_type in enumerate(types)}
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=list(columns), use_threads=False, block_size=len(content) + 1),
        csv.ParseOptions(
            delimiter=delimiter,
            quote_char=has_quotes and '"',
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        csv.ConvertOptions(column_types=columns, null_values=[""], check_utf8=False),
    )


def _split_rows(lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    """Yield rows of any width, as text. Arrow reads one width at a time, so rows are first sorted by theirs."""
    texts_by_width: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        texts_by_width[row.actual_columns][row.number] = row.text
        return "skip"

    # A cell that is left open swallows this last line.
    text = "".join(lines).encode().removesuffix(b"\n") + b"\nend"
    narrow = iter(_parse_table(text, delimiter, [pa.string()], on_other_width=set_aside).column(0).to_pylist())
    wide: dict[int, Sequence[str]] = {}
    for width, texts in texts_by_width.items():
        table = _parse_table("\n".join(texts.values()).encode() + b"\n", delimiter, [pa.string()] * width)
        wide.update(zip(texts, zip(*table.to_pydict().values(), strict=True), strict=True))
    number = last_line = 0
    while last_line < len(lines):
        number += 1
        cells = list(wide.get(number) or [next(narrow)])
        row = Row(last_line + 1, last_line + 1 + "".join(cells).count("\n"), cells)
        last_line = row.last_line
        yield row
