"""Install the peers, and start any of the servers on given cores."""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

OURS = "opship"
BUILD = Path(__file__).parents[2] / "build"
PEERS: dict[str, Sequence[tuple[int, ...]]] = {
    # The settings that are tried: dynamic batching's wait in ms, or for grpcio its threads.
    "KServe": [()],
    "mosec": [(0,), (1,), (3,)],
    "LitServe": [(0,), (1,), (5,)],
    "Triton": [(0,), (1,)],
    "grpcio": [(1,), (4,)],
    "uvicorn": [()],
    "granian": [()],
}
# Their requirements conflict, so each has an environment.
_REQUIREMENTS = {
    "KServe": ["kserve==0.21.0"],
    "mosec": ["mosec==0.9.8"],
    "LitServe": ["litserve==0.2.19"],
    "Triton": ["nvidia-pytriton==0.7.0"],
    "uvicorn": ["uvicorn[standard]==0.58.0"],
    "granian": ["granian==2.8.10"],
}
_OFFLINE = {"NO_GCE_CHECK": "true", "GCE_METADATA_HOST": "127.0.0.1:1", "TF_CPP_MIN_LOG_LEVEL": "3"}


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int

    @property
    def path(self) -> str:
        return "/v2/models/model/infer" if self.name == "Triton" else "/v1/models/model:predict"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}"

    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    @contextmanager
    def awake(self) -> Iterator[None]:
        """Let the server run for the block. Some poll while idle, and that would take time from the others."""
        for process in self.processes():
            process.resume()
        time.sleep(0.1)  # Its overdue timers fire first.
        try:
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in self.processes():
                    process.suspend()

    def memory(self) -> int:
        """Return the bytes of all its processes, with pages that they share counted once."""
        # Libraries are left out: they are mapped from disk and shared with every other TensorFlow on the machine.
        rollups = [Path(f"/proc/{one.pid}/smaps_rollup").read_text().splitlines() for one in self.processes()]
        kinds = ("Pss_Anon:", "Pss_Shmem:")
        return 1024 * sum(int(line.split()[1]) for lines in rollups for line in lines if line.startswith(kinds))


def peer_python(peer: str) -> Path:
    """Return a Python with the peer's packages in front of ours, so that all run the same TensorFlow."""
    if peer not in _REQUIREMENTS:
        return Path(sys.executable)
    folder = BUILD / "serving-peers" / peer.lower()
    python = folder / "bin" / "python"
    link = Path(sysconfig.get_path("purelib", vars={"base": str(folder)})) / "opship.pth"
    if not link.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        shared = [f"{name}=={version(name)}" for name in ("protobuf", "numpy")[: 1 if peer == "Triton" else 2]]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", python, *_REQUIREMENTS[peer], *shared]
        subprocess.run([*uv, *install], check=True)
        link.write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    return python


@contextmanager
def started(
    name: str,
    bundle: Path,
    cores: str,
    ask: Callable[[Server], object],
    *,
    settings: Sequence[int] = (),
    grpc: bool = False,
    flags: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    """Start a server, and yield it once `ask` no longer raises an OSError."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if name == OURS:
        ports = ["--port=0", f"--grpc-port={port}"] if grpc else [f"--port={port}"]
        command = [sys.executable, "-m", "opship.images.serving", bundle, *ports, *flags]
    else:
        module = "other_http" if name in ("uvicorn", "granian") else "peer"
        command = [peer_python(name), "-m", f"benchmarks.serving.{module}", name.lower(), bundle, port, *settings]
    if name == "Triton":
        # Its backend is built for NumPy 1, and TensorFlow for NumPy 2. Only the first process puts ours in front.
        paths = [str(BUILD.parent), sysconfig.get_path("purelib")]
        variables = {"PYTHONPATH": os.pathsep.join(paths), "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    pinned = ["taskset", "--cpu-list", cores, *map(str, command)]
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        folders = {"TMPDIR": scratch, "PYTRITON_HOME": scratch}
        environment = os.environ | _OFFLINE | folders | dict(variables or {})
        with subprocess.Popen(pinned, stdout=log, stderr=log, env=environment) as process:
            server, deadline = Server(name, port, process.pid), time.monotonic() + 60
            try:
                with server.awake():
                    while not _answers(ask, server):
                        if process.poll() is not None or time.monotonic() > deadline:
                            raise RuntimeError(f"{name} did not start:\n{Path(log.name).read_text()}")
                        time.sleep(0.2)
                yield server
            finally:
                with suppress(psutil.NoSuchProcess):
                    for one in server.processes():
                        one.kill()


def _answers(ask: Callable[[Server], object], server: Server) -> bool:
    with suppress(OSError):
        ask(server)
        return True
    return False
