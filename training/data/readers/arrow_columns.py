"""Arrow's columns as NumPy's arrays."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from opship.answers import Array
from opship.errors import OpshipError


def to_array(column: pa.Array, name: str, place: Callable[[int], str]) -> Array:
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
