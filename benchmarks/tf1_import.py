"""Peak memory of `opship import` on a 500 MB frozen graph, and its time on a chain of 50,000 nodes."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.report import print_machine, print_table

_MEGABYTE = 1e6
_WIDTH = 1000
# The usual recipe, with each copy that it can drop dropped. It proves nothing, and loads nothing back.
_RECIPE = """
import sys
import tensorflow as tf

graph = tf.compat.v1.GraphDef.FromString(open(sys.argv[1], "rb").read())
whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
del graph
module = tf.Module()
module.call = whole.prune("x:0", "y:0")
del whole
tf.saved_model.save(module, sys.argv[2], module.call)
"""


class Usage(NamedTuple):
    peak_bytes: int
    """Of the process and its children together."""
    cpu_seconds: float


def measure(command: Sequence[object]) -> Usage:
    before = psutil.Process().cpu_times()
    with tempfile.TemporaryFile() as log:
        process, peak = psutil.Popen(list(map(str, command)), stdout=log, stderr=log), 0
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                family = [process, *_children(process)]
                # The kernel's own high-water mark catches a spike between two samples.
                peak = max(peak, sum(each.memory_info().rss for each in family), *map(_high_water_mark, family))
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read().decode(errors="replace")[-2000:])
    after = psutil.Process().cpu_times()
    return Usage(peak, after.children_user + after.children_system - before.children_user - before.children_system)


def _children(process: psutil.Process) -> list[psutil.Process]:
    """psutil's own method reads every process on the machine, which is too slow to sample with."""
    listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [psutil.Process(int(pid)) for pid in listed.split()]


def _high_water_mark(process: psutil.Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def write_graph(path: str, layers: int, megabytes: int) -> None:
    """Dense layers whose weights total `megabytes`, or with none, a chain of that many Sin nodes."""
    import numpy as np
    import tensorflow as tf

    from opship.tf1.graph.graphs import GraphDef, make_constant, make_node

    def nodes() -> Iterator[Any]:
        yield make_node("x", "Placeholder", dtype=tf.float32, shape=tf.TensorShape([None, _WIDTH]))
        random, previous, rows = np.random.default_rng(0), "x", _WIDTH
        for layer in range(layers):
            name = "y" if layer == layers - 1 else f"layer_{layer}"
            if megabytes:
                columns = int(megabytes * _MEGABYTE / 4 / layers / rows)
                weights = (random.random((rows, columns), np.float32) - 0.5) * np.float32((12 / rows) ** 0.5)
                yield make_constant(f"weights_{layer}", weights, tf.float32)
                yield make_node(name, "MatMul", [previous, f"weights_{layer}"], T=tf.float32)
                rows = columns
            else:
                yield make_node(name, "Sin", [previous], T=tf.float32)
            previous = name

    Path(path).write_bytes(GraphDef(node=nodes(), versions={"producer": 27}).SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-recipe", action="store_true", help="Leave out the peer, which needs several GB.")
    options = parser.parse_args()
    print_machine()
    own = measure([sys.executable, "-c", "import tensorflow as tf; tf.constant(1.0) + 1"]).peak_bytes
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        graph, bundle = Path(scratch, "graph.pb"), Path(scratch, "bundle")
        importing = [sys.executable, "-m", "opship.cli", "import", graph, "-o", bundle]
        for title, layers in (("125 tensors", 125), ("one tensor", 1)):
            _write(graph, layers, 500)
            contenders = {"opship import": importing}
            if layers > 1 and not options.no_recipe:
                contenders["wrap_function, prune, save"] = [sys.executable, "-c", _RECIPE, graph, Path(scratch, "peer")]
            for name, command in contenders.items():
                usage, size = measure(command), graph.stat().st_size
                ratio = f"{(usage.peak_bytes - own) / size:.2f}x"
                rows.append(
                    [f"500 MB in {title}", name, _megabytes(usage.peak_bytes), ratio, f"{usage.cpu_seconds:.0f}"]
                )
        _write(graph, 50_000, 0)
        usage = measure(importing)
        rows.append(
            ["Chain of 50,000 nodes", "opship import", _megabytes(usage.peak_bytes), "", f"{usage.cpu_seconds:.0f}"]
        )
    columns = "Graph", "Route", "Peak MB", f"Above TensorFlow's own {_megabytes(own)} MB, in graph sizes", "CPU seconds"
    print_table("Importing large graphs", columns, rows)


def _write(path: Path, layers: int, megabytes: int) -> None:
    """In a process of its own, because a child starts with its parent's high-water mark."""
    code = f"from benchmarks.tf1_import import write_graph; write_graph({str(path)!r}, {layers}, {megabytes})"
    measure([sys.executable, "-c", code])


def _megabytes(size: int) -> str:
    return f"{size / _MEGABYTE:,.0f}"


if __name__ == "__main__":
    main()
