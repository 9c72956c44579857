"""gRPC over HTTP/2: the protocols' services, the standard health service, and the limits on messages."""

import asyncio
import io
import logging
import math
import os
import re
import ssl
import zlib
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from time import monotonic
from typing import NamedTuple
from urllib.parse import quote

from opship.core.errors import OpshipError
from opship.serving import metrics
from opship.serving.messages import GRPC, ID_HEADER, VERSION_HEADER, Exchange, RequestError
from opship.serving.protocols import collect
from opship.serving.protocols.dataplane import Dataplane, grpc_exchange
from opship.serving.protos import declare_messages, parse, protos, read_text
from opship.serving.settings import GRPC_SECONDS, GRPC_STREAMS, ServerSettings
from opship.serving.transports import hpack
from opship.serving.transports.http import MAX_CONNECTIONS
from opship.serving.transports.http2 import FIRST_WINDOW, LARGEST_WINDOW, Connection, Limits, Stream

log = logging.getLogger(__name__)

_HEALTH = declare_messages({"Request": "string service 1", "Response": "int32 status 1"})
_SERVING, _NOT_SERVING, _SERVICE_UNKNOWN = 1, 2, 3
_CODES = """OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED
    RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS
    UNAUTHENTICATED"""
_STATUSES = {name: hpack.encode(b"grpc-status", b"%d" % number) for number, name in enumerate(_CODES.split())}
_WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
_SECONDS_OF_UNIT = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_UNQUOTED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
_ID_HEADER = ID_HEADER.encode()
_PREFIX_BYTES = 5
_MOST_DETAIL_BYTES = 2000  # Clients drop a reply whose trailers pass 8 kB, and a byte may take three there.
_SECONDS_BETWEEN_HEALTH_CHECKS = 0.2
_SLOWEST_BYTES_A_SECOND = 1e6


class _Method(NamedTuple):
    answer: Callable[[bytes], Awaitable[bytes]] | None
    """Its function, or None for the health service's Watch, the one method that answers with a stream."""
    route: bytes | None = None
    """Its path, if it calls a model, and so is counted and logged."""


class GrpcServer:
    """All the open connections and calls."""

    def __init__(self, dataplane: Dataplane) -> None:
        self.settings, self.conclude, self._models = dataplane.settings, dataplane.conclude, dataplane.models
        self.connections: set[Connection] = set()
        self.calls: set[_Call] = set()
        self.arrivals = _Arrivals(self.settings)
        self.max_message_bytes = min(self.settings.max_body_bytes, LARGEST_WINDOW - _PREFIX_BYTES - 1)
        self.unpacker = ThreadPoolExecutor(1)
        """One thread, so that one message swells at a time, even when its call has been cancelled."""
        self.draining = False
        self.methods = {b"/grpc.health.v1.Health/Check": _Method(self._check)}
        self.methods[b"/grpc.health.v1.Health/Watch"] = _Method(None)
        self._service_names = {""}
        for service in collect("services", dataplane):
            # TF Serving's health service knows its own by their last names.
            self._service_names |= {service.name, service.name.rpartition(".")[2]}
            for name, answer in {**service.predictions, **service.queries}.items():
                path = f"/{service.name}/{name}".encode()
                self.methods[path] = _Method(answer, path if name in service.predictions else None)
        given = dict(self.settings.grpc_options)
        seconds = {name: int(given[key]) / 1000 for key, name in GRPC_SECONDS.items() if key in given}
        self._limits = Limits(int(given.get(GRPC_STREAMS, MAX_CONNECTIONS)), self.settings.client_timeout, **seconds)

    def connect(self) -> asyncio.BaseProtocol:
        if len(self.connections) >= MAX_CONNECTIONS:
            return _Refusal()
        return Connection(self._limits, partial(_Call, self), self.connections)

    def supervise(self) -> None:
        """End the calls and connections that are overdue, or all of them gently. Call it a few times a second."""
        now = monotonic()
        for call in list(self.calls):
            call.supervise(now)
        for connection in list(self.connections):
            if self.draining:
                connection.leave()
            connection.supervise(now)

    def health(self, service: str) -> int:
        watched = self._models if service in self._service_names else self._models.by_name.get(service)
        if watched is None:
            return _SERVICE_UNKNOWN
        return _SERVING if watched.healthy and not self.draining else _NOT_SERVING

    async def _check(self, body: bytes) -> bytes:
        service = parse(_HEALTH.Request, body).service
        if (status := self.health(service)) == _SERVICE_UNKNOWN:
            raise RequestError(f"There is no service or model {service[:100]!r}.", 404)
        return bytes(_HEALTH.Response(status=status).SerializeToString())


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class _Call(Stream):
    """One call, from its headers to its status. Its request is one message."""

    _method = _Method(None)
    _task: asyncio.Task[None] | None = None
    _prefix = _encoding = _timeout = b""
    _has_begun = _is_answered = False
    length = 0
    """The bytes of its message, once the prefix has said so."""

    def __init__(self, server: GrpcServer, connection: Connection, number: int) -> None:
        super().__init__(connection, number)
        self._server, self._exchange, self._message = server, Exchange(), io.BytesIO()
        self._started = self._asked_at = monotonic()

    def on_headers(self, headers: dict[bytes, bytes]) -> None:
        server, path = self._server, headers.get(b":path", b"")
        if headers.get(b":method") != b"POST" or not headers.get(b"content-type", b"").startswith(GRPC):
            self.connection.send(self, trailers=hpack.encode(b":status", b"415"))
            return
        if given := headers.get(_ID_HEADER):
            self._exchange.take_id(given)
        if not (method := server.methods.get(path)):
            self._fail(RequestError(f"There is no method {path[:200].decode('latin-1')}.", 404, "UNIMPLEMENTED"))
            return
        self._method = method
        self._encoding, self._timeout = headers.get(b"grpc-encoding", b""), headers.get(b"grpc-timeout", b"")
        server.calls.add(self)
        if len(server.calls) > MAX_CONNECTIONS:
            self._fail(RequestError("Too many calls are open. Try again.", 429, "RESOURCE_EXHAUSTED"))

    def on_data(self, data: memoryview) -> None:
        if (missing := _PREFIX_BYTES - len(self._prefix)) > 0:
            self._prefix += data[:missing]
            if len(self._prefix) < _PREFIX_BYTES:
                return
            self.length, data = int.from_bytes(self._prefix[1:]), data[missing:]
            if self.length > (limit := self._server.max_message_bytes):
                self._fail(RequestError(f"The message should be at most {limit} bytes and has {self.length}.", 413))
                return
            if _PREFIX_BYTES + self.length >= FIRST_WINDOW:
                self._server.arrivals.enter(self)
        self._message.write(data)
        if self._message.tell() > self.length:
            self._fail(RequestError("The call should have one message and has more."))

    def ask_for_the_rest(self) -> None:
        self._asked_at = monotonic()
        # Some clients end a stream only while they may send a byte more.
        self.connection.allow(self, _PREFIX_BYTES + self.length - FIRST_WINDOW + 1)

    def on_arrived(self) -> None:
        if len(self._prefix) < _PREFIX_BYTES or self._message.tell() < self.length:
            self._fail(RequestError("The call ended with no whole message."))
        else:
            self._task = asyncio.create_task(self._answer(self._message.getvalue()))

    def on_closed(self) -> None:
        self._server.calls.discard(self)
        self._server.arrivals.leave(self)
        if self._task and not self._is_answered:
            self._task.cancel()
        self._task = None

    def supervise(self, now: float) -> None:
        arrivals = self._server.arrivals
        if self._is_answered:
            return
        if now > self._started + _seconds(self._timeout):
            self.connection.send(self, trailers=self._last_headers("DEADLINE_EXCEEDED", "The deadline has passed."))
        elif not self.is_arriving:
            return
        elif self in arrivals.waiting:
            if now > max(self._started, arrivals.moved_at) + arrivals.patience:
                self._fail(RequestError("Too many large messages are arriving at once. Try again.", 429))
        elif now > self._asked_at + arrivals.seconds:
            self._fail(RequestError("The message arrived too slowly.", 408))

    async def _answer(self, message: bytes) -> None:
        grpc_exchange.set(self._exchange)
        try:
            if self._prefix[0]:
                unpack = partial(_decompress, message, self._encoding, self._server.max_message_bytes)
                message = await asyncio.get_running_loop().run_in_executor(self._server.unpacker, unpack)
            self._server.arrivals.leave(self)  # Until now, no other limit counted the message.
            if not self._method.answer:
                await self._watch(parse(_HEALTH.Request, message).service[:1000])
                return
            reply = await self._method.answer(message)
        except RequestError as error:
            self._fail(error, message)
        except Exception:
            log.exception("A gRPC call failed.")
            self._fail(RequestError("The server failed. Its log has the cause.", 500), message)
        else:
            self._conclude(message, 200, reply)
            self.connection.send(self, self._first_headers(), _framed(reply), _STATUSES["OK"])

    async def _watch(self, service: str) -> None:
        status = None
        while True:
            if status != (status := self._server.health(service)):
                reply = _HEALTH.Response(status=status).SerializeToString()
                self.connection.send(self, self._first_headers(), _framed(reply))
            if self._server.draining:
                self._is_answered = True
                self.connection.send(self, trailers=_STATUSES["OK"])
                return
            await asyncio.sleep(_SECONDS_BETWEEN_HEALTH_CHECKS)

    def _fail(self, error: RequestError, message: bytes = b"") -> None:
        self._conclude(message, error.status, error.reply()[2])
        self.connection.send(self, trailers=self._last_headers(error.code, str(error)))

    def _conclude(self, message: bytes, status: int, reply: bytes) -> None:
        self._is_answered = True
        self._message.close()
        if route := self._method.route:
            metrics.count_request(status, monotonic() - self._started)
        self._server.conclude(self._exchange, route, [message], status, reply)

    def _first_headers(self) -> bytes:
        """Return the headers that begin the reply, unless it has begun."""
        if self._has_begun:
            return b""
        self._has_begun = True
        return _head(self._exchange.version) + hpack.encode(_ID_HEADER, self._exchange.id)

    def _last_headers(self, code: str, details: str) -> bytes:
        """Return an error's trailers. They hold the headers too, since a client retries no call that has had any."""
        details = details.encode(errors="replace")[:_MOST_DETAIL_BYTES].decode(errors="ignore").strip()
        quoted = hpack.encode(b"grpc-message", quote(details, _UNQUOTED).encode())
        return self._first_headers() + _STATUSES.get(code, _STATUSES["UNKNOWN"]) + quoted


class _Arrivals:
    """The room for large messages to arrive in. Flow control holds a call that waits for it to its first 64 KiB."""

    def __init__(self, settings: ServerSettings) -> None:
        self.waiting: dict[_Call, None] = {}
        self.moved_at = 0.0
        self.patience = settings.client_timeout / 2
        """The seconds for which the line may stand still."""
        self.seconds = settings.client_timeout + settings.max_body_bytes / _SLOWEST_BYTES_A_SECOND
        """Those that a message is given, once it has room."""
        self.most_bytes, self._bytes = settings.max_held_bytes, 0
        self._admitted: set[_Call] = set()

    def enter(self, call: _Call) -> None:
        self.waiting[call] = None
        self._admit([call])

    def leave(self, call: _Call) -> None:
        self.waiting.pop(call, None)
        if call in self._admitted:
            self._admitted.remove(call)
            self._bytes -= call.length
            self._admit(list(self.waiting))

    def _admit(self, calls: Iterable[_Call]) -> None:
        """Ask for each message that fits, so that slow and large ones do not keep smaller ones out."""
        for call in calls:
            if self._bytes + call.length <= self.most_bytes:
                del self.waiting[call]
                self._admitted.add(call)
                self._bytes, self.moved_at = self._bytes + call.length, monotonic()
                call.ask_for_the_rest()


def tls_context(ssl_config_file: str) -> ssl.SSLContext:
    """Return the TLS that TF Serving's --ssl_config_file asks for."""
    config = read_text(ssl_config_file, protos.SSLConfig, secret=True)
    if config.client_verify and not config.custom_ca:
        raise OpshipError(f"{ssl_config_file} sets client_verify, and has no custom_ca to verify clients with.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2"])
    try:
        # The library reads a key only from a file, and this one is never on a disk.
        with os.fdopen(os.memfd_create("opship-key"), "wb", buffering=0) as file:
            file.write(config.server_cert + b"\n" + config.server_key)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=b"")
        if config.client_verify:
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in gRPC, custom_ca need not be a root.
            context.load_verify_locations(cadata=config.custom_ca.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError) as error:
        problem = f"{ssl_config_file} should hold a key and its certificates as PEM, with no password: {error}"
        raise OpshipError(problem) from None
    return context


@lru_cache(maxsize=256)
def _head(version: str | None) -> bytes:
    headers = {b":status": b"200", b"content-type": GRPC, b"grpc-accept-encoding": b"identity,deflate,gzip"}
    headers |= {VERSION_HEADER.encode(): version.encode()} if version else {}
    return b"".join(hpack.encode(name, value) for name, value in headers.items())


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(_PREFIX_BYTES) + message


def _seconds(timeout: bytes) -> float:
    found = re.fullmatch(rb"([0-9]{1,9})([HMSmun])", timeout)
    return int(found[1]) * _SECONDS_OF_UNIT[found[2]] if found else math.inf


def _decompress(message: bytes, encoding: bytes, limit: int) -> bytes:
    if encoding not in _WINDOW_BITS:
        problem = f"A compressed message should be in gzip or deflate, and is in {encoding[:100].decode('latin-1')!r}."
        raise RequestError(problem, code="UNIMPLEMENTED")
    reader = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        content = reader.decompress(message, limit + 1)
    except zlib.error:
        content = b""
    if len(content) > limit:
        raise RequestError(f"The message should be at most {limit} bytes when decompressed.", 413)
    if not reader.eof or reader.unused_data:
        raise RequestError(f"The message is not valid {encoding.decode()}.")
    return content
