"""Cells as the arrays that a model takes. `serving/codecs/columns.py` does the same to a request's values."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opship.core.errors import OpshipError
from opship.core.formats.answers import Array, is_inexact, numpy_dtype
from opship.core.formats.bundle import ColumnType
from opship.data.chunk import Place
from opship.data.columns import BY_NAME_FIX
from opship.data.table.cells import Cells, Kind, read_cells

_WORD_FIX = (
    'Correct the cell, or list the column in `ignore`. In `column_types`, "string" makes the column text, and '
    '"float32" makes a word with no digits a gap. For thousands separators, set `decimal`.'
)
_TYPE_FIX = "Correct the cell, or give the column another type in `column_types` or in the model."


def convert(cells: Cells, column: ColumnType, place: Place, *, takes_gaps: bool = True) -> Array:
    """Return the cells in the column's type and shape, with a row for each. A matrix `takes_gaps` only in text."""
    is_text = column.dtype == "string"
    if is_text:
        texts, indices = cells.encoded_text(column.spelling)
        values = texts.to_numpy(zero_copy_only=False).take(indices)
    else:
        values = _numbers(cells, column, place, takes_gaps=takes_gaps)
    if cells.lengths is None and column.shape in ([], [1]) and not column.padded:
        return np.asarray(values.reshape(-1, *column.shape))
    lengths = np.where(cells.kinds == Kind.EMPTY, 0, 1) if cells.lengths is None else cells.lengths
    values = values[lengths > 0] if cells.lengths is None else values
    gap = b"" if is_text else math.nan if is_inexact(values.dtype) else column.gap
    _check_lengths(cells, lengths, column, place, may_be_empty=takes_gaps and gap is not None)
    sizes, size = lengths * math.prod(cells.inner_shape), math.prod(column.shape)
    if (sizes != size).any():
        offsets = np.arange(size)
        indices = np.where(offsets < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + offsets, len(values))
        values = np.append(values, np.array(0 if column.padded and not is_text else gap, values.dtype))[indices]
    return np.asarray(values.reshape(len(lengths), *column.shape))


def _numbers(cells: Cells, column: ColumnType, place: Place, *, takes_gaps: bool) -> Array:
    def refuse(wrong: Array, expected: str, fix: str) -> None:
        if wrong.any():
            index = int(wrong.argmax())
            found = "an empty cell" if cells.kinds[index] == Kind.EMPTY else cells.shown(index)
            raise OpshipError(f"{place(cells.rows[index])}: expected {expected}, found {found}.", fix=fix)

    dtype, wanted = column.dtype, numpy_dtype(column.dtype)
    if cells.numbers.dtype.kind != "f" and np.can_cast(cells.numbers.dtype, wanted):
        return cells.numbers.astype(wanted)
    is_text = cells.values.type == pa.string()
    if is_text and not cells.mark:  # Typed text is asked for as numbers, so it is read as a CSV's would be.
        cells = replace(read_cells(cells.values, "."), lengths=cells.lengths, inner_shape=cells.inner_shape)
        doubtful = cells.kinds == Kind.DOUBTFUL
        refuse(doubtful, "a number whose comma cannot separate thousands", "Store the column as numbers.")
    refuses_truths = is_text and not column.truths and dtype != "bool"
    if is_inexact(wanted):
        with np.errstate(over="ignore"):
            narrow: Array = cells.numbers.astype(wanted)
        if np.isfinite(narrow).all() and not (refuses_truths and (cells.kinds == np.uint8(Kind.TRUTH)).any()):
            return narrow
    gaps = cells.is_gap
    if is_text and column.gap_words:
        gaps |= np.asarray(pc.is_in(cells.values, pa.array(column.gap_words)))
    words = np.isnan(cells.numbers) & ~gaps
    if refuses_truths:
        words |= cells.kinds == Kind.TRUTH
    if not takes_gaps:
        refuse(words | gaps, "a number", f"Correct the cell. For thousands separators, set `decimal`. {BY_NAME_FIX}")
    refuse(words, "true or false" if dtype == "bool" else "a number", _WORD_FIX)
    if is_inexact(wanted):
        refuse(np.isinf(narrow), f"a finite {dtype}", "Correct the cell.")
        return narrow
    refuse(gaps & (column.gap is None), dtype, _TYPE_FIX)
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
    refuse(~gaps & (~cells.is_whole | (cells.integers < least) | (cells.integers > most)), dtype, _TYPE_FIX)
    return np.where(gaps, column.gap or 0, cells.integers).astype(wanted)


def _check_lengths(cells: Cells, lengths: Array, column: ColumnType, place: Place, *, may_be_empty: bool) -> None:
    if column.padded:
        wrong = (lengths > 0) & (list(cells.inner_shape) != column.shape[1:])
        wrong |= (lengths > column.shape[0]) & (not column.cut)
        fix = (
            "Shorten the list, or train on one as long, with warm_start=false. A model whose own input is shorter "
            "than its training rows cuts lists."
        )
    else:
        wrong = (lengths * math.prod(cells.inner_shape) != math.prod(column.shape)) & ~((lengths == 0) & may_be_empty)
        fix = "Give every row the same shape, or build the model on spec.inputs(), which pads lists."
    if wrong.any():
        row = int(wrong.argmax())
        found = "one value" if cells.lengths is None else f"the shape {[int(lengths[row]), *cells.inner_shape]}"
        most = "at most " * column.padded
        raise OpshipError(f"{place(row)}: expected {most}the shape {column.shape}, found {found}.", fix=fix)
