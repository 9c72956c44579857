"""The training loop, Keras's or the user's, and what happens after each epoch of either."""

import gc
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.core.errors import OpshipError, as_opship_error
from opship.training.batches import Feed
from opship.training.callbacks import Callbacks, UnstorableError
from opship.training.checkpoints import Checkpoints
from opship.training.history import Logs

log = logging.getLogger(__name__)
STEPS_PER_CALL = 64
_DIVERGED = "Lower the learning rate, scale the features, and check custom ops and gradients for division by zero."


@dataclass
class FitRun:
    """A training under way: its model, its batches and how far it has come."""

    model: keras.Model
    feed: Feed
    epochs: int
    checkpoints: Checkpoints | None
    callbacks: Callbacks
    finished: list[Logs]
    advance: Callable[[float, float | None], None]
    """Takes a share of an epoch, and the loss."""
    step: int = 0
    """How many steps of the epoch under way are done."""
    after_epoch: Callable[[list[Logs]], None] = lambda _: None

    @property
    def is_over(self) -> bool:
        return len(self.finished) >= self.epochs or self.callbacks.has_stopped

    @cached_property
    def validation(self) -> tf.data.Dataset | None:
        return self.feed.validation()

    def begin_epoch(self) -> None:
        self.callbacks.hooks.on_epoch_begin(len(self.finished))

    def begin_steps(self) -> None:
        if self.callbacks.acting_on_steps:
            self.callbacks.hooks.on_train_batch_begin(self.step)

    def finish_steps(self, count: int, logs: Mapping[str, Any]) -> None:
        self.check_loss(logs)
        count = min(count, self.feed.steps - self.step)
        self.step += count
        if self.callbacks.given:
            self.callbacks.hooks.on_train_batch_end(self.step - 1, logs)
        self.advance(count / self.feed.steps, float(logs["loss"]) if "loss" in logs else None)
        if self.checkpoints and self.checkpoints.is_due and self.step < self.feed.steps and not self.is_over:
            self.check_weights()
            self._save()

    def _save(self) -> None:
        try:
            if self.checkpoints:
                self.checkpoints.save(self.finished, self.step, self.callbacks)
        except UnstorableError as error:
            log.warning("No checkpoints are taken, because %s, which a restart would lose.", error)
            self.checkpoints = None

    def check_loss(self, logs: Mapping[str, Any]) -> None:
        if not math.isfinite(loss := float(logs.get("loss", 0))):
            found = "NaN" if math.isnan(loss) else "infinite"
            raise OpshipError(f"The loss is {found} in epoch {len(self.finished) + 1}.", fix=_DIVERGED)

    def check_weights(self) -> None:
        for variable in self.model.trainable_variables:
            if not np.isfinite(variable.numpy()).all():
                raise OpshipError(f"Training left NaN or infinite values in {variable.path}.", fix=_DIVERGED)

    def finish_epoch(self, logs: Mapping[str, Any], *, validates: bool = True) -> None:
        self.check_loss(logs)
        self.check_weights()
        if validates and self.feed.has_test_step and self.validation is not None:
            scores = self.model.evaluate(self.validation, verbose=0, callbacks=self.callbacks.hooks, return_dict=True)
            logs = {**logs, **{f"val_{name}": value for name, value in scores.items()}}
        if self.callbacks.given:
            logs = self.callbacks.end_epoch(len(self.finished), logs)
        self.step = 0
        numbers = {name: one for name, one in logs.items() if np.ndim(one) == 0 and not isinstance(one, str | None)}
        self.finished.append({name: float(value) for name, value in numbers.items()})
        self._save()
        self.after_epoch(self.finished)
        summary = ", ".join(f"{name} {value:.4g}" for name, value in self.finished[-1].items())
        log.debug("Epoch %d of %d: %s", len(self.finished), self.epochs, summary)


def run_epoch(run: FitRun, steps: Iterator[Mapping[str, Any]]) -> None:
    """Run the rest of an epoch where Keras's `fit` cannot be used. `steps` takes each step and yields its logs."""
    logs: Mapping[str, Any] = {}
    run.model.reset_metrics()
    if not run.step:
        run.begin_epoch()
    elif run.checkpoints:
        run.checkpoints.restore_metrics()
    while run.step < run.feed.steps and not run.is_over:
        run.begin_steps()
        run.finish_steps(1, logs := next(steps))
    run.finish_epoch(logs)


def join_steps(model: keras.Model, callbacks: Callbacks) -> None:
    """Have Keras take many steps in each call. It must not have traced any yet, for training or for validation."""
    if model.steps_per_execution == 1 and not (model.run_eagerly or callbacks.acting_on_steps):
        # The same steps in the same order, but without a trip through Python for each.
        model.steps_per_execution = STEPS_PER_CALL


def fit_with_keras(run: FitRun) -> None:
    """Run the remaining epochs with Keras's `fit`, after finishing by hand one that was interrupted."""
    if run.step:
        step = tf.function(run.model.train_step, input_signature=[run.feed.specs()], autograph=False)
        rest = run.feed.batches(lambda: len(run.finished)).skip(run.step)
        run_epoch(run, map(run.model.train_step if run.model.run_eagerly else step.get_concrete_function(), rest))
    run.model.fit(
        run.feed.batches(lambda: len(run.finished)),
        initial_epoch=len(run.finished),
        epochs=len(run.finished) if run.is_over else run.epochs,  # With none left, it still finalizes the optimizer.
        shuffle=False,
        callbacks=[_EpochCallback(run)],
        verbose=0,
    )


class _EpochCallback(keras.callbacks.Callback):
    def __init__(self, run: FitRun) -> None:
        super().__init__()
        self._run = run

    def on_epoch_begin(self, epoch: int, logs: object) -> None:
        self._run.begin_epoch()

    def on_train_batch_begin(self, batch: int, logs: object) -> None:
        self._run.begin_steps()

    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any]) -> None:
        self._run.finish_steps(self._run.model.steps_per_execution, logs)

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any]) -> None:
        self._run.finish_epoch(logs)


@dataclass
class Epoch:
    """One pass over the training rows, as a trainer's own `fit` gets it."""

    number: int
    """From 1. After a restart it goes on from the last checkpoint."""
    batches: tf.data.Dataset
    """Shuffled `(x, y)` batches, or `(x, y, weights)` with `weight` or `class_weight`."""
    _run: FitRun
    _reported: dict[str, tuple[float, int]] = field(default_factory=dict)

    @property
    def validation(self) -> tf.data.Dataset:
        """The validation rows, in batches of the same form."""
        if (batches := self._run.validation) is None:
            raise OpshipError(
                "`fit` asks for epoch.validation, and there are no validation rows.",
                fix="Set `validation = 0.1`, or `validation_data`.",
            )
        return batches

    def report(self, **values: Any) -> None:
        """Record numbers for the training curves, after each step or once. A `loss` that is NaN stops the run."""
        numbers = {name: float(np.mean(value)) for name, value in values.items()}
        self._run.check_loss(numbers)
        for name, number in numbers.items():
            total, count = self._reported.get(name, (0.0, 0))
            self._reported[name] = total + number, count + 1

    @property
    def means(self) -> Logs:
        return {name: total / count for name, (total, count) in self._reported.items()}


def fit_with(fit: Callable[[Any, Any, dict[str, Any]], object], run: FitRun, params: dict[str, Any]) -> None:
    """Run the remaining epochs with the trainer's own `fit`."""
    begun: list[Epoch] = []
    earlier, made = _stepped_optimizers(), [True]

    def note_variable(create: Callable[..., Any], **options: Any) -> Any:
        made.append(True)  # Looking for optimizers is slow, and a new one makes variables.
        return create(**options)

    def finish_epoch() -> None:
        if run.checkpoints and made and _has_another_optimizer(run.model, earlier):
            log.info("No checkpoints are taken, because `fit` steps an optimizer other than model.optimizer.")
            run.checkpoints = None
        made.clear()
        run.finish_epoch(begun.pop().means, validates=False)
        run.advance(1, run.finished[-1].get("loss"))

    def epochs() -> Iterator[Epoch]:
        batches = run.feed.batches(lambda: len(run.finished))
        for index in range(len(run.finished), run.epochs):
            begun.append(Epoch(index + 1, batches, run))
            yield begun[-1]
            finish_epoch()

    try:
        with tf.variable_creator_scope(note_variable):
            fit(run.model, epochs(), params)
    except ValueError as error:
        weights = keras.utils.unpack_x_y_sample_weight(run.feed.specs())[2]
        if weights is None or "too many values to unpack (expected 2" not in str(error):
            raise
        raise OpshipError(
            f"With `weight` or `class_weight`, each batch is (x, y, weights). {as_opship_error(error).message}",
            fix="Write `for x, y, weights in epoch.batches`, and call model.compute_loss(x, y, outputs, weights).",
        ) from error
    if begun:  # It stopped early.
        finish_epoch()
    if not run.finished:
        raise OpshipError(
            "The trainer's fit returned without beginning an epoch.",
            fix="Train inside `for epoch in epochs:`, on `epoch.batches`.",
        )
    run.check_weights()


def _has_another_optimizer(model: keras.Model, earlier: Sequence[Any]) -> bool:
    """Return whether an optimizer that no checkpoint holds has begun to step. Resuming would reset it."""
    held = {id(variable) for variable in getattr(getattr(model, "optimizer", None), "variables", [])}
    return any(id(one.variables[0]) not in held and one not in earlier for one in _stepped_optimizers())


def _stepped_optimizers() -> list[Any]:
    """Return every optimizer of this process that has taken a step: `fit` may keep one anywhere."""
    optimizers = (one for one in gc.get_objects() if keras.optimizers.Optimizer in type(one).__mro__)
    return [one for one in optimizers if one.built and int(one.iterations.numpy())]
