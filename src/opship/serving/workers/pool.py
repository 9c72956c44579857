"""One version's queue of requests, and the workers that it feeds and replaces."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

from opship.core.errors import OpshipError
from opship.core.processes.machine import usable_cores
from opship.serving import metrics
from opship.serving.local_model import LocalModel
from opship.serving.logs import event
from opship.serving.messages import Reply, Request, RequestError
from opship.serving.settings import ServerSettings
from opship.serving.workers.capacity import Capacity
from opship.serving.workers.channel import Assignment, Warmup
from opship.serving.workers.handle import Job, Slot, Worker
from opship.serving.workers.launcher import Launcher

log = logging.getLogger(__name__)

_MOST_JOBS_AT_ONCE = 256
_MOST_BYTES_AT_ONCE = 4 * 2**20
_FAILED_RESTARTS_ALLOWED = 2
_LEAST_SECONDS_TO_STALL = 2.0
BUSY = RequestError("Too many requests are waiting for the model. Try again.", 429).reply()
LOST = RequestError("This version of the model can no longer be loaded.", 503).reply()


class Pool:
    _source: LocalModel
    _capacity: Capacity
    _assignment: Assignment

    def __init__(
        self,
        settings: ServerSettings,
        name: str,
        launcher: Launcher,
        on_ready: Callable[[], None],
        request_keys: tuple[str, ...],
    ) -> None:
        self.description: dict[str, Any] | None = None
        """The signatures, once the first worker has reproduced the recorded answers."""
        self._settings, self._model_name, self._request_keys = settings, name, request_keys
        self._launcher = launcher
        self._on_ready = on_ready
        self._loop = asyncio.get_running_loop()
        self._tasks = asyncio.TaskGroup()
        self._retiring = self._closed = False
        self._failure = ""
        self._workers: set[Worker] = set()
        self._idle: list[Slot] = []
        self._queue: deque[Job] = deque()
        self._queued_bytes = 0
        self._dispatch_is_due = False
        self._crowd = 0
        """How many requests were in the last call, or behind it. After a lone one, the next is sent at once."""
        self._has_one_core = usable_cores() == 1
        self.merges = False
        self._failed_restarts = 0
        self._seconds_a_job = self._slowest_seconds = 0.0

    @property
    def healthy(self) -> bool:
        return self.description is not None and self.loaded_workers > 0

    @property
    def loaded_workers(self) -> int:
        return sum(worker.description is not None and not worker.ending for worker in self._workers)

    @property
    def queue_depth(self) -> int:
        return len(self._queue)

    @property
    def seconds_to_wait(self) -> float:
        """About how long a request would now wait for a worker."""
        if len(self._queue) < len(self._idle):
            return 0.0
        seconds = self._seconds_a_job * (len(self._queue) + 1) / self._capacity.workers
        if self._idle:
            return seconds
        # Calls that have taken long already may take as long again.
        return max(seconds, monotonic() - max((one.sent_at for w in self._workers for one in w.slots), default=0))

    async def run(self, source: LocalModel, capacity: Capacity, warmup: Warmup) -> None:
        """Keep the planned workers until retired. Raises when the model cannot be loaded."""
        self._source, self._capacity, settings = source, capacity, self._settings
        self._assignment = Assignment(
            self._model_name,
            str(source.path),
            source.digest,
            capacity.threads,
            settings.max_body_bytes,
            slots=capacity.slots,
            tags=settings.tags,
            warmup_rounds=settings.warmup_rounds,
            tensor_content=settings.tensor_content,
            any_shape=settings.stands_in_for_tf_serving,
            batching=settings.batching,
            request_keys=self._request_keys,
            stamps=dict(source.stamps),
        )
        if source.needs_trial and not self._closed:
            assignment = replace(self._assignment, trial=True, warmup="skip", gpu=next(iter(capacity.gpus), ""))
            trial = Worker(assignment, settings.call_timeout, lambda slot: slot.worker.end())
            self._workers.add(trial)
            cause = await trial.live(self._launcher)
            self._workers.remove(trial)
            if trial.description is None and not self._closed:
                raise OpshipError(cause)
        self._assignment = replace(self._assignment, warmup=warmup)
        async with self._tasks:
            self._replenish()
        if self._failure:
            raise OpshipError(self._failure)

    def retire(self) -> None:
        """End the workers once they have answered all that was submitted."""
        self._retiring = True
        self.supervise()

    def submit(self, request: Request, decoder: str, signature_name: str = "") -> Reply | None:
        """Queue a request, or return the reply that refuses it."""
        if self._closed:
            return LOST
        too_large = self._queued_bytes + request.size > self._settings.max_held_bytes
        if too_large or len(self._queue) >= self._settings.max_queue:
            return BUSY
        job, slot = Job(request, decoder, signature_name), self._idle[-1] if self._idle else None
        if slot and not (self._crowd > 1 or self._queue or slot.worker.ending or slot.worker.is_retrying):
            slot.worker.send(self._idle.pop(), [job])
        else:
            self._queue.append(job)
            self._queued_bytes += request.size
            if slot:
                self._dispatch_soon()
        return None

    def supervise(self) -> None:
        """End hung workers, drop abandoned requests and start a spare. Call it a few times a second."""
        now = monotonic()
        for worker in self._workers:
            worker.supervise(now)
        self._queue = deque(job for job in self._queue if not job.request.abandoned)
        self._queued_bytes = sum(job.request.size for job in self._queue)
        if self._retiring and not self._queue and not any(worker.unanswered for worker in self._workers):
            self._close()
        # A call that may be a hang gets its full time, but the queue does not wait for the verdict.
        stall = max(_LEAST_SECONDS_TO_STALL, 4 * self._slowest_seconds)
        stuck = [slot for one in self._workers for slot in one.slots if slot.unanswered and now - slot.sent_at > stall]
        if self._queue and len(stuck) == len(self._workers) == self._capacity.workers and self._capacity.spare:
            log.warning("Every worker has been in one call for over %.0f s. Starting a spare.", stall)
            self._add_worker()

    def _dispatch_soon(self) -> None:
        """Dispatch when this turn of the loop ends: requests that came together are merged, and none waits for more."""
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch, 0)

    def _dispatch(self, queued_before: int) -> None:
        if self._has_one_core and queued_before < len(self._queue) < self._crowd:
            # No worker could run beside us, so first read what else has come. A larger call costs little more.
            self._loop.call_soon(self._dispatch, len(self._queue))
            return
        self._dispatch_is_due = False
        while self._queue and self._idle:
            worker = self._idle[-1].worker
            if worker.ending:
                self._idle.pop()
            elif worker.is_retrying or (self._queue[0].alone and worker.unanswered):
                return
            elif jobs := self._take_jobs(self._fair_share() if self.merges else 1):
                worker.send(self._idle.pop(), jobs)

    def _fair_share(self) -> int:
        # Merging must not turn calls that are slow into one that looks hung.
        limit = min(self._settings.call_timeout, self._settings.rest_timeout or math.inf)
        in_time = limit / 10 / max(self._seconds_a_job, 1e-6)
        return max(1, min(math.ceil(len(self._queue) / len(self._idle)), int(in_time), _MOST_JOBS_AT_ONCE))

    def _take_jobs(self, most: int) -> list[Job]:
        jobs: list[Job] = []
        queue, room = self._queue, min(_MOST_BYTES_AT_ONCE, self._settings.max_body_bytes)
        while queue and len(jobs) < most:
            request, _, _, alone = queue[0]
            if jobs and (request.size > room or alone or jobs[0].alone):
                break
            job = queue.popleft()
            self._queued_bytes -= request.size
            if not request.abandoned:
                jobs.append(job)
                room -= request.size
        return jobs

    def _stop_merging(self, output: str) -> None:
        self.merges = False
        log.error(
            "%s was different for a request alone than merged with others, so this server has stopped merging. "
            "Some earlier replies may have been wrong. Export the model again with merge_requests=false.",
            output,
            extra=event("merging_stopped"),
        )

    def _slot_is_idle(self, slot: Slot) -> None:
        worker = slot.worker
        if worker.difference and self.merges:
            self._stop_merging(worker.difference)
        if slot.sent_jobs:
            seconds = slot.moved_at - slot.sent_at
            self._seconds_a_job = seconds / slot.sent_jobs
            self._crowd = slot.sent_jobs + len(self._queue) if self.merges else 0
            self._slowest_seconds = max(self._slowest_seconds, seconds)
            if self._idle and len(self._workers) > self._capacity.workers:
                self._workers.remove(worker)  # The stall is over, and with it the need for a spare.
                worker.end()
                return
        else:
            self._failed_restarts = 0
            if self.description is None:
                self.description = worker.description
                self.merges = worker.merges and self._settings.merge_requests
                self._on_ready()
        self._idle.append(slot)
        if self._queue:
            self._dispatch_soon()

    def _close(self, failure: str = "") -> None:
        self._closed, self._failure = True, self._failure or failure
        jobs = [*self._queue, *(job for worker in self._workers for job in worker.unanswered)]
        self._queue.clear()
        for worker in self._workers:
            for slot in worker.slots:
                slot.unanswered = {}
            worker.end()
        for job in jobs:
            job.request.answer(LOST)

    def _replenish(self) -> None:
        while len(self._workers) < self._capacity.workers and not self._closed:
            self._add_worker()

    def _add_worker(self) -> None:
        gpu = min(self._capacity.gpus, key=[one.gpu for one in self._workers].count, default="")
        worker = Worker(replace(self._assignment, gpu=gpu), self._settings.call_timeout, self._slot_is_idle)
        self._workers.add(worker)
        self._tasks.create_task(self._watch(worker))

    async def _watch(self, worker: Worker) -> None:
        cause = await worker.live(self._launcher)
        if worker not in self._workers or self._closed:
            return
        self._workers.remove(worker)
        self._idle = [slot for slot in self._idle if slot.worker is not worker]
        if worker.description is None:
            self._failed_restarts += 1
            if self.description is None or self._failed_restarts > _FAILED_RESTARTS_ALLOWED:
                self._close(cause)
                return
        metrics.workers_lost.inc()
        lost = worker.suspects if len(worker.suspects) == 1 else []
        jobs = [job for job in worker.unanswered if job not in lost]
        outcome = f"Requests lost: {len(lost)}." + f" Requests that will each be tried alone: {len(jobs)}." * bool(jobs)
        state = " The model's state is back to what was exported." if self._source.changes_state else ""
        log.error("%s\n%s%s", cause, outcome, state, extra=event("worker_lost", requests=len(lost)))
        for job in lost:
            job.request.answer(RequestError(cause.partition("\n")[0], 500).reply())
        self._queue.extendleft(job._replace(alone=True) for job in reversed(jobs))
        self._queued_bytes += sum(job.request.size for job in jobs)
        self._dispatch_soon()
        self._replenish()
