"""Keys and answers as JSON Lines, CSV or Parquet. A row that failed has its keys and an `error`."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from opship.batch.blocks import Block
from opship.core.errors import OpshipError
from opship.core.formats.answers import Array, is_inexact, numpy_dtype
from opship.core.formats.bundle import TensorInfo
from opship.core.processes.machine import usable_cores
from opship.core.processes.threads import map_in_threads
from opship.serving import tensor_to_json

ERROR = "error"
Outputs = Mapping[str, TensorInfo]
_MOST_SPREAD = 1000
_BYTES_IN_A_ROW_GROUP, _BYTES_OF_CSV_AT_ONCE = 1 << 22, 1 << 19
_MOST_BLOCKS_AT_ONCE = 1024
_ROWS_SPELLED_AT_ONCE = 4096
# A spreadsheet runs such a cell, unless it is a number.
_FORMULA = r"^([=@\t\r]|[+-].*[^0-9.,eE+-])"


def write_answers(blocks: Iterable[Block], outputs: Outputs, path: Path) -> None:
    """Write answered blocks in the format of the path's suffix."""
    if path.suffix == ".parquet":
        _write_parquet(_tables(blocks, outputs, is_csv=False), outputs, path)
        return
    with path.open("wb") as file:
        if path.suffix == ".jsonl":
            file.writelines(map(_as_lines, blocks))
        else:
            tables = enumerate(_tables(blocks, outputs, is_csv=True))
            file.writelines(map_in_threads(lambda one: _as_csv(one[1], has_header=not one[0]), tables, usable_cores()))


def _write_parquet(tables: Iterator[pa.Table], outputs: Outputs, path: Path) -> None:
    first = next(tables)
    # A key that has been null so far has no type yet.
    schema = pa.schema(one.with_type(pa.string()) if pa.types.is_null(one.type) else one for one in first.schema)
    # Keys and floats seldom repeat, and trying a dictionary on them would take longer than writing them.
    repeating = [key for key in outputs if not pa.types.is_floating(schema.field(key).type)]
    with parquet.ParquetWriter(str(path), schema, use_dictionary=repeating) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise _changed_type(error) from error


def _as_csv(table: pa.Table, *, has_header: bool) -> pa.Buffer:
    names, text = _defused(pa.array(table.column_names)).to_pylist(), pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=has_header, batch_size=_ROWS_SPELLED_AT_ONCE)
    csv.write_csv(pa.table(list(map(_defused, table.columns)), names), text, options)
    return text.getvalue()


def _as_lines(block: Block) -> bytes:
    columns: dict[str, Any] = {name: column.to_pylist() for name, column in block.keys.items()}
    columns |= (
        {ERROR: [block.error]} if block.error else {key: _for_json(block.tensors[key], key) for key in block.tensors}
    )
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    rows = zip(*columns.values(), strict=True)
    return b"".join([orjson.dumps(dict(zip(columns, row, strict=True)), _plain, options) for row in rows])


def _for_json(tensor: Array, key: str) -> Any:
    is_plain = tensor.dtype.kind in "biuf" and tensor.size and np.isfinite(tensor).all()
    return np.ascontiguousarray(tensor) if is_plain else tensor_to_json(tensor, key, portable=True)


def _plain(value: object) -> object:
    return tensor_to_json(np.array(value, object)) if isinstance(value, bytes) else str(value)


def _tables(blocks: Iterable[Block], outputs: Outputs, *, is_csv: bool) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for block in blocks:
        columns = {name: _as_text(column) if is_csv else column for name, column in block.keys.items()}
        for key, info in outputs.items():
            columns |= _columns(key, info, block, is_csv=is_csv)
        columns[ERROR] = pa.array([block.error]) if block.error else pa.nulls(block.count, pa.string())
        waiting.append(pa.table(columns))
        size += waiting[-1].nbytes
        if size >= (_BYTES_OF_CSV_AT_ONCE if is_csv else _BYTES_IN_A_ROW_GROUP) or len(waiting) >= _MOST_BLOCKS_AT_ONCE:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise _changed_type(error) from error


def _changed_type(error: Exception) -> OpshipError:
    return OpshipError(f"A key changes its type: {error}.", fix="Write .jsonl or .csv.")


def _columns(key: str, info: TensorInfo, block: Block, *, is_csv: bool) -> dict[str, pa.Array]:
    """Return an output's columns. In a CSV an array of a known size has one for each element, and any other is JSON."""
    tensor, shape = block.tensors.get(key), None if info.shape is None else info.shape[1:]
    size = math.prod(one or math.inf for one in shape) if shape is not None else math.inf
    if shape is None or info.dtype.startswith("complex") or (is_csv and size > _MOST_SPREAD):
        texts = (
            [None]
            if tensor is None
            else [orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY) for row in _for_json(tensor, key)]
        )
        return {key: pa.array(texts, pa.string())}
    kind = _arrow_type(key, info, is_csv=is_csv)
    if is_csv and shape:
        flat = None if tensor is None else tensor.reshape(len(tensor), -1)
        return {
            f"{key}[{at}]": pa.nulls(1, kind) if flat is None else _values(flat[:, at], kind, key)
            for at in range(int(size))
        }
    if tensor is None:
        return {key: pa.nulls(1, reduce(lambda inner, _: pa.list_(inner), shape, kind))}
    column = _values(tensor.reshape(-1), kind, key)
    for axis in range(tensor.ndim - 1, 0, -1):
        column = pa.ListArray.from_arrays(np.arange(math.prod(tensor.shape[:axis]) + 1) * tensor.shape[axis], column)
    return {key: column}


def _arrow_type(key: str, info: TensorInfo, *, is_csv: bool) -> pa.DataType:
    if info.dtype == "string":
        return pa.binary() if key.endswith("_bytes") and not is_csv else pa.string()
    dtype = numpy_dtype(info.dtype)
    return pa.float32() if is_inexact(dtype) and dtype.itemsize < 4 else pa.from_numpy_dtype(dtype)


def _values(flat: Array, kind: pa.DataType, key: str) -> pa.Array:
    if flat.dtype != object:
        return pa.array(flat.astype(np.float32) if kind == pa.float32() else flat)
    if kind == pa.binary():
        return pa.array(flat, kind)
    encoded = pa.array(flat, pa.binary()).dictionary_encode()
    as_text = (lambda one: base64.b64encode(one).decode()) if key.endswith("_bytes") else _decoded
    return pa.array(list(map(as_text, encoded.dictionary.to_pylist())), kind).take(encoded.indices)


def _decoded(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array([None if one is None else orjson.dumps(one, _plain) for one in column.to_pylist()], pa.string())


def _defused(column: pa.Array) -> pa.Array:
    # Looking is several times faster than replacing.
    has_formula = pa.types.is_string(column.type) and pc.any(pc.match_substring_regex(column, _FORMULA)).as_py()
    return pc.replace_substring_regex(column, _FORMULA, r"'\1") if has_formula else column
