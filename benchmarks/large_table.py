"""One copy of a large table: the memory of workers, a replaced worker, mapped lookups, and a day's new bytes."""

import argparse
import ctypes
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.embeddings import BATCHES, memory
from benchmarks.report import in_fresh_process, median_seconds, print_machine, print_table

KEYS_IN_A_ROW, SHARE_OF_A_DAY = 64, 0.01
PR_SET_THP_DISABLE = 41


def all_keys(count: int) -> Any:
    return np.random.default_rng(0).integers(2**62, size=count)


def train(folder: Path, count: int, dim: int, days: int) -> list[list[object]]:
    """Save a table with Adagrad's slots, as `train` does, and then one for each day that starts from the day before."""
    import tensorflow as tf

    from opship.kernels import ops

    keys, table, floor = all_keys(count), ops.EmbeddingTable(dim), memory("VmRSS")
    root, empty = tf.train.Checkpoint(table=table), table.export_state()
    serve = tf.function(
        lambda keys: {"sum": tf.reduce_sum(table.lookup(keys), [1, 2])},
        input_signature=[tf.TensorSpec([None, KEYS_IN_A_ROW], tf.int64, "keys")],
    )
    rows: list[list[object]] = []
    for day in range(days + 1):
        model, earlier = folder / f"day-{day}", folder / f"day-{day - 1}"
        if day:
            table.import_state(empty)
            table.locate(earlier)
            root.read(f"{earlier}/variables/variables").expect_partial()
        met = np.random.default_rng(day).choice(keys, int(count * SHARE_OF_A_DAY), replace=False) if day else keys
        for part in np.array_split(met, 200):
            gradients = table.lookup(part, insert=True)
            table.ops.opship_apply_embedding_gradients(table.resource_handle, part, gradients, 0.1, optimizer="adagrad")
        Path("/proc/self/clear_refs").write_text("5")
        started = time.perf_counter()
        with table.stored_in(model):
            tf.saved_model.save(root, model, serve)
        seconds, peak = time.perf_counter() - started, (memory("VmHWM") - floor) / (count * (8 + 8 * dim))
        files = [path.stat() for path in model.rglob("*") if path.is_file()]
        whole, new = sum(one.st_size for one in files), sum(one.st_size for one in files if one.st_nlink == 1)
        rows.append([day, len(files), f"{whole / 1e6:,.0f}", f"{new / whole:.2%}", f"{seconds:.1f}", f"{peak:.2f}x"])
        shutil.rmtree(earlier, ignore_errors=True)
    return rows


def lookups(bundle: Path, count: int, dim: int) -> list[list[str]]:
    """Compare the mapped table with the copy that its first write makes, which is a table as training has it."""
    import tensorflow as tf

    from opship.kernels import ops

    small = bundle.with_name("small-pages")
    shutil.copytree(bundle, small, copy_function=copy_by_pages, ignore=shutil.ignore_patterns("*.training"))
    table, keys = ops.EmbeddingTable(dim), all_keys(count)
    handles = {name: tf.saved_model.load(bundle).table.resource_handle for name in ("In memory", "Mapped")}
    table.ops.opship_insert_embeddings(handles["In memory"], keys[:1])
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    handles["Mapped, without huge pages"] = tf.saved_model.load(small).table.resource_handle
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)

    def runner(handle: Any, size: int) -> Callable[[], object]:
        @tf.function
        def run(batches: Any) -> Any:
            total = tf.zeros([])
            for batch in batches:
                tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                total += tf.reshape(table.ops.opship_look_up_embeddings(handle, batch), [-1])[0]
            return total

        batches = tf.constant(np.random.default_rng(size).choice(keys, (2**20 // size, size)))
        run(batches)
        return partial(run, batches)

    times = [
        median_seconds({name: runner(handle, size) for name, handle in handles.items()}, rounds=25) for size in BATCHES
    ]
    return [
        [name, *(f"{2**20 / one[name] / 1e6:.1f} ({one['In memory'] / one[name]:.2f}x)" for one in times)]
        for name in handles
    ]


def copy_by_pages(source: str, target: str) -> None:
    """Copy a file so that the page cache holds it as a file system without large folios would."""
    with Path(source).open("rb") as reader, Path(target).open("wb", buffering=0) as writer:
        shutil.copyfileobj(reader, writer, 4096)


@contextmanager
def serving(bundle: Path, workers: int) -> Iterator[tuple[psutil.Process, Callable[[Any], None]]]:
    """Yield a server's process, and a function that waits for its answer to some keys."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(keys: Any) -> None:
        body, deadline = json.dumps({"instances": keys.tolist()}), time.monotonic() + 120
        while time.monotonic() < deadline and server.poll() is None:
            connection = HTTPConnection("127.0.0.1", port)
            with suppress(OSError):
                connection.request("POST", "/v1/models/model:predict", body)
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.01)
        raise RuntimeError("The server did not answer.")

    command = [sys.executable, "-m", "opship.images.serving", str(bundle), f"--port={port}"]
    with subprocess.Popen(command, env=os.environ | {"OPSHIP_WORKERS": str(workers)}, stdout=sys.stderr) as server:
        try:
            yield psutil.Process(server.pid), ask
        finally:
            server.terminate()


def workers_of(server: psutil.Process) -> list[psutil.Process]:
    return [one for one in server.children(recursive=True) if ".rows" in Path(f"/proc/{one.pid}/maps").read_text()]


def held_by(server: psutil.Process) -> int:
    """Return the bytes of all its processes and their page tables, with each shared page counted once."""
    total = 0
    for one in (server, *server.children(recursive=True)):
        tables = Path(f"/proc/{one.pid}/status").read_text().partition("VmPTE:")[2].split()[0]
        total += one.memory_full_info().pss + 1024 * int(tables)
    return total


def serve(bundle: Path, count: int) -> list[list[object]]:
    keys, rows, held = all_keys(count), [], {}
    batches = [np.random.default_rng(seed).choice(keys, (256, KEYS_IN_A_ROW)) for seed in range(128)]
    for workers in (1, 4):
        with serving(bundle, workers) as (server, ask), ThreadPoolExecutor(2 * workers) as pool:
            ask(batches[0])
            while len(workers_of(server)) < workers:
                ask(batches[0])
            list(pool.map(ask, batches))
            held[workers], replaced = held_by(server), ""
            if workers == 1:
                seconds = []
                for _ in range(3):
                    (worker,) = workers_of(server)
                    started = time.perf_counter()
                    worker.kill()
                    worker.wait()
                    ask(batches[0][:1])
                    seconds.append(f"{time.perf_counter() - started:.2f}")
                replaced = ", ".join(seconds)
            rows.append([workers, f"{held[workers] / 1e6:,.0f} ({held[workers] / held[1]:.2f}x)", replaced])
    return rows


def main() -> None:
    from opship.export import make_bundle

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2048, help="the size of the keys and rows")
    parser.add_argument("--dim", type=int, default=64, help="the length of a row")
    parser.add_argument("--days", type=int, default=1, help="the warm starts before it is served")
    options = parser.parse_args()
    count, dim = options.megabytes * 2**20 // (8 + 4 * options.dim), options.dim
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Saving {count:,} keys of {dim} floats with their slots, after days that each train {SHARE_OF_A_DAY:.0%}",
            ["Day", "Files", "MB", "New bytes", "Seconds", "Peak memory"],
            in_fresh_process(train, Path(name), count, dim, options.days),
        )
        bundle = make_bundle(Path(name, f"day-{options.days}"), Path(name, "bundle")).path
        print_table(
            "A server", ["Workers", "MB", "Seconds until a killed worker's successor answers"], serve(bundle, count)
        )
        print_table(
            "Million keys looked up a second, with the multiple of the table in memory in brackets",
            ["Table", *(f"{size:,} keys" for size in BATCHES)],
            in_fresh_process(lookups, bundle, count, dim),
        )


if __name__ == "__main__":
    main()
