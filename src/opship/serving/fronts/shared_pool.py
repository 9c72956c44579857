"""One version's pool in a server of several fronts, each of which has this object and feeds a share of the workers."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from opship.core.errors import OpshipError, as_opship_error
from opship.serving.fronts.mesh import Mesh, from_plain, to_plain
from opship.serving.fronts.plan import count_feeders, share_out
from opship.serving.fronts.processes import LEADER
from opship.serving.local_model import LocalModel
from opship.serving.messages import Exchange, Record, Reply, Request
from opship.serving.settings import ServerSettings
from opship.serving.workers.capacity import Capacity
from opship.serving.workers.channel import Warmup
from opship.serving.workers.launcher import Launcher
from opship.serving.workers.pool import BUSY, LOST, Pool

_SECONDS_WORTH_PASSING_ON = 0.0005
"""A shorter wait is cheaper than the work of two fronts."""
_SECONDS_WORTH_ANY_HELP = 0.1
"""With a longer wait, as behind a hung call, busy fronts are asked too."""
_SECONDS_BETWEEN_CHECKS = 0.05


@dataclass(eq=False)
class _Feeder:
    """Another front that has workers of this version, as it last reported."""

    front: int
    workers: int
    loaded: int
    requests: int = 0
    """Those of its own clients, in one round."""
    backlog: int = 0
    """About how many of those were unanswered, if any had to wait."""
    passed: dict[int, Request] = field(default_factory=dict)
    """The requests that it has yet to answer for this front."""

    def load(self) -> float:
        return (len(self.passed) + self.backlog) / self.workers


class SharedPool(Pool):
    """The leader calls `run` and `retire` for the whole server. Fronts call each other's `on_` methods."""

    def __init__(
        self,
        settings: ServerSettings,
        name: str,
        launcher: Launcher,
        on_ready: Callable[[], None],
        request_keys: tuple[str, ...],
        *,
        mesh: Mesh,
        key: int,
    ) -> None:
        super().__init__(settings, name, launcher, lambda: mesh.tell(LEADER, (key, "ready")), request_keys)
        self.key = key
        self.feeders = 0
        self._mesh, self._on_all_ready = mesh, on_ready
        self._share: Capacity | None = None
        self._others: dict[int, _Feeder] = {}
        self._helpers: list[_Feeder] = []
        """Those that may be passed requests: all if this front has no share, or else those with few of their own."""
        self._taken: dict[tuple[int, int], _PassedRequest] = {}
        self._tickets = count()
        self._ready_shares = self._requests = 0
        self._reported: object = None
        self._retirement: asyncio.Future[None] | None = None
        self._is_released = False

    @property
    def healthy(self) -> bool:
        has_workers = self.loaded_workers > 0 or any(one.loaded for one in self._others.values())
        return self.description is not None and has_workers and not self._is_released

    async def run(self, source: LocalModel, capacity: Capacity, warmup: Warmup) -> None:
        async def work(front: int) -> str:
            its_source = to_plain(LocalModel, replace(source, needs_trial=source.needs_trial and front == LEADER))
            if failure := await self._mesh.ask(front, (self.key, "work"), its_source, warmup):
                self.retire()
            return str(failure)

        shares = share_out(capacity, count_feeders(self._settings, 1 + len(self._mesh.others), capacity.workers))
        await self._mesh.ask_all((self.key, "plan"), to_plain(list[Capacity], shares))
        failures = await asyncio.gather(*map(work, range(len(shares))))
        assert self._retirement
        await self._retirement  # Until then, requests may be on their way to a share that failed, and need an answer.
        if failure := next(filter(None, failures), ""):
            raise OpshipError(failure)

    def retire(self) -> None:
        async def in_two_steps() -> None:
            # A share that closed at once would refuse the requests that are on their way to it.
            await self._mesh.ask_all((self.key, "release"))
            await self._mesh.ask_all((self.key, "retire"))

        self._retirement = self._retirement or self._mesh.start(in_two_steps())

    def submit(self, request: Request, decoder: str, signature_name: str = "") -> Reply | None:
        self._requests += 1
        if self._is_released:
            return LOST
        if self._share and not self._is_behind(self._share.workers):
            refusal = super().submit(request, decoder, signature_name)
            # This queue is only a share of the server's, and one connection's burst can fill it in a single read.
            return None if refusal is BUSY and self._pass_on(request, decoder, signature_name) else refusal
        if self._pass_on(request, decoder, signature_name):
            return None
        return super().submit(request, decoder, signature_name) if self._share else BUSY

    def supervise(self) -> None:
        super().supervise()
        others, requests, self._requests = self._others.values(), self._requests, 0
        for other in others:
            for ticket in [ticket for ticket, request in other.passed.items() if request.abandoned]:
                del other.passed[ticket]
                self._mesh.tell(other.front, (self.key, "abandon"), self._mesh.number, ticket)
        if not self._share:
            self._helpers = [one for one in others if one.loaded] or list(others)
        elif self.description is not None:
            few = math.inf if self.seconds_to_wait > _SECONDS_WORTH_ANY_HELP else requests / 2
            self._helpers = [one for one in others if one.loaded and one.requests <= few + one.workers]
            backlog = max(0, self.queue_depth + self._share.workers - len(self._taken)) if self.queue_depth else 0
            if self._reported != (report := (self.loaded_workers, requests, backlog)):
                self._reported = report
                self._mesh.tell_others((self.key, "report"), self._mesh.number, *report)

    def on_plan(self, plain_shares: Any) -> None:
        shares = dict(enumerate(from_plain(list[Capacity], plain_shares)))
        self.feeders, workers = len(shares), sum(share.workers for share in shares.values())
        self._share = shares.pop(self._mesh.number, None)
        self._others = {front: _Feeder(front, share.workers, share.workers) for front, share in shares.items()}
        self._helpers = list(self._others.values())
        part = self._share.workers / workers if self._share else 1 / len(self._mesh.others)
        self._settings = replace(self._settings, share=part, max_queue=math.ceil(part * self._settings.max_queue))

    async def on_work(self, plain_source: Any, warmup: Warmup) -> str:
        """Keep this front's share of the workers until retired, and return why if that fails."""
        assert self._share
        try:
            await super().run(from_plain(LocalModel, plain_source), self._share, warmup)
        except (OpshipError, OSError) as error:
            return str(as_opship_error(error))
        return ""

    def on_ready(self) -> None:
        self._ready_shares += 1
        if self._ready_shares == self.feeders and not self._retirement:
            self._mesh.tell_others((self.key, "describe"), self.description)
            self._on_all_ready()

    def on_describe(self, description: dict[str, Any]) -> None:
        self.description = description

    def on_report(self, front: int, loaded: int, requests: int, backlog: int) -> None:
        other = self._others[front]
        other.loaded, other.requests, other.backlog = loaded, requests, backlog

    def on_difference(self) -> None:
        self.merges = False

    async def on_release(self) -> None:
        """Take no more requests, and return once those that were passed on are answered."""
        self._is_released = True
        while any(other.passed for other in self._others.values()):
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)

    def on_retire(self) -> None:
        super().retire()

    def _stop_merging(self, output: str) -> None:
        self._mesh.tell_others((self.key, "difference"))
        super()._stop_merging(output)

    def _is_behind(self, workers: int) -> bool:
        """Return whether a request would be answered sooner by another front than by these workers."""
        if not self._helpers or self.seconds_to_wait <= _SECONDS_WORTH_PASSING_ON:
            return False
        return min(map(_Feeder.load, self._helpers)) < 1 + self.queue_depth / workers

    def _pass_on(self, request: Request, decoder: str, signature_name: str) -> bool:
        """Send a request to the least busy helper, and return whether there was one that could be sent more."""
        helper = min(self._helpers, key=_Feeder.load, default=None)
        if not helper or self._mesh.transports[helper.front].get_write_buffer_size() > self._settings.max_held_bytes:
            return False
        helper.passed[ticket := next(self._tickets)] = request
        facts = request.chunks, request.accept, request.asked, request.exchange.records is not None
        self._mesh.tell(helper.front, (self.key, "request"), self._mesh.number, ticket, decoder, signature_name, facts)
        request.chunks.clear()
        return True

    def on_request(self, front: int, ticket: int, decoder: str, signature_name: str, facts: Any) -> None:
        def answer(reply: Reply) -> None:
            if taken := self._taken.pop((front, ticket), None):
                self._mesh.tell(front, (self.key, "reply"), self._mesh.number, ticket, reply, taken.exchange.records)

        self._taken[front, ticket] = request = _PassedRequest(answer, *facts)
        if (refusal := super().submit(request, decoder, signature_name)) is BUSY:
            del self._taken[front, ticket]
            given_back = self._mesh.number, ticket, decoder, signature_name, request.chunks
            self._mesh.tell(front, (self.key, "returned"), *given_back)
        elif refusal:
            answer(refusal)

    def on_returned(self, front: int, ticket: int, decoder: str, signature_name: str, chunks: list[bytes]) -> None:
        """Queue a request here after all, because the other front has no room for it."""
        if request := self._others[front].passed.pop(ticket, None):
            request.chunks += chunks
            if refusal := super().submit(request, decoder, signature_name) if self._share else BUSY:
                request.answer(refusal)

    def on_reply(self, front: int, ticket: int, reply: Reply, records: list[Record] | None) -> None:
        if request := self._others[front].passed.pop(ticket, None):
            if request.exchange.records is not None:
                request.exchange.records += records or ()
            request.answer(reply)

    def on_abandon(self, front: int, ticket: int) -> None:
        if request := self._taken.pop((front, ticket), None):
            request.abandoned = True


class _PassedRequest:
    """A request of another front's client."""

    abandoned, json_length = False, b""

    def __init__(
        self,
        answer: Callable[[Reply], None],
        chunks: list[bytes | bytearray],
        accept: bytes,
        asked: tuple[str, str] | None,
        is_logged: bool,
    ) -> None:
        self._answer, self.chunks, self.accept, self.asked = answer, chunks, accept, asked
        self.size, self.exchange = sum(map(len, chunks)), Exchange()
        self.exchange.records = [] if is_logged else None

    def answer(self, reply: Reply) -> None:
        self._answer(reply)
