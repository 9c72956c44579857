"""Requests that name the columns of a trained model's table, and so may have gaps and lists of any length."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from opship.core.errors import did_you_mean
from opship.core.formats.answers import Tensors
from opship.core.formats.bundle import ColumnType, Training
from opship.core.formats.cells import GAP_MARK, TRUTHS, is_numeral, number_as_text, spelled_array
from opship.serving.codecs.tensors import TensorSpec, brief, tensor_from_json
from opship.serving.messages import RequestError

Columns = Mapping[str, Sequence[Any]]
"""By name, a JSON value for each row."""
_MOST_CELLS = 20_000_000
"""Gaps and padding cost a sender nothing, so the size of a body does not limit them."""
_ELEMENT = re.compile(r"(.*)\[(\d+)\]", re.DOTALL)
_LONGEST_NUMERAL = 100
_GAP = re.compile(GAP_MARK)


class NamedColumns:
    """Does to a request's values what training did to the cells of a file."""

    def __init__(self, columns: Mapping[str, ColumnType], specs: Mapping[str, TensorSpec]) -> None:
        by_key = {column.input or name: (name, column) for name, column in columns.items()}
        self._inputs = [(*by_key[key], spec) for key, spec in specs.items()]
        self._spellings = [(spec.key, column.spelling) for _, column, spec in self._inputs if column.spelling]
        self._known = {*columns, *by_key}
        self._row_size = sum(math.prod(column.shape) for column in columns.values())
        self.names = list(columns)

    def tensors(self, given: Columns, rows: int, /) -> Tensors:
        given = _known_columns(given, self._known, self.names)
        _check_size(rows * self._row_size)
        tensors = {}
        for name, column, spec in self._inputs:
            values = given.get(name) or [None] * rows
            if spec.key != name and spec.key in given:  # Each row may go by either.
                values = [by_key if one is None else one for one, by_key in zip(values, given[spec.key], strict=True)]
            if column.shape or not set(map(type, values)) <= spec.item_types:
                values = [_filled(value, column.shape, column, spec, name) for value in values]
            tensors[spec.key] = tensor_from_json(values, spec)
        return tensors

    def respelled(self, tensors: Tensors) -> Tensors:
        """Return a call's inputs with their text spelled as in training, whichever protocol they came by."""
        return tensors | {key: spelled_array(tensors[key], spelling) for key, spelling in self._spellings}


class MatrixColumns:
    """Puts named features in the order of a model on one tensor."""

    def __init__(self, features: Sequence[str], types: Mapping[str, ColumnType], spec: TensorSpec) -> None:
        self._features, self._types, self._spec = features, types, spec
        self._elements = {name: (found[1], int(found[2])) for name in features if (found := _ELEMENT.fullmatch(name))}
        self.names = list(dict.fromkeys(self._elements.get(name, (name,))[0] for name in features))
        self._known = {*features, *self.names}

    def tensors(self, given: Columns, _rows: int, /) -> Tensors:
        given = _known_columns(given, self._known, self.names)
        columns = [self._column(name, given) for name in self._features]
        return {self._spec.key: tensor_from_json(list(map(list, zip(*columns, strict=True))), self._spec)}

    def _column(self, name: str, given: Columns) -> Sequence[Any]:
        values = given.get(name)
        if values is None and name in self._elements:
            whole, index = self._elements[name]
            lists = given.get(whole, [None])
            if f"{whole}[{index + 1}]" not in self._elements and any(
                type(one) is list and one[index + 1 :] for one in lists
            ):
                raise RequestError(f"Column {whole!r} should be a list of {index + 1} numbers, and has more.")
            values = [one[index] if type(one) is list and index < len(one) else None for one in lists]
        if values and not set(map(type, values)) <= {int, float}:
            values = [_number(value, self._types.get(name)) for value in values]
        if values is None or None in values:
            raise RequestError(f"Column {name!r} is missing, and this model takes no gaps.")
        return values


def columns_of(training: Training | None, specs: Mapping[str, TensorSpec]) -> NamedColumns | MatrixColumns | None:
    """Return what reads a trained model's columns from a request, if they have names."""
    if training and training.columns:
        return NamedColumns(training.columns, specs)
    if not training or len(specs) != 1:
        return None
    ((key, spec),), types = specs.items(), training.feature_types or {}
    if training.features:
        return MatrixColumns(training.features, types, spec)
    texts = {name: one.model_copy(update={"input": key}) for name, one in types.items() if one.spelling}
    return NamedColumns(texts, specs) if texts else None


def by_column(instances: Sequence[Any]) -> Columns:
    for index, instance in enumerate(instances):
        if type(instance) is not dict:
            raise RequestError(f"Instance {index} should be an object, as the first is, and is {brief(instance)}.")
    names = dict.fromkeys(chain.from_iterable(instances))
    _check_size(len(names) * len(instances))
    return {name: [instance.get(name) for instance in instances] for name in names}


def _check_size(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise RequestError(f"The rows should come to at most {_MOST_CELLS:,} values. Send fewer at a time.", 413)


def _known_columns(given: Columns, known: set[str], names: Sequence[str]) -> Columns:
    """Return the columns, with a record's fields as `buyer.age`. Refuse a mistyped name, which is not a gap."""
    if given.keys() <= known:
        return given
    columns = {name: values for name, values in given.items() if name in known}
    for name in (name for name in given if name not in known):
        records: list[Any] = [{} if value is None else value for value in given[name]]
        if not any(one.startswith(f"{name}.") for one in known) or set(map(type, records)) != {dict}:
            raise RequestError(f"The model takes no column {name[:100]!r}. {did_you_mean(name[:100], names)}")
        fields = _known_columns({f"{name}.{key}": one for key, one in by_column(records).items()}, known, names)
        if twice := fields.keys() & columns.keys():
            raise RequestError(f"Column {min(twice)!r} is given both as a key and as the field of a record.")
        columns |= fields
    return columns


def _filled(value: Any, shape: Sequence[int], column: ColumnType, spec: TensorSpec, name: str) -> Any:
    """Return a row's value in the shape, which is the column's or an inner part of it."""
    if not shape:
        return _cell(value, column, spec, name)
    padded = column.padded and len(shape) == len(column.shape)
    if type(value) is not list:
        value = [value] if value is not None and (padded or shape == [1]) else value
    if value is None or value == []:
        value = [] if padded else [None] * shape[0]
    elif type(value) is not list:
        return value
    if padded and len(value) > shape[0] and not column.cut:
        raise RequestError(
            f"Column {name!r} should be a list of at most {shape[0]}, as in training, and has {len(value)}."
        )
    items = [_filled(item, shape[1:], column, spec, name) for item in (value[: shape[0]] if padded else value)]
    padding: Any = "" if spec.dtype == object else spec.dtype.type(0).item()
    for size in reversed(shape[1:]):
        padding = [padding] * size
    return items + [padding] * (shape[0] - len(items)) if padded else items


def _cell(value: Any, column: ColumnType, spec: TensorSpec, name: str) -> Any:
    """Return one value in the column's type, or as it is for `tensor_from_json` to refuse."""
    if spec.dtype == object:
        is_gap = value is None or (type(value) is float and math.isnan(value))
        return "" if is_gap else number_as_text(value) if isinstance(value, int | float) else value
    if (value := _number(value, column)) is not None:
        return bool(value) if spec.dtype == bool and value in (0, 1) else value
    if spec.is_float or column.gap is not None:
        return math.nan if spec.is_float else column.gap
    raise RequestError(f"Column {name!r} is missing or null, and its type, {spec.dtype}, cannot hold a gap.")


def _number(value: Any, column: ColumnType | None) -> Any:
    """Return the number that a boolean or a text stands for, None for a gap, and anything else as it is."""
    if type(value) is not str:
        is_nan = type(value) is float and math.isnan(value)
        return None if is_nan else int(value) if type(value) is bool else value
    text = value.strip().replace("\N{MINUS SIGN}", "-")
    if not text or _GAP.match(text) or (column and text in column.gap_words):
        return None
    if column and (column.truths or column.dtype == "bool") and text.lower() in TRUTHS:
        return TRUTHS[text.lower()]
    if len(text) > _LONGEST_NUMERAL or not is_numeral(text):
        return value
    number = int(text) if text.lstrip("+-").isdigit() else float(text)
    return number if math.isfinite(number) else value
