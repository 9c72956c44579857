"""opship's server beside others that can load a custom op: the same bundle, core and load, with every answer checked.

python -m benchmarks.serving [--seconds N] [--rounds N] [--peer NAME]... [targets|dense|table|grpc|npy|workers]...

`targets` runs only what the four headline ratios need.
"""

import argparse
import os
import shutil
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from benchmarks.report import in_fresh_process, print_machine, print_table
from benchmarks.serving.loads import GrpcLoad, HttpLoad
from benchmarks.serving.models import bare_rates, bundle_of, example_of
from benchmarks.serving.servers import BUILD, OURS, PEERS, Server, started
from opship.core.formats.bundle import Bundle

_LOADS = [(1, 32), (64, 8), (1, 1)]
"""Rows in a request, and connections."""
_USUAL_PEERS = ["KServe", "mosec", "LitServe", "Triton"]
Load = HttpLoad | GrpcLoad
_bundle = partial(bundle_of, folder=BUILD / "serving-models")


def race(servers: Mapping[str, Server], measure: Callable[[Server], float], rounds: int) -> dict[str, float]:
    """Return each server's median. They take turns, so that drift in the machine hits all alike."""
    runs: dict[str, list[float]] = {name: [] for name in servers}
    for _ in range(rounds):
        for name, server in servers.items():
            with server.awake():
                runs[name].append(measure(server))
    return {name: statistics.median(figures) for name, figures in runs.items()}


def start_all(stack: ExitStack, names: Sequence[str], bundle: Bundle, load: Load, core: int) -> dict[str, list[Server]]:
    start = partial(started, bundle=bundle.path, cores=str(core), ask=load.ask, grpc=isinstance(load, GrpcLoad))
    return {name: [stack.enter_context(start(name, settings=one)) for one in PEERS.get(name, [()])] for name in names}


def tuned(servers: dict[str, list[Server]], load: Load) -> dict[str, Server]:
    """Return each peer in the setting that is its fastest under this load. The trials also warm every server up."""

    def trial(server: Server) -> float:
        return race({"": server}, partial(load.rate, seconds=1), 2)[""]

    return {name: max(variants, key=trial) for name, variants in servers.items()}


def targets(given: argparse.Namespace) -> None:
    dense, table, rows = _bundle("dense"), _bundle("table"), []

    def compare(work: str, target: float, ours: tuple[Server, Load], theirs: tuple[Server, Load]) -> None:
        runs = [[_rate(*one, given.seconds) for one in (ours, theirs)] for _ in range(given.rounds)]
        first, second = map(statistics.median, zip(*runs, strict=True))
        ratios = [a / b for a, b in runs]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        rows.append([work, f"{first:,.0f}", f"{second:,.0f}", f"{first / second:.2f}x", spread, f"{target:g}x"])

    for bundle, peer, cases in [
        (dense, "KServe", [("A lone request", 1, 4), ("One row on 32 connections", 32, 10)]),
        (table, "mosec", [("The table model on 32 connections", 32, 1.5)]),
    ]:
        with ExitStack() as stack:
            variants = start_all(stack, [OURS, peer], bundle, HttpLoad(example := example_of(bundle, 1), 1), given.core)
            for work, connections, target in cases:
                servers = tuned(variants, load := HttpLoad(example, connections))
                compare(f"{work}, against {peer}", target, (servers[OURS], load), (servers[peer], load))
    with ExitStack() as stack:
        loads = GrpcLoad(example := example_of(dense, 64), 8), HttpLoad(example, 8, npy=True)
        pairs = [(tuned(start_all(stack, [OURS], dense, load, given.core), load)[OURS], load) for load in loads]
        compare("64 rows over gRPC, against the same as .npy", 0.5, *pairs)
    print_table("The targets: requests a second", ["Work", OURS, "The other", "Ratio", "In a round", "Target"], rows)


def _rate(server: Server, load: Load, seconds: int) -> float:
    with server.awake():
        return load.rate(server, seconds)


def over_json(model: str, given: argparse.Namespace) -> None:
    bundle, rates, latencies = _bundle(model), [], []
    with ExitStack() as stack:
        variants = start_all(stack, [OURS, *given.peer], bundle, HttpLoad(example_of(bundle, 1), 1), given.core)
        for rows, connections in _LOADS:
            load = HttpLoad(example_of(bundle, rows), connections)
            servers = tuned(variants, load)
            peak = race(servers, partial(load.rate, seconds=given.seconds), given.rounds)
            cells = (f"{peak[name]:,.0f} ({peak[OURS] / peak[name]:.1f}x)" for name in given.peer)
            rates.append([f"{rows} x {connections}", f"{peak[OURS]:,.0f}", *cells])
            p99 = race(
                servers, lambda one, load=load, peak=peak: load.p99_ms(one, peak[one.name] / 2, given.seconds), 3
            )
            latencies.append([f"{rows} x {connections}", *(f"{ms:.1f}" for ms in p99.values())])
        rates.append(["Memory after the loads, MB", *(f"{one.memory() / 1e6:.0f}" for one in servers.values())])
    print_table(f"The {model} model: requests a second (and opship's ratio)", ["Rows x connections", *servers], rates)
    print_table("Its p99 in ms, at half of each server's own peak", ["Rows x connections", *servers], latencies)


def over_grpc(given: argparse.Namespace) -> None:
    table = []
    for model in "dense", "table":
        load = GrpcLoad(example_of(bundle := _bundle(model), 64), 8)
        with ExitStack() as stack:
            servers = tuned(start_all(stack, [OURS, "grpcio"], bundle, load, given.core), load)
            ours, plain = race(servers, partial(load.rate, seconds=given.seconds), given.rounds).values()
        table.append([model, f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.2f}x"])
    print_table("64 rows over gRPC, 8 calls at once: requests a second", ["Model", OURS, "grpcio", "Ratio"], table)


def as_npy(given: argparse.Namespace) -> None:
    table = []
    for model in "dense", "convolutional":
        load = HttpLoad(example_of(bundle := _bundle(model), 64), 8, npy=True)
        with started(OURS, bundle.path, str(given.core), load.ask) as server:
            ours = race({OURS: server}, partial(load.rate, seconds=given.seconds), given.rounds)[OURS]
        bare = in_fresh_process(bare_rates, bundle.path, given.core)
        table.append([model, f"{ours:,.0f}", *(f"{rate:,.0f} ({ours / rate:.2f}x)" for rate in bare.values())])
    columns = ["Model", OURS, "The loaded signature, in a loop", "A session's callable, in a loop"]
    print_table("64 rows as .npy, 8 connections: requests a second", columns, table)


def on_two_workers(given: argparse.Namespace) -> None:
    load = HttpLoad(example_of(bundle := _bundle("convolutional"), 64), 8, npy=True)
    with ExitStack() as stack:
        start = partial(started, OURS, bundle.path, f"{given.core},{given.load_core}", load.ask)
        servers = {n: stack.enter_context(start(variables={"OPSHIP_WORKERS": n, "OPSHIP_THREADS": "1"})) for n in "12"}
        one, two = race(servers, partial(load.rate, seconds=given.seconds), given.rounds).values()
    row = [f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}x"]
    print_table("The convolutional model, a thread for each worker", ["1 worker", "2 workers", "Ratio"], [row])


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        sys.exit("This benchmark needs two cores and wrk (apt-get install wrk).")
    parts = {"targets": targets} | {model: partial(over_json, model) for model in ("dense", "table")}
    parts |= {"grpc": over_grpc, "npy": as_npy, "workers": on_two_workers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=int, default=3, help="for each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", action="append", choices=[*_USUAL_PEERS, "uvicorn", "granian"])
    parser.set_defaults(core=cores[0], load_core=cores[-1])
    given = parser.parse_args()
    given.peer = given.peer or _USUAL_PEERS
    os.environ["PYTHONPATH"] = str(BUILD.parent)  # Child processes import this package too.
    print_machine()
    _bundle("table")
    os.sched_setaffinity(0, [given.load_core])
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
