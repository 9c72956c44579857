"""A training job from start to finish, in this process."""

import contextlib
import io
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.bundle import Bundle, Training
from opship.core.formats.library import Library, open_libraries
from opship.core.loaders.library_loader import Ops, load_library
from opship.data import FEATURES, LearnedRows, TrainingData, refuse_breaking_change, refuse_other_loss
from opship.training.callbacks import Callbacks
from opship.training.checkpoints import Checkpoints
from opship.training.distributed.handover import Handover
from opship.training.distributed.peers import Peers, explaining_lost_peers
from opship.training.distributed.workers import Team, dismiss, fit_together, follow
from opship.training.distributed.writes import intercept_writes
from opship.training.history import History, Logs, shown_parameters
from opship.training.inputs import modules_digest, trainer_files
from opship.training.job import TrainingJob
from opship.training.loop import FitRun, fit_with, fit_with_keras, join_steps
from opship.training.model_builder import BuiltModel
from opship.training.pace import Pace
from opship.training.preparation import prepare
from opship.training.rare_classes import with_operating_point
from opship.training.saving.proof import REAL_ROWS_FILE, may_lose_state
from opship.training.saving.saved_model import rows_to_record, save_model
from opship.training.saving.signatures import describe_signatures, own_signatures
from opship.training.task import Task
from opship.training.tensorboard import epoch_writer
from opship.training.trainer import Trainer, open_trainer
from opship.training.unsupervised import batch_loss, describe_loss
from opship.training.validator import Validator, as_trial
from opship.training.warm_start import warm_start

log = logging.getLogger(__name__)
_EXAMPLE_ROWS = 64
_DAYS = 7
"""A week, so that a quiet Sunday is no surprise."""


def run_in_this_process(
    job: dict[str, Any], scratch: str, rank: int = 0, size: int = 1, shards: str = "", downloads: str = ""
) -> Path:
    """Run the job for `train_in_child`. The trainer's prints become lines of the task's log."""
    given = TrainingJob(**job)
    with contextlib.redirect_stdout(_LoggedLines(logging.DEBUG if rank else logging.INFO)), as_trial(given.trial):
        if size == 1:
            return train(given, Path(scratch))
        with explaining_lost_peers():
            return train(given, Path(scratch), Team(Peers(rank, size), Handover(shards, Path(downloads))))
    return Path(scratch)  # A trial that ended with no model.


def train(job: TrainingJob, scratch: Path, team: Team | None = None) -> Path:
    """Return the folder, inside `scratch`, of the trained SavedModel."""
    files = trainer_files(job.trainer, job.data_locations)
    ops, libraries = _load_ops(job)
    if team:
        intercept_writes(ops)
    tf.config.experimental.enable_op_determinism()  # With it, Keras also keeps XLA off, which custom ops need.
    keras.utils.set_random_seed(job.seed)
    trainer = open_trainer(files, scratch / "trainer", job.trainer_digest, job.locations)
    if team and trainer.fit:
        raise UsageError(
            f"{trainer.path} has a `fit` of its own, whose steps cannot be shared among workers.",
            fix="Remove it, run it as a `command` with a strategy of your own, or set train_workers=1.",
        )
    if trainer.fit and trainer.callbacks:
        raise UsageError(
            f"{trainer.path} has both `callbacks` and a `fit` of its own, which would not call them.",
            fix="Remove or rename one. In `fit`, stop by what the model scores on epoch.validation.",
        )
    if team and team.peers.rank:
        follow(job, trainer, ops, team, scratch)
        return scratch
    return _train(job, trainer, ops, libraries, team, scratch)


def _train(
    job: TrainingJob, trainer: Trainer, ops: Ops, libraries: list[Library], team: Team | None, scratch: Path
) -> Path:
    start = _fetch_start(job, scratch)
    data, columns, built, training, learned = prepared = prepare(job, trainer, ops, start, scratch)
    examples = built.feed.training.sample(_EXAMPLE_ROWS).x
    if start and data.live:
        has_new_classes = _class_count(training) > _class_count(data.live)
        with columns.explaining_growth():
            warm_start(built, start, examples, columns.growth, has_new_classes=has_new_classes)
    # Only now, since a tf.function keeps the tables that it was first traced with, and a warm start replaces them.
    signatures = describe_signatures(built, own_signatures(trainer, built))
    growth = Counter(start.manifest.training.growth if start and start.manifest.training else {})
    growth.update({name: len(one.new) for name, one in columns.growth.items()})
    loss_ops = [] if built.tasks or trainer.score else describe_loss(built)
    training = training.model_copy(update={"signatures": signatures, "growth": dict(growth), "loss_ops": loss_ops})
    if job.live:
        refuse_breaking_change(job.live, training)
        refuse_other_loss(job.live, training)
    checkpoints = _open_checkpoints(job, built, [library.digest for library in libraries], start, scratch)
    if team:
        fit = partial(
            fit_together,
            built=built,
            columns=columns.as_offered(),
            team=team,
            scratch=scratch,
            is_warm_start=bool(start),
        )
    else:
        fit = partial(fit_with, trainer.fit, params=job.params) if trainer.fit else partial(fit_with_keras)
    validator = Validator(job, trainer, prepared._replace(training=training), examples, scratch)
    epochs = _fit(job, trainer, fit, built, checkpoints, validator, scratch)
    built, point = with_operating_point(built, job, data.vocabulary, examples)
    training = training.model_copy(update={"operating_point": point})
    validation_scores = validator.finish(built, epochs, point)

    folder = scratch / "model"
    class_rows = [data.labels[prefix].counts if task.is_one_class else {} for prefix, task in built.tasks.items()]
    are_images = data.are_images and list(examples) == [FEATURES] and examples[FEATURES].ndim == 4
    own = own_signatures(trainer, built)  # Again, because it may work something out from the trained weights.
    recorded = rows_to_record(built, own, columns.vocabularies)
    save_model(
        built,
        own,
        examples,
        recorded,
        folder,
        loss=batch_loss(built) if training.loss_ops else None,
        image_background=training.image_background if are_images else None,
        real_rows=scratch / REAL_ROWS_FILE if recorded is None or may_lose_state(job, libraries) else None,
    )
    taken = set(training.columns or training.features or ())
    columns.write(folder, taken)
    is_increment, day_rows = _count_days(data, start)
    History(
        is_increment=is_increment,
        day_rows=day_rows,
        epochs=epochs,
        training_rows=len(built.feed.training),
        validation_rows=len(built.feed.validation_rows),
        validation_share=data.validation_share,
        validation_scores=validation_scores,
        data_rows=len(data),
        class_rows=next(iter(class_rows), {}),
        used_load_data=bool(trainer.load_data),
        has_score=bool(trainer.score),
        profile={name: one for name, one in data.profile.items() if not taken or {name, f"{name}[0]"} & taken},
        parameters=shown_parameters(job),
    ).write(folder)
    learned.write(folder)
    training.write(folder)
    if checkpoints:
        checkpoints.discard()
    if team:
        dismiss(team.peers)
    return folder


def _count_days(data: TrainingData, start: Bundle | None) -> tuple[bool, list[int]]:
    """Return `is_increment` and `day_rows` for the history."""
    earlier = History.of(start).day_rows if start else []
    ancestors = LearnedRows.in_bundle(start) if start else None
    if ancestors and data.is_new_to(ancestors):
        return True, [*earlier, len(data)][-_DAYS:]
    return False, data.count_latest_days(_DAYS) or earlier


def _class_count(training: Training) -> int:
    return sum(len(label.classes or ()) for label in training.all_labels.values())


def _load_ops(job: TrainingJob) -> tuple[Ops, list[Library]]:
    if not job.libraries:
        return Ops([]), []
    folder = storage.fetch_for_process(job.libraries)
    return load_library(folder), open_libraries(folder)


def _fetch_start(job: TrainingJob, scratch: Path) -> Bundle | None:
    if not job.warm_start_bundle:
        return None
    bundle = job.fetch_start(scratch)
    if bundle.manifest.training is None:
        raise OpshipError(
            f"Cannot warm-start from {job.warm_start_bundle}: `train` did not make it, so it has no Keras weights.",
            fix="Set warm_start=false.",
        )
    return bundle


def _open_checkpoints(
    job: TrainingJob, built: BuiltModel, library_digests: list[str], start: Bundle | None, scratch: Path
) -> Checkpoints | None:
    if not job.checkpoint_root:
        return None
    contents = job.trainer_digest or modules_digest(job.trainer), *job.digests_of_rows()
    # A step within an epoch is a place in one order of the rows, and more than a window of them has had another.
    order = [f"{sharding.shards} shards"] if (sharding := built.feed.sharding).windows > 1 else []
    name = f"{job.key(*contents, *library_digests, *order, *[start.digest] if start else [])[:32]}.zip"
    location = storage.join(job.checkpoint_root, name)
    return Checkpoints(built.model, location, scratch, job.checkpoint_seconds, start.path if start else None)


def _fit(
    job: TrainingJob,
    trainer: Trainer,
    fit: Callable[[FitRun], None],
    built: BuiltModel,
    checkpoints: Checkpoints | None,
    validator: Validator,
    scratch: Path,
) -> list[Logs]:
    given = trainer.callbacks(job.params) if trainer.callbacks else []
    callbacks = Callbacks(given, built.model, scratch / "best", epochs=job.epochs, steps=built.feed.steps)
    callbacks.check(built.feed, workers=job.train_workers)
    if not trainer.fit:
        join_steps(built.model, callbacks)
    callbacks.hooks.on_train_begin()  # It resets them, so it comes before the checkpoint.
    finished, step = checkpoints.restore(callbacks) if checkpoints else ([], 0)
    goal = " and ".join(map(_goal, built.tasks.values())) or "with no label"
    started, earlier = time.perf_counter(), len(finished)
    aside = f"{count:,} for validation, " if (count := len(built.feed.validation_rows)) else ""
    log.info(f"Training {goal} on {len(built.feed.training):,} rows, {aside}{built.held_out_rows:,} held out")
    pace = Pace(job.epochs, earlier + step / built.feed.steps)
    with epoch_writer(job, scratch / "tensorboard") as write_logs:

        def after_epoch(epochs: list[Logs]) -> None:
            write_logs(epochs)
            validator.after_epoch(epochs)

        fit(
            FitRun(
                built.model, built.feed, job.epochs, checkpoints, callbacks, finished, pace.advance, step, after_epoch
            )
        )
        rate = (len(finished) - earlier) * len(built.feed.training) / (time.perf_counter() - started)
    log.info("Finished epoch %d, at %s examples a second.", len(finished), f"{rate:,.0f}")
    callbacks.end_training(finished[-1])
    return finished


def _goal(task: Task) -> str:
    if task.multilabel:
        return f"{math.prod(task.shape):,} yes-or-no labels"
    return f"{len(task.classes)} classes" if task.classes else "a regression"


class _LoggedLines(io.StringIO):
    def __init__(self, level: int) -> None:
        super().__init__()
        self._level = level

    def write(self, text: str) -> int:
        *lines, rest = (self.getvalue() + text).split("\n")
        for line in filter(str.strip, lines):
            log.log(self._level, "%s", line.rpartition("\r")[2])
        self.seek(0)
        self.truncate()
        super().write(rest.rpartition("\r")[2])
        return len(text)
