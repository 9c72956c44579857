"""A server's life: open the port, load the models behind it, serve, and drain."""

import asyncio
import gc
import logging
import resource
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvloop

from opship.core.processes.allocator import keep_freed_memory, return_freed_memory, share_one_arena
from opship.core.processes.python import is_orphaned
from opship.core.storage.temporary import temporary_folder
from opship.serving.logs import event
from opship.serving.protocols.dataplane import Dataplane
from opship.serving.request_log import RequestLog
from opship.serving.settings import ServerSettings
from opship.serving.transports.grpc_server import GrpcServer, tls_context
from opship.serving.transports.http import MAX_CONNECTIONS, Clients
from opship.serving.transports.ports import Ports
from opship.serving.transports.router import Router
from opship.serving.versions.manager import Manager
from opship.serving.versions.watcher import Live, Watcher
from opship.serving.workers.launcher import Launcher

log = logging.getLogger(__name__)

_OnReady = Callable[[str, str], None]
_SECONDS_BETWEEN_ROUNDS = 0.2
_SECONDS_BETWEEN_TRIMS = 2.0


def serve(
    settings: ServerSettings, *, on_ready: _OnReady | None = None, parent: int | None = None, live: Live | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, or until the process `parent` is gone.

    `on_ready` is given the URL and the gRPC address, or '' for either. With `live`, it follows an endpoint.
    """
    _allow_open_files(2 * MAX_CONNECTIONS)
    keep_freed_memory(megabytes=8)
    share_one_arena()
    watcher = Watcher(settings, live)
    with temporary_folder() as scratch, closing(RequestLog(settings.log_folder)) as request_log:
        uvloop.run(_Server(settings, on_ready, parent).run(watcher, scratch, request_log))


class _Server:
    def __init__(self, settings: ServerSettings, on_ready: _OnReady | None, parent: int | None) -> None:
        self._settings, self._on_ready, self._parent = settings, on_ready, parent
        self._started = self._trimmed = time.monotonic()
        self._signals: list[int] = []
        self._woken = asyncio.Event()
        self._workers = 0

    async def run(self, watcher: Watcher, scratch: Path, request_log: RequestLog) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._take_signal, number)
        with closing(Ports(self._settings)) as ports, closing(await Launcher.start()) as launcher:
            manager = Manager(watcher, launcher, scratch, self._take_start)
            reload = manager.reload if self._settings.reloadable else None
            dataplane = Dataplane(self._settings, manager.models, reload, request_log)
            clients = Clients(dataplane, Router(dataplane).handle)
            grpc = GrpcServer(dataplane)
            tls = tls_context(self._settings.ssl_config_file) if self._settings.ssl_config_file else None
            self._accept = lambda: ports.accept(clients.connect, grpc.connect, tls)
            # TF Serving opens its ports only once its models are loaded, and probes count on that.
            if not self._settings.stands_in_for_tf_serving:
                ports.open()
            working = asyncio.create_task(manager.run())
            try:
                # The first look is usually quick, and after it even the first status can name its version.
                await _wait(manager.has_looked)
                await self._serve(manager, dataplane, ports, clients, grpc, working)
            finally:
                working.cancel()
                (outcome,) = await asyncio.gather(working, return_exceptions=True)
        while isinstance(outcome, ExceptionGroup):
            outcome = outcome.exceptions[0]
        if isinstance(outcome, Exception):
            raise outcome

    async def _serve(
        self,
        manager: Manager,
        dataplane: Dataplane,
        ports: Ports,
        clients: Clients,
        grpc: GrpcServer,
        working: asyncio.Task[None],
    ) -> None:
        announced = False
        if ports.is_open:
            await self._accept()
        while not working.done() and not self._should_end(clients, grpc):
            if manager.models.started and not announced and not self._signals:
                if not ports.is_open:
                    ports.open()
                    await self._accept()
                self._announce(ports)
                announced = True
            await _wait(self._woken)
            self._woken.clear()
            manager.supervise()
            clients.drop_overdue()
            if version := manager.models.only_version:
                dataplane.request_log.days = version.log.days
            if (now := time.monotonic()) > self._trimmed + _SECONDS_BETWEEN_TRIMS:
                self._trimmed = now
                return_freed_memory()
            if self._signals and not clients.draining:
                log.info("Stopping once the accepted requests are answered", extra=event("stopping"))
                clients.draining = grpc.draining = True
                ports.close()
            grpc.supervise()

    def _take_signal(self, number: int) -> None:
        self._signals.append(number)
        self._woken.set()

    def _take_start(self, workers: int) -> None:
        self._workers = workers
        self._woken.set()

    def _should_end(self, clients: Clients, grpc: GrpcServer) -> bool:
        orphaned = self._parent is not None and is_orphaned(self._parent)
        impatient = self._signals.count(signal.SIGINT) > 1
        drained = clients.draining and not clients.connections and not grpc.connections
        return orphaned or impatient or drained

    def _announce(self, ports: Ports) -> None:
        gc.freeze()  # What exists now stays, and walking it in every full collection would pause requests.
        seconds = round(time.monotonic() - self._started, 2)
        log.info("Ready after %.1f s", seconds, extra=event("ready", seconds=seconds, workers=self._workers))
        if self._on_ready:
            self._on_ready(ports.url, ports.grpc_address)


async def _wait(happening: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(happening.wait(), _SECONDS_BETWEEN_ROUNDS)


def _allow_open_files(wanted: int) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(wanted, most)), most))
