"""opship's server, KServe and the Vertex SDK's server: the same bundle, core and `wrk` load, with every answer checked.

python -m benchmarks.serving [--seconds N] [--rounds N] [--model dense|convolutional] [--http-layers]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import requests

from benchmarks.report import print_machine, print_table
from benchmarks.serving.models import SHAPES, bundle_of
from benchmarks.serving.servers import HTTP_LAYERS, OURS, PEERS, Server, started
from opship.bundle import DEFAULT_SIGNATURE, Bundle
from opship.session import GraphModel

_ROOT = Path(__file__).parents[2]
_LOADS = [(1, 32), (64, 8), (1, 1)]
"""Rows in a request, and connections."""


@dataclass(frozen=True)
class Speed:
    requests_a_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.requests_a_second:,.0f} ({self.p99_ms:.1f})"


def write_load(bundle: Bundle, shape: tuple[int, ...], folder: Path) -> list[Path]:
    """A body as json.dumps(array.tolist()) writes it, at full precision, and the right answer to it."""
    rows = np.random.default_rng(0).random(shape, np.float32)
    with GraphModel(bundle.path) as model:
        (scores,) = model.run(DEFAULT_SIGNATURE, {"x": rows}).values()
    (folder / "body").write_text(json.dumps({"instances": rows.tolist()}))
    np.savetxt(folder / "answer", scores.reshape(-1))
    return [folder / "body", folder / "answer"]


def run_wrk(server: Server, files: list[Path], connections: int, seconds: int, core: int) -> Speed:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", Path(__file__).with_name("load.lua")]
    command = ["taskset", "--cpu-list", str(core), "wrk", *options, server.url, "--", *files]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    server.wait_until_idle()
    rate, p99, failed = map(float, printed.splitlines()[-1].split())
    if failed or not rate:
        raise RuntimeError(f"{server.url} gave {failed:.0f} wrong answers:\n{printed}")
    return Speed(rate, p99)


def race(servers: dict[str, Server], files: list[Path], connections: int, given: argparse.Namespace) -> list[object]:
    """The servers take turns, so that drift in the machine hits all alike."""
    runs: dict[str, list[Speed]] = {name: [] for name in servers}
    for server in servers.values():
        headers = {"Content-Type": "application/json"}
        requests.post(server.url, files[0].read_bytes(), headers=headers, timeout=60).raise_for_status()  # A warm-up.
    for _ in range(given.rounds):
        for name, server in servers.items():
            runs[name].append(run_wrk(server, files, connections, given.seconds, given.load_core))
    medians = {
        name: Speed(statistics.median(s.requests_a_second for s in speeds), statistics.median(s.p99_ms for s in speeds))
        for name, speeds in runs.items()
    }
    ratio = medians[OURS].requests_a_second / max(medians[name].requests_a_second for name in medians if name != OURS)
    return [*medians.values(), f"{ratio:.1f}x"]


def compare(model: str, given: argparse.Namespace) -> None:
    bundle = bundle_of(model, _ROOT / "build" / "serving-models")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            name: stack.enter_context(started(name, bundle.path, str(given.core), _ROOT / "build" / "serving-peers"))
            for name in (OURS, *(HTTP_LAYERS if given.http_layers else PEERS))
        }
        table = []
        for rows, connections in _LOADS:
            files = write_load(bundle, (rows, *SHAPES[model]), scratch)
            table.append([f"{rows} x {connections}", *race(servers, files, connections, given)])
        table.append(["Memory after the loads, MB", *(f"{s.memory() / 1e6:.0f}" for s in servers.values()), ""])
        table.append(["Seconds to healthy", *(f"{s.seconds_to_healthy:.1f}" for s in servers.values()), ""])
    title = f"The {model} model: requests a second (p99 in ms)"
    print_table(title, ["Rows x connections", *servers, "Against the faster peer"], table)


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        sys.exit("This benchmark needs two cores and wrk (apt-get install wrk).")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2, help="for each run of wrk")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", choices=SHAPES)
    parser.add_argument(
        "--http-layers", action="store_true", help="the peers are our workers behind uvicorn and granian"
    )
    parser.set_defaults(core=cores[0], load_core=cores[-1])
    given = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["PYTHONPATH"] = str(_ROOT)  # Child processes import this package too.
    print_machine()
    for model in [given.model] if given.model else SHAPES:
        compare(model, given)


if __name__ == "__main__":
    main()
