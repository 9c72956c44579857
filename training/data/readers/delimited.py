"""CSV and TSV, as people save them.

Arrow parses each block of lines. A block that is anything but regular goes to the standard library's reader instead,
cell by cell, which accepts what is harmless and says exactly where the rest is. Rows are numbered as an editor does.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from opship.answers import Array
from opship.errors import OpshipError
from opship.training.data.chunk import CHUNK_BYTES, Chunk
from opship.training.data.readers.compression import open_plain
from opship.training.data.readers.header import SEARCHED_LINES, TableHeader, find_header
from opship.training.data.readers.numerals import FIX, DecimalMark
from opship.training.data.readers.text import detect_encoding

_Rows = tuple[Array, list[str], Sequence[int]]
"""Features, label cells, and row numbers."""


def read_delimited(path: Path, label: str) -> Iterator[Chunk]:
    with io.TextIOWrapper(open_plain(path), detect_encoding(path)) as text:
        first_lines = list(islice(text, SEARCHED_LINES))
        table = _Table(path, find_header(first_lines, label, path))
        yield from table.chunks(chain(first_lines[table.header.row :], text))


class _Table:
    def __init__(self, path: Path, header: TableHeader) -> None:
        self.header = header
        self._path = path
        self._mark = DecimalMark(header.delimiter)
        self._lines_read = header.row
        self._features = header.feature_positions

    def chunks(self, lines: Iterator[str]) -> Iterator[Chunk]:
        while block := _next_block(lines):
            yield self._chunk(*(self._parse_quickly(block) or self._parse_carefully(block, lines)))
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

    def _parse_quickly(self, block: list[str]) -> _Rows | None:
        filled = [index for index, line in enumerate(block) if not line.isspace()]
        text = "".join(block[index] for index in filled)
        table = self._arrow_table(text) if self._mark.trusted and text.count('"') % 2 == 0 else None
        if table is None or table.num_rows != len(filled):
            return None
        columns = table.columns
        x = np.stack([columns[position].to_numpy() for position in self._features], axis=1)
        labels = columns[self.header.label_position].to_pylist()
        if not np.isfinite(x).all() or '"' in "".join(labels):
            return None
        rows = [self._lines_read + index + 1 for index in filled]
        if not self._mark.is_known and len(fractional := np.flatnonzero((x % 1).any(axis=1))):
            self._parse_row(next(self._reader(iter([block[filled[fractional[0]]]]))), rows[fractional[0]])
        self._lines_read += len(block)
        return x, labels, rows

    def _arrow_table(self, text: str) -> pa.Table | None:
        types = {str(position): pa.float64() if name else pa.null() for position, name in enumerate(self.header.names)}
        types[str(self.header.label_position)] = pa.string()
        content = text.encode()
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(content) + 1),
                arrow_csv.ParseOptions(delimiter=self.header.delimiter),
                arrow_csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=self._mark.trusted),
            )
        except pa.ArrowInvalid:
            return None

    def _parse_carefully(self, block: list[str], later_lines: Iterator[str]) -> _Rows:
        reader = self._reader(chain(block, later_lines))  # A quoted cell may reach beyond the block.
        x, labels, rows = [], [], []
        while reader.line_num < len(block):
            row = self._lines_read + reader.line_num + 1
            try:
                cells = next(reader)
            except csv.Error as error:
                raise OpshipError(f"{self._path}, row {row}: {error}.", fix="Check its quotation marks.") from error
            if any(cell.strip() for cell in cells):
                x.append(self._parse_row(cells, row))
                labels.append(cells[self.header.label_position])
                rows.append(row)
        self._lines_read += reader.line_num
        return np.array(x, np.float64).reshape(-1, len(self._features)), labels, rows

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

    def _reader(self, lines: Iterator[str]) -> Any:
        return csv.reader(lines, delimiter=self.header.delimiter, skipinitialspace=True, strict=True)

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
