"""The server's HTTP and gRPC ports, from claiming them to closing them."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opship.core.errors import OpshipError
from opship.serving.logs import event
from opship.serving.settings import ServerSettings, address
from opship.serving.transports.http import MAX_CONNECTIONS

log = logging.getLogger(__name__)

Connect = Callable[[], asyncio.BaseProtocol]


class Ports:
    """The ports, which are tried at once, so that one in use is reported before any model is loaded."""

    def __init__(self, settings: ServerSettings) -> None:
        self.url = self.grpc_address = ""
        self.is_open = False
        self._servers: list[asyncio.Server] = []
        self._grpc = [_bind_path(settings.grpc_socket)] if settings.grpc_socket else []
        try:
            self._grpc += [] if settings.grpc_port is None else [_bind(settings.host, settings.grpc_port)]
        except OpshipError as error:
            if not settings.grpc_is_optional or settings.port is None:
                raise
            log.warning("gRPC is not served. %s", error)
        self._http = [] if settings.port is None else [_bind(settings.host, settings.port)]

    def open(self) -> None:
        """Let clients connect. They wait for `accept`."""
        for listener in self._http + self._grpc:
            with _explained(listener, _address_of(listener)):  # Until now another program could bind it too.
                listener.listen(MAX_CONNECTIONS)
        self.is_open = True
        self.url = f"http://{_address_of(self._http[0])}" if self._http else ""
        self.grpc_address = _address_of(self._grpc[-1]) if self._grpc else ""
        places = [f"at {self.url}"] * bool(self.url) + [f"for gRPC at {self.grpc_address}"] * bool(self._grpc)
        log.info("Listening %s", ", and ".join(places), extra=event("listening", url=self.url, grpc=self.grpc_address))

    async def accept(self, http: Connect, grpc: Connect) -> None:
        loop = asyncio.get_running_loop()
        for listener in self._http + self._grpc:
            create = loop.create_unix_server if listener.family == socket.AF_UNIX else loop.create_server
            connect = http if listener in self._http else grpc
            self._servers.append(await create(connect, sock=listener, backlog=MAX_CONNECTIONS))

    def close(self) -> None:
        """Take no more clients."""
        for one in self._servers + self._http + self._grpc:
            one.close()


def _address_of(listener: socket.socket) -> str:
    name = listener.getsockname()
    return f"unix:{name}" if listener.family == socket.AF_UNIX else address(*name[:2])


def _bind(host: str, port: int) -> socket.socket:
    """Return a socket that does not listen yet. `::` stands for every address of IPv4, and of IPv6 if there is any."""
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    with _explained(listener, address(host, port)):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if host == "::":
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        listener.bind((host, port))
    return listener


def _bind_path(path: str) -> socket.socket:
    """Return a Unix socket, in place of one that an earlier server left and that nothing listens on."""
    listener = socket.socket(socket.AF_UNIX)
    with _explained(listener, f"unix:{path}", fix="Choose another --grpc_socket_path."):
        if Path(path).is_socket():
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
                if probe.connect_ex(path) == errno.ECONNREFUSED:
                    Path(path).unlink()
        listener.bind(path)
    return listener


@contextmanager
def _explained(listener: socket.socket, where: str, fix: str = "Choose another port or --host.") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        listener.close()
        raise OpshipError(f"Cannot listen on {where}: {error.strerror or error}.", fix=fix) from error
