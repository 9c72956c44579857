"""Carry out the policy: fetch and load each version beside the one that serves, and let that one drain.

Every version has workers of its own, so two of them may carry different builds of one op.
"""

import asyncio
import logging
import math
import shutil
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import Any, Protocol, TypeVar

from opship.core.errors import OpshipError, as_opship_error
from opship.core.formats.request_log import LogSettings
from opship.core.loaders.stored_tables import mapped_bytes
from opship.core.processes.machine import usable_cores, usable_memory, visible_gpus
from opship.serving.local_model import LocalModel, fetch_source
from opship.serving.logs import event
from opship.serving.versions.models import Model, Models, Version
from opship.serving.versions.policy import ModelConfig, Source, current_labels, next_steps
from opship.serving.versions.watcher import Listing, Watcher, stamp
from opship.serving.workers.capacity import Capacity, plan_capacity, usable_gpus, usual_slots
from opship.serving.workers.channel import Warmup
from opship.serving.workers.pool import Pool

log = logging.getLogger(__name__)
T = TypeVar("T")

_SECONDS_TO_SETTLE = 0.5
_SECONDS_BETWEEN_CHECKS = 0.05


class Fronts(Protocol):
    """What the manager needs of the server's fronts."""

    reserved_bytes: int
    """The memory that they keep from the workers."""

    def count_feeders(self, workers: int) -> int: ...
    def new_pool(self, name: str, source: Source, log: LogSettings, on_ready: Callable[[], None]) -> Pool: ...
    def forget(self, pool: Pool) -> None: ...
    def publish(self, models: Models) -> None: ...


class Manager:
    def __init__(self, watcher: Watcher, fronts: Fronts, scratch: Path, on_started: Callable[[int], None]) -> None:
        self.models = Models({name: Model(name) for name in watcher.names}, watcher.settings.stands_in_for_tf_serving)
        self.has_looked = asyncio.Event()
        self._settings, self._watcher, self._fronts, self._scratch = watcher.settings, watcher, fronts, scratch
        self._on_started = on_started
        self._listing: Listing = {}
        self._looking = asyncio.Lock()
        self._running: dict[Version, int] = {}
        """The versions that are loading, available or unloading, and the workers planned for each."""
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        """Follow the versions until cancelled. Raises when a model fails at the start, or leaves nothing to serve."""
        async with self._tasks:
            while True:
                await self._look()
                self.has_looked.set()
                wait = self._watcher.seconds_between_looks
                await (asyncio.sleep(wait) if wait < math.inf else asyncio.Future())

    async def reload(self, configs: list[ModelConfig]) -> None:
        """Serve these models from now on. Return once they answer, or raise with the reason why one does not."""
        await self._look(configs)
        while any(version.state == "LOADING" for version in self._running):
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        for model in self.models.by_name.values():
            if not model.available:
                cause = next((one.error for one in model.statuses() if one.error), "None was found.")
                raise OpshipError(f"Model {model.name!r} has no version that answers. {cause}")

    async def _look(self, configs: list[ModelConfig] | None = None) -> None:
        async with self._looking:
            self._listing = await _in_thread(self._watcher.look, configs)
            self._reconcile()

    def _reconcile(self) -> None:
        """Apply the policy. It never yields to the loop, so a request always finds the old version or the new."""
        before = self.models.by_name
        self.models.by_name = {name: before.get(name) or Model(name) for name in self._listing}
        for version in list(self._running):
            if version.model_name not in self._listing and version.state in ("LOADING", "AVAILABLE"):
                self._unload(version)
        for model in self.models.by_name.values():
            self._reconcile_model(model)
        models = self.models.by_name.values()
        loaded = all(model.available for model in models) and all(one.state != "LOADING" for one in self._running)
        if loaded and not self.models.started and (models or self.models.may_be_empty):
            self.models.started = True
            self._on_started(sum(self._running.values()))
        self._fronts.publish(self.models)

    def _reconcile_model(self, model: Model) -> None:
        config, found = self._listing[model.name]
        model.versions = {key: one for key, one in model.versions.items() if key in found or one in self._running}
        model.labels = current_labels(config.labels, model.labels, _available(model))
        held = {number for label, number in model.labels.items() if number != config.labels[label]}
        steps = next_steps(config, found, {source: one.state for source, one in model.versions.items()}, held)
        for source in steps.unload:
            self._unload(model.versions[source])
        for source in steps.load:
            self._load(model, source)
        model.available = _available(model)

    def _load(self, model: Model, source: Source) -> None:
        def take_over() -> None:
            version.state = "AVAILABLE"
            self._report(version, logging.INFO, "version_available", "is available.")
            self._reconcile()

        failures = model.versions[source].failures if source in model.versions else 0
        logged = source.log or self._settings.log
        pool = self._fronts.new_pool(model.name, source, logged, take_over)
        version = Version(model.name, source, pool, logged, failures=failures)
        model.versions[source], self._running[version] = version, 0
        self._tasks.create_task(self._live(version, is_new=self.has_looked.is_set()))

    def _unload(self, version: Version) -> None:
        version.state = "UNLOADING"
        version.pool.retire()

    async def _live(self, version: Version, *, is_new: bool) -> None:
        source, folder = version.source, Path(tempfile.mkdtemp(dir=self._scratch))
        files = await self._settled(source, wait=is_new)
        try:
            others = [one.local for one in self._running if one.local]
            version.local = local = await _in_thread(fetch_source, source.location, source.digest, folder, others)
            capacity = self._capacity(local)
            self._running[version] = capacity.workers
            await version.pool.run(local, capacity, self._warmup())
        except (OpshipError, OSError) as error:
            version.error = str(as_opship_error(error))
        was_available = version.state == "AVAILABLE"
        failed = bool(version.error) and version.state != "UNLOADING"
        # A server that went on with fewer models, or with older ones, would pass its probes and replace a good one.
        if failed and not is_new and not self.models.started:
            which = f"Version {source.number} of {version.model_name} cannot be served. " * self._watcher.follows
            raise OpshipError(which + version.error)
        version.state = "FAILED" if failed else "END"
        del self._running[version]
        self._fronts.forget(version.pool)
        self._reconcile()
        if failed and was_available and not self._running:
            raise OpshipError(version.error)
        if failed:
            self._report(version, logging.ERROR, "version_failed", f"is not served. {version.error}")
        else:
            self._report(version, logging.INFO, "version_unloaded", "is unloaded.")
        await _in_thread(shutil.rmtree, folder, True)
        if failed and self._watcher.seconds_between_looks < math.inf:
            await self._retry_later(version, files)

    async def _settled(self, source: Source, *, wait: bool) -> object:
        """Return the stamp of a version's files, if asked once they stand still: a half-made copy may look whole."""
        if not self._watcher.follows or source.digest:
            return None
        files = await _in_thread(stamp, source.location)
        while wait:
            await asyncio.sleep(_SECONDS_TO_SETTLE)
            wait = files != (files := await _in_thread(stamp, source.location))
        return files

    async def _retry_later(self, version: Version, files: object) -> None:
        """Retry a version when its files change, and a few times anyway: the fault may have been the network's."""
        version.failures += 1
        settings = self._settings
        due = monotonic() + settings.retry_seconds if version.failures <= settings.load_retries else math.inf
        while monotonic() < due and files == await self._settled(version.source, wait=False):
            await asyncio.sleep(self._watcher.seconds_between_looks)
            if (model := self.models.by_name.get(version.model_name)) is None or version not in model.versions.values():
                return
        version.state = "END"
        self._reconcile()

    def _capacity(self, local: LocalModel) -> Capacity:
        settings = self._settings
        if local.changes_state and settings.workers > 1:
            log.warning("OPSHIP_WORKERS is ignored: the model changes state, and one worker must hold all of it.")
        # Nothing is known of a plain SavedModel's state, unless its user vouches for it by asking for workers.
        is_shared, cores = not local.digest and settings.workers <= 1, usable_cores()
        plan = partial(
            plan_capacity,
            cores=cores,
            # Room is left for the version that will replace it.
            memory=(usable_memory() - self._fronts.reserved_bytes)
            // max(len(self._running), 1 + self._watcher.follows),
            model_bytes=local.size,
            mapped_bytes=mapped_bytes(local.path),
            one_copy=local.changes_state or is_shared,
            slots=(settings.calls_at_once or usual_slots(cores, merging=settings.batching)) if is_shared else 1,
            threads=settings.threads,
            gpus=usable_gpus(visible_gpus(), settings.accelerator, has_cuda=find_spec("nvidia") is not None),
        )
        capacity = plan(workers=settings.workers)
        # Each front that feeds the version may start a spare, so there must be room for all of those.
        before_the_last = capacity.workers + self._fronts.count_feeders(capacity.workers) - 1
        return replace(capacity, spare=plan(workers=before_the_last).spare)

    def _warmup(self) -> Warmup:
        """Return how strict the warm-up is. A model that is released by its digest was checked without it."""
        if not self._settings.warmup:
            return "skip"
        return "require" if self._watcher.follows and not self._watcher.is_endpoint else "try"

    def _report(self, version: Version, level: int, name: str, what: str) -> None:
        if self._watcher.follows:
            model, number = version.model_name, version.number
            log.log(level, "Version %d of %s %s", number, model, what, extra=event(name, model=model, version=number))


def _available(model: Model) -> dict[int, Version]:
    highest_first = (model.versions[source] for source in sorted(model.versions, reverse=True))
    return {one.number: one for one in highest_first if one.state == "AVAILABLE"}


async def _in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a daemon thread. An executor's would hold up an exit until a download was done."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result.set_result(function(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(result)
