"""Call the user's `build_model`, and learn from the model what it takes and what it predicts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from opship.core.errors import OpshipError, as_opship_error
from opship.core.formats.answers import Tensors
from opship.core.formats.bundle import Label, prefixed
from opship.data import LabelSummary, TrainingData, as_classes, outdated_reading
from opship.training.batches import Batch, Feed
from opship.training.gradients import check_gradients
from opship.training.job import TrainingJob
from opship.training.kept_columns import KeptColumns
from opship.training.model_inputs import inputs_of
from opship.training.objective import LabelEncoder, Loss, answer, find_logits, label_encoder
from opship.training.outputs import label_structure, split_outputs
from opship.training.spec import LabelSpec, Spec
from opship.training.state import optimizers_of
from opship.training.task import Task, candidate_tasks, settle_elements, settle_task
from opship.training.trainer import Trainer

Tasks = Mapping[str, Task]
"""By the prefix of each label's answers."""


@dataclass(frozen=True)
class BuiltModel:
    model: keras.Model
    tasks: Tasks
    losses: Mapping[str, Loss]
    feed: Feed
    spec: Spec
    held_out_rows: int
    has_other_outputs: bool

    def outputs(self, tensors: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the model's outputs by label, and its others by name, given the signature's inputs."""
        return split_outputs(self.model, self.model(self.feed.inputs.arrange(tensors), training=False), self.tasks)

    def answering(self, examples: Tensors) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        """Return the model, followed by what turns its outputs into answers. `examples` are rows that it takes."""
        logits = find_logits(lambda tensors: self.outputs(tensors)[0], examples, self.tasks, self.losses)

        def answers(tensors: Mapping[str, Any]) -> dict[str, Any]:
            by_label, others = self.outputs(tensors)
            return others | {
                prefixed(prefix, key): tensor
                for prefix, outputs in by_label.items()
                for key, tensor in answer(outputs, self.tasks[prefix], are_logits=prefix in logits).items()
            }

        return answers


def build(trainer: Trainer, ops: Any, data: TrainingData, job: TrainingJob, columns: KeptColumns) -> BuiltModel:
    """Call `build_model`, once, and spool the rows as its model takes them."""
    live = data.live.all_labels if data.live else {}
    lengths = {column.shape[0] for column in data.types.values() if column.shape}
    readings = {
        prefix: candidate_tasks(labels, job.task, live.get(prefix), lengths) for prefix, labels in data.labels.items()
    }
    keras.utils.set_random_seed(job.seed)  # So that the weights do not depend on what reading drew.
    spec = _describe(data, {prefix: tasks[0] for prefix, tasks in readings.items()}, columns, job.batch_size)
    model = _call_build_model(trainer, ops, spec, job)
    inputs = inputs_of(model, spec, data)
    training, held_out, validation = data.spool(inputs.schema)
    # Also creates the variables of a subclassed model. Not in training mode, where layers learn from what they see.
    x = {key: tf.constant(array) for key, array in training.first(2).x.items()}
    returned = model(inputs.arrange(x), training=False)
    outputs, others = split_outputs(model, returned, readings)
    _check_rows(others, min(len(training), 2))
    settled, losses, encoders, ranks = {}, {}, {}, {}
    for prefix, labels in data.labels.items():
        shape, loss = tuple(outputs[prefix].shape[1:]), Loss.of(model, prefix)
        task = settled[prefix] = _settled(readings[prefix], labels, shape, loss, live.get(prefix))
        # With a loss and a metric of its own, a model may answer anything, such as the vectors of two towers.
        is_own = trainer.score and task.kind == "regression" and not loss.name
        is_free = is_own and math.prod(shape) != labels.width
        encoders[prefix] = LabelEncoder() if is_free else label_encoder(task, labels, loss, shape)
        losses[prefix], ranks[prefix] = loss, 0 if is_free else max(len(shape) - 1, 0)
    feed = Feed(
        training, validation, inputs, encoders, label_structure(returned, readings), ranks, job.batch_size, job.seed
    )
    check_gradients(model, losses, feed.specs())
    build_optimizers(model, None if trainer.fit else feed.specs())
    return BuiltModel(model, settled, losses, feed, spec, len(held_out), bool(others))


def build_optimizers(model: keras.Model, batch: Batch | None) -> None:
    """Make the optimizers' variables, for a checkpoint to be restored into. `batch` is what `train_step` will take."""
    if (optimizer := getattr(model, "optimizer", None)) and not optimizer.built and model.trainable_variables:
        optimizer.build(model.trainable_variables)
    # Only the step knows which weights any others are for.
    if batch is not None and not (model.run_eagerly or all(one.built for one in optimizers_of(model))):
        tf.function(model.train_step, autograph=False).get_concrete_function(batch)


def _check_rows(outputs: Mapping[str, Any], rows: int) -> None:
    for name, one in outputs.items():
        if not isinstance(one, tf.Tensor) or tuple(one.shape[:1]) != (rows,):
            raise OpshipError(
                f"The model's output {name!r} should be a dense tensor with an entry for each row.",
                fix="Keep a term of the loss out of the outputs with add_loss. Serve anything else from `signatures`.",
            )


def _describe(data: TrainingData, tasks: Tasks, columns: KeptColumns, batch_size: int) -> Spec:
    labels = {
        prefix or data.label: LabelSpec(
            task.kind, as_classes(task.classes), len(task.classes) or summary.width, summary.shape
        )
        for (prefix, task), summary in zip(tasks.items(), data.labels.values(), strict=True)
    }
    first, (shape, dtype, features) = next(iter(labels.values()), LabelSpec("", [], 0, ())), data.matrix
    names = features or [] if data.is_matrix else list(data.types)
    return Spec(
        shape, dtype, first.classes, first.outputs, names, labels, columns, data.count_training_rows, batch_size
    )


def _call_build_model(trainer: Trainer, ops: Any, spec: Spec, job: TrainingJob) -> keras.Model:
    if trainer.build_model is None:
        raise OpshipError(
            f"{trainer.path} does not define build_model.",
            fix="Add `def build_model(ops, spec, params)`, which returns a compiled keras.Model, or set `command`.",
        )
    try:
        model = trainer.build_model(ops, spec, job.params)
    except ValueError as error:
        if spec.classes or job.task != "auto" or spec.made_inputs or len(spec.labels) > 1:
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


def _settled(
    readings: Sequence[Task], labels: LabelSummary, outputs: tuple[int, ...], loss: Loss, live: Label | None
) -> Task:
    """Return the reading of the labels that fits a model's outputs and its loss."""
    could_be_quantities = len(readings) > 1 and math.prod(outputs) == labels.width
    if (task := next((one for one in readings if one.shape), None)) is not None:
        try:
            return settle_elements(task, labels, outputs, loss.name)
        except OpshipError:
            if not could_be_quantities and readings[0].shape:
                raise
    task = next(one for one in readings if not one.shape)
    task = settle_task(task, labels, outputs=math.prod(outputs), loss_is_for_classes=loss.is_for_classes)
    if task.kind != "regression" or len(outputs) < 2 or math.prod(outputs) == 1:
        return task
    if live and not live.shape:
        raise outdated_reading("its answers are flattened", "Or end the model with keras.layers.Flatten().")
    return replace(task, shape=outputs)
