"""Rows from a trainer's own `load_data`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opship.core.errors import OpshipError
from opship.core.formats.answers import Array, Tensors
from opship.data.chunk import FEATURES, Chunk, Place, counting_from, rows_per_chunk
from opship.data.columns import DEFAULT_LABEL, name_key
from opship.data.options import LoadData, ReadOptions
from opship.data.readers.arrow_columns import chunk_of_arrays, chunk_of_cells

_FIX = "Return (x, y), or yield such pairs. x is an array or a dict of columns, with one row for each label in y."


def read_custom(load_data: LoadData, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows that a `load_data` function gives for a path."""
    origin, rows_before = f"load_data({path})", 0
    loaded = load_data(path)
    is_only_x = not options.has_label and (isinstance(loaded, Mapping) or hasattr(loaded, "shape"))
    for given in [loaded] if is_only_x or isinstance(loaded, tuple) or not hasattr(loaded, "__iter__") else loaded:
        pair = given if options.has_label else (given[0] if isinstance(given, tuple) else given, None)
        columns, labels = _as_arrays(pair, origin, options)
        rows = len(next(iter(labels.values())))
        step = rows_per_chunk(sum(values[:1].nbytes for values in columns.values()))
        for start in range(0, rows, step):
            # The rows are still in use when a generator is asked for more, and it may fill the same arrays again.
            x, y = ({name: part[name][start : start + step].copy() for name in part} for part in (columns, labels))
            yield _chunk(x, y, counting_from(origin, rows_before + start), options)
        rows_before += rows


def _chunk(x: Tensors, y: Tensors, place: Place, options: ReadOptions) -> Chunk:
    if "" in x and "" in y:
        return chunk_of_arrays(x[""], None if options.for_prediction else y[""], place, options)
    if not options.has_label:
        return chunk_of_cells(x, place)
    label = options.label or DEFAULT_LABEL
    if "" not in y and name_key(label) not in map(name_key, y) and not options.for_prediction:
        raise OpshipError(f"{place(0)} has labels by name: {', '.join(y)}.", fix="List them in `label_columns`.")
    columns = {name or FEATURES: values for name, values in x.items()}
    return chunk_of_cells(columns | {name or label: values for name, values in y.items()}, place)


def _as_arrays(pair: Any, origin: str, options: ReadOptions) -> tuple[Tensors, Tensors]:
    """Return the columns of a batch and its labels, where a plain array is one with no name."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise OpshipError(f"{origin} should give (x, y) pairs, and gave {type(pair).__name__}.", fix=_FIX)
    x, y = pair
    ignored = set(map(name_key, options.ignore))
    named = list(x.items()) if isinstance(x, Mapping) or hasattr(x, "columns") else [("", x)]
    options.left_out.update((str(name), False) for name, _ in named if name_key(str(name)) in ignored)
    columns = {str(name): _as_array(values) for name, values in named if name_key(str(name)) not in ignored}
    if y is None and (options.for_prediction or not options.has_label):
        if any(values.ndim == 0 for values in columns.values()):
            raise OpshipError(f"{origin} should give batches of rows, and gave a single value.", fix="Batch them.")
        y = np.zeros(min(map(len, columns.values()), default=0))
    has_names = isinstance(y, Mapping) or (hasattr(y, "columns") and options.label in y.columns)
    labels = {str(name): _as_array(values) for name, values in (y.items() if has_names else [("", y)])}
    if any(values.ndim == 0 for values in labels.values()):  # One example, as an unbatched tf.data.Dataset gives.
        columns, labels = ({name: values[None] for name, values in part.items()} for part in (columns, labels))
    if not columns or not labels or len({values.shape[:1] for values in (*columns.values(), *labels.values())}) > 1:
        shapes = ", ".join(str(values.shape) for values in columns.values())
        counts = " and ".join(str(len(values)) for values in labels.values()) or "no"
        raise OpshipError(f"{origin} gave {counts} labels, and features of shape {shapes or 'none'}.", fix=_FIX)
    return columns, labels


def _as_array(values: Any) -> Array:
    if hasattr(values, "to_list") and hasattr(values, "row_lengths"):  # A RaggedTensor.
        values = values.to_list()
    if isinstance(values, list) and values:
        lengths = {len(cell) if isinstance(cell, list | tuple | np.ndarray) else None for cell in values}
        # NumPy would refuse uneven lists, and would make text of numbers that stand beside a word.
        if len(lengths) > 1 or (lengths == {None} and len({isinstance(cell, str | bytes) for cell in values}) > 1):
            return np.fromiter(values, object, len(values))
    return np.asarray(values)
