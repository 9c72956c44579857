"""CSV and TSV, as people save them.

A regular block of lines goes straight to numbers. Any other is looked at cell by cell, which accepts what is harmless
and says exactly where the rest is. Rows are numbered as an editor does.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from opship.answers import Array
from opship.errors import OpshipError
from opship.training.data.chunk import CHUNK_BYTES, Chunk
from opship.training.data.readers.cells import Row, parse_table, split_rows
from opship.training.data.readers.header import SEARCHED_LINES, TableHeader, find_header
from opship.training.data.readers.numerals import FIX, DecimalMark
from opship.training.data.readers.text import open_text

_MOST_LINES_IN_A_ROW = 1000
_Rows = tuple[Array, list[str], Sequence[int]]
"""Features, label cells, and row numbers."""


def read_delimited(path: Path, label: str) -> Iterator[Chunk]:
    try:
        with open_text(path) as text:
            first_lines = list(islice(text, SEARCHED_LINES))
            table = _Table(path, find_header(first_lines, label, path))
            yield from table.chunks(chain(first_lines[table.header.row :], text))
    except UnicodeDecodeError as error:
        line = error.object[: error.end].rpartition(b"\n")[2]
        raise OpshipError(
            f"{path} is not all in one encoding: the line that starts {line!r:.80} is unlike the rest.",
            fix="Save the file as UTF-8.",
        ) from error


class _Table:
    def __init__(self, path: Path, header: TableHeader) -> None:
        self.header = header
        self._path = path
        self._mark = DecimalMark(header.delimiter)
        self._lines_read = header.row
        self._features = header.feature_positions

    def chunks(self, lines: Iterator[str]) -> Iterator[Chunk]:
        while block := _next_block(lines):
            yield self._chunk(*(self._read_regular(block) or self._read_cell_by_cell(block, lines)))
        self._mark.check_settled()

    def _chunk(self, x: Array, labels: list[str], rows: Sequence[int]) -> Chunk:
        position = self.header.label_position
        spellings: dict[str, str] = {}
        for cell, row in zip(labels, rows, strict=True):
            if cell not in spellings:
                spellings[cell] = self._mark.with_point(cell, self._place(row, position)) or cell
        return Chunk(
            x,
            np.array([spellings[cell] for cell in labels], dtype=object),
            lambda index: f"{self._path}, row {rows[index]}",
            [self.header.names[feature] for feature in self._features],
            self.header.names[position],
        )

    def _read_regular(self, block: list[str]) -> _Rows | None:
        filled = [index for index, line in enumerate(block) if not line.isspace()]
        text = "".join(block[index] for index in filled)
        table = self._typed_table(text, mark) if (mark := self._mark.trusted) and text.count('"') % 2 == 0 else None
        if table is None or table.num_rows != len(filled):
            return None
        columns = table.columns
        x = np.stack([columns[position].to_numpy() for position in self._features], axis=1)
        labels = columns[self.header.label_position].to_pylist()
        if not np.isfinite(x).all() or '"' in "".join(labels):
            return None
        rows = [self._lines_read + index + 1 for index in filled]
        if not self._mark.is_known and len(fractional := np.flatnonzero((x % 1).any(axis=1))):
            self._parse_row(
                next(split_rows([block[filled[fractional[0]]]], self.header.delimiter)).cells, rows[fractional[0]]
            )
        self._lines_read += len(block)
        return x, labels, rows

    def _typed_table(self, text: str, decimal_mark: str) -> pa.Table | None:
        types = [pa.float64() if name else pa.null() for name in self.header.names]
        types[self.header.label_position] = pa.string()
        try:
            return parse_table(text, self.header.delimiter, types, decimal_mark)
        except pa.ArrowInvalid:
            return None

    def _read_cell_by_cell(self, block: list[str], later_lines: Iterator[str]) -> _Rows:
        x, labels, numbers = [], [], []
        rows = self._whole_rows(block, later_lines)
        for first_line, _, cells in rows:
            if any(cell.strip() for cell in cells):
                numbers.append(self._lines_read + first_line)
                x.append(self._parse_row(cells, numbers[-1]))
                labels.append(cells[self.header.label_position])
        self._lines_read += rows[-1].last_line
        return np.array(x, np.float64).reshape(-1, len(self._features)), labels, numbers

    def _whole_rows(self, block: list[str], later_lines: Iterator[str]) -> list[Row]:
        """A quoted cell may reach beyond the block, which then grows by as many lines as that takes."""
        rows = list(split_rows(block, self.header.delimiter))
        if (last := rows[-1]).last_line <= len(block):
            return rows
        lines = block[last.first_line - 1 :]
        for line in islice(later_lines, _MOST_LINES_IN_A_ROW):
            lines.append(line)
            if '"' in line and (row := next(split_rows(lines, self.header.delimiter))).last_line == len(lines):
                return [*rows[:-1], Row(last.first_line, last.first_line + len(lines) - 1, row.cells)]
        raise OpshipError(
            f"{self._path}, row {self._lines_read + last.first_line}: a quoted cell is not closed.",
            fix="Check its quotation marks.",
        )

    def _parse_row(self, cells: list[str], row: int) -> list[float]:
        names = self.header.names
        for position, cell in enumerate(cells):
            if (position >= len(names) or not names[position]) and cell.strip():
                raise OpshipError(
                    f"{self._path}, row {row}, column {position + 1}: found {cell!r:.60} in a column with no name.",
                    fix="Name the column or remove it (in pandas, index=False), and quote cells that hold a delimiter.",
                )
        if missing := [position for position in range(len(cells), len(names)) if names[position]]:
            raise OpshipError(
                f"{self._place(row, missing[0])}: the row ends before this column.",
                fix="Complete or remove the row.",
            )
        return [self._parse_number(cells[position], self._place(row, position)) for position in self._features]

    def _parse_number(self, cell: str, place: str) -> float:
        if not cell.strip():
            raise OpshipError(f"{place}: expected a number, found an empty cell.", fix="Fill it, or remove the row.")
        if (text := self._mark.with_point(cell, place)) is None:
            raise OpshipError(
                f"{place}: expected a number, found {cell!r:.60}.",
                fix=f"{FIX} Columns of text need a load_data function.",
            )
        return float(text)

    def _place(self, row: int, position: int) -> str:
        return f"{self._path}, row {row}, column {self.header.names[position]!r}"


def _next_block(lines: Iterator[str]) -> list[str]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line) + 64  # Short lines cost more as objects than as text.
        if size >= CHUNK_BYTES:
            break
    return block
