"""What the request log costs a server on one core, and how quickly the log is read.

python -m benchmarks.request_log [--seconds N] [--rounds N] [--rows N] [dense|table]...
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from benchmarks.report import in_fresh_process, print_machine, print_table
from opship.core.formats.request_log import FileName, LogSettings

_SHARES = (0, 0.1, 1)
_LOADS = [(1, 32), (64, 8)]
"""Rows in a request, and connections."""


def costs(model: str, given: argparse.Namespace, scratch: Path) -> list[list[str]]:
    """Return a row for each load. The servers take turns, and each one's CPU time includes its writing."""
    from benchmarks.serving.loads import HttpLoad
    from benchmarks.serving.models import bundle_of, example_of
    from benchmarks.serving.servers import BUILD, OURS, started

    bundle, table = bundle_of(model, BUILD / "serving-models"), []
    with ExitStack() as stack:
        ask, servers = HttpLoad(example_of(bundle, 1), 1).ask, {}
        for share in _SHARES:
            variables = LogSettings(share).variables(str(scratch / f"{model}-{share}"))
            servers[share] = stack.enter_context(started(OURS, bundle.path, given.core, ask, variables=variables))
        for rows, connections in _LOADS:
            load, rates, cpu = HttpLoad(example_of(bundle, rows), connections), {}, {}
            for share, server in [*servers.items()] * given.rounds:
                with server.awake():
                    seconds, answered = _cpu_seconds(server), _metric(server, "opship_requests_total")
                    rates.setdefault(share, []).append(load.rate(server, given.seconds))
                    answered = _metric(server, "opship_requests_total") - answered
                    cpu.setdefault(share, []).append(1e6 * (_cpu_seconds(server) - seconds) / answered)
            with servers[1].awake():
                dropped = _metric(servers[1], "opship_log_dropped_total")
            table.append([f"{model}, {rows} x {connections}", *_cells(rates), *_cells(cpu), f"{dropped:,.0f}"])
    return table


def _cells(runs: dict[float, list[float]]) -> list[str]:
    off, *others = map(statistics.median, runs.values())
    return [f"{off:,.0f}", *(f"{one:,.0f} ({one / off - 1:+.0%})" for one in others)]


def _cpu_seconds(server) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in server.processes())


def _metric(server, name: str) -> float:
    lines = requests.get(f"http://127.0.0.1:{server.port}/metrics", timeout=60).text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def reading(file: Path, rows: int, folder: Path) -> list[str]:
    """Read a log of at least so many rows, which is made of links to one of the server's files."""
    from pyarrow import parquet

    from opship.release.request_log import read_folder

    for number in range(-(-rows // parquet.read_metadata(file).num_rows)):
        link = folder / str(FileName(datetime.now(UTC) - timedelta(minutes=number), "ab"))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(file)
    started, found = time.perf_counter(), sum(map(len, read_folder(str(folder))))
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1e3
    return [f"{found:,}", f"{time.perf_counter() - started:.1f}", f"{peak:.0f}"]


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        sys.exit("This benchmark needs two cores and wrk (apt-get install wrk).")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["table", "dense"])
    parser.add_argument("--seconds", type=int, default=3, help="for each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=10_000_000, help="to read")
    parser.set_defaults(core=str(cores[0]))
    given = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # Child processes import this package too.
    print_machine()
    os.sched_setaffinity(0, [cores[-1]])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table = [row for model in given.models for row in costs(model, given, scratch)]
        columns = [f"{what}, share {share}" for what in ("Requests a second", "CPU µs a request") for share in _SHARES]
        print_table("Logging", ["Model, rows x connections", *columns, "Dropped so far at share 1"], table)
        # It has requests of one row each, which cost a reader the most.
        file = min(Path(scratch, f"{given.models[0]}-1").rglob("*.parquet"))
        reads = [in_fresh_process(reading, file, rows, scratch / str(rows)) for rows in (given.rows // 10, given.rows)]
        print_table(f"Reading the {given.models[0]} model's log", ["Rows", "Seconds", "Peak MB"], reads)


if __name__ == "__main__":
    main()
