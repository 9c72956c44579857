"""How a model's loss wants its labels, and how its outputs become answers."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.core.errors import OpshipError
from opship.core.formats.answers import NAN_CHECK, NAN_SCORES, NAN_VALUE, Array, Tensors
from opship.data import LabelSummary, as_classes
from opship.training.output_bounds import is_probability
from opship.training.task import LOSSES_FOR_CLASSES, Task


@dataclass(frozen=True)
class Loss:
    function: Any
    name: str
    """Keras's name for it, in lower case. Empty when it is the user's own, or the model has none."""

    @classmethod
    def of(cls, model: keras.Model, output: str = "") -> "Loss":
        losses = getattr(model, "loss", None)
        given = keras.tree.flatten(losses.get(output) if output and isinstance(losses, dict) else losses)
        if len(compiled := [one for one in given if one is not None]) != 1:
            return cls(None, "")
        function = keras.losses.get(compiled[0])
        kinds = type(function).__mro__ if isinstance(function, keras.losses.Loss) else [function]
        names = [kind.__name__ for kind in kinds if getattr(kind, "__module__", "").startswith("keras.")]
        return cls(function, "" if not names or names[0] in ("Loss", "LossFunctionWrapper") else names[0].lower())

    @property
    def is_for_classes(self) -> bool | None:
        return any(word in self.name for word in LOSSES_FOR_CLASSES) if self.name else None

    def takes_indices(self, classes: int) -> bool:
        if self.name or self.function is None:
            return not self.name or "sparse" in self.name
        rows = classes + 1  # So that indices cannot broadcast against the scores by chance.
        try:
            self.function(tf.zeros([rows], tf.int32), tf.fill([rows, classes], 1 / classes))
        except (ValueError, TypeError, tf.errors.InvalidArgumentError):
            return False
        return True

    def takes_logits(self, sample_outputs: Array, *, is_yes_or_no: bool) -> bool:
        """Return whether outputs that end in no sigmoid or softmax are logits. `is_yes_or_no` means each alone."""
        options = self.function.get_config() if self.name and isinstance(self.function, keras.losses.Loss) else {}
        if "hinge" in self.name or options.get("from_logits"):
            return True
        # A softmax never changes which class wins, but a sigmoid moves the boundary from a half to zero.
        if is_yes_or_no and self.function is not None:
            with suppress(ValueError, TypeError, tf.errors.InvalidArgumentError):
                return not self.name and self._prefers_logits(sample_outputs.shape[1:])
        return bool(sample_outputs.min() < 0 or sample_outputs.max() > 1)

    def _prefers_logits(self, shape: Sequence[int]) -> bool:
        """Return whether right answers cost less as sure logits than as the probabilities 0 and 1."""
        labels = tf.stack([tf.zeros(shape), tf.ones(shape)])
        as_logits, as_probabilities = (tf.reduce_mean(self.function(labels, one)) for one in (8 * labels - 4, labels))
        return bool(as_logits < as_probabilities - 0.01 * abs(as_probabilities))


def overrides(model: keras.Model, method: str) -> bool:
    """Return whether the model has a method of its own in place of Keras's."""
    return getattr(getattr(model, method), "__func__", None) is not getattr(keras.Model, method)


def added_losses(model: keras.Model) -> list[Any]:
    """Return the terms that the model's last call gave to add_loss, without the regularizers of its weights."""
    losses = model.losses
    return list(losses[: len(losses) - sum(weight.regularizer is not None for weight in model.trainable_weights)])


@dataclass(frozen=True)
class LabelEncoder:
    """Makes a step's `y` of the codes and the values of some labels. Its fields are JSON, for other workers."""

    shape: Sequence[int] | None = None
    """Of a row's floats, or of its classes. With None they stay as they are."""
    positions: Sequence[int] = ()
    """For one class a row: each code's place among the model's outputs."""
    elements: Sequence[float] = ()
    """For several classes a row, as in a mask: the value that each output stands for."""
    as_floats: bool = True
    one_hot: int = 0
    """The number of classes, if the loss takes no indices."""

    def __call__(self, codes: Array, values: Array) -> Array:
        y = values
        if self.positions:
            y = self._positions[codes]
        elif self.elements:
            order = np.argsort(self.elements).astype(np.int32)
            y = order[np.searchsorted(np.sort(self.elements), values)]
        y = y if self.shape is None else y.reshape(-1, *self.shape)
        if self.one_hot:
            y = y[..., None] == np.arange(self.one_hot)
        return y.astype(np.float32) if self.as_floats else y

    @cached_property
    def _positions(self) -> Array:
        return np.array(self.positions, np.int32)


def label_encoder(task: Task, labels: LabelSummary, loss: Loss, output_shape: Sequence[int]) -> LabelEncoder:
    """Return what gives labels the form that the loss takes. `output_shape` is that of one row's answer."""
    if task.kind == "classification" and task.shape and math.prod(output_shape) != labels.width:
        encoder = LabelEncoder(task.shape, elements=list(map(float, task.classes)))
    elif not task.is_one_class:
        if task.kind == "regression":
            _check_outputs(task, labels, output_shape)
        return LabelEncoder(output_shape)
    else:
        _check_outputs(task, labels, output_shape)
        position = {spelling: index for index, spelling in enumerate(task.classes)}
        encoder = LabelEncoder(positions=[position[spelling] for spelling in labels.vocabulary])
        if math.prod(output_shape) == 1:
            return replace(encoder, shape=output_shape)
    if loss.takes_indices(len(task.classes)):
        return replace(encoder, as_floats=False)
    return replace(encoder, one_hot=len(task.classes))


def find_logits(
    call: Callable[[Any], Mapping[str, Any]], examples: Tensors, tasks: Mapping[str, Task], losses: Mapping[str, Loss]
) -> set[str]:
    """Return the labels whose outputs still need a sigmoid or a softmax. `call` gives the outputs by label."""
    tensors = {key: tf.constant(array) for key, array in examples.items()}
    sample = call(tensors)
    traced = tf.function(call, autograph=False).get_concrete_function(tensors).graph.structured_outputs
    return {
        prefix
        for prefix, task in tasks.items()
        if task.kind == "classification"
        and not is_probability(traced[prefix])
        and losses[prefix].takes_logits(
            sample[prefix].numpy(), is_yes_or_no=task.multilabel or sample[prefix].shape[1:].num_elements() == 1
        )
    }


def answer(outputs: Any, task: Task, *, are_logits: bool) -> dict[str, Any]:
    """Return what clients get: `scores` for each class and the best one's `label`, or a regression's `value`."""
    outputs = tf.cast(outputs, tf.float32)
    width = outputs.shape[1:].num_elements()
    if task.kind == "regression":
        with _refusing_nan(outputs, NAN_VALUE):
            return {"value": tf.reshape(outputs, [-1, *task.shape] if task.shape or width == 1 else [-1, width])}
    if task.multilabel:
        scores = tf.reshape(tf.sigmoid(outputs) if are_logits else tf.clip_by_value(outputs, 0, 1), [-1, *task.shape])
    elif width == 1:
        second = tf.reshape(tf.sigmoid(outputs) if are_logits else tf.clip_by_value(outputs, 0, 1), [-1, 1])
        scores = tf.concat([1 - second, second], axis=1)
    else:
        scores = tf.nn.softmax(outputs) if are_logits else outputs
    classes = [0, 1] if task.multilabel else as_classes(task.classes)
    labels = tf.constant(classes, tf.string if isinstance(classes[0], str) else tf.int64)
    with _refusing_nan(scores, NAN_SCORES):  # The argmax of NaNs is the first class.
        best = tf.cast(scores > 0.5, tf.int64) if task.multilabel else _best_class(scores, task)
        return {"scores": scores, "label": tf.gather(labels, best)}


def _best_class(scores: Any, task: Task) -> Any:
    if task.cutoff:
        position, cutoff = task.cutoff
        is_positive = np.arange(len(task.classes)) == position
        scores = tf.where(is_positive, tf.where(scores >= cutoff, np.inf, -np.inf), scores)
    return tf.argmax(scores, axis=len(task.shape) + 1)


def _refusing_nan(tensor: Any, message: str) -> Any:
    """Return a context whose ops run only if `tensor` holds no NaN."""
    check = tf.raw_ops.Assert(condition=~tf.reduce_any(tf.math.is_nan(tensor)), data=[message], name=NAN_CHECK)
    return tf.control_dependencies([check])


def _check_outputs(task: Task, labels: LabelSummary, shape: Sequence[int]) -> None:
    if task.kind == "regression":
        fits, wanted = math.prod(shape) == labels.width, f"{labels.width} for a regression"
    else:
        is_binary = len(task.classes) == 2 and math.prod(shape) == 1
        fits, wanted = is_binary or list(shape) == [len(task.classes)], f"one for each of {len(task.classes)} classes"
    if not fits:
        raise OpshipError(
            f"The model gives outputs of shape {list(shape)} for each row: expected {wanted}.",
            fix=f"End it with `spec.outputs` units. If this is not a {task.kind}, set `task`.",
        )
