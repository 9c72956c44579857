"""A server's life: open the port, load the model behind it, serve, and drain."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

import uvloop

from opship.allocator import keep_freed_memory
from opship.errors import OpshipError
from opship.machine import usable_cores, usable_memory, visible_gpus
from opship.serving.local_model import LocalModel, fetch_source
from opship.serving.logs import event
from opship.serving.protocols.http import MAX_CONNECTIONS, Clients
from opship.serving.protocols.routes import Routes
from opship.serving.settings import ServerSettings
from opship.serving.workers.capacity import plan_capacity
from opship.serving.workers.fork_server import ForkServer
from opship.serving.workers.pool import Pool

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_ROUNDS = 0.2


def serve(
    settings: ServerSettings, *, on_ready: Callable[[str], None] | None = None, parent: int | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, or until the process `parent` is gone. `on_ready` is given the URL."""
    _allow_open_files(2 * MAX_CONNECTIONS)
    keep_freed_memory(megabytes=8)
    with (
        _listen(settings.host, settings.port) as listener,
        tempfile.TemporaryDirectory(prefix="opship-serving-", ignore_cleanup_errors=True) as scratch,
    ):
        uvloop.run(_Server(settings, listener, Path(scratch), on_ready, parent).run())


class _Server:
    def __init__(
        self,
        settings: ServerSettings,
        listener: socket.socket,
        scratch: Path,
        on_ready: Callable[[str], None] | None,
        parent: int | None,
    ) -> None:
        self._settings = settings
        self._listener = listener
        self._scratch = scratch
        self._on_ready = on_ready
        self._parent = parent
        self._started = time.monotonic()
        self._signals: list[int] = []
        self._woken = asyncio.Event()
        host, port = listener.getsockname()[:2]
        self._url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._take_signal, number)
        log.info("Listening at %s", self._url, extra=event("listening", url=self._url))
        with closing(await ForkServer.start()) as fork_server:
            pool = Pool(self._settings, fork_server, self._announce)
            clients = Clients(self._settings, Routes(self._settings, pool).handle)
            accepting = await loop.create_server(clients.connect, sock=self._listener, backlog=MAX_CONNECTIONS)
            working = asyncio.create_task(self._work(pool))
            try:
                while not working.done() and not self._should_end(clients):
                    await self._pause()
                    pool.supervise()
                    clients.drop_overdue()
                    if self._signals and not clients.draining:
                        log.info("Stopping once the accepted requests are answered", extra=event("stopping"))
                        clients.draining = True
                        accepting.close()
            finally:
                accepting.close()
                working.cancel()
                (outcome,) = await asyncio.gather(working, return_exceptions=True)
        if isinstance(outcome, Exception):
            raise outcome.exceptions[0] if isinstance(outcome, ExceptionGroup) else outcome

    def _take_signal(self, number: int) -> None:
        self._signals.append(number)
        self._woken.set()

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), _SECONDS_BETWEEN_ROUNDS)
        self._woken.clear()

    def _should_end(self, clients: Clients) -> bool:
        orphaned = self._parent is not None and os.getppid() != self._parent
        impatient = self._signals.count(signal.SIGINT) > 1
        return orphaned or impatient or (clients.draining and not clients.connections)

    async def _work(self, pool: Pool) -> None:
        settings = self._settings
        source = await self._fetch()
        if source.changes_state and settings.workers > 1:
            log.warning("OPSHIP_WORKERS is ignored: the model changes state, and one worker must hold all of it.")
        gpus = visible_gpus() if settings.accelerator else []
        if settings.accelerator and not gpus:
            log.error("This replica should have a %s, and has no GPU. It will use its CPU.", settings.accelerator)
        capacity = plan_capacity(
            cores=usable_cores(),
            memory=usable_memory(),
            model_bytes=source.size,
            # Nothing is known of a plain SavedModel's state, unless its user vouches for it by asking for workers.
            one_copy=source.changes_state or not (source.digest or settings.workers > 1),
            workers=settings.workers,
            threads=settings.threads,
            gpus=gpus,
        )
        await pool.run(source, capacity)

    async def _fetch(self) -> LocalModel:
        """Download while TensorFlow is imported. An executor's thread would hold up an exit until it was done."""
        fetched: Future[LocalModel] = Future()
        fetched.set_running_or_notify_cancel()

        def fetch() -> None:
            try:
                fetched.set_result(fetch_source(self._settings.location, self._settings.digest, self._scratch))
            except Exception as error:
                fetched.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        return await asyncio.wrap_future(fetched)

    def _announce(self, workers: int) -> None:
        gc.freeze()  # What exists now stays, and walking it in every full collection would pause requests.
        seconds = round(time.monotonic() - self._started, 2)
        log.info("Ready after %.1f s", seconds, extra=event("ready", seconds=seconds, workers=workers))
        if self._on_ready:
            self._on_ready(self._url)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise OpshipError(
            f"Cannot listen on {host}:{port}: {str(error.strerror).partition(' (while')[0]}.",
            fix="Choose another --port or --host. Port 0 takes any free one.",
        ) from error


def _allow_open_files(wanted: int) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(wanted, most)), most))
