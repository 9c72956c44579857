"""A server's side of one HTTP/2 connection (RFC 9113), with as much of the protocol as gRPC uses.

It stands in place of grpcio, whose threads hand each call over some 18 times, and which cannot be given a connection
that another process accepted (docs/benchmarks.md).
"""

import asyncio
import fcntl
import math
import random
import struct
import sys
import termios
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import cast

from opship.serving.transports import hpack

FIRST_WINDOW = 2**16 - 1
"""What a client may send of a request before it is asked for more."""
LARGEST_WINDOW = 2**31 - 1

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PUSH_PROMISE, _PING, _GOAWAY, _WINDOW_UPDATE, _CONTINUATION = 0, 1, *range(3, 10)
_END_STREAM, _ACK, _END_HEADERS, _PADDED, _PRIORITY = 1, 1, 4, 8, 32
_NO_ERROR, _PROTOCOL_ERROR, _FLOW_CONTROL_ERROR, _FRAME_SIZE_ERROR = 0, 1, 3, 6
_REFUSED, _CANCEL, _COMPRESSION_ERROR = 7, 8, 9
_MAX_CONCURRENT_STREAMS, _INITIAL_WINDOW_SIZE, _MAX_HEADER_LIST_SIZE = 3, 4, 6
_SIZES = {_RESET: 4, _PING: 8, _WINDOW_UPDATE: 4}
_HEAD, _SETTING = struct.Struct(">IBI"), struct.Struct(">HI")
_31_BITS, _FRAME_BYTES = 2**31 - 1, 2**14
_MOST_BUFFERED_BYTES = 2**20
_FAREWELL, _KEEPALIVE = b"farewell", bytes(8)
_SECONDS_FOR_A_ROUND_TRIP = 1.0
_read_buffer = memoryview(bytearray(256 * 2**10))
"""Shared by all connections, so they must all be on one thread."""


@dataclass(frozen=True)
class Limits:
    """How many streams a connection may have, and how many seconds it is given for each thing."""

    streams: int
    stall: float
    """For its preface, and to take some more of its replies."""
    age: float = math.inf
    grace: float = math.inf
    """For its last streams, once it has reached its age."""
    idle: float = math.inf
    silence: float = 7200.0
    """Until it is pinged."""
    ping: float = 20.0


class _ProtocolError(Exception):
    def __init__(self, problem: str, code: int = _PROTOCOL_ERROR) -> None:
        super().__init__(problem)
        self.code = code


class Stream(ABC):
    """One request and its reply. A subclass says what the request means, and is called as it arrives."""

    window = 0
    """The bytes that the client has room for."""
    allowed = FIRST_WINDOW
    """The bytes that the client may still send."""
    is_arriving = True
    unsent = memoryview(b"")
    trailers = b""
    moved = 0.0
    """When its reply last moved."""

    def __init__(self, connection: "Connection", number: int) -> None:
        self.connection, self.number = connection, number

    @abstractmethod
    def on_headers(self, headers: dict[bytes, bytes]) -> None:
        """Begin the request."""

    @abstractmethod
    def on_data(self, data: memoryview) -> None:
        """Take the next bytes of the body, which are only lent."""

    @abstractmethod
    def on_arrived(self) -> None:
        """Act on the request, which the client has ended."""

    @abstractmethod
    def on_closed(self) -> None:
        """Let go of everything, because the reply is sent or nobody waits for it."""


class Connection(asyncio.BufferedProtocol):
    """One client's connection, which is among `connections` while it is open."""

    _transport: asyncio.Transport

    def __init__(
        self, limits: Limits, new_stream: Callable[["Connection", int], Stream], connections: set["Connection"]
    ) -> None:
        self._limits, self._new_stream, self._connections = limits, new_stream, connections
        self._decoder = hpack.Decoder()
        self._streams: dict[int, Stream] = {}
        self._blocked: dict[int, Stream] = {}
        """Those whose replies wait for the client to make room."""
        self._rest = b""
        """The start of a frame that has not arrived whole."""
        self._continued: tuple[int, int, bytearray] | None = None
        """The stream, the flags and the start of headers that take several frames."""
        self._first_block = hpack.NO_TABLE
        self._window = self._streams_window = FIRST_WINDOW
        self._last_stream = self._taken_bytes = self._undelivered = 0
        self._greeted = self._pinged = self._takes_no_more = self._ending = False
        self._heard = self._moved = self._used = self._opened = monotonic()
        """When it last sent anything, when its replies last moved, and when it last had a stream."""
        # Connections that came together must not all come back together.
        self._old_at, self._left_at = self._opened + limits.age * random.uniform(0.9, 1.1), math.inf

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_MOST_BUFFERED_BYTES)
        self._connections.add(self)
        settings = (_MAX_CONCURRENT_STREAMS, self._limits.streams), (_MAX_HEADER_LIST_SIZE, hpack.MAX_HEAD_BYTES)
        self._write(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*one) for one in settings))
        # The streams' windows are what limits memory.
        self._write(_WINDOW_UPDATE, 0, 0, (LARGEST_WINDOW - FIRST_WINDOW).to_bytes(4))

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._drop_streams()

    def pause_writing(self) -> None:
        self._transport.pause_reading()  # A client that does not read must not ask for more.

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def get_buffer(self, sizehint: int) -> memoryview:
        _read_buffer[: len(self._rest)] = self._rest
        return _read_buffer[len(self._rest) :]

    def buffer_updated(self, nbytes: int) -> None:
        self._heard, self._pinged = monotonic(), False
        if self._ending:
            return
        data = _read_buffer[: len(self._rest) + nbytes]
        try:
            self._rest = bytes(self._take_frames(data) if self._greeted else self._take_preface(data))
        except _ProtocolError as error:
            self._end(error.code, str(error))
        except hpack.HeaderError as error:
            self._end(_COMPRESSION_ERROR, str(error))

    def allow(self, stream: Stream, size: int) -> None:
        """Ask the client for so many more bytes of a request."""
        stream.allowed += size
        self._write(_WINDOW_UPDATE, 0, stream.number, size.to_bytes(4))

    def send(self, stream: Stream, headers: bytes = b"", data: bytes = b"", trailers: bytes = b"") -> None:
        """Send the next parts of a reply, as far as the client has room. Trailers end it."""
        if stream.number in self._streams:
            stream.unsent, stream.trailers = memoryview(bytes(stream.unsent) + data), trailers
            stream.moved = monotonic()
            self._flush(stream, self._header_frame(stream, 0, headers) if headers else [])

    def leave(self) -> None:
        """Tell the client to go elsewhere. Streams that it starts before it has heard so are still answered."""
        if self._left_at == math.inf:
            self._left_at = monotonic()
            self._write(_GOAWAY, 0, 0, _31_BITS.to_bytes(4) + _NO_ERROR.to_bytes(4))
            self._write(_PING, 0, 0, _FAREWELL)

    def supervise(self, now: float) -> None:
        """Hold the connection to its limits. Call it a few times a second."""
        limits, undelivered = self._limits, _undelivered_bytes(self._transport)
        if undelivered != self._undelivered or not (undelivered or (self._blocked and self._window <= 0)):
            self._undelivered, self._moved = undelivered, now
        if self._streams or (undelivered and self._ending):
            self._used = now
        self._cancel_stalled_streams(now)
        if self._is_overdue(now):
            self._transport.abort()
        elif self._ending:
            return
        elif now > self._left_at + 2 * _SECONDS_FOR_A_ROUND_TRIP:
            self._take_no_more()
        elif now > min(self._old_at, self._used + limits.idle):
            self.leave()
        elif now > self._heard + limits.silence and not self._pinged:
            self._pinged, self._heard = True, now - limits.silence
            self._write(_PING, 0, 0, _KEEPALIVE)

    def _cancel_stalled_streams(self, now: float) -> None:
        """End the replies for which no room is made. The other calls of a proxy's connection go on."""
        for stream in list(self._blocked.values()):
            if self._undelivered or stream.window > 0:  # It waits for the connection.
                stream.moved = now
            elif now > stream.moved + self._limits.stall:
                self._reset(stream.number, _CANCEL)
                self._close(stream.number)

    def _is_overdue(self, now: float) -> bool:
        limits = self._limits
        is_stalled = now > (self._moved if self._greeted else self._opened) + limits.stall
        is_deaf = self._pinged and now > self._heard + limits.silence + limits.ping
        close_by = min(max(self._used, self._heard) + _SECONDS_FOR_A_ROUND_TRIP, self._used + limits.stall)
        return is_stalled or is_deaf or now > self._old_at + limits.grace or (self._ending and now > close_by)

    def _take_preface(self, data: memoryview) -> memoryview:
        if not _PREFACE.startswith(data[: len(_PREFACE)]):
            raise _ProtocolError("This port speaks gRPC, over HTTP/2.")
        self._greeted = len(data) >= len(_PREFACE)
        return self._take_frames(data[len(_PREFACE) :]) if self._greeted else data

    def _take_frames(self, data: memoryview) -> memoryview:
        """Act on the whole frames, and return what is left."""
        at, size = 0, len(data)
        while (start := at + 9) <= size and not self._ending:
            length_and_kind, flags, number = _HEAD.unpack_from(data, at)
            length, kind, number = length_and_kind >> 8, length_and_kind & 0xFF, number & _31_BITS
            if length > _FRAME_BYTES:
                raise _ProtocolError(f"A frame should have at most {_FRAME_BYTES} bytes.", _FRAME_SIZE_ERROR)
            if start + length > size:
                break
            payload = data[start : (at := start + length)]
            if self._continued or kind == _CONTINUATION:
                self._on_continuation(kind, flags, number, payload)
            elif kind == _DATA:
                self._on_data(flags, number, payload)
            elif kind == _HEADERS:
                self._on_headers(flags, number, payload)
            else:
                self._on_control(kind, flags, number, payload)
        return data[at:]

    def _on_data(self, flags: int, number: int, payload: memoryview) -> None:
        self._taken_bytes += (size := len(payload))
        if self._taken_bytes > LARGEST_WINDOW // 2:
            self._write(_WINDOW_UPDATE, 0, 0, self._taken_bytes.to_bytes(4))
            self._taken_bytes = 0
        if not (stream := self._streams.get(number)):
            self._check_was_opened(number)
            return
        stream.allowed -= size
        if stream.allowed < 0 or not stream.is_arriving:
            raise _ProtocolError("A stream has more data than it may send.", _FLOW_CONTROL_ERROR)
        if flags & _PADDED:
            payload = _unpadded(payload)
            self.allow(stream, size - len(payload))
        stream.on_data(payload)
        if flags & _END_STREAM:
            self._on_arrived(number)

    def _on_headers(self, flags: int, number: int, payload: memoryview) -> None:
        if number % 2 == 0:
            raise _ProtocolError("A client's streams should have odd numbers.")
        block = (_unpadded(payload) if flags & _PADDED else payload)[5 if flags & _PRIORITY else 0 :]
        if flags & _END_HEADERS:
            self._open(flags, number, bytes(block))
        else:
            self._continued = number, flags, bytearray(block)

    def _on_continuation(self, kind: int, flags: int, number: int, payload: memoryview) -> None:
        if not self._continued or (kind, number) != (_CONTINUATION, self._continued[0]):
            raise _ProtocolError("The frames of a block of headers should follow each other.")
        _, first_flags, block = self._continued
        block += payload
        if len(block) > hpack.MAX_HEAD_BYTES:
            raise hpack.HeaderError(f"The headers should be at most {hpack.MAX_HEAD_BYTES} bytes.")
        if flags & _END_HEADERS:
            self._continued = None
            self._open(first_flags, number, bytes(block))

    def _open(self, flags: int, number: int, block: bytes) -> None:
        headers = self._decoder.decode(block)  # Even those that are ignored change the table.
        if number > self._last_stream:
            self._last_stream = number
            if self._takes_no_more or len(self._streams) >= self._limits.streams:
                self._reset(number, _REFUSED)
                return
            stream = self._streams[number] = self._new_stream(self, number)
            stream.window, self._used = self._streams_window, self._heard
            stream.on_headers(headers)
        if flags & _END_STREAM:
            self._on_arrived(number)

    def _on_arrived(self, number: int) -> None:
        if (stream := self._streams.get(number)) and stream.is_arriving:
            stream.is_arriving = False
            stream.on_arrived()

    def _on_control(self, kind: int, flags: int, number: int, payload: memoryview) -> None:
        """Act on a frame that is no part of a request. Priorities, GOAWAY and unknown kinds need nothing done."""
        if len(payload) != _SIZES.get(kind, len(payload)) or (kind == _SETTINGS and len(payload) % _SETTING.size):
            raise _ProtocolError(f"A frame of type {kind} cannot have {len(payload)} bytes.", _FRAME_SIZE_ERROR)
        if kind == _PUSH_PROMISE or (number and kind in (_SETTINGS, _PING, _GOAWAY)):
            raise _ProtocolError(f"Stream {number} cannot have a frame of type {kind}.")
        if kind == _WINDOW_UPDATE:
            self._on_window_update(number, int.from_bytes(payload) & _31_BITS)
        elif kind == _RESET:
            self._check_was_opened(number)
            self._close(number)
        elif kind == _PING and not flags & _ACK:
            self._write(_PING, _ACK, 0, bytes(payload))
        elif kind == _PING and payload == _FAREWELL:
            self._take_no_more()
        elif kind == _SETTINGS and not flags & _ACK:
            self._on_settings(dict(_SETTING.iter_unpack(payload)).get(_INITIAL_WINDOW_SIZE, self._streams_window))

    def _on_settings(self, window: int) -> None:
        """Follow the one setting that matters: replies use no table, and only frames that every client takes."""
        if window > LARGEST_WINDOW:
            raise _ProtocolError("The initial window is too large.", _FLOW_CONTROL_ERROR)
        self._write(_SETTINGS, _ACK, 0, b"")
        if growth := window - self._streams_window:
            self._streams_window = window
            for stream in self._streams.values():
                stream.window += growth
            self._flush_blocked()

    def _on_window_update(self, number: int, growth: int) -> None:
        if not number:
            self._window += growth
            self._flush_blocked()
        elif stream := self._streams.get(number):
            stream.window += growth
            if number in self._blocked:
                self._flush(stream, [])

    def _check_was_opened(self, number: int) -> None:
        if not 0 < number <= self._last_stream:
            raise _ProtocolError(f"Stream {number} has not been opened.")

    def _flush_blocked(self) -> None:
        for stream in list(self._blocked.values()):
            if self._window > 0:
                self._flush(stream, [])

    def _flush(self, stream: Stream, parts: list[bytes | memoryview]) -> None:
        while (size := min(len(stream.unsent), stream.window, self._window, _FRAME_BYTES)) > 0:
            parts += _HEAD.pack(size << 8 | _DATA, 0, stream.number), stream.unsent[:size]
            stream.unsent, stream.window, self._window = stream.unsent[size:], stream.window - size, self._window - size
        if stream.unsent:
            self._blocked[stream.number] = stream
        else:
            self._blocked.pop(stream.number, None)
        if is_whole := stream.trailers and not stream.unsent:
            parts += self._header_frame(stream, _END_STREAM, stream.trailers)
        if parts and not self._transport.is_closing():
            self._moved = stream.moved = monotonic()
            self._transport.write(b"".join(parts))
        if is_whole:
            if stream.is_arriving:  # The client need not send the rest.
                self._reset(stream.number, _NO_ERROR)
            self._close(stream.number)

    def _header_frame(self, stream: Stream, flags: int, block: bytes) -> list[bytes | memoryview]:
        block, self._first_block = self._first_block + block, b""
        return [_HEAD.pack(len(block) << 8 | _HEADERS, flags | _END_HEADERS, stream.number), block]

    def _write(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        if not self._ending and not self._transport.is_closing():
            self._transport.write(_HEAD.pack(len(payload) << 8 | kind, flags, number) + payload)

    def _reset(self, number: int, code: int) -> None:
        self._write(_RESET, 0, number, code.to_bytes(4))

    def _close(self, number: int) -> None:
        if stream := self._streams.pop(number, None):
            self._blocked.pop(number, None)
            stream.on_closed()
            if self._takes_no_more and not self._streams:
                self._stop_writing()

    def _take_no_more(self) -> None:
        if not self._takes_no_more:
            self._takes_no_more = True
            self._write(_GOAWAY, 0, 0, self._last_stream.to_bytes(4) + _NO_ERROR.to_bytes(4))
            if not self._streams:
                self._stop_writing()

    def _end(self, code: int, problem: str) -> None:
        self._write(_GOAWAY, 0, 0, self._last_stream.to_bytes(4) + code.to_bytes(4) + problem.encode())
        self._stop_writing()
        self._drop_streams()

    def _stop_writing(self) -> None:
        """Leave the closing to the client. Closing with its bytes unread would reset, and lose the last replies."""
        if not self._ending and not self._transport.is_closing() and self._transport.can_write_eof():
            self._transport.write_eof()
        self._ending, self._used = True, monotonic()

    def _drop_streams(self) -> None:
        self._ending = True
        for number in list(self._streams):
            self._close(number)


def _undelivered_bytes(transport: asyncio.Transport) -> int:
    """Return how much is seen to wait for the client. Under TLS, only the kernel's part of a reply may show."""
    in_kernel = bytearray(4)
    with suppress(OSError, ValueError):  # It has just been closed.
        if socket := transport.get_extra_info("socket"):
            fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, in_kernel)
    return transport.get_write_buffer_size() + int.from_bytes(in_kernel, sys.byteorder)


def _unpadded(payload: memoryview) -> memoryview:
    if not payload or payload[0] >= len(payload):
        raise _ProtocolError("A frame has more padding than bytes.")
    return payload[1 : len(payload) - payload[0]]
