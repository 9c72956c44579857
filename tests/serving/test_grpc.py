"""The gRPC port by itself: with gRPC's own client, and with HTTP/2 spoken by hand where that cannot misbehave."""

import asyncio
import gzip
import random
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import grpc
import pytest
import uvloop
from hypothesis import given, settings, strategies

from opship.core.errors import OpshipError
from opship.serving.messages import RequestError
from opship.serving.protocols.dataplane import Dataplane, Service
from opship.serving.settings import ServerSettings
from opship.serving.transports import grpc_server, hpack, http2
from opship.serving.transports.ports import Ports
from opship.serving.versions.models import Models
from tests.serving.clients import refusal
from tests.serving.support import TIMEOUT, eventually

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
PREFACE, LIMIT = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 2**22


@contextmanager
def serving(client_timeout=TIMEOUT, tls=None, limit=LIMIT, **arguments):
    """Serve methods that need no model, on a thread."""
    loop, seen = uvloop.new_event_loop(), SimpleNamespace(waiting=0, cancelled=0, freed=False)

    async def echo(message):
        return message

    async def refuse(message):
        raise RequestError(message.decode(), code="OUT_OF_RANGE")

    async def wait(message):
        seen.waiting += 1
        try:
            while not seen.freed:
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            seen.cancelled += 1
            raise
        return message

    async def grow(message):
        return bytes(int(message))

    def supervise():
        loop.call_later(0.02, supervise)
        seen.server.supervise()

    options = tuple((f"grpc.{name}", value) for name, value in arguments.items())
    chosen = ServerSettings(max_body_bytes=limit, client_timeout=client_timeout, grpc_options=options)
    with pytest.MonkeyPatch.context() as patch:
        methods = {"Echo": echo, "Refuse": refuse, "Wait": wait, "Grow": grow}
        patch.setattr(grpc_server, "collect", lambda *_: [Service("T", methods)])
        seen.server = grpc_server.GrpcServer(Dataplane(chosen, Models({})))
    listener = loop.run_until_complete(loop.create_server(seen.server.connect, "127.0.0.1", 0, ssl=tls))
    seen.port, errors = listener.sockets[0].getsockname()[1], []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    loop.call_soon(supervise)
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        with grpc.insecure_channel(f"127.0.0.1:{seen.port}", options) as channel:
            seen.call = lambda name: channel.unary_unary(f"/T/{name}")
            yield seen
        eventually(lambda: not seen.server.connections)
        assert (errors, seen.server.calls, seen.server.arrivals._bytes) == ([], set(), 0)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
        loop.close()


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def block(method="Echo", **others):
    fields = {":method": "POST", ":scheme": "http", ":path": f"/T/{method}", "content-type": "application/grpc"}
    fields |= {key.replace("_", "-"): value for key, value in others.items()}
    return b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())


def call(stream, message, method="Echo", compressed=0, **headers):
    body = bytes([compressed]) + len(message).to_bytes(4) + message
    return frame(HEADERS, 4, stream, block(method, **headers)) + frame(DATA, 1, stream, body)


GREETING = PREFACE + frame(SETTINGS, 0, 0)
PROXYS_WINDOWS = frame(SETTINGS, 0, 0, b"\0\4" + (2**28).to_bytes(4)) + frame(WINDOW_UPDATE, 0, 0, (2**28).to_bytes(4))


def certify(folder, name, issuer=None):
    """A new key, and its certificate for 127.0.0.1, which may sign others."""
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    command += f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.key").read_text(), (folder / f"{name}.pem").read_text()


@pytest.fixture(params=["plain", "tls"])
def contexts(request, tmp_path):
    """The server's TLS and its client's, or None for both."""
    if request.param == "plain":
        return None, None
    key, cert = certify(tmp_path, "server")
    (tmp_path / "ssl").write_text(f"server_key: {key!r} server_cert: {cert!r}")
    return grpc_server.tls_context(str(tmp_path / "ssl")), ssl.create_default_context(cadata=cert)


class ByHand(ExitStack):
    def __init__(self, port, frames=b"", preface=GREETING, tls=None):
        super().__init__()
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
        self.socket = self.enter_context(tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self._file = self.socket.sendall, self.enter_context(self.socket.makefile("rb"))
        self.send(preface + frames)

    def frames(self):
        while head := self._file.read(9):
            yield head[3], head[4], int.from_bytes(head[5:]), self._file.read(int.from_bytes(head[:3]))

    def next(self, kind, stream=0):
        return next(payload for found, _, number, payload in self.frames() if (found, number) == (kind, stream))

    def reply(self, stream):
        """The data of a stream, and its gRPC status, or None if the connection ends first."""
        data = b""
        for kind, flags, number, payload in self.frames():
            data += payload * ((kind, number) == (DATA, stream))
            if (kind, flags & 1, number) == (HEADERS, 1, stream):
                return data[5:], int(hpack.Decoder().decode(payload)[b"grpc-status"])
        return None


def test_headers_are_read_as_in_the_examples_of_the_standard():
    decoder = hpack.Decoder()
    first = {b":method": b"GET", b":scheme": b"http", b":path": b"/", b":authority": b"www.example.com"}
    assert decoder.decode(bytes.fromhex("828684418cf1e3c2e5f23a6ba0ab90f4ff")) == first
    assert decoder.decode(bytes.fromhex("828684be5886a8eb10649cbf")) == first | {b"cache-control": b"no-cache"}
    third = first | {b":scheme": b"https", b":path": b"/index.html", b"custom-key": b"custom-value"}
    assert decoder.decode(bytes.fromhex("828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf")) == third
    # With room for 54 bytes, only the newest entry stays.
    assert decoder.decode(bytes.fromhex("3f17be")) == {b"custom-key": b"custom-value"}
    with pytest.raises(hpack.HeaderError):
        decoder.decode(b"\xbf")


def test_messages_of_every_size_come_back_whole_from_many_calls_at_once():
    sizes = [0, 1, *range(16378, 16386), *range(65528, 65537), 200_000, *[LIMIT] * 12]
    messages = [random.randbytes(size) for size in sizes]
    with serving() as seen:
        calls = [seen.call("Echo").future(message, TIMEOUT) for message in messages]
        assert [one.result() for one in calls] == messages
        for compression in grpc.Compression.Gzip, grpc.Compression.Deflate:
            assert seen.call("Echo")(b"ab" * 50_000, compression=compression) == b"ab" * 50_000
            too_large = refusal(seen.call("Echo"), bytes(LIMIT + 1), compression=compression)
            assert too_large.startswith("RESOURCE_EXHAUSTED: The message should be at most")
        assert refusal(seen.call("Echo"), bytes(LIMIT + 1)).startswith("RESOURCE_EXHAUSTED")


def test_metadata_and_errors_reach_the_other_side():
    with serving() as seen:
        for number in range(60):  # Enough to turn the table of headers over.
            name = "".join(map(chr, random.choices(range(0x21, 0x7F), k=100)))
            others = [("a-bin", random.randbytes(200)), ("long", "x" * 30_000 * (number == 9)), ("n", str(number))]
            _, done = seen.call("Echo").with_call(b"", TIMEOUT, [*others, ("x-request-id", name)])
            assert dict(done.initial_metadata())["x-request-id"] == name
        assert refusal(seen.call("Refuse"), "100%41 é\n€".encode()) == "OUT_OF_RANGE: 100%41 é\n€"
        assert refusal(seen.call("Refuse"), "€".encode() * 9999) == "OUT_OF_RANGE: " + "€" * 666
        assert refusal(seen.call("Other"), bytes(10**6)) == "UNIMPLEMENTED: There is no method /T/Other."


def test_a_call_is_cancelled_when_its_client_leaves_or_its_deadline_passes():
    with serving() as seen:
        waiting = seen.call("Wait").future(b"")
        eventually(lambda: seen.waiting)
        waiting.cancel()
        with ByHand(seen.port, call(1, b"", "Wait", grpc_timeout="50m") + call(3, b"", "Wait")) as client:
            assert client.reply(1) == (b"", grpc.StatusCode.DEADLINE_EXCEEDED.value[0])
        eventually(lambda: seen.cancelled == 3)


def test_frames_may_be_padded_continued_and_cut_anywhere_and_a_reply_waits_for_its_window():
    head, window = block(), frame(SETTINGS, 0, 0, b"\0\4" + (6).to_bytes(4))
    frames = frame(HEADERS, 8 | 32, 1, b"\2" + bytes(5) + head[:9] + b"..") + frame(CONTINUATION, 4, 1, head[9:])
    frames += frame(DATA, 8, 1, b"\1\0\0.") + frame(99, 0, 0, b"?")
    frames += frame(DATA, 0, 1, b"\0\0\3abc") + frame(DATA, 1, 1)
    with serving() as seen, ByHand(seen.port, preface=b"") as client:
        for byte in PREFACE + window + frames:
            client.send(bytes([byte]))
            time.sleep(0.001)
        assert client.next(DATA, 1) == b"\0\0\0\0\3a"
        client.send(frame(WINDOW_UPDATE, 0, 1, (1).to_bytes(4)))
        assert client.next(DATA, 1) == b"b"
        client.send(frame(SETTINGS, 0, 0, b"\0\4" + (7).to_bytes(4)))
        assert (client.next(DATA, 1), client.reply(1)) == (b"c", (b"", 0))


def test_the_connections_window_is_opened_again_before_it_runs_out():
    with serving() as seen, ByHand(seen.port) as client:
        assert int.from_bytes(client.next(WINDOW_UPDATE)) + 65535 == 2**31 - 1
        (connection,) = seen.server.connections
        connection._taken_bytes = 2**30 - 2
        client.send(call(1, b"abc"))
        assert int.from_bytes(client.next(WINDOW_UPDATE)) == 2**30 + 6


def test_a_wrong_call_fails_alone():
    head = frame(HEADERS, 4, 1, block())
    wrong = [
        (frame(HEADERS, 5, 1, block()), "INVALID_ARGUMENT"),
        (head + frame(DATA, 1, 1, b"\0\0\0\0\2a"), "INVALID_ARGUMENT"),
        (head + frame(DATA, 0, 1, b"\0\0\0\0\1a" * 2), "INVALID_ARGUMENT"),
        (call(1, gzip.compress(b"abc")[:-1], compressed=1, grpc_encoding="gzip"), "INVALID_ARGUMENT"),
        (call(1, b"abc", compressed=1, grpc_encoding="snappy"), "UNIMPLEMENTED"),
    ]
    with serving() as seen:
        for frames, code in wrong:
            with ByHand(seen.port, frames) as client:
                assert client.reply(1) == (b"", grpc.StatusCode[code].value[0])
                client.send(frame(DATA, 1, 1, b"late") + call(3, b"next"))
                assert client.reply(3) == (b"next", 0)


def test_a_connection_that_breaks_the_protocol_or_a_limit_is_told_why():
    large = frame(HEADERS, 4, 1, block()) + frame(DATA, 0, 1, b"\0" + LIMIT.to_bytes(4))
    entry = b"\x40\1a\x7f\x81\x1e" + bytes(3968)
    wrong = {
        frame(DATA, 0, 5): b"has not been opened",
        frame(HEADERS, 4, 2, block()): b"odd numbers",
        frame(DATA, 0, 1, bytes(2**14 + 1)): b"at most 16384 bytes",
        frame(HEADERS, 0, 1) + frame(PING, 0, 0, bytes(8)): b"should follow each other",
        frame(HEADERS, 0, 1) + frame(CONTINUATION, 0, 1, bytes(2**14)) * 5: b"at most 65536 bytes",
        frame(HEADERS, 4, 1, entry + b"\xbe" * 20): b"at most 65536 bytes",
        frame(HEADERS, 4, 1, b"\0\x81\0\0"): b"not valid HPACK",
        large + frame(DATA, 8, 1, b"\1"): b"more padding",
    }
    with serving() as seen:
        for frames, reason in wrong.items():
            with ByHand(seen.port, frames) as client:
                assert reason in client.next(GOAWAY)
        with ByHand(seen.port, preface=b"GET / HTTP/1.1\r\n\r\n") as client:
            assert b"speaks gRPC" in client.next(GOAWAY)


def test_no_frames_raise_or_leave_anything_behind():
    payloads = strategies.sampled_from([block(), bytes(4), bytes(5), bytes(8), b"\0\0\1\0\0"]) | strategies.binary()
    parts = [strategies.integers(0, 10), strategies.sampled_from([0, 1, 4, 5, 8, 44]), strategies.integers(0, 3)]
    with serving() as seen:

        @settings(max_examples=200, deadline=None)
        @given(strategies.lists(strategies.builds(frame, *parts, payloads), max_size=6))
        def send(frames):
            with ByHand(seen.port, frame(HEADERS, 4, 1, block()) + b"".join(frames)) as client:
                client.socket.shutdown(socket.SHUT_WR)
                assert next(client.frames())[0] == SETTINGS

        send()


def test_large_messages_wait_for_room_and_do_not_keep_small_ones_out():
    def begin(stream):
        return frame(HEADERS, 4, stream, block()) + frame(DATA, 0, stream, b"\0" + LIMIT.to_bytes(4))

    with serving() as seen, ByHand(seen.port, b"".join(map(begin, range(1, 23, 2)))) as client:
        client.send(frame(PING, 0, 0, bytes(8)))
        early = iter(lambda: next(client.frames())[:3], (PING, 1, 0))
        assert [number for kind, _, number in early if kind == WINDOW_UPDATE] == [0, *range(1, 17, 2)]
        assert seen.call("Echo")(bytes(60_000), TIMEOUT) == bytes(60_000)
        client.send(frame(RESET, 0, 1, bytes(4)))
        assert client.next(WINDOW_UPDATE, 17)
        seen.server.arrivals.patience = 0
        assert client.reply(19) == (b"", grpc.StatusCode.UNAVAILABLE.value[0])
        seen.server.arrivals.patience = TIMEOUT
        with ByHand(seen.port, begin(1) + frame(DATA, 0, 1, bytes(2**14)) * 4) as greedy:
            assert b"more data than it may send" in greedy.next(GOAWAY)
        seen.server.arrivals.seconds = 0
        assert client.reply(3) == (b"", grpc.StatusCode.DEADLINE_EXCEEDED.value[0])


def test_compressed_messages_keep_their_room_until_they_are_unpacked_one_at_a_time(monkeypatch):
    begun, freed, message = [], threading.Event(), random.randbytes(200_000) * 2 + bytes(200_000)
    decompress = grpc_server._decompress

    def slowly(*arguments):
        begun.append(1)
        freed.wait(TIMEOUT)
        return decompress(*arguments)

    monkeypatch.setattr(grpc_server, "_decompress", slowly)
    with serving() as seen:
        start = partial(seen.call("Echo").future, message, TIMEOUT, compression=grpc.Compression.Gzip)
        first = start()
        eventually(lambda: begun)
        first.cancel()
        eventually(lambda: not seen.server.calls)
        second = start()
        eventually(lambda: any(not one.is_arriving for one in list(seen.server.calls)))
        assert seen.call("Echo")(b"a", TIMEOUT) == b"a"
        at_once, room = len(begun), seen.server.arrivals._bytes
        freed.set()
        assert (at_once, room > 400_000) == (1, True)
        assert second.result() == message


def test_a_message_too_large_for_any_window_is_refused_whatever_the_limit():
    begin = frame(HEADERS, 4, 1, block()) + frame(DATA, 0, 1, b"\0" + (2**31 - 1).to_bytes(4))
    with serving(0.3, limit=2**32) as seen, ByHand(seen.port, begin + frame(PING, 0, 0, bytes(8))) as client:
        assert next(kind for kind, _, number, _ in client.frames() if number or kind == PING) == HEADERS


def test_a_reply_that_is_not_taken_is_dropped_alone():
    small_window = frame(SETTINGS, 0, 0, b"\0\4" + (10).to_bytes(4))
    frames = small_window + call(1, bytes(99)) + call(3, b"slow", "Wait")
    with serving(0.3) as seen, ByHand(seen.port, frames) as client:
        assert client.next(RESET, 1) == (8).to_bytes(4)
        seen.freed = True
        assert client.reply(3) == (b"slow", 0)


def test_a_slow_client_may_take_longer_than_the_timeout_over_one_window(contexts):
    frames = frame(SETTINGS, 0, 0, b"\0\4" + LIMIT.to_bytes(4)) + call(1, b"%d" % LIMIT, "Grow")
    with serving(0.6, contexts[0]) as seen, ByHand(seen.port, PROXYS_WINDOWS + frames, tls=contexts[1]) as client:
        for _ in range(LIMIT // 2**14):
            client.next(DATA, 1)
            time.sleep(0.005)
        client.send(frame(WINDOW_UPDATE, 0, 1, (5).to_bytes(4)))
        assert client.reply(1) == (b"", 0)


def test_draining_waits_for_a_slow_client_to_get_its_reply(contexts, monkeypatch):
    monkeypatch.setattr(http2, "_SECONDS_FOR_A_ROUND_TRIP", 0.1)
    frames = PROXYS_WINDOWS + call(1, b"%d" % LIMIT, "Grow")
    with serving(tls=contexts[0]) as seen, ByHand(seen.port, frames, tls=contexts[1]) as client:
        client.next(HEADERS, 1)
        seen.server.draining = True
        time.sleep(0.6)
        client.send(frame(PING, 0, 0, bytes(8)))
        data, status = client.reply(1)
        assert (len(data), status) == (LIMIT, 0)


def test_a_client_that_stops_reading_is_dropped(contexts):
    frames = PROXYS_WINDOWS + call(1, b"%d" % (4 * LIMIT), "Grow")
    with serving(0.3, contexts[0]) as seen, ByHand(seen.port, frames, tls=contexts[1]) as client:
        client.next(HEADERS, 1)
        eventually(lambda: not seen.server.connections)


def test_a_client_that_never_speaks_takes_its_reply_or_answers_a_ping_is_dropped():
    streams_window = frame(SETTINGS, 0, 0, b"\0\4" + LIMIT.to_bytes(4))
    with serving(0.3) as seen:
        for sent in b"", GREETING + streams_window + call(1, b"99999", "Grow"):
            with ByHand(seen.port, preface=sent) as client:
                assert client.reply(1) is None
    with serving(keepalive_time_ms=50, keepalive_timeout_ms=50) as seen, ByHand(seen.port) as deaf:
        assert [kind for kind, *_ in deaf.frames()][-1] == PING


def test_no_call_fails_while_connections_reach_their_age():
    with serving(max_connection_age_ms=50, max_concurrent_streams=3) as seen:
        connections = set()
        while len(connections) < 6:
            calls = [seen.call("Echo").future(bytes(100_000), TIMEOUT) for _ in range(8)]
            assert all(one.result() == bytes(100_000) for one in calls)
            connections |= seen.server.connections


def test_draining_answers_the_calls_that_began_before_the_client_heard_of_it():
    with serving() as seen, ByHand(seen.port, call(1, b"first", "Wait")) as client:
        seen.server.draining = True
        assert client.next(GOAWAY) == bytes.fromhex("7fffffff 00000000")
        client.send(call(3, b"second", "Wait") + frame(PING, 1, 0, client.next(PING)) + call(5, b"late"))
        assert (client.next(GOAWAY), client.next(RESET, 5)) == (bytes.fromhex("00000003 00000000"), (7).to_bytes(4))
        seen.freed = True
        assert sorted(data[5:] for kind, _, _, data in client.frames() if kind == DATA) == [b"first", b"second"]


def test_a_socket_path_is_taken_over_only_from_a_server_that_is_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chosen = ServerSettings(port=None, grpc_socket="grpc")
    (first := Ports(chosen)).open()
    with pytest.raises(OpshipError, match="unix:grpc: Address already in use"):
        Ports(chosen)
    first.close()
    Ports(chosen).close()


def test_a_key_that_is_not_one_is_refused_and_not_quoted(tmp_path):
    (tmp_path / "ssl").write_text('server_key: "secret" server_cert: "secret"')
    with pytest.raises(OpshipError, match="as PEM") as raised:
        grpc_server.tls_context(str(tmp_path / "ssl"))
    assert "secret" not in str(raised.value)


def test_an_intermediate_authority_admits_its_own_clients_and_not_those_of_its_root(tmp_path):
    (key, cert), (_, middle) = certify(tmp_path, "root"), certify(tmp_path, "middle", "root")
    config = f"server_key: {key!r} server_cert: {cert!r} custom_ca: {middle!r} client_verify: true"
    (tmp_path / "ssl").write_text(config)

    def echo(issuer):
        credentials = grpc.ssl_channel_credentials(*(pem.encode() for pem in (cert, *certify(tmp_path, "c", issuer))))
        with grpc.secure_channel(f"127.0.0.1:{seen.port}", credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            return channel.unary_unary("/T/Echo")(bytes(LIMIT // 2), TIMEOUT)

    with serving(tls=grpc_server.tls_context(str(tmp_path / "ssl"))) as seen:
        assert echo("middle") == bytes(LIMIT // 2)
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            echo("root")
