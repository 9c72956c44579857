"""From `build_model` to a model that is known to fit the data."""

import math
from dataclasses import dataclass
from typing import Any

import keras

from opship.errors import OpshipError, as_opship_error
from opship.training.batches import Feed, features_of
from opship.training.data.dataset import SplitDataset
from opship.training.data.labels import as_classes
from opship.training.data.options import log_warning
from opship.training.data.precision import check_input_type
from opship.training.gradients import check_gradients
from opship.training.job import TrainingJob
from opship.training.objective import Loss, label_encoder, single_output
from opship.training.task import Task, settle_task
from opship.training.trainer import Spec, Trainer


@dataclass(frozen=True)
class BuiltModel:
    model: keras.Model
    task: Task
    loss: Loss
    feed: Feed


def build(trainer: Trainer, ops: Any, data: SplitDataset, task: Task, job: TrainingJob) -> BuiltModel:
    spec = describe(data, task)
    model = _call_build_model(trainer, ops, spec, job, task)
    dtype = _input_dtype(model, spec)
    stored = (rows.x for spool in (data.training, data.held_out) for rows in spool.in_order())
    check_input_type(stored, dtype, spec.features, log_warning)
    # Also creates the variables of a subclassed model. Not in training mode, where layers learn from what they see.
    outputs = single_output(model(features_of(next(data.training.in_order(2)), dtype), training=False))
    shape, loss = tuple(outputs.shape[1:]), Loss.of(model)
    task = settle_task(task, data.labels, outputs=math.prod(shape), loss_is_for_classes=loss.is_for_classes)
    encode = label_encoder(task, data.labels, loss, shape)
    feed = Feed(data.training, data.held_out, dtype, encode, job.batch_size, job.seed)
    check_gradients(model, loss, *feed.specs())
    if (optimizer := getattr(model, "optimizer", None)) and not optimizer.built and model.trainable_variables:
        optimizer.build(model.trainable_variables)  # So that a checkpoint can be restored into it.
    return BuiltModel(model, task, loss, feed)


def describe(data: SplitDataset, task: Task) -> Spec:
    outputs = len(task.classes) or data.labels.width
    return Spec(data.training.shape, data.dtype, as_classes(task.classes), outputs, data.features or [])


def _call_build_model(trainer: Trainer, ops: Any, spec: Spec, job: TrainingJob, task: Task) -> keras.Model:
    try:
        model = trainer.build_model(ops, spec, job.params)
    except ValueError as error:
        if task.classes or job.task != "auto":
            raise
        raise OpshipError(
            as_opship_error(error).message,
            fix="The labels were taken for quantities, so spec.classes is empty. If they are classes, "
            "set task=classification.",
        ) from error
    if not isinstance(model, keras.Model):
        raise OpshipError(
            f"{trainer.path}: build_model should return a keras.Model, and returned {type(model).__name__}."
        )
    if not model.compiled and trainer.fit is None:
        raise OpshipError(
            f"{trainer.path}: build_model returned a model that is not compiled.",
            fix="Call model.compile(optimizer=..., loss=...) before returning it, or define fit.",
        )
    return model


def _input_dtype(model: keras.Model, spec: Spec) -> str:
    """A model that declares its input has the say, in training and in the exported signature."""
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) > 1:
        raise OpshipError(
            f"The model should have one input, and has {len(inputs)}.",
            fix="Take keras.Input(spec.shape, dtype=spec.dtype) and slice it; spec.features names the columns.",
        )
    dtype = str(inputs[0].dtype) if inputs else spec.dtype
    if (dtype == "string") != (spec.dtype == "string"):
        raise OpshipError(
            f"The model takes {dtype}, and the features are {spec.dtype}.",
            fix="Begin it with keras.Input(spec.shape, dtype=spec.dtype).",
        )
    return dtype
