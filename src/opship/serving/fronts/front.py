"""What every front does: serve its connections, keep its pools, and add its metrics to those of the others."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from opship.core.processes.allocator import return_freed_memory
from opship.serving import metrics
from opship.serving.fronts.mesh import Mesh
from opship.serving.fronts.processes import Seat
from opship.serving.messages import Request
from opship.serving.protocols.dataplane import Dataplane
from opship.serving.request_log import RequestLog
from opship.serving.settings import ServerSettings
from opship.serving.transports.grpc_server import GrpcServer, tls_context
from opship.serving.transports.http import Clients
from opship.serving.transports.router import Router
from opship.serving.versions.models import Models
from opship.serving.versions.policy import ModelConfig
from opship.serving.workers.launcher import Launcher
from opship.serving.workers.pool import Pool

_SECONDS_BETWEEN_ROUNDS = 0.2
_SECONDS_BETWEEN_TRIMS = 2.0


async def wait_a_round(happening: asyncio.Event) -> None:
    """Return when something has happened, or when it is time for `Front.supervise`."""
    with suppress(TimeoutError):
        await asyncio.wait_for(happening.wait(), _SECONDS_BETWEEN_ROUNDS)


class Front(ABC):
    """The base of the leader and of a follower. Fronts call each other's `on_` methods."""

    models: Models
    http: Clients
    grpc: GrpcServer

    def __init__(self, settings: ServerSettings, seat: Seat, launcher: Launcher) -> None:
        self.settings, self.seat, self.launcher = settings, seat, launcher
        self.mesh = Mesh(seat, self._find)
        self.pools: dict[int, Pool] = {}
        """Those of the versions that are loading, available or unloading, by a key that all fronts know."""
        self.takers = 1
        """How many fronts are handed connections. They are the first so many, and share the limits."""
        self._adopting = 0
        self._trimmed = monotonic()
        metrics.queue_depth.function = lambda: sum(pool.queue_depth for pool in self.pools.values())
        metrics.workers.function = lambda: sum(pool.loaded_workers for pool in self.pools.values())
        metrics.merging.function = lambda: any(pool.merges for pool in self.pools.values())

    async def open(self, models: Models, request_log: RequestLog) -> None:
        """Get ready for clients, and start to listen to the other fronts."""
        settings, self.models, self._request_log = self.settings, models, request_log
        dataplane = Dataplane(settings, models, self.reload if settings.reloadable else None, request_log, self._scrape)
        self.http, self.grpc = Clients(dataplane, Router(dataplane).handle), GrpcServer(dataplane)
        self._tls = tls_context(settings.ssl_config_file) if settings.ssl_config_file else None
        await self.mesh.open()

    @abstractmethod
    async def reload(self, configs: list[ModelConfig]) -> None:
        """Have the whole server serve these models from now on."""

    @property
    def is_drained(self) -> bool:
        return self.http.draining and not (self.http.connections or self.grpc.connections or self._adopting)

    def drain(self) -> None:
        self.http.draining = self.grpc.draining = True

    def adopt(self, port: bytes, descriptor: int) -> None:
        """Serve a connection that has been accepted."""

        async def connect(connection: socket.socket) -> None:
            protocol, tls = (self.http.connect, None) if port == b"http" else (self.grpc.connect, self._tls)
            patience = self.settings.client_timeout if tls else None
            with suppress(OSError):  # The client has left, or has failed its handshake.
                await loop.connect_accepted_socket(protocol, connection, ssl=tls, ssl_handshake_timeout=patience)
            self._adopting -= 1

        loop = asyncio.get_running_loop()
        self._adopting += 1
        self.mesh.start(connect(socket.socket(fileno=descriptor)))

    def supervise(self) -> None:
        """Do what is due, or raise what has gone wrong. Call it a few times a second."""
        self.mesh.check()
        for pool in list(self.pools.values()):
            pool.supervise()
        self.http.drop_overdue()
        self.grpc.supervise()
        if version := self.models.only_version:
            self._request_log.days = version.log.days
        if (now := monotonic()) > self._trimmed + _SECONDS_BETWEEN_TRIMS:
            self._trimmed = now
            return_freed_memory()

    def share_limits(self, takers: int) -> None:
        self.takers = takers
        self.http.settings = replace(self.settings, share=1 / takers)
        self.grpc.arrivals.most_bytes = self.http.settings.max_held_bytes

    def on_metrics(self) -> metrics.Snapshot:
        return metrics.snapshot()

    def _scrape(self, request: Request) -> None:
        async def gather() -> None:
            request.answer(metrics.report(*await self.mesh.ask_all("metrics")))

        self.mesh.start(gather())

    def _find(self, name: Any) -> Callable[..., Any]:
        """Return the method that another front calls: one of this front's, or with a key, one of a pool's."""
        owner, method = (self, name) if isinstance(name, str) else (self.pools.get(name[0]), name[1])
        return getattr(owner, f"on_{method}") if owner else lambda *_: None  # The version has ended meanwhile.
