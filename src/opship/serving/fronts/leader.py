"""The first front, which tells the others what is served and hands them their connections."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from opship.core.errors import OpshipError, UsageError
from opship.core.formats.request_log import LogSettings
from opship.serving.fronts.front import Front
from opship.serving.fronts.mesh import from_plain, to_plain
from opship.serving.fronts.plan import count_feeders, followers_bytes
from opship.serving.fronts.processes import LEADER, Seat
from opship.serving.fronts.shared_pool import SharedPool
from opship.serving.settings import ServerSettings
from opship.serving.versions.models import Models, Version
from opship.serving.versions.policy import ModelConfig, Source
from opship.serving.workers.launcher import Launcher
from opship.serving.workers.pool import Pool

_SECONDS_BETWEEN_CHECKS = 0.01
_SECONDS_TO_END = 5


class Leader(Front):
    replace_models: Callable[[list[ModelConfig]], Awaitable[None]]
    """The manager's function for a reload."""

    def __init__(
        self, settings: ServerSettings, seat: Seat, launcher: Launcher, on_started: Callable[[], None]
    ) -> None:
        super().__init__(settings, seat, launcher)
        self.reserved_bytes = followers_bytes(settings, 1 + len(self.mesh.others))
        self.has_started = False
        """Whether every front knows that the first models are loaded."""
        self._on_started = on_started
        self._keys = count()
        self._turns = {b"http": count(), b"grpc": count()}
        self._published: object = None
        self._undrained = set(self.mesh.others)

    def wake_followers(self) -> None:
        """Lend them the fork server, which is what they wait for."""
        for end in self.seat.descriptors.values():
            with suppress(OSError):  # One that has ended is noticed by its other socket.
                socket.send_fds(end, [b"."], [self.launcher.requests.fileno()])
            end.setblocking(False)

    def count_feeders(self, workers: int) -> int:
        return count_feeders(self.settings, 1 + len(self.mesh.others), workers)

    def new_pool(self, name: str, source: Source, log: LogSettings, on_ready: Callable[[], None]) -> Pool:
        key = next(self._keys)
        kind = partial(SharedPool, mesh=self.mesh, key=key) if self.mesh.others else Pool
        self.pools[key] = pool = kind(self.settings, name, self.launcher, on_ready, log.keys)
        self.mesh.tell_others("version", key, name, to_plain(Source, source), to_plain(LogSettings, log))
        return pool

    def forget(self, pool: Pool) -> None:
        """Let go of a pool that has no workers any more."""
        del self.pools[key := next(key for key, one in self.pools.items() if one is pool)]
        self.mesh.tell_others("forget", key)

    def publish(self, models: Models) -> None:
        """Have the followers answer as the leader now does."""
        if not self.mesh.others:
            self._note_start(models.started)
            return
        states = [
            (
                model.name,
                model.labels,
                [(_pool(one).key, one.state, one.error) for one in model.versions.values()],
                [_pool(one).key for one in model.available.values()],
            )
            for model in models.by_name.values()
        ]
        available = [version for model in models.by_name.values() for version in model.available.values()]
        takers = max((_pool(version).feeders for version in available), default=1)
        if self._published != (news := (models.started, states, takers)):
            self._published = news
            self.mesh.tell_others("models", *news)
            self.mesh.start(self._hand_over_to(takers, started=models.started))

    async def _hand_over_to(self, takers: int, *, started: bool) -> None:
        await self._caught_up()  # A connection travels apart, and must not overtake the news.
        self.share_limits(takers)
        self._note_start(started)

    def _note_start(self, started: bool) -> None:
        if started and not self.has_started:
            self.has_started = True
            self._on_started()

    async def _caught_up(self) -> None:
        """Return once every follower has acted on all that it was told."""
        await asyncio.gather(*(self.mesh.ask(front, "nothing") for front in self.mesh.others))

    async def reload(self, configs: list[ModelConfig]) -> None:
        try:
            await self.replace_models(configs)
        finally:
            await self._caught_up()

    async def on_reload(self, plain_configs: Any) -> tuple[str, bool]:
        """Reload for a follower's client. Return the problem, if there is one, and whether it is the client's."""
        try:
            await self.reload(from_plain(list[ModelConfig], plain_configs))
        except (OpshipError, OSError) as error:
            return str(error), isinstance(error, UsageError)
        return "", False

    def connect(self, port: bytes) -> asyncio.BaseProtocol:
        """Return the protocol for a new connection, which goes to each front in turn."""
        front = next(self._turns[port]) % self.takers
        if front == LEADER and port == b"http":
            return self.http.connect()
        return _Handover(partial(self._hand_over, front, port))

    def _hand_over(self, front: int, port: bytes, descriptor: int) -> None:
        if front != LEADER and not self.http.draining:
            with suppress(OSError):  # It has too many waiting already.
                socket.send_fds(self.seat.descriptors[front], [port], [descriptor])
                return
        with suppress(OSError):  # No more files may be open.
            self.adopt(port, os.dup(descriptor))

    @property
    def is_drained(self) -> bool:
        return super().is_drained and not self._undrained

    def drain(self) -> None:
        super().drain()
        self.mesh.tell_others("drain")

    def on_drained(self, front: int) -> None:
        self._undrained.discard(front)

    async def close(self) -> None:
        """End the followers' work, before the fork server takes their workers from under them."""
        for end in self.seat.descriptors.values():
            end.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_END):
                while len(self.mesh.gone) < len(self.mesh.others):
                    await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        await self.mesh.close()


class _Handover(asyncio.Protocol):
    """A protocol that gives its connection away before any of it is read."""

    def __init__(self, give: Callable[[int], None]) -> None:
        self._give = give

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._give(transport.get_extra_info("socket").fileno())
        transport.close()


def _pool(version: Version) -> SharedPool:
    assert isinstance(version.pool, SharedPool)
    return version.pool
