"""Parquet, read a few pages at a time."""

import math
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from opship.data.chunk import Chunk, counting_from, rows_per_chunk
from opship.data.columns import choose_columns, name_key
from opship.data.options import ReadOptions
from opship.data.readers.compression import seekable_file

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_MOST_BATCH_BYTES = 1 << 26
_ROWS_THAT_REPAY_A_COLUMN = 1024
_MOST_BUFFERED_BYTES = 1 << 26


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the columns of a Parquet file in their own types, with each field of a struct as a column."""
    ignored = set(map(name_key, options.ignore))

    def columns_of(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        return flat_columns(zip(map(str.strip, batch.schema.names), batch.columns, strict=True), ignored)

    with seekable_file(path) as plain:
        metadata = parquet.read_metadata(plain)
        buffer = min(1 << 16, _MOST_BUFFERED_BYTES // max(metadata.num_columns, 1))
        with parquet.ParquetFile(plain, metadata=metadata, buffer_size=buffer, pre_buffer=False) as file:
            stored = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
            index, rows_before = {name for name in stored if isinstance(name, str)}, 0
            for batch in file.iter_batches(_batch_rows(file, options), use_threads=False):
                named = [(name, column) for name, column in columns_of(batch) if not _UNNAMED_INDEX.fullmatch(name)]
                features, label = choose_columns([name for name, _ in named], options, path, index)
                columns, place = dict(named), counting_from(path, rows_before)
                yield Chunk(pa.record_batch({name: columns[name] for name in filter(None, [*features, label])}), place)
                rows_before += batch.num_rows


def flat_columns(columns: Iterable[tuple[str, pa.Array]], whole: Container[str] = ()) -> Iterator[tuple[str, pa.Array]]:
    """Yield columns in plain types, with a struct's fields as `buyer.age` unless its `name_key` is in `whole`."""
    for name, column in columns:
        if isinstance(column.type, pa.FixedShapeTensorType):
            yield name, _nested_lists(column)
        elif isinstance(column.type, pa.BaseExtensionType):
            yield from flat_columns([(name, column.storage)], whole)
        elif pa.types.is_struct(column.type) and name_key(name) not in whole:
            names = (f"{name}.{field.name}" for field in column.type)
            yield from flat_columns(zip(names, column.flatten(), strict=True), whole)
        else:
            yield name, column


def _nested_lists(tensors: pa.Array) -> pa.Array:
    """Return fixed-shape tensors as lists of lists. They are stored flat, and may have their axes in another order."""
    shape, lists = tensors.type.shape, tensors.storage
    size = math.prod(shape)
    values = lists.values.slice(lists.offset * size, len(lists) * size)
    if axes := tensors.type.permutation:
        order = np.arange(len(values)).reshape(-1, *shape).transpose(0, *(axis + 1 for axis in axes))
        values, shape = values.take(order.reshape(-1)), order.shape[1:]
    for length in reversed(shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return pa.FixedSizeListArray.from_arrays(values, shape[0], mask=lists.is_null()) if shape else values


def _batch_rows(file: parquet.ParquetFile, options: ReadOptions) -> int:
    """Return how many rows to read at once: more in a wide table, as each column of a batch has a fixed cost."""
    row_bytes = _row_bytes(file)
    repaying = min(_ROWS_THAT_REPAY_A_COLUMN, file.metadata.num_columns, _MOST_BATCH_BYTES // row_bytes)
    # A prediction does so little with a cell that the fixed cost shows in a narrow table too.
    return int(max(rows_per_chunk(row_bytes // 4 if options.for_prediction else row_bytes), repaying))


def _row_bytes(file: parquet.ParquetFile) -> int:
    """Return the size of an unpacked row, where a list column counts for all its elements."""
    if not file.metadata.num_rows:
        return 1
    group = file.metadata.row_group(0)
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return int(max(8 * values, group.total_byte_size) // max(group.num_rows, 1)) or 1
