"""How fronts call each other's functions. Those that one front calls in another run in the order of the calls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from inspect import isawaitable
from itertools import count
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from opship.serving.fronts.processes import Seat
from opship.serving.workers.channel import pack, take_messages

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_plain(kind: type[T], value: T) -> Any:
    """Return a value of this type as the lists, dicts and scalars that a call can carry."""
    return _adapter(kind).dump_python(value, mode="json")


def from_plain(kind: type[T], plain: Any) -> T:
    value: T = _adapter(kind).validate_python(plain)
    return value


class Mesh:
    """This front's connections to all the others. `find` gives the function that a call names."""

    def __init__(self, seat: Seat, find: Callable[[Any], Callable[..., Any]]) -> None:
        self.number, self.others = seat.number, list(seat.messages)
        self.gone: set[int] = set()
        """The fronts that have ended."""
        self._seat, self._find = seat, find
        self.transports: dict[int, asyncio.Transport] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._results: dict[int, asyncio.Future[Any]] = {}
        self._tickets = count(1)
        self._failure: BaseException | None = None

    async def open(self) -> None:
        for front, end in self._seat.messages.items():
            link = partial(_Link, self, front)
            await asyncio.get_running_loop().create_unix_connection(link, sock=end)

    def tell(self, front: int, name: object, *arguments: object) -> None:
        """Call a function in a front, which may be this one."""
        if front == self.number:
            self._find(name)(*arguments)
        else:
            self._send(front, (0, name, arguments))

    def tell_others(self, name: object, *arguments: object) -> None:
        for front in self.others:
            self.tell(front, name, *arguments)

    async def ask(self, front: int, name: object, *arguments: object) -> Any:
        """Call a function or a coroutine in a front, and return its result. One that has ended never gives any."""
        if front == self.number:
            result = self._find(name)(*arguments)
            return await result if isawaitable(result) else result
        self._results[ticket := next(self._tickets)] = result = asyncio.Future()
        self._send(front, (ticket, name, arguments))
        return await result

    async def ask_all(self, name: object, *arguments: object) -> list[Any]:
        return await asyncio.gather(*(self.ask(front, name, *arguments) for front in [self.number, *self.others]))

    def start(self, work: Awaitable[None]) -> asyncio.Future[None]:
        """Run an awaitable beside the rest. If it raises, so does `check`."""
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._end_task)
        return task

    def check(self) -> None:
        if self._failure:
            raise self._failure

    async def close(self) -> None:
        """Cancel what is running, and hang up."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for transport in self.transports.values():
            transport.abort()

    def _end_task(self, task: asyncio.Future[Any]) -> None:
        self._tasks.remove(task)
        self._failure = self._failure or (None if task.cancelled() else task.exception())

    def _send(self, front: int, message: object) -> None:
        if not self.transports[front].is_closing():
            self.transports[front].write(pack(message))

    def take(self, front: int, ticket: int, name: object, content: Any) -> None:
        """Act on a call, or with no `name`, on a result. A call that wants its result has a ticket."""
        if name is None:
            with suppress(asyncio.InvalidStateError):  # Its caller was cancelled.
                self._results.pop(ticket).set_result(content)
        elif isawaitable(result := self._find(name)(*content)):
            self.start(self._return(front, ticket, result))
        elif ticket:
            self._send(front, (ticket, None, result))

    async def _return(self, front: int, ticket: int, result: Any) -> None:
        self._send(front, (ticket, None, await result))

    def lose(self, front: int, error: Exception | None) -> None:
        self.gone.add(front)
        if not isinstance(error, OSError):
            self._failure = self._failure or error


class _Link(asyncio.Protocol):
    def __init__(self, mesh: Mesh, front: int) -> None:
        self._mesh, self._front, self._received = mesh, front, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._mesh.transports[self._front] = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        for message in take_messages(self._received):
            self._mesh.take(self._front, *message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._mesh.lose(self._front, exc)
