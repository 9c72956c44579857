"""A server's life: open the port, load the models behind it, serve, and drain."""

import asyncio
import gc
import logging
import resource
import signal
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import uvloop

from opship.core.processes.allocator import keep_freed_memory, share_one_arena
from opship.core.processes.machine import usable_cores, usable_memory
from opship.core.processes.python import is_orphaned
from opship.core.storage.temporary import temporary_folder
from opship.serving.fronts.follower import follow
from opship.serving.fronts.front import wait_a_round
from opship.serving.fronts.leader import Leader
from opship.serving.fronts.plan import count_fronts
from opship.serving.fronts.processes import Seat, forked_fronts
from opship.serving.logs import event
from opship.serving.request_log import RequestLog
from opship.serving.settings import ServerSettings
from opship.serving.transports.http import MAX_CONNECTIONS
from opship.serving.transports.ports import Ports
from opship.serving.versions.manager import Manager
from opship.serving.versions.watcher import Live, Watcher
from opship.serving.workers.launcher import Launcher

log = logging.getLogger(__name__)

_OnReady = Callable[[str, str], None]


def serve(
    settings: ServerSettings, *, on_ready: _OnReady | None = None, parent: int | None = None, live: Live | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, or until the process `parent` is gone.

    `on_ready` is given the URL and the gRPC address, or '' for either. With `live`, it follows an endpoint.
    """
    _allow_open_files(3 * MAX_CONNECTIONS)
    keep_freed_memory(megabytes=8)
    share_one_arena()
    with forked_fronts(count_fronts(settings, usable_cores(), usable_memory()), partial(follow, settings)) as seat:
        watcher = Watcher(settings, live)
        with temporary_folder() as scratch, closing(RequestLog(settings.log_folder)) as request_log:
            uvloop.run(_Server(settings, on_ready, parent).run(seat, watcher, scratch, request_log))


class _Server:
    def __init__(self, settings: ServerSettings, on_ready: _OnReady | None, parent: int | None) -> None:
        self._settings, self._on_ready, self._parent = settings, on_ready, parent
        self._started = time.monotonic()
        self._signals: list[int] = []
        self._woken = asyncio.Event()
        self._workers = 0

    async def run(self, seat: Seat, watcher: Watcher, scratch: Path, request_log: RequestLog) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._take_signal, number)
        with closing(Ports(self._settings)) as ports, closing(await Launcher.start()) as launcher:
            leader = Leader(self._settings, seat, launcher, self._woken.set)
            manager = Manager(watcher, leader, scratch, self._take_start)
            leader.replace_models = manager.reload
            await leader.open(manager.models, request_log)
            # TF Serving opens its ports only once its models are loaded, and probes count on that.
            if not self._settings.stands_in_for_tf_serving:
                ports.open()
            leader.wake_followers()
            working = asyncio.create_task(manager.run())
            try:
                # The first look is usually quick, and after it even the first status can name its version.
                await wait_a_round(manager.has_looked)
                await self._serve(leader, ports, working)
            finally:
                ports.close()
                working.cancel()
                (outcome,) = await asyncio.gather(working, return_exceptions=True)
                await leader.close()
        while isinstance(outcome, ExceptionGroup):
            outcome = outcome.exceptions[0]
        if isinstance(outcome, Exception):
            raise outcome

    async def _serve(self, leader: Leader, ports: Ports, working: asyncio.Task[None]) -> None:
        accept = partial(ports.accept, partial(leader.connect, b"http"), partial(leader.connect, b"grpc"))
        announced = False
        if ports.is_open:
            await accept()
        while not working.done() and not self._should_end(leader):
            if leader.has_started and not announced and not self._signals:
                if not ports.is_open:
                    ports.open()
                    await accept()
                self._announce(leader, ports)
                announced = True
            await wait_a_round(self._woken)
            self._woken.clear()
            if self._signals and not leader.http.draining:
                log.info("Stopping once the accepted requests are answered", extra=event("stopping"))
                leader.drain()
                ports.close()
            leader.supervise()

    def _take_signal(self, number: int) -> None:
        self._signals.append(number)
        self._woken.set()

    def _take_start(self, workers: int) -> None:
        self._workers = workers

    def _should_end(self, leader: Leader) -> bool:
        orphaned = self._parent is not None and is_orphaned(self._parent)
        impatient = self._signals.count(signal.SIGINT) > 1
        return orphaned or impatient or leader.is_drained or bool(leader.mesh.gone)

    def _announce(self, leader: Leader, ports: Ports) -> None:
        gc.freeze()  # What exists now stays, and walking it in every full collection would pause requests.
        seconds = round(time.monotonic() - self._started, 2)
        fields = event("ready", seconds=seconds, workers=self._workers, fronts=leader.takers)
        log.info("Ready after %.1f s", seconds, extra=fields)
        if self._on_ready:
            self._on_ready(ports.url, ports.grpc_address)


def _allow_open_files(wanted: int) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(wanted, most)), most))
