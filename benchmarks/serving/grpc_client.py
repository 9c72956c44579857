"""A gRPC client for load, which keeps every reply. gRPC's own library takes longer over a call than the server does."""

import socket
import struct
import time
from itertools import count

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_HEAD, _FRAME_BYTES, _FIRST_WINDOW, _LARGEST_WINDOW = struct.Struct(">IBI"), 2**14, 2**16 - 1, 2**31 - 1


class GrpcClient:
    """One connection that sends one message again and again, in the frames of 16 KiB that every client may use."""

    def __init__(self, connection: socket.socket, path: str, message: bytes) -> None:
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        # As in other clients, the first call puts its headers into the table, and the later ones point to them.
        self._headers = b"".join(b"@%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())
        self._indexed = bytes(range(0x80 + 61 + len(fields), 0x80 + 61, -1))
        self._connection, self._body = connection, memoryview(len(message).to_bytes(5) + message)
        self._window = self._streams_window = _FIRST_WINDOW
        self._numbers = count(1, 2)
        self._sending: dict[int, list[int]] = {}
        """By stream, the bytes that are sent and those that the server has allowed beyond the first window."""
        self._replies: dict[int, bytes] = {}
        self._out: list[bytes | memoryview] = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
        self._frame(_SETTINGS, 0, 0, struct.pack(">HI", 4, _LARGEST_WINDOW))
        self._frame(_WINDOW_UPDATE, 0, 0, (_LARGEST_WINDOW - _FIRST_WINDOW).to_bytes(4))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self, calls_at_once: int, seconds: float) -> tuple[float, set[bytes]]:
        """Return the calls a second, and the different replies. That of a failed call is empty."""
        started, calls, replies, received = time.monotonic(), 0, set(), b""
        while (goes_on := time.monotonic() < started + seconds) or self._replies:
            while goes_on and len(self._replies) < calls_at_once:
                self._frame(_HEADERS, 4, number := next(self._numbers), self._headers)
                self._headers, self._sending[number], self._replies[number] = self._indexed, [0, 0], b""
            self._send()
            if not (more := self._connection.recv(2**18)):
                raise ConnectionError("The server hung up.")
            received, at = received + more, 0
            while at + 9 <= len(received) >= (end := at + 9 + int.from_bytes(received[at : at + 3])):
                (kind, flags, number), payload, at = _HEAD.unpack_from(received, at), received[at + 9 : end], end
                if (reply := self._take(kind & 0xFF, flags, number, payload)) is not None:
                    replies.add(reply)
                    calls += 1
            received = received[at:]
        return calls / (time.monotonic() - started), replies

    def _take(self, kind: int, flags: int, number: int, payload: bytes) -> bytes | None:
        """Act on a frame, and return the reply if it ends one."""
        if kind == _DATA:
            self._replies[number] += payload
        elif (kind == _HEADERS and flags & 1) or (kind == _RESET and number in self._replies):
            self._sending.pop(number, None)
            return self._replies.pop(number)[5:]
        elif kind == _WINDOW_UPDATE and number in self._sending:
            self._sending[number][1] += int.from_bytes(payload)
        elif kind == _WINDOW_UPDATE and not number:
            self._window += int.from_bytes(payload)
        elif kind == _SETTINGS and not flags:
            self._streams_window = dict(struct.iter_unpack(">HI", payload)).get(4, self._streams_window)
            self._frame(_SETTINGS, 1, 0, b"")
        elif kind == _PING and not flags:
            self._frame(_PING, 1, 0, payload)
        return None

    def _send(self) -> None:
        for number, state in list(self._sending.items()):
            end = min(len(self._body), self._streams_window + state[1], state[0] + self._window)
            for start in range(state[0], end, _FRAME_BYTES):
                part = self._body[start : min(end, start + _FRAME_BYTES)]
                self._frame(_DATA, start + len(part) == len(self._body), number, part)
                state[0], self._window = state[0] + len(part), self._window - len(part)
            if state[0] == len(self._body):
                del self._sending[number]
        if self._out:
            self._connection.sendmsg(self._out)  # A socket that blocks sends all.
            self._out.clear()

    def _frame(self, kind: int, flags: int, number: int, payload: bytes | memoryview) -> None:
        self._out += _HEAD.pack(len(payload) << 8 | kind, flags, number), payload
