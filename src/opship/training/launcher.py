"""Run a training job in processes that hold only that job's ops."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from opship.core import storage
from opship.core.errors import OpshipError
from opship.core.processes.child import Child, call_in_child
from opship.training.distributed.cluster import LOST_PEER, Worker, on_loopback
from opship.training.distributed.handover import remove_shards, shards_location
from opship.training.distributed.scripts import refuse_different_resources, report_resources, withdraw_report
from opship.training.file_watch import FileWatch
from opship.training.job import KERAS_ON_TENSORFLOW, TrainingJob
from opship.training.saving.proof import prove
from opship.training.script import run_script

log = logging.getLogger(__name__)
_SECONDS_FOR_THE_CAUSE = 5
_SECONDS_BETWEEN_CHECKS = 2


def train_in_child(job: TrainingJob, scratch: Path) -> Path:
    """Train on this machine, in child processes, and return the folder of the SavedModel."""
    job.check_settings()
    if job.command and job.train_workers == 1:
        return run_script(job, scratch)
    return run_workers(job, on_loopback(job.train_workers), scratch)


def run_workers(job: TrainingJob, workers: Sequence[Worker], scratch: Path, shared: str = "") -> Path:
    """Run this machine's workers, and stop the others when one fails or the chief is done.

    `shared` is a folder that every machine can reach, where there are several.
    """
    if gpus := sum(worker.gpus for worker in workers):
        _require_gpus(gpus)
    if job.tune:
        from opship.training.tuning.tuner import tune

        return tune(job, workers[0], scratch, shared)
    function = f"{__name__}:run_script_here" if job.command else "opship.training.worker:run_in_this_process"
    watch = None if job.command else FileWatch.of(job, scratch)  # A script's is set where it is started.
    shards = shards_location(shared if workers[0].size > len(workers) else scratch)
    with ThreadPoolExecutor(len(workers)) as pool, ExitStack() as stack:
        if workers[0].is_chief:
            stack.callback(remove_shards, shards)  # After the workers have been stopped.
        calls = []
        for worker in workers:
            child = Child(
                environment=KERAS_ON_TENSORFLOW | worker.environment | (watch.environment if watch else {}),
                own_group=bool(job.command),
                uses_tensorflow=not job.command,
            )
            stack.enter_context(child)
            folder = scratch if worker is workers[0] else scratch / f"worker-{worker.rank}"
            arguments = {"job": job.model_dump(), "scratch": folder, "rank": worker.rank, "size": worker.size}
            if job.command:
                arguments["reports"] = storage.join(shared or str(scratch), "resources")
            else:
                arguments |= {"shards": shards, "downloads": scratch / "downloads"}
            doing = f"training, as worker {worker.rank}" if worker.size > 1 else "training"
            calls.append(pool.submit(child.call, function, arguments, doing=doing))
        waiting = set(calls)
        while waiting and not (workers[0].is_chief and calls[0] not in waiting):
            done, waiting = wait(waiting, _SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED)
            _raise_the_cause(done, waiting)
            if watch:
                watch.check()
        if watch:
            watch.finish()
        model = Path(calls[0].result())
    prove(job, model, scratch)
    return model


def _raise_the_cause(done: set[Future[Any]], waiting: set[Future[Any]]) -> None:
    """Raise the first failure's cause. A worker may report a lost peer before that peer has said why it went."""
    errors = [error for call in done if (error := call.exception())]
    if errors and all(LOST_PEER in str(error) for error in errors):
        errors += [error for call in wait(waiting, _SECONDS_FOR_THE_CAUSE).done if (error := call.exception())]
    if errors:
        raise min(errors, key=lambda error: LOST_PEER in str(error))


def run_script_here(job: dict[str, Any], scratch: str, rank: int, size: int, reports: str) -> Path:
    """Run the script as one worker, and have the chief compare its resources with the others'."""
    Path(scratch).mkdir(parents=True, exist_ok=True)
    log.debug("Running the script as worker %d of %d.", rank, size)
    withdraw_report(reports, rank)
    model = run_script(TrainingJob(**job), Path(scratch), is_chief=rank == 0)
    if rank:
        report_resources(model, reports, rank)
    elif size > 1:
        refuse_different_resources(model, reports, size)
    return model


def count_gpus() -> int:
    import tensorflow as tf

    return len(tf.config.list_physical_devices("GPU"))


def _require_gpus(count: int) -> None:
    if (found := call_in_child(f"{__name__}:count_gpus", {}, doing="looking for GPUs")) < count:
        raise OpshipError(
            f"The job pays for {count} GPU{'s' * (count > 1)} on each machine, and TensorFlow sees {found}.",
            fix="Give the images CUDA with `opship images build --gpu --push`.",
        )
