"""Rows to predict, read by the rules that training reads by, as the tensors of a bundle's signature."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from opship.core.errors import OpshipError, UsageError
from opship.core.formats.answers import Tensors, is_inexact, numpy_dtype, take_rows
from opship.core.formats.bundle import ColumnType
from opship.core.storage.files import unchanging
from opship.data.chunk import Chunk, Place, map_chunks
from opship.data.columns import DEFAULT_LABEL, name_key
from opship.data.interface import Interface
from opship.data.options import ReadOptions
from opship.data.schema import Schema, needed_columns, options_for
from opship.data.source import DataSource, read_source
from opship.data.table.cells import Need
from opship.data.table.parts import Part
from opship.data.table.survey import ColumnSurvey, Survey

_FILE = "file"


@dataclass(frozen=True)
class UnlabelledRows:
    """A run of rows, some of which may be bad."""

    count: int
    keys: dict[str, pa.Array]
    place: Place
    tensors: Callable[[int, int], Tensors]
    """Converts the rows from one index to another. It raises an OpshipError, with its place, if any is bad."""


class _Rows(NamedTuple):
    chunk: Chunk
    schema: Schema | None
    """None until a row could be read."""
    needs: Mapping[str, Need]
    """For each of the schema's columns, by `name_key`."""


def read_unlabelled(
    source: DataSource, options: ReadOptions, model: Interface, keys: list[str]
) -> Iterator[UnlabelledRows]:
    """Yield the rows with their `keys`. Their columns' types are the model's, so they are converted as they come."""
    label, options = model.label or DEFAULT_LABEL, options_for(model, options, keys)
    options = replace(options, label=label if options.load_data else options.wanted[0], for_prediction=True)
    # Only the whole column shows what its marks mean, so those that spell numbers are surveyed to the end.
    numerals, count = Survey(source.location), 0
    with unchanging(source.files):
        chunks = _with_schemas(read_source(source, options), source.location, model, keys, label)
        for rows, part, whole in map_chunks(_converted, chunks):
            count += len(rows.chunk.table)
            if part and (groups := [(names, one) for names, one in part.groups if one.mark and one.lengths is None]):
                numerals.expect(rows.chunk, [name for names, _ in groups for name in names])
                numerals.add(replace(part, groups=groups))
            chunk, tensors = rows.chunk, partial(_tensors, rows, whole)
            yield UnlabelledRows(len(chunk.table), _keys(chunk, keys, source), chunk.place, tensors)
        if any(column.may_be_ambiguous(count) for column in numerals.columns.values()):
            # Keys, text and typed files have a say in that too, which is too seldom needed to ask them on the way.
            _surveyed(read_source(source, options), source.location, model, keys).check_marks(numerals.names)


def _surveyed(chunks: Iterable[Chunk], origin: str, model: Interface, keys: list[str]) -> Survey:
    survey = Survey(origin)
    for chunk in (chunk for chunk in chunks if len(chunk.table)):
        _add(survey, chunk, model, keys)
    return survey


def _add(survey: Survey, chunk: Chunk, model: Interface, keys: list[str]) -> None:
    survey.expect(chunk, names := needed_columns(model, chunk.table.schema.names, keys))
    with suppress(OpshipError):  # Converting the rows names the one at fault.
        survey.add(Part.of(chunk, names))


def _with_schemas(
    chunks: Iterable[Chunk], origin: str, model: Interface, keys: list[str], label: str
) -> Iterator[_Rows]:
    """Yield the chunks that have rows with their schema, which the first rows that can be read settle."""
    survey, schema, needs = Survey(origin), None, {}
    for chunk in (chunk for chunk in chunks if len(chunk.table)):
        if chunk.is_array or survey.is_array:  # Each file of arrays has a shape of its own.
            survey, schema = Survey(origin), None
        if schema:
            yield _Rows(chunk, schema, needs)
            continue
        _add(survey, chunk, model, keys)
        if len(chunk.errors) < len(chunk.table) or chunk.is_array:
            schema = Schema.of(model, survey, [*keys, label])
            needs = {name_key(name): _need(one, survey.column(name)) for name, one in schema.columns.items()}
            for key in () if chunk.is_array else keys:
                survey.column(key, "`batch_keys`")
        # The kinds of these first cells are what settles the marks of the rest.
        yield _Rows(chunk, schema, {key: Need.KINDS if one is Need.NUMBERS else one for key, one in needs.items()})


def _need(column: ColumnType, found: ColumnSurvey) -> Need:
    if column.dtype == "string":
        return Need.TEXT
    is_settled = found.has_plain_fractions and not found.is_typed
    return Need.NUMBERS if is_settled and is_inexact(numpy_dtype(column.dtype)) else Need.KINDS


def _converted(rows: _Rows) -> tuple[_Rows, Part | None, Tensors | None]:
    """Return rows with their cells and their tensors, as far as a bad one lets those be made."""
    part, whole = None, None
    if rows.schema:
        with suppress(OpshipError):
            whole = rows.schema.tensors(part := _parsed(rows.chunk, rows.needs))
    return rows, part, whole


def _parsed(chunk: Chunk, needs: Mapping[str, Need]) -> Part:
    return Part.of(chunk, [name for name in chunk.table.schema.names if name_key(name) in needs], needs=needs)


def _tensors(rows: _Rows, whole: Tensors | None, start: int, stop: int) -> Tensors:
    chunk, schema, needs = rows
    if chunk.errors and (index := next((at for at in range(start, stop) if at in chunk.errors), None)) is not None:
        raise OpshipError(chunk.errors[index])
    assert schema
    if whole:
        return take_rows(whole, slice(start, stop))
    some = replace(chunk, table=chunk.table[start:stop], place=lambda at: chunk.place(start + at))
    return schema.tensors(_parsed(some, needs))


def _keys(chunk: Chunk, keys: list[str], source: DataSource) -> dict[str, pa.Array]:
    """Return the columns to copy beside the answers. An image has its file's name, and may have its folder's."""
    if not chunk.is_array:
        names = {name_key(name): name for name in chunk.table.schema.names} if keys else {}
        absent = pa.nulls(len(chunk.table))
        return {key: chunk.table[names[name_key(key)]] if name_key(key) in names else absent for key in keys}
    if set(keys) - ({_FILE, DEFAULT_LABEL} if chunk.has_classes else set()):
        raise UsageError(f"{source.location} has no named columns to take keys from.")
    if not chunk.has_classes:
        return {}
    paths = list(map(chunk.place, range(len(chunk.table))))
    labels = {DEFAULT_LABEL: pa.array(Path(path).parent.name for path in paths)} if DEFAULT_LABEL in keys else {}
    return {_FILE: pa.array(path.removeprefix(f"{source.root}/") for path in paths), **labels}
