"""How a model's loss wants its labels, and how its outputs become answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.answers import NAN_CHECK, NAN_SCORES, Array
from opship.errors import OpshipError
from opship.training.data.labels import LabelSummary, as_classes
from opship.training.data.spool import Rows
from opship.training.task import Task

_FOR_CLASSES = ("crossentropy", "hinge", "divergence")
Encode = Callable[[Rows], Array]


@dataclass(frozen=True)
class Loss:
    function: Any
    name: str
    """Keras's name for it, in lower case. Empty when it is the user's own, or the model has none."""

    @classmethod
    def of(cls, model: keras.Model) -> "Loss":
        compiled = keras.tree.flatten(getattr(model, "loss", None))
        if len(compiled) != 1 or compiled[0] is None:
            return cls(None, "")
        function = keras.losses.get(compiled[0])
        kinds = type(function).__mro__ if isinstance(function, keras.losses.Loss) else [function]
        names = [kind.__name__ for kind in kinds if getattr(kind, "__module__", "").startswith("keras.")]
        return cls(function, "" if not names or names[0] in ("Loss", "LossFunctionWrapper") else names[0].lower())

    @property
    def is_for_classes(self) -> bool | None:
        return any(word in self.name for word in _FOR_CLASSES) if self.name else None

    def takes_indices(self, classes: int) -> bool:
        if self.name or self.function is None:
            return not self.name or "sparse" in self.name
        rows = classes + 1  # So that indices cannot broadcast against the scores by chance.
        try:
            self.function(tf.zeros([rows], tf.int32), tf.fill([rows, classes], 1 / classes))
        except (ValueError, TypeError, tf.errors.InvalidArgumentError):
            return False
        return True

    def takes_logits(self, sample_outputs: Array) -> bool:
        options = self.function.get_config() if self.name and isinstance(self.function, keras.losses.Loss) else {}
        if "hinge" in self.name or options.get("from_logits"):
            return True
        # A softmax never changes which class wins, but a sigmoid moves a single output's boundary from a half to zero.
        is_single = sample_outputs[0].size == 1
        return not (self.name and is_single) and bool(sample_outputs.min() < 0 or sample_outputs.max() > 1)


def single_output(outputs: Any) -> Any:
    if len(tensors := keras.tree.flatten(outputs)) != 1:
        raise OpshipError(
            f"The model should have one output, and has {len(tensors)}.",
            fix="Join them with keras.layers.Concatenate, or keep extra terms out of the outputs with add_loss.",
        )
    return tensors[0]


def label_encoder(task: Task, labels: LabelSummary, loss: Loss, output_shape: Sequence[int]) -> Encode:
    """Turns rows into the `y` of a training step. `output_shape` is that of the model's answer for one row."""
    _check_outputs(task, labels, output_shape)
    if task.kind == "regression":
        return lambda rows: rows.values.astype(np.float32).reshape(-1, *output_shape)
    position = {spelling: index for index, spelling in enumerate(task.classes)}
    indices = np.array([position[spelling] for spelling in labels.vocabulary], np.int32)
    if math.prod(output_shape) == 1:
        return lambda rows: indices[rows.codes].astype(np.float32).reshape(-1, *output_shape)
    if loss.takes_indices(len(position)):
        return lambda rows: indices[rows.codes]
    return lambda rows: (indices[rows.codes, None] == np.arange(len(position))).astype(np.float32)


def answer(outputs: Any, task: Task, *, are_logits: bool) -> dict[str, Any]:
    """What clients get: `scores` for each class and the best one's `label`, or a regression's `value`."""
    outputs = tf.cast(outputs, tf.float32)
    width = outputs.shape[1:].num_elements()
    if task.kind == "regression":
        return {"value": tf.reshape(outputs, [-1] if width == 1 else [-1, width])}
    if width == 1:
        second = tf.reshape(tf.sigmoid(outputs) if are_logits else tf.clip_by_value(outputs, 0, 1), [-1, 1])
        scores = tf.concat([1 - second, second], axis=1)
    else:
        scores = tf.nn.softmax(outputs) if are_logits else outputs
    classes = as_classes(task.classes)
    labels = tf.constant(classes, tf.string if isinstance(classes[0], str) else tf.int64)
    # The argmax of NaNs is the first class.
    are_numbers = tf.raw_ops.Assert(condition=~tf.reduce_any(tf.math.is_nan(scores)), data=[NAN_SCORES], name=NAN_CHECK)
    with tf.control_dependencies([are_numbers]):
        return {"scores": scores, "label": tf.gather(labels, tf.argmax(scores, axis=1))}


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
