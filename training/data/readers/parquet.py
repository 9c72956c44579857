"""Parquet, read a few pages at a time."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from opship.answers import Array
from opship.errors import OpshipError
from opship.training.data.chunk import Chunk, counting_from, rows_per_chunk
from opship.training.data.columns import find_label, join_columns
from opship.training.data.readers.compression import seekable_file

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet(path: Path, label: str) -> Iterator[Chunk]:
    with seekable_file(path) as plain, parquet.ParquetFile(plain, buffer_size=1 << 16, pre_buffer=False) as file:
        names = [name for name in file.schema_arrow.names if not _PANDAS_INDEX.fullmatch(name)]
        label = find_label(names, label, path)
        rows_before = 0
        for batch in file.iter_batches(rows_per_chunk(_row_bytes(file)), use_threads=False):
            place = counting_from(path, rows_before)
            columns = {name.strip(): _to_array(batch[name], name, place) for name in names}
            y = columns.pop(label.strip())
            yield join_columns(columns, y, place, label.strip())
            rows_before += batch.num_rows


def _row_bytes(file: parquet.ParquetFile) -> int:
    """As unpacked, where a list column counts for all its elements."""
    if not file.metadata.num_rows:
        return 1
    group = file.metadata.row_group(0)
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return int(max(8 * values, group.total_byte_size) // max(group.num_rows, 1))


def _to_array(column: pa.Array, name: str, place: Callable[[int], str]) -> Array:
    rows, shape = len(column), []
    while True:
        per_row = max(len(column) // rows, 1)
        if column.null_count:
            row = column.is_null().index(True).as_py() // per_row
            raise OpshipError(f"{place(row)}, column {name!r}: the cell is empty.", fix="Fill it, or remove the row.")
        if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            break
        lengths = np.asarray(column.value_lengths())
        if len(uneven := np.flatnonzero((lengths != lengths[0]) | (lengths == 0))):
            raise OpshipError(
                f"{place(uneven[0] // per_row)}, column {name!r}: expected a list of {lengths[0] or 'some'} values, "
                f"found {lengths[uneven[0]]}.",
                fix="Give every row the same number of values.",
            )
        shape.append(int(lengths[0]))
        column = column.flatten()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    values: Array = column.to_numpy(zero_copy_only=False).reshape(rows, *shape)
    return values
