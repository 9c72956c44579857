"""How a table's rows become a model's tensors. Training, evaluation and batch prediction all convert them here."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from opship.core.errors import OpshipError
from opship.core.formats.answers import Array, Tensors, fits_shape, numpy_dtype
from opship.core.formats.bundle import ColumnType, TensorInfo
from opship.data.chunk import FEATURES
from opship.data.columns import filled_shape, name_key, positions
from opship.data.interface import Interface
from opship.data.options import ReadOptions
from opship.data.table.conversion import convert
from opship.data.table.parts import Part
from opship.data.table.survey import ColumnSurvey, Survey

_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)
_SAME_COLUMNS = "Give it the columns of the training data."


@dataclass(frozen=True)
class Schema:
    """The columns that a model takes, each as a tensor of its own or all joined into one."""

    columns: Mapping[str, ColumnType]
    joined_as: str = ""
    """The signature's key for the one tensor, which is then a matrix or a lone column of tensors or of text."""
    features: Sequence[str] | None = None
    """The names of a matrix's columns, in the model's order. A list has one for each element."""

    @classmethod
    def of(cls, model: Interface, survey: Survey, others: Collection[str] = ()) -> "Schema":
        """Return the schema of a bundle's model. `others` are columns that a model with no names does not take."""
        training, inputs = model.training, model.inputs
        if training and training.columns:
            return cls({name: _completed(one, _column(survey, name)) for name, one in training.columns.items()})
        if not training and (len(inputs) > 1 or (survey.has(*inputs) and not survey.is_array)):
            return cls({key: _for_input(info, _column(survey, key)) for key, info in inputs.items()})
        return _joined(model, survey, others)

    @property
    def dtype(self) -> str:
        """The type of the one tensor."""
        return next(iter(self.columns.values())).dtype

    @cached_property
    def is_matrix(self) -> bool:
        return self.features is not None or (bool(self.joined_as) and len(self.columns) > 1)

    @cached_property
    def inputs(self) -> dict[str, TensorInfo]:
        """The signature's inputs."""
        if self.is_matrix:
            return {self.joined_as: TensorInfo(dtype=self.dtype, shape=[None, self._starts[-1]])}
        items = self.columns.items()
        return {self.key_of(name): TensorInfo(dtype=one.dtype, shape=[None, *one.shape]) for name, one in items}

    def key_of(self, name: str) -> str:
        """Return the key in the signature of the tensor that a column goes into."""
        return self.joined_as or self.columns[name].input or name

    def lenient_as(self, newer: "Schema") -> "Schema":
        """Return this schema, widened to take the rows that a newer model does, so that both are scored on them."""
        columns = dict(self.columns)
        for name in columns.keys() & newer.columns.keys():
            old, new = columns[name], newer.columns[name]
            taken = {"gap": new.gap, "gap_words": new.gap_words, "truths": old.truths or new.truths}
            if new.shape and len(new.shape) == len(old.shape):
                taken |= {"cut": old.cut or new.cut or new.shape > old.shape, "padded": old.padded or new.padded}
            columns[name] = old.model_copy(update=taken)
        return replace(self, columns=columns)

    def tensors(self, part: Part) -> Tensors:
        """Return some rows as the model's inputs, or refuse the first bad cell by its place."""
        if self.is_matrix:
            return {self.joined_as: self._matrix(part)}
        return {
            self.key_of(name): convert(part.cells(name), one, part.place_in(name), takes_gaps=not self.joined_as)
            for name, one in self.columns.items()
        }

    def _matrix(self, part: Part) -> Array:
        x = np.empty((part.rows, self._starts[-1]), numpy_dtype(self.dtype))
        for column, names, places in self._alike:
            for found, cells in part.runs(names):
                values = convert(cells, column, part.place_in(*(names[at] for at in found)), takes_gaps=False)
                by_row, to = values.reshape(len(found), part.rows, -1).swapaxes(0, 1), places[found].reshape(-1)
                are_neighbours = (np.diff(to) == 1).all()  # A slice is filled several times faster.
                x[:, slice(to[0], to[-1] + 1) if are_neighbours else to] = by_row.reshape(part.rows, -1)
        return x

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(math.prod(one.shape) for one in self.columns.values())]

    @cached_property
    def _alike(self) -> list[tuple[ColumnType, list[str], Array]]:
        """The columns that are converted alike, with the places of each one's values in the matrix."""
        found = feature_names({name: one.shape for name, one in self.columns.items()})
        places = np.array(positions(found, self.features or found))
        alike: dict[object, tuple[ColumnType, list[str], list[Array]]] = {}
        for at, (name, one) in enumerate(self.columns.items()):
            _, names, spans = alike.setdefault((one.truths, *one.shape), (one, [], []))
            names.append(name)
            spans.append(places[self._starts[at] : self._starts[at + 1]])
        return [(one, names, np.stack(spans)) for one, names, spans in alike.values()]


def feature_names(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    """Return the names of a matrix's columns, given the shapes of the table's."""
    return [
        f"{name}[{element}]" if shape else name for name, shape in shapes.items() for element in range(math.prod(shape))
    ]


def _recorded_columns(model: Interface) -> list[str]:
    """Return the columns that a model is known to take. A list in a matrix may have been saved as its elements."""
    training = model.training
    if training and training.features:
        return list(dict.fromkeys([*_list_shapes(training.features), *training.features]))
    return list((training and (training.columns or training.feature_types)) or ())


def options_for(model: Interface, options: ReadOptions, others: Sequence[str]) -> ReadOptions:
    """Return the options that read rows as a model's own were read, with the `others` of their columns."""
    training, shape = model.training, model.row_shape
    wanted = [*others, *(_recorded_columns(model) or model.inputs)]
    keys = set(map(name_key, wanted))
    return replace(
        options,
        image_shape=filled_shape(shape, ()) if len(shape) == 3 and all(shape) else (),
        image_background=training.image_background if training else options.image_background,
        has_label=not training or bool(training.all_labels),
        wanted=wanted,
        ignore=[name for name in (training.ignored if training else ()) if name_key(name) not in keys],
    )


def needed_columns(model: Interface, names: Sequence[str], others: Collection[str] = ()) -> list[str]:
    """Return those of a chunk's columns that a model could take, and the `others`."""
    wanted, keys = _recorded_columns(model) or list(model.inputs), set(map(name_key, names))
    is_known = (model.training and model.training.columns) or len(model.inputs) > 1
    if not is_known and keys.isdisjoint(map(name_key, wanted)):
        return list(names)
    needed = set(map(name_key, [*wanted, *others]))
    return [name for name in names if name_key(name) in needed]


def _joined(model: Interface, survey: Survey, others: Collection[str]) -> Schema:
    training, ((key, info),) = model.training, model.inputs.items()
    features, types = (training.features, training.feature_types) if training else (None, None)
    sizes = info.shape and info.shape[1:]
    if survey.is_array:
        shapes = {FEATURES: list(survey.column(FEATURES).shape)}
    elif features:
        shapes = {name: [] for name in features} if all(map(survey.has, features)) else _list_shapes(features)
    else:
        left_out = set(map(name_key, [*others, *(training.ignored if training else ())]))
        names = [*filter(survey.has, types or ())] or [one for one in survey.names if name_key(one) not in left_out]
        shapes = {name: list(survey.column(name).shape) for name in names or survey.names[:1]}
        if len(shapes) == 1 and sizes is not None and all(sizes):
            shapes = dict.fromkeys(shapes, filled_shape(sizes, ()))
    columns = {}
    for name, shape in shapes.items():
        usual = ColumnType(dtype=info.dtype, truths=None if types is None else False)
        column = (types or {}).get(name, usual).model_copy(update={"dtype": info.dtype, "shape": shape})
        columns[name] = _completed(column, _column(survey, name))
    is_named = bool(features) and not survey.is_array
    schema = Schema(columns, key, features if is_named else None)
    if not fits_shape(tuple(found := filled_shape((schema.inputs[key].shape or [])[1:], ())), sizes):
        raise OpshipError(f"{survey.origin} has features of shape {found}: expected {sizes}.", fix=_SAME_COLUMNS)
    return schema


def _list_shapes(features: Sequence[str]) -> dict[str, list[int]]:
    """Return the shapes of the columns that gave these features."""
    lists = Counter(found[1] for name in features if (found := _ELEMENT.fullmatch(name)))
    return {name: [] for name in features if not _ELEMENT.fullmatch(name)} | {name: [n] for name, n in lists.items()}


def _column(survey: Survey, name: str) -> ColumnSurvey:
    return survey.column(name, fix=_SAME_COLUMNS)


def _completed(column: ColumnType, found: ColumnSurvey) -> ColumnType:
    """Return a column with what its bundle does not record taken from the rows at hand."""
    return column if column.truths is not None else column.model_copy(update={"truths": found.takes_truths})


def _for_input(info: TensorInfo, found: ColumnSurvey) -> ColumnType:
    """Return the column for an input of a model that `train` did not fit. It gets its text as it comes."""
    sizes = found.shape if info.shape is None else info.shape[1:]
    is_time = any(stored.startswith("timestamp") for stored in found.stored)
    return ColumnType(
        dtype=info.dtype,
        shape=filled_shape(sizes, found.shape),
        padded=bool(sizes) and found.varies_in_length,
        cut=False,
        spelling="times" if is_time else "",
        truths=found.takes_truths,
    )
