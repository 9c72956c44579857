"""Install the peers, and start any of the servers on given cores."""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
import requests

OURS = "opship"
PEERS = {"KServe": "kserve", "Vertex SDK": "vertex"}
HTTP_LAYERS = {"uvicorn": "uvicorn", "granian": "granian"}
# They need different versions of FastAPI, so each has an environment. The Vertex SDK itself is opship's own copy.
_REQUIREMENTS = {
    "kserve": ["kserve==0.21.0"],
    "vertex": ["fastapi==0.124.4", "uvicorn[standard]==0.58.0", "httpx==0.28.1"],
    "uvicorn": ["uvicorn[standard]==0.58.0"],
    "granian": ["granian==2.8.10"],
}
_OFFLINE = {"NO_GCE_CHECK": "true", "GCE_METADATA_HOST": "127.0.0.1:1", "TF_CPP_MIN_LOG_LEVEL": "3"}


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    seconds_to_healthy: float

    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    def wait_until_idle(self) -> None:
        """wrk leaves requests behind, and working them off would take time from the next server on this core."""
        processes, before = self.processes(), -1.0
        while before != (before := sum(sum(process.cpu_times()[:2]) for process in processes)):
            time.sleep(0.05)

    def memory(self) -> int:
        """Of all its processes, with pages that they share counted once."""
        # Libraries are left out: they are mapped from disk and shared with every other TensorFlow on the machine.
        rollups = [Path(f"/proc/{one.pid}/smaps_rollup").read_text().splitlines() for one in self.processes()]
        kinds = ("Pss_Anon:", "Pss_Shmem:")
        return 1024 * sum(int(line.split()[1]) for lines in rollups for line in lines if line.startswith(kinds))


def peer_python(peer: str, folder: Path) -> Path:
    """An environment with the peer's packages in front of ours, so that all run the same TensorFlow."""
    python = folder / peer / "bin" / "python"
    link = Path(sysconfig.get_path("purelib", vars={"base": str(folder / peer)})) / "opship.pth"
    if not link.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        shared = [f"{name}=={version(name)}" for name in ("numpy", "protobuf")]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder / peer], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", python, *_REQUIREMENTS[peer], *shared]
        subprocess.run([*uv, *install], check=True)
        link.write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    return python


@contextmanager
def started(name: str, bundle: Path, cores: str, peers_folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if name == OURS:
        command = [sys.executable, "-m", "opship.images.serving", bundle, "--port", port]
    else:
        peer, module = (PEERS[name], "peer") if name in PEERS else (HTTP_LAYERS[name], "other_http")
        command = [peer_python(peer, peers_folder), "-m", f"benchmarks.serving.{module}", peer, bundle, port]
    url, began = f"http://127.0.0.1:{port}/v1/models/model", time.monotonic()
    pinned = ["taskset", "--cpu-list", cores, *map(str, command)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(pinned, stdout=log, stderr=log, env=os.environ | _OFFLINE) as process,
    ):
        try:
            while not _is_healthy(url):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{name} did not start:\n{log.read()}")
                time.sleep(0.05)
            yield Server(f"{url}:predict", process.pid, time.monotonic() - began)
        finally:
            process.terminate()


def _is_healthy(url: str) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=60).ok
    return False
