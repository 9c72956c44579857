"""A front that serves what the leader tells it to, on the connections that it is handed."""

import asyncio
import gc
import socket
from contextlib import closing, suppress
from typing import Any

import uvloop

from opship.core.errors import OpshipError, UsageError
from opship.core.formats.request_log import LogSettings
from opship.serving.fronts.front import Front, wait_a_round
from opship.serving.fronts.mesh import from_plain, to_plain
from opship.serving.fronts.processes import LEADER, Seat
from opship.serving.fronts.shared_pool import SharedPool
from opship.serving.request_log import RequestLog
from opship.serving.settings import ServerSettings
from opship.serving.versions.models import Model, Models, Version
from opship.serving.versions.policy import ModelConfig, Source, State
from opship.serving.workers.launcher import Launcher

_ModelState = tuple[str, dict[str, int], list[tuple[int, State, str]], list[int]]
"""A model's name and labels, each version's key, state and error, and the keys of those that answer."""


def follow(settings: ServerSettings, seat: Seat) -> None:
    """Serve from when the leader lends its fork server until it hangs up."""
    if descriptors := socket.recv_fds(seat.descriptors[LEADER], 1, 1)[1]:
        launcher = Launcher(socket.socket(fileno=descriptors[0]))
        with closing(RequestLog(settings.log_folder)) as request_log:
            uvloop.run(_Follower(settings, seat, launcher).run(request_log))


class _Follower(Front):
    def __init__(self, settings: ServerSettings, seat: Seat, launcher: Launcher) -> None:
        super().__init__(settings, seat, launcher)
        self._from_leader = seat.descriptors[LEADER]
        self._versions: dict[int, Version] = {}
        self._dismissed = asyncio.Event()

    async def run(self, request_log: RequestLog) -> None:
        await self.open(Models({}, self.settings.stands_in_for_tf_serving), request_log)
        self._from_leader.setblocking(False)
        asyncio.get_running_loop().add_reader(self._from_leader, self._take_connections)
        gc.freeze()
        try:
            while not self._dismissed.is_set():
                self.supervise()
                if self.is_drained:  # It stays, since its workers may have to answer for other fronts.
                    self.mesh.tell(LEADER, "drained", self.seat.number)
                await wait_a_round(self._dismissed)
        finally:
            await self.mesh.close()

    def _take_connections(self) -> None:
        with suppress(BlockingIOError):
            while (message := socket.recv_fds(self._from_leader, 4, 1))[0]:
                for descriptor in message[1]:
                    self.adopt(message[0], descriptor)
            asyncio.get_running_loop().remove_reader(self._from_leader)
            self._dismissed.set()

    async def reload(self, configs: list[ModelConfig]) -> None:
        problem, is_clients = await self.mesh.ask(LEADER, "reload", to_plain(list[ModelConfig], configs))
        if problem:
            raise (UsageError if is_clients else OpshipError)(problem)

    def on_version(self, key: int, name: str, plain_source: Any, plain_log: Any) -> None:
        log = from_plain(LogSettings, plain_log)
        pool = SharedPool(self.settings, name, self.launcher, lambda: None, log.keys, mesh=self.mesh, key=key)
        self.pools[key], self._versions[key] = pool, Version(name, from_plain(Source, plain_source), pool, log)

    def on_forget(self, key: int) -> None:
        del self.pools[key]

    def on_models(self, started: bool, states: list[_ModelState], takers: int) -> None:
        known, self._versions = self._versions, {key: self._versions[key] for key in self.pools}
        self.models.started, self.models.by_name = started, {}
        for name, labels, versions, available in states:
            model = self.models.by_name[name] = Model(name, labels=labels)
            for key, state, error in versions:
                version = model.versions[known[key].source] = self._versions[key] = known[key]
                version.state, version.error = state, error
            model.available = {known[key].number: known[key] for key in available}
        self.share_limits(takers)

    def on_nothing(self) -> None:
        """Return, which shows that all earlier calls have run."""

    def on_drain(self) -> None:
        self._take_connections()
        self.drain()
