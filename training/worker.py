"""A training job from start to finish, in this process."""

import contextlib
import io
import logging
import time
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from opship import progress, storage
from opship.bundle import Bundle, Training, open_bundle
from opship.digests import content_of
from opship.errors import OpshipError, UsageError
from opship.library import open_libraries
from opship.library_loader import Ops, load_library
from opship.training.batches import features_of, sample
from opship.training.checkpoints import Checkpoints
from opship.training.data.dataset import Layout, SplitDataset, prepare
from opship.training.data.labels import as_classes
from opship.training.data.options import ReadOptions
from opship.training.data.source import fetch_source, read_source
from opship.training.data.split import describe_split
from opship.training.file_watch import watching_reads
from opship.training.history import History, Logs
from opship.training.inputs import TrainerFiles, data_digest, trainer_digest, trainer_files
from opship.training.job import TrainingJob
from opship.training.loop import FitRun, fit_with, fit_with_keras
from opship.training.model_builder import BuiltModel, build
from opship.training.saved_model import save_model, warm_start
from opship.training.task import choose_holdout, choose_task
from opship.training.trainer import Trainer, open_trainer

log = logging.getLogger(__name__)
_EXAMPLE_ROWS = 64


def run_in_this_process(job: dict[str, Any], scratch: str) -> Path:
    """What `train_in_child` calls. The trainer's prints become lines of the task's log."""
    with contextlib.redirect_stdout(_LoggedLines()):
        return train(TrainingJob(**job), Path(scratch))


def train(job: TrainingJob, scratch: Path) -> Path:
    """Return the folder, inside `scratch`, of the trained SavedModel."""
    files = trainer_files(job.trainer, [job.data, job.eval_data])
    with watching_reads(files, [str(scratch), *job.locations]):
        return _train(job, files, scratch)


def _train(job: TrainingJob, files: TrainerFiles, scratch: Path) -> Path:
    ops, library_digests = _load_ops(job)
    start = _fetch_start(job, scratch)
    # A warm start inherits the live model's columns and seen rows with its weights, whatever the baseline.
    live = job.live or (start.manifest.training if start else None)
    holdout = choose_holdout(job.holdout, live)
    tf.config.experimental.enable_op_determinism()  # With it, Keras also keeps XLA off, which custom ops need.
    keras.utils.set_random_seed(job.seed)
    trainer = open_trainer(files, scratch / "trainer", job.trainer_digest, job.locations)
    data = _read_data(job, trainer, live, holdout, scratch)
    keras.utils.set_random_seed(job.seed)  # Again, so that the weights do not depend on what reading drew.
    built = build(trainer, ops, data, choose_task(data.labels, job.task, live), job)
    if start and live:
        warm_start(built.model, start, has_new_classes=len(built.task.classes) > len(live.classes or ()))
    checkpoints = _open_checkpoints(job, built.model, library_digests, scratch)
    epochs = _fit(job, trainer, built, checkpoints)

    folder = scratch / "model"
    examples = features_of(sample(data.training, _EXAMPLE_ROWS), built.feed.dtype)
    save_model(built.model, built.task, built.loss, examples, folder)
    History(
        epochs=epochs,
        training_rows=len(data.training),
        class_rows=data.labels.counts if built.task.classes else {},
        used_load_data=bool(trainer.load_data),
    ).write(folder)
    Training(
        task=built.task.kind,
        label=data.label,
        features=data.features,
        classes=as_classes(built.task.classes) or None,
        split=describe_split(holdout),
        image_background=_image_background(live),
    ).write(folder)
    if checkpoints:
        checkpoints.discard()
    return folder


def _load_ops(job: TrainingJob) -> tuple[Ops, list[str]]:
    if not job.libraries:
        return Ops([]), []
    folder = storage.fetch_for_process(job.libraries)
    return load_library(folder), [library.digest for library in open_libraries(folder)]


def _fetch_start(job: TrainingJob, scratch: Path) -> Bundle | None:
    if not job.warm_start_bundle:
        return None
    bundle = open_bundle(storage.fetch(job.warm_start_bundle, scratch / "live"), digest=job.warm_start_digest)
    if bundle.manifest.training is None:
        raise OpshipError(
            f"Cannot warm-start from {job.warm_start_bundle}: `train` did not make it, so it has no Keras weights.",
            fix="Set warm_start=false.",
        )
    return bundle


def _read_data(
    job: TrainingJob, trainer: Trainer, live: Training | None, holdout: float, scratch: Path
) -> SplitDataset:
    source = fetch_source(job.data, scratch / "data", digest=content_of(job.data_digest))
    options = ReadOptions(
        label=job.label or (live.label if live else ""),
        encoding=job.encoding,
        load_data=trainer.load_data,
        image_shape=_image_size(job),
        image_background=_image_background(live),
        features=live.features if live else None,
    )
    data = prepare(
        read_source(source, options),
        scratch / "rows",
        origin=job.data,
        holdout=holdout,
        layout=Layout.of_live(live) if live else None,
        classes=(live.classes if live else None) or (),
    )
    if not len(data.training) or (holdout and not len(data.held_out)):
        raise OpshipError(
            f"{job.data} has too few different rows to split: {len(data.training)} would be trained on and "
            f"{len(data.held_out)} held out.",
            fix="Add rows, or set `eval_data`.",
        )
    return data


def _image_background(live: Training | None) -> str:
    return live.image_background if live else ReadOptions.image_background


def _image_size(job: TrainingJob) -> list[int]:
    size = job.params.get("image_size", [])
    sides = size if isinstance(size, list) else [size, size]
    if len(sides) not in (0, 2) or not all(isinstance(side, int) and side > 0 for side in sides):
        raise UsageError(f"`image_size` in `params` should be [HEIGHT, WIDTH] or one number, and is {size!r}.")
    return sides


def _open_checkpoints(
    job: TrainingJob, model: keras.Model, library_digests: list[str], scratch: Path
) -> Checkpoints | None:
    if not job.checkpoint_root:
        return None
    contents = job.trainer_digest or trainer_digest(job.trainer, [job.data]), job.data_digest or data_digest(job.data)
    name = f"{job.key(*contents, *library_digests)[:32]}.zip"
    return Checkpoints(model, storage.join(job.checkpoint_root, name), scratch)


def _fit(job: TrainingJob, trainer: Trainer, built: BuiltModel, checkpoints: Checkpoints | None) -> list[Logs]:
    finished = checkpoints.restore() if checkpoints else []
    goal = f"{len(built.task.classes)} classes" if built.task.classes else "a regression"
    title = f"Training {goal} on {len(built.feed.training):,} rows, {len(built.feed.held_out):,} held out"
    started, earlier = time.perf_counter(), len(finished)
    with progress.task(title, job.epochs) as advance:
        advance(earlier)
        run = FitRun(built.model, built.feed, job.epochs, checkpoints, finished, advance)
        if trainer.fit:
            fit_with(trainer.fit, run, job.params)
        else:
            fit_with_keras(run)
    rate = (len(finished) - earlier) * len(built.feed.training) / (time.perf_counter() - started)
    log.info("Finished epoch %d, at %s examples a second.", len(finished), f"{rate:,.0f}")
    return finished


class _LoggedLines(io.StringIO):
    def write(self, text: str) -> int:
        *lines, rest = (self.getvalue() + text).split("\n")
        for line in filter(str.strip, lines):
            log.info("%s", line.rpartition("\r")[2])
        self.seek(0)
        self.truncate()
        super().write(rest.rpartition("\r")[2])
        return len(text)
