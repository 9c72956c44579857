"""HTTP/1.1 on one connection, and the limits that keep a client from holding memory or time.

It stands in place of uvicorn or granian because it carries 1.3 times as many small requests (docs/benchmarks.md).
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from http import HTTPStatus
from time import monotonic
from typing import cast

import httptools

from opship.serving import metrics
from opship.serving.messages import ID_HEADER, VERSION_HEADER, Exchange, Reply, RequestError
from opship.serving.protocols.dataplane import Dataplane

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 4096
_MAX_HEAD_BYTES = 64 * 2**10
_READ_BYTES = 64 * 2**10
_MOST_RESERVED_BYTES = 32 * 2**20
_IDLE_SECONDS = 75
_SLOWEST_BYTES_A_SECOND = 50_000
_PARTING_SECONDS = 0.2
_JSON_LENGTH = b"inference-header-content-length"
_CORS = ["Origin: *", "Methods: POST, GET", "Headers: Content-Type"]
_ID_HEADER = ID_HEADER.encode()
_READ_HEADERS = frozenset([b"content-length", b"transfer-encoding", b"accept", b"expect", _JSON_LENGTH, _ID_HEADER])
_TIMED_OUT = RequestError("The model took longer than --rest_api_timeout_in_ms allows.", 504).reply()


@dataclass(slots=True, eq=False)
class HttpRequest:
    connection: "Connection"
    started: float
    exchange: Exchange
    chunks: list[bytes | bytearray]
    method: bytes = b""
    url: bytes = b""
    accept: bytes = b""
    json_length: bytes = b""
    size: int = 0
    """The bytes of the body that have arrived, out of the `length` that Content-Length promised."""
    length: int = 0
    keep_alive: bool = False
    refusal: Reply | None = None
    asked: tuple[str, str] | None = None
    answered: bool = False

    @property
    def abandoned(self) -> bool:
        return self.answered or self.connection.is_gone()

    def answer(self, reply: Reply) -> None:
        """Reply after `Clients.handle` has kept this request, unless it has timed out."""
        if not self.answered:
            self.answered = True
            self.connection.answer(self, reply)


class Clients:
    """All the open connections. `handle` returns a reply, or None and calls `request.answer` later."""

    def __init__(self, dataplane: Dataplane, handle: Callable[[HttpRequest], Reply | None]) -> None:
        self.settings, self.conclude = dataplane.settings, dataplane.conclude
        self.handle = handle
        self.connections: set[Connection] = set()
        self.arriving_bytes = 0
        self.draining = False
        self.read_buffer = memoryview(bytearray(_READ_BYTES))

    def connect(self) -> "Connection":
        return Connection(self)

    def drop_overdue(self) -> None:
        now = monotonic()
        for connection in list(self.connections):
            connection.drop_if_overdue(now)


class Connection(asyncio.BufferedProtocol):
    """One client's connection, which answers its requests in order. The parser calls the `on_` methods."""

    _transport: asyncio.Transport

    def __init__(self, clients: Clients) -> None:
        self._gone = self._half_closed = False
        self._clients = clients
        self._settings = clients.settings
        self._parser = httptools.HttpRequestParser(self)
        self._arriving: HttpRequest | None = None
        self._arriving_bytes = 0
        self._unfilled: memoryview | None = None
        """The end of a large body, while it is read in place."""
        self._length_header = (b"content-length", b"0")
        self._expects_continue = False
        self._waiting: deque[HttpRequest] = deque()
        self._answering = False
        self._timer: asyncio.TimerHandle | None = None
        self._reading = self._writable = True
        self._refused = self._closing = False
        self._moved = self._answered = monotonic()
        """When the client last sent or took some bytes, and when its last reply was written."""
        self._reply_bytes = self._unsent_bytes = 0
        self._used = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        if len(self._clients.connections) >= MAX_CONNECTIONS:
            self._transport.abort()
        else:
            self._clients.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone = True
        self._clients.connections.discard(self)
        self._end_arrival()
        self._waiting.clear()
        self._stop_timer()  # It would keep the body.
        del self._parser  # It refers back to us, and a cycle would keep buffers until a collection.

    def eof_received(self) -> bool:
        """Keep the connection for a reply that is owed. Reading is paused while there is more than one."""
        if self._answering and not self._half_closed:
            self._half_closed = True
            # A client that has stopped sending looks like one that has left. Only the latter resets at a reply's
            # first byte, which is the same for every reply.
            self._transport.write(b"H")
        return self._half_closed

    def is_gone(self) -> bool:
        if self._half_closed and not self._gone:
            self._gone = bool(self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
            if self._gone:
                self._transport.abort()
        return self._gone

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        asyncio.get_running_loop().call_soon(self._advance)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._unfilled or self._clients.read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._unfilled:
            self._fill(nbytes)
        elif not self._refused:
            try:
                self._feed(self._clients.read_buffer[:nbytes])
                if self._arriving:
                    self._hold(nbytes)
            except RequestError as error:
                self._refuse(error)
        self._advance()

    def on_message_begin(self) -> None:
        self._arriving = HttpRequest(self, monotonic(), Exchange(), [])
        self._length_header, self._expects_continue = (b"content-length", b"0"), False

    def on_url(self, url: bytes) -> None:
        assert self._arriving
        self._arriving.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) not in _READ_HEADERS:
            return
        if name in (b"content-length", b"transfer-encoding"):
            self._length_header = name, value
        elif name == b"accept" and self._arriving:
            self._arriving.accept = value
        elif name == _JSON_LENGTH and self._arriving:
            self._arriving.json_length = value.strip()
        elif name == _ID_HEADER and self._arriving:
            self._arriving.exchange.take_id(value)
        elif name == b"expect":
            self._expects_continue = value.lower() == b"100-continue"

    def on_headers_complete(self) -> None:
        assert self._arriving
        self._arriving.method = self._parser.get_method()
        self._arriving.keep_alive = self._parser.should_keep_alive()
        if self._length_header[0] == b"content-length":
            self._arriving.length = int(self._length_header[1])
            self._check_size(self._arriving.length)
        if self._expects_continue and not self._answering and not self._waiting:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        assert self._arriving
        self._arriving.chunks.append(chunk)
        self._arriving.size += len(chunk)
        self._check_size(self._arriving.size)

    def on_message_complete(self) -> None:
        if self._arriving and not self._parser.should_upgrade():
            self._waiting.append(self._arriving)
            self._end_arrival()

    def answer(self, request: HttpRequest, reply: Reply) -> None:
        self._answering = False
        self._stop_timer()
        self._send(request, reply)
        if self._waiting:
            self._advance()

    def drop_if_overdue(self, now: float) -> None:
        if self._answering:
            return
        if self._closing or not self._writable:
            if (unsent := self._transport.get_write_buffer_size()) != self._unsent_bytes:
                self._unsent_bytes, self._moved = unsent, now
            if self._is_too_slow(now, self._answered, self._reply_bytes):
                self._transport.abort()
        elif self._arriving:
            if self._is_too_slow(now, max(self._arriving.started, self._answered), self._arriving.size):
                self._refuse(RequestError("The request arrived too slowly.", 408))
                self._advance()
                self._transport.close()
        else:
            timeout = _IDLE_SECONDS if self._used else self._settings.client_timeout
            if now > self._answered + (_PARTING_SECONDS if self._clients.draining else timeout):
                self._transport.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _is_too_slow(self, now: float, started: float, size: int) -> bool:
        """Return whether a transfer has stood still, or has crawled, for longer than a client is given."""
        return now > min(self._moved, started + size / _SLOWEST_BYTES_A_SECOND) + self._settings.client_timeout

    def _feed(self, data: bytes | memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # Java and curl offer HTTP/2 on an ordinary POST, and the parser stops before the body. Decline the offer.
            request = self._arriving
            if request is None or request.method == b"CONNECT":
                raise RequestError("This server is not a proxy.") from None
            head = b"%b %b HTTP/1.1\r\nconnection: close\r\n" % (request.method, request.url)
            head += b"%b: %b\r\n" % (_ID_HEADER, request.exchange.id)
            head += b"%b: %b\r\n" % (_JSON_LENGTH, request.json_length)
            head += b"accept: %b\r\n%b: %b\r\n\r\n" % (request.accept, *self._length_header)
            self._parser = httptools.HttpRequestParser(self)
            self._feed(head + data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, RequestError):
                raise RequestError(str(error.__context__), error.__context__.status) from None
            if data[:14] == b"PRI * HTTP/2.0":
                _warn_of_grpc()
            raise RequestError(f"The request is not valid HTTP/1.1: {error}.") from None

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise RequestError(f"The body should be at most {limit} bytes and has at least {size}.", 413)

    def _hold(self, size: int) -> None:
        """Account for a request that is still arriving, and make room for the rest of a large body."""
        request = self._arriving
        assert request
        self._moved = monotonic()
        if not self._arriving_bytes and self._waiting:
            size = request.size  # The rest of this read belonged to the requests before it.
        # Chunked encoding adds a little to every chunk, so the allowance grows with the body.
        if self._arriving_bytes + size > _MAX_HEAD_BYTES + request.size * 1.25:
            raise RequestError(f"The headers should be at most {_MAX_HEAD_BYTES} bytes.", 431)
        # Memory that is only promised is limited, so that idle clients cannot crowd out those that send.
        limit = self._clients.settings.max_held_bytes
        room = min(_MOST_RESERVED_BYTES, limit // 2) - self._clients.arriving_bytes
        if _READ_BYTES <= (missing := request.length - request.size) <= room:
            request.chunks.append(rest := bytearray(missing))
            self._unfilled = memoryview(rest)
            size += missing
        self._arriving_bytes += size
        self._clients.arriving_bytes += size
        if self._arriving_bytes > _MAX_HEAD_BYTES and self._clients.arriving_bytes > limit:
            raise RequestError("Too many large requests are arriving at once. Try again.", 429)

    def _fill(self, size: int) -> None:
        """Count bytes that went from the kernel straight to their place. The parser would copy them twice more."""
        assert self._arriving
        assert self._unfilled
        self._moved = monotonic()
        self._arriving.size += size
        self._unfilled = self._unfilled[size:]
        if not self._unfilled:
            self._waiting.append(self._arriving)
            self._end_arrival()
            self._parser = httptools.HttpRequestParser(self)

    def _end_arrival(self) -> None:
        self._clients.arriving_bytes -= self._arriving_bytes
        self._arriving, self._arriving_bytes, self._unfilled = None, 0, None

    def _refuse(self, error: RequestError) -> None:
        """Give up on the connection: after the replies that it is owed, it gets this one."""
        request = HttpRequest(self, monotonic(), Exchange(), [])
        if self._arriving:
            request.url, request.exchange = self._arriving.url, self._arriving.exchange
        request.refusal, self._refused = error.reply(), True
        self._end_arrival()
        self._waiting.append(request)

    def _advance(self) -> None:
        while self._waiting and self._writable and not self._answering:
            request = self._waiting.popleft()
            if reply := request.refusal or self._clients.handle(request):
                self._send(request, reply)
            else:
                self._answering = True
                if seconds := self._settings.rest_timeout:
                    self._timer = asyncio.get_running_loop().call_later(seconds, request.answer, _TIMED_OUT)
        # A client that sends faster than it is answered is made to wait.
        if self._reading == bool(self._waiting) and not self._transport.is_closing():
            self._reading = not self._reading
            (self._transport.resume_reading if self._reading else self._transport.pause_reading)()

    def _send(self, request: HttpRequest, reply: Reply) -> None:
        status, content_type, body = reply
        self._moved = self._answered = monotonic()
        self._reply_bytes, self._used = len(body), True
        exchange, is_prediction = request.exchange, request.method == b"POST" or request.refusal
        self._clients.conclude(exchange, request.url if is_prediction else None, request.chunks, status, body)
        if is_prediction:
            metrics.count_request(status, self._answered - request.started, request.asked)
        if self._transport.is_closing():
            return
        keep_alive = request.keep_alive and not self._clients.draining and not self._half_closed
        head = _head(status, content_type, keep_alive, self._settings.cors, exchange.version)
        head = head[self._half_closed :] % (exchange.id, len(body))
        self._transport.write(head if request.method == b"HEAD" else head + body)
        if not keep_alive:
            self._closing = True
            self._waiting.clear()
            self._end_arrival()
            if self._refused:
                # Closing with the rest of the body unread would reset the connection, and the reply would be lost.
                self._transport.write_eof()
            else:
                self._transport.close()


@cache
def _warn_of_grpc() -> None:
    """Log, once, that a gRPC client came. It sees only a broken connection."""
    log.warning("A gRPC or HTTP/2 client came to the HTTP port. gRPC has a port of its own: see --grpc-port.")


@lru_cache(maxsize=1024)
def _head(status: int, content_type: str, keep_alive: bool, cors: bool, version: str | None) -> bytes:
    lines = [
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
        f"Content-Type: {content_type}",
        f"{ID_HEADER.title()}: %b",
        *([f"{VERSION_HEADER.title()}: {version}"] if version else []),
        "Content-Length: %d",
        f"Connection: {'keep-alive' if keep_alive else 'close'}",
        *(["Retry-After: 1"] if status in (429, 503) else []),
        *(f"Access-Control-Allow-{line}" for line in _CORS if cors),
        *([f"Access-Control-Expose-Headers: {ID_HEADER}, {VERSION_HEADER}"] if cors else []),
    ]
    return "\r\n".join([*lines, "", ""]).encode()
