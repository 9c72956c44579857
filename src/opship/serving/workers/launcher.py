"""Start and end worker processes, without holding up the event loop.

A worker comes from a fork server, so it starts in a fraction of a second and shares TensorFlow's memory with the rest.
"""

import asyncio
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Self

from opship.core.errors import OpshipError
from opship.core.processes.child import QUIET_TENSORFLOW, describe_exit
from opship.core.processes.fork_client import NUMBER, request_fork
from opship.core.processes.python import FORK_SERVER_MODULE, Process, start_python
from opship.serving.logs import NativeOutput

# Unless it is quiet, TensorFlow logs every op's errors, and those can quote a request.
_DEFAULTS = QUIET_TENSORFLOW | {"OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}


class Launcher:
    """A client of the fork server's socket `requests`. Only the front that `started` it has its process and output."""

    def __init__(self, requests: socket.socket, started: tuple[Process, NativeOutput] | None = None) -> None:
        self.requests, self._started = requests, started
        self._turn = asyncio.Lock()

    @classmethod
    async def start(cls) -> Self:
        """Start the fork server, which imports TensorFlow while the front goes on."""
        output, their_output = await NativeOutput.open()
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs, their_output:
            process = start_python(
                [FORK_SERVER_MODULE, f"{__package__}.preload"],
                stdin=their_output.fileno(),  # Nothing is written to it, and it ends when this process does.
                output=their_output.fileno(),
                environment=_DEFAULTS | dict(os.environ),
                pass_fds=[theirs.fileno()],
                # Ctrl-C goes to a whole process group, and workers must live until the front has drained.
                own_group=True,
                needs="tensorflow",
            )
        return cls(ours, (process, output))

    async def fork(self, channel: int, mailbox: int, output: int) -> socket.socket:
        """Start a worker with these descriptors, and return the connection that it does not outlive."""
        async with self._turn:  # Requests that piled up during the import would fill the socket, and block.
            with Path(os.devnull).open() as nothing:
                descriptors = [nothing.fileno(), output, output, channel, mailbox]
                connection = request_fork(self.requests, [f"{__package__}.worker"], descriptors)
            with connection:
                connection.setblocking(False)
                await self._read_number(connection)
                return connection.dup()

    async def end(self, connection: socket.socket) -> int:
        """Kill a worker unless it is dead already, and return its exit code."""
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
        return await self._read_number(connection)

    def close(self) -> None:
        """End the fork server if this front started it, and with it every worker."""
        if self._started:
            fork_server, _ = self._started
            with suppress(ProcessLookupError):
                if fork_server.returncode is None:
                    os.killpg(fork_server.pid, signal.SIGKILL)
            fork_server.wait()
        self.requests.close()

    async def _read_number(self, connection: socket.socket) -> int:
        with suppress(ConnectionError):
            if answer := await asyncio.get_running_loop().sock_recv(connection, NUMBER.size):
                return int(*NUMBER.unpack(answer))
        if not self._started:
            raise OpshipError("The process that imports TensorFlow has ended.")
        fork_server, output = self._started
        last_words = await output.last_words()
        raise OpshipError(f"The process that imports TensorFlow {describe_exit(fork_server.wait())}.{last_words}")
