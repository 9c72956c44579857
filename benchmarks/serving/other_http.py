"""opship's routes and workers behind uvicorn or granian, in place of its own HTTP layer.

python -m benchmarks.serving.other_http uvicorn|granian BUNDLE PORT
"""

import asyncio
import gc
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from opship.core.processes.allocator import keep_freed_memory
from opship.serving import metrics
from opship.serving.fronts.leader import Leader
from opship.serving.fronts.processes import Seat
from opship.serving.messages import Exchange, Reply
from opship.serving.protocols.dataplane import Dataplane
from opship.serving.settings import ServerSettings
from opship.serving.transports.router import Router
from opship.serving.versions.manager import Manager
from opship.serving.versions.watcher import Watcher
from opship.serving.workers.launcher import Launcher


class Request:
    abandoned = False

    def __init__(self, method: str, path: str, chunks: list[bytes], accept: bytes) -> None:
        self.method, self.url, self.chunks, self.accept = method.encode(), path.encode(), chunks, accept
        self.size, self.exchange = sum(map(len, chunks)), Exchange()
        self.reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.answer = self.reply.set_result


class Application:
    """The server as ASGI for uvicorn, and as granian's quicker RSGI. Neither pays for opship's limits on clients."""

    def __init__(self, bundle: str) -> None:
        self._settings = ServerSettings(location=bundle)

    async def _start(self) -> None:
        keep_freed_memory(megabytes=8)
        leader = Leader(self._settings, Seat(), await Launcher.start(), gc.freeze)
        manager = Manager(Watcher(self._settings), leader, Path(tempfile.gettempdir()), lambda _: None)
        self._handle: Any = Router(Dataplane(self._settings, manager.models)).handle
        self._working = asyncio.create_task(manager.run())

    async def _answer(self, request: Request) -> Reply:
        started = monotonic()
        reply = self._handle(request) or await request.reply
        metrics.count_request(reply[0], monotonic() - started)
        return reply

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        message = await receive()
        if scope["type"] == "lifespan":
            await self._start()
            await send({"type": "lifespan.startup.complete"})
            return
        chunks = [message.get("body", b"")]
        while message.get("more_body"):
            chunks.append((message := await receive()).get("body", b""))
        accept = dict(scope["headers"]).get(b"accept", b"")
        status, content_type, body = await self._answer(Request(scope["method"], scope["path"], chunks, accept))
        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def __rsgi_init__(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.run_until_complete(self._start())

    async def __rsgi__(self, scope: Any, protocol: Any) -> None:
        accept = scope.headers.get("accept", "").encode()
        status, content_type, body = await self._answer(Request(scope.method, scope.path, [await protocol()], accept))
        protocol.response_bytes(status, [("content-type", content_type)], body)


def main() -> None:
    name, bundle, port = sys.argv[1:]
    shared = {"port": int(port), "loop": "uvloop"}
    if name == "uvicorn":
        import uvicorn

        extras = {"access_log": False, "proxy_headers": False, "server_header": False, "date_header": False}
        uvicorn.run(Application(bundle), host="127.0.0.1", http="httptools", **shared, **extras)
    else:
        from granian import Granian

        server = Granian("opship", address="127.0.0.1", interface="rsgi", http="1", websockets=False, **shared)
        server.serve(target_loader=partial(Application, bundle), wrap_loader=False)


if __name__ == "__main__":
    main()
