"""Run a job's trials, each in a process of its own, and return the winner's model."""

import json
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.processes.child import QUIET_TENSORFLOW, Child
from opship.core.processes.machine import usable_cores, visible_gpus
from opship.core.processes.python import FORK_SERVERS, fork_server
from opship.training.distributed.cluster import Worker
from opship.training.file_watch import FileWatch
from opship.training.history import TRIAL_FILE, Trial
from opship.training.inputs import modules_digest
from opship.training.job import KERAS_ON_TENSORFLOW, TrainingJob, TrialPlan
from opship.training.preload import preloading
from opship.training.saving.proof import prove
from opship.training.tensorboard import tensorboard_folder
from opship.training.tuning.search import Params, spelled, suggest
from opship.training.tuning.shared_data import DATA_FILE
from opship.training.tuning.study import Study

log = logging.getLogger(__name__)
_WORKER = "opship.training.worker"
_SECONDS_BETWEEN_CHECKS = 2
_LONGEST_ERROR = 2000


def tune(job: TrainingJob, machine: Worker, scratch: Path, shared: str = "") -> Path:
    """Run this machine's trials. The chief then waits for the others', and returns the folder of the best model.

    With `shared`, a folder that every machine can reach, each takes its share of the trials, one at a time.
    """
    if not job.deciding_metric:
        raise UsageError(
            "`train` was not told which metric its trials are compared by.",
            fix="Give `fingerprint` the same `tune`, and pass its output `deciding_metric` to `train`.",
        )
    libraries = job.libraries and storage.digest(job.libraries)
    key = job.key(job.trainer_digest or modules_digest(job.trainer), *job.digests_of_rows(), libraries)
    study = Study(storage.join(job.checkpoint_root or shared or str(scratch), f"trials-{key[:32]}"), job.reusable)
    study.refresh()
    if study.trials:
        log.info("Going on from %d finished trials.", len(study.trials))
    done = {one.number for one in study.trials}
    if numbers := [one for one in range(1 + machine.rank, job.trials + 1, machine.size) if one not in done]:
        with _forking([_WORKER, job.scorer.partition(":")[0], suggest.__module__], scratch):
            _Tuner(job, study, 1 if shared else min(job.parallel_trials, len(numbers)), scratch).run(numbers)
    if not machine.is_chief:
        return scratch
    study.refresh()
    while len(study.trials) < job.trials:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
        study.refresh()
    _refuse_incomparable(study)
    if not study.ranking:
        first = study.trials[0]
        study.discard()
        raise OpshipError(f"No trial succeeded. The first, with {_described(first.params)}: {first.error}")
    model = study.fetch_winner(scratch)
    study.discard()
    return model


def _refuse_incomparable(study: Study) -> None:
    """End a tuning whose trials were not scored alike."""
    if len({(one.metric, one.split) for one in study.trials if one.state != "failed"}) > 1:
        study.discard()
        raise OpshipError(
            "The trials cannot be compared, because their models led to different splits, tasks or losses.",
            fix="Set `split` and `task`, and build every model on `spec.inputs()` or none. With no label, define "
            "score(labels, answers).",
        )


class _Running(NamedTuple):
    number: int
    params: Params
    slot: int
    process: ExitStack


class _Tuner:
    """Keeps a trial running in each slot. One thread makes every decision, so a cancelled step records no failure."""

    def __init__(self, job: TrainingJob, study: Study, slots: int, scratch: Path) -> None:
        self._logs, self._study, self._slots, self._scratch = tensorboard_folder(job), study, slots, scratch
        places = {name: getattr(job, name) for name in ("libraries", "warm_start_bundle")}
        fetched = {name: str(storage.fetch(place, scratch / name)) for name, place in places.items() if place}
        self._job = job.model_copy(update=fetched | {"checkpoint_root": ""})
        self._watch = FileWatch.of(self._job, scratch)
        self._running: dict[Future[Any], _Running] = {}

    def run(self, numbers: list[int]) -> None:
        with ThreadPoolExecutor(self._slots) as pool, ExitStack() as processes:
            while numbers or self._running:
                if numbers and len(self._running) < self._slots:
                    self._start(numbers.pop(0), pool, processes.enter_context(ExitStack()))
                    continue
                ended = wait(self._running, _SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED).done
                self._watch.check()
                for call in ended:
                    self._finish(call)

    def _start(self, number: int, pool: ThreadPoolExecutor, process: ExitStack) -> None:
        job, study, others = self._job, self._study, self._running.values()
        study.refresh()
        params = suggest(job.tune, job.seed, number, study.trials, [one.params for one in others], job.first_trial)
        if same := next((one for one in study.trials if spelled(one.params) == spelled(params)), None):
            self._add(same.model_copy(update={"number": number}))
            return
        slot, gpus = min(set(range(self._slots)) - {one.slot for one in others}), visible_gpus()
        name = re.sub(r"[^\w.,=+-]+", "_", _described(params).replace(", ", ","))[:100]
        plan = TrialPlan(
            number=number,
            params=params,
            title=f"Trial {number} of {job.trials}{self._best_so_far()}",
            data_folder=str(self._scratch / "data"),
            logs=self._logs and storage.join(self._logs, f"trial-{number:0{len(str(job.trials))}}-{name}"),
            threads=max(usable_cores() // self._slots, 1) if self._slots > 1 else 0,
            complete=[one.model_copy(update={"epochs": []}) for one in study.ranking],
        )
        environment = KERAS_ON_TENSORFLOW | self._watch.environment
        if gpus and self._slots > 1:
            environment |= {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)], "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        child = process.enter_context(Child(environment=environment, uses_tensorflow=True))
        (folder := self._scratch / f"trial-{number}").mkdir()
        arguments = {"job": job.for_trial(plan).model_dump(), "scratch": folder}
        call = pool.submit(child.call, f"{_WORKER}:run_in_this_process", arguments, doing="training")
        self._running[call] = _Running(number, params, slot, process)

    def _finish(self, call: Future[Any]) -> None:
        number, params, _, process = self._running.pop(call)
        process.close()
        folder, model = self._scratch / f"trial-{number}", None
        try:
            call.result()
            trial = Trial.model_validate_json((folder / TRIAL_FILE).read_bytes())
            if self._study.is_best(trial):
                prove(self._job, model := folder / "model", folder)
        except OpshipError as error:
            # Data that is refused, or a setting that is wrong, would fail every other trial too.
            is_usage = isinstance(error, UsageError) and not self._study.ranking
            if is_usage or not (self._scratch / "data" / DATA_FILE).exists():
                raise
            trial, model = Trial(number=number, params=params, state="failed", error=str(error)[:_LONGEST_ERROR]), None
        self._add(trial, model)
        shutil.rmtree(folder)

    def _add(self, trial: Trial, model: Path | None = None) -> None:
        self._study.add(trial, model)
        _refuse_incomparable(self._study)
        title = f"Trial {trial.number} of {self._job.trials}, with {_described(trial.params)}"
        if trial.state == "failed":
            log.warning("%s, failed. %s", title, trial.error.partition("\n")[0])
        else:
            ending = f", stopped after epoch {len(trial.curve)}" * (trial.state == "pruned")
            line = f"{title}: {trial.metric} {trial.value:.4g}{ending}{self._best_so_far()}. {trial.error}"
            log.info("%s", line.strip())

    def _best_so_far(self) -> str:
        return "".join(f" (best: {one.metric} {one.value:.4g}, trial {one.number})" for one in self._study.ranking[:1])


def _described(params: Params) -> str:
    return ", ".join(
        f"{name}={f'{value:.3g}' if isinstance(value, float) else json.dumps(value, ensure_ascii=False)}"
        for name, value in params.items()
    )


@contextmanager
def _forking(modules: list[str], scratch: Path) -> Iterator[None]:
    """Import the modules once for all the trials, where no local run has done so."""
    with ExitStack() as stack:
        if FORK_SERVERS not in os.environ:
            scratch.mkdir(parents=True, exist_ok=True)
            environment = {**QUIET_TENSORFLOW, **os.environ, **KERAS_ON_TENSORFLOW, **preloading()}
            stack.enter_context(fork_server(scratch / "tensorflow", modules, environment))
            os.environ[FORK_SERVERS] = str(scratch)
            stack.callback(os.environ.pop, FORK_SERVERS)
        yield
