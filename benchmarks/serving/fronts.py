"""What a request costs the front and a worker, gRPC beside .npy, and what a second front changes.

python -m benchmarks.serving.fronts [--seconds N] [--rounds N]
"""

import argparse
import os
import socket
import statistics
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import requests

from benchmarks.report import print_machine, print_table
from benchmarks.serving.loads import GrpcLoad, HttpLoad
from benchmarks.serving.models import bundle_of, example_of
from benchmarks.serving.servers import BUILD, OURS, Server, started
from opship.core.formats.bundle import Bundle

Load = HttpLoad | GrpcLoad


class Figures(NamedTuple):
    rate: float
    fronts: float
    """Like the next two, CPU microseconds for each request that the server answered."""
    busiest_front: float
    workers: float
    client: float
    """The share of its core that the load took."""


class BothPorts(NamedTuple):
    http: Server
    grpc: Server


@contextmanager
def serving(bundle: Bundle, cores: str, fronts: int, workers: int) -> Iterator[BothPorts]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {"OPSHIP_FRONTS": str(fronts), "OPSHIP_WORKERS": str(workers), "OPSHIP_THREADS": "1"}
    ask = HttpLoad(example_of(bundle, 1), 1).ask
    with started(OURS, bundle.path, cores, ask, flags=[f"--grpc-port={port}"], variables=variables) as server:
        yield BothPorts(server, Server(OURS, port, server.pid))


def measure(ports: BothPorts, load: Load, seconds: int) -> Figures:
    with ports.http.awake():
        before, client = _counts(ports.http), sum(os.times()[:4])
        rate = load.rate(ports.grpc if isinstance(load, GrpcLoad) else ports.http, seconds)
        client = (sum(os.times()[:4]) - client) / seconds
        answered, workers, *fronts = (new - old for new, old in zip(_counts(ports.http), before, strict=True))
    return Figures(rate, sum(fronts) / answered, max(fronts) / answered, workers / answered, client)


def _counts(server: Server) -> list[float]:
    """Return the requests that were answered, the workers' CPU microseconds, and those of each front."""
    page = requests.get(f"http://127.0.0.1:{server.port}/metrics", timeout=60).text
    answered, fronts, workers = float(page.partition("\nopship_requests_total ")[2].split()[0]), [], []
    for process in server.processes():
        threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        kind = fronts if "opship.images.serving" in process.cmdline() else workers
        kind.append(sum(int(thread.read_text().split()[0]) for thread in threads) / 1000)
    return [answered, sum(workers), *fronts]


def race(runs: Mapping[str, tuple[BothPorts, Load]], given: argparse.Namespace) -> dict[str, Figures]:
    """Return the medians of each run. They take turns, so that drift in the machine hits all alike."""
    rounds = [{name: measure(*run, given.seconds) for name, run in runs.items()} for _ in range(given.rounds)]
    return {name: Figures(*map(statistics.median, zip(*(one[name] for one in rounds), strict=True))) for name in runs}


def costs(given: argparse.Namespace) -> None:
    dense = bundle_of("dense", BUILD / "serving-models")
    one, many = example_of(dense, 1), example_of(dense, 64)
    loads: dict[str, Load] = {
        "JSON, 1 x 32": HttpLoad(one, 32),
        "gRPC, 1 x 32": GrpcLoad(one, 32),
        ".npy, 64 x 8": HttpLoad(many, 8, npy=True),
        "gRPC, 64 x 8": GrpcLoad(many, 8),
        "gRPC in float_val, 64 x 8": GrpcLoad(many, 8, typed=True),
    }
    with serving(dense, given.cores[0], 1, 1) as ports:
        found = race({name: (ports, load) for name, load in loads.items()}, given)
    table = [
        [name, f"{rate:,.0f}", f"{front:.0f}", f"{worker:.0f}", f"{worker / front:.1f}", f"{client:.0%}"]
        for name, (rate, front, _, worker, client) in found.items()
    ]
    columns = ["Rows x calls at once", "Requests a second", "Front, µs", "Worker, µs", "Workers a front", "Client"]
    print_table("The dense model on one core: CPU time for each request", columns, table)
    grpc, npy = found["gRPC, 64 x 8"], found[".npy, 64 x 8"]
    by_time = (npy.fronts + npy.workers) / (grpc.fronts + grpc.workers)
    print(f"\n64 rows over gRPC, against .npy: {grpc.rate / npy.rate:.2f}x, and by CPU time {by_time:.2f}x")


def two_fronts(given: argparse.Namespace) -> None:
    """Compare one front with two, for two workers on the same two cores. A real gain needs more cores than that."""
    table = []
    for model, name, rows, make in [
        ("dense", "JSON, 1 row on 32 connections", 1, lambda example: HttpLoad(example, 32)),
        ("convolutional", "gRPC, 64 rows, 8 calls on one connection", 64, lambda example: GrpcLoad(example, 8)),
    ]:
        load = make(example_of(bundle := bundle_of(model, BUILD / "serving-models"), rows))
        with ExitStack() as stack:
            servers = {n: stack.enter_context(serving(bundle, ",".join(given.cores), int(n), 2)) for n in "12"}
            for count, one in race({n: (ports, load) for n, ports in servers.items()}, given).items():
                table.append([f"{model}, {name}", count, f"{one.rate:,.0f}", *(f"{us:.0f}" for us in one[1:4])])
    columns = ["Load", "Fronts", "Requests a second", "All fronts, µs", "The busiest, µs", "Workers, µs"]
    print_table("Two workers on two cores, which the load shares", columns, table)


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parts = {"costs": costs, "two": two_fronts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=int, default=4, help="for each run")
    parser.add_argument("--rounds", type=int, default=5)
    parser.set_defaults(cores=[str(cores[0]), str(cores[-1])])
    given = parser.parse_args()
    os.environ["PYTHONPATH"] = str(BUILD.parent)  # Child processes import this package too.
    print_machine()
    os.sched_setaffinity(0, cores[-1:])
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
