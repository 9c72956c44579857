"""Rows from a trainer's own `load_data`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opship.answers import Array
from opship.errors import OpshipError
from opship.training.data.chunk import Chunk, counting_from, rows_per_chunk
from opship.training.data.columns import join_columns
from opship.training.data.options import LoadData

_FIX = "Return (x, y), or yield such pairs. x is an array or a dict of columns, with one row for each label in y."


def read_custom(load_data: LoadData, path: Path) -> Iterator[Chunk]:
    origin, rows_before = f"load_data({path})", 0
    loaded = load_data(path)
    for pair in [loaded] if isinstance(loaded, tuple) or not hasattr(loaded, "__iter__") else loaded:
        columns, y = _as_arrays(pair, origin)
        step = rows_per_chunk(sum(values[:1].nbytes for values in columns.values()))
        for start in range(0, len(y), step):
            rows, place = slice(start, start + step), counting_from(origin, rows_before + start)
            part = {name: values[rows] for name, values in columns.items()}
            yield Chunk(part[""], y[rows], place) if "" in part else join_columns(part, y[rows], place)
        rows_before += len(y)


def _as_arrays(pair: Any, origin: str) -> tuple[dict[str, Array], Array]:
    """The columns of a batch, where a plain array is one with no name, and its labels."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise OpshipError(f"{origin} should give (x, y) pairs, and gave {type(pair).__name__}.", fix=_FIX)
    x, y = pair[0], np.asarray(pair[1])
    named = x.items() if isinstance(x, Mapping) or hasattr(x, "columns") else [("", x)]
    columns = {str(name): np.asarray(values) for name, values in named}
    if y.ndim == 0:  # One example, as an unbatched tf.data.Dataset gives.
        columns, y = {name: values[None] for name, values in columns.items()}, y[None]
    if not columns or any(values.shape[:1] != y.shape[:1] for values in columns.values()):
        shapes = ", ".join(str(values.shape) for values in columns.values())
        raise OpshipError(f"{origin} gave {len(y)} labels, and features of shape {shapes or 'none'}.", fix=_FIX)
    return columns, y
