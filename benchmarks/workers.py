"""Two workers with a core each beside one worker on one core, and the parts from which more machines are worked out.

The model is bound by compute. Its trainings take turns, and each has processes of its own.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.report import print_machine, print_table
from opship.core.processes.child import Child
from opship.training import TrainingJob, preloading, train_in_child
from opship.training.distributed.cluster import on_loopback

TRAINER = """
import json, os, keras

task = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {})
core = sorted(os.sched_getaffinity(0))[task.get("type") == "worker"]
for thread in os.listdir("/proc/self/task"):
    os.sched_setaffinity(int(thread), {core})

def build_model(ops, spec, params):
    layers = [keras.Input(spec.shape)]
    for _ in range(params.get("convolutions", 4)):
        layers.append(keras.layers.Conv2D(64, 3, padding="same", activation="relu"))
        layers += [keras.layers.BatchNormalization()] if params.get("normalized") else []
    layers += [keras.layers.GlobalAveragePooling2D()] if len(spec.shape) > 1 else []
    model = keras.Sequential([*layers, keras.layers.Dense(spec.outputs, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model
"""
SHAPE, BATCH, EPOCHS = (24, 24, 3), 128, 3
WEIGHT_BYTES = 4 * (3 * 9 * 64 + 3 * 64 * 9 * 64 + 4 * 64 + 65 * 10)
IDS, DIM, DENSE_MEGABYTES = 65_536, 64, 16
TABLE_ROWS, IMAGES = 500_000, 512
Part = tuple[str, str]


class Training(NamedTuple):
    seconds: float
    """From before the first trace to the end of the last epoch."""
    step_seconds: float
    """After the first epoch."""
    step_cpu_seconds: float
    """Of all the workers together."""
    step_bytes: float


class Marks(logging.Handler):
    """Notes the time, the workers' CPU time and the bytes on loopback, before training and after each epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.marks: list[tuple[float, float, int]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith(("Training ", f"Epoch {len(self.marks)} of {EPOCHS}:")):
            sent = int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])
            used = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
            self.marks.append((time.perf_counter(), used, sent))


def train(folder: Path, workers: int, steps: int) -> Training:
    logger, handler = logging.getLogger("opship"), Marks()
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG)
    places = {"trainer": str(folder / "trainer"), "data": str(folder / "data.npz")}
    job = TrainingJob.checked(**places, epochs=EPOCHS, batch_size=BATCH, holdout=0, train_workers=workers)
    train_in_child(job, Path(tempfile.mkdtemp(dir=folder)))
    began, first, *_, last = np.array(handler.marks)
    return Training(last[0] - began[0], *(last - first) / (steps * (EPOCHS - 1)))


def compare_workers(folder: Path, rounds: int, steps: int) -> None:
    rows = steps * BATCH
    np.savez(folder / "data.npz", x=np.random.default_rng(0).random((rows, *SHAPE), "float32"), y=np.arange(rows) % 10)
    runs = [[train(folder, workers, steps) for workers in (1, 2)] for _ in range(rounds)]
    seconds, step_seconds, step_cpu_seconds, step_bytes = np.transpose(runs, (2, 1, 0))  # Each by workers and round.
    start = seconds - step_seconds * steps * EPOCHS
    table = [
        [name, *(spread(one, ".0f") for one in rates), spread(rates[1] / rates[0], ".2f")]
        for name, rates in (
            ("Examples a second, with tracing and the trial step", rows * EPOCHS / seconds),
            ("Examples a second after the first epoch", BATCH / step_seconds),
            ("The same, if no worker ever waited", BATCH / step_cpu_seconds * [[1], [2]]),
        )
    ]
    table.append(["Seconds that the first epoch takes longer", *(spread(one, ".1f") for one in start), ""])
    table.append(["MB that they exchange in a step", "", spread(step_bytes[1] / 1e6, ".2f"), ""])
    title = f"{steps * EPOCHS} steps on {WEIGHT_BYTES / 1e6:.2f} MB of weights: the median and range of {rounds} rounds"
    print_table(title, ["", "One worker", "Two workers", "Ratio"], table)


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def milliseconds(call: Callable[[], object], rounds: int = 3, clock: Callable[[], float] = time.process_time) -> float:
    """Return the median time of a call that has been made once already. On one core, CPU time is the steadier."""
    times = []
    for _ in range(1 + rounds):
        started = clock()
        call()
        times.append(clock() - started)
    return 1000 * statistics.median(times[1:])


def measure_exchanges(peers: Any, trainer: Any) -> list[Part]:
    """Both workers call this."""
    import tensorflow as tf

    from opship.training.distributed.own_step import shared_step
    from opship.training.spec import Spec

    parts, batch = [], (tf.TensorSpec([None, *SHAPE]), tf.TensorSpec([None], tf.int32))
    for name, normalized in (("", False), (", with four batch normalizations", True)):
        model = trainer.build_model(None, Spec(SHAPE, "float32", range(10), 10, []), {"normalized": normalized})
        ops = [op.type for op in shared_step(model, peers, batch).shared.graph.get_operations()]
        counts = [sum(one.startswith(f"Collective{kind}") for one in ops) for kind in ("Reduce", "Gather")]
        parts.append((f"Collective ops in a step{name}", "Sums: {}, gathers: {}".format(*counts)))
    rows = [tf.range(IDS // 2, dtype=tf.int64), tf.ones([IDS // 2, DIM])]
    for name, exchange, tensors, rounds in (
        ("Summing one number", peers.add_up, [tf.ones([1])], 50),
        ("Collecting one number from each worker", peers.collect, [tf.ones([1])], 50),
        (f"Summing {DENSE_MEGABYTES} MB", peers.add_up, [tf.ones([DENSE_MEGABYTES * 250_000])], 7),
        (f"Collecting the gradients of {IDS:,} ids of {DIM} floats, half from each", peers.collect, rows, 7),
    ):
        traced = tf.function(exchange, autograph=False).get_concrete_function(tensors)
        passed, used = (
            milliseconds(partial(traced, tensors), rounds, one) for one in (time.perf_counter, time.process_time)
        )
        parts.append((name, f"{passed:.2f} ms, or {used:.2f} ms of CPU time"))
    return parts


def measure_computing(trainer: Any) -> list[Part]:
    import tensorflow as tf

    from opship.kernels import ops
    from opship.training.spec import Spec

    layer = ops.layers.DynamicEmbedding(DIM, "adagrad", 0.1)

    @tf.function(autograph=False)
    def update(ids: Any) -> Any:
        with tf.GradientTape() as tape:
            rows = layer(ids, training=True)
        return tape.gradient(rows, layer.anchor, rows)

    ids, batch = tf.constant(np.random.default_rng(0).integers(1 << 40, size=IDS)), (tf.ones([16, *SHAPE]), tf.ones(16))
    model = trainer.build_model(None, Spec(SHAPE, "float32", range(10), 10, []), {})
    learn, judge = (tf.function(one, autograph=False) for one in (model.train_step, model.test_step))
    share = milliseconds(lambda: judge(batch)) / milliseconds(lambda: learn(batch))
    return [
        (f"Looking up {IDS:,} ids and applying Adagrad to them", f"{milliseconds(lambda: update(ids)):.1f} ms"),
        ("Validating a row, against training on it", f"{share:.2f}x"),
    ]


def measure_rows(name: str, data: Path, trainer: Any) -> list[Part]:
    from opship.core.loaders.library_loader import Ops
    from opship.training.distributed.handover import Handover
    from opship.training.preparation import prepare

    job = TrainingJob.checked(data=str(data), batch_size=1024 if data.suffix == ".parquet" else 128, holdout=0)
    scratch, started = data.with_suffix(""), time.process_time()
    feed = prepare(job.model_copy(update={"params": {"convolutions": 0}}), trainer, Ops([]), None, scratch).built.feed
    prepared, handover = time.process_time(), Handover(str(scratch / "shards"), scratch / "downloads")
    shards = handover.fetch(feed.shards, handover.leave(feed.shards))
    handed, rows, encode = time.process_time(), len(feed.training), feed.encoder

    def rate(size: int) -> str:
        taken = milliseconds(lambda: sum(len(encode(one)) for one, _ in feed.sharding.read(shards, 0, 0, size)))
        return f"{1000 * rows / taken:,.0f}"

    return [
        (f"{name}: preparing, once", f"{rows / (prepared - started):,.0f} rows a second"),
        (f"{name}: writing and checking the shards, once", f"{rows / (handed - prepared):,.0f} rows a second"),
        (
            f"{name}: a job's rows a second that one of 1, 8 and 64 workers keeps up with",
            ", ".join(map(rate, (1, 8, 64))),
        ),
    ]


def measure_parts(rank: int, folder: str) -> list[Part]:
    """Run as one of two workers, each on its own core. The chief goes on alone after the exchanges."""
    from opship.training.distributed.peers import Peers
    from opship.training.trainer import import_trainer

    peers = Peers(rank, 2)
    trainer = import_trainer(Path(folder, "trainer", "model.py"))
    parts = measure_exchanges(peers, trainer)
    if not rank:
        parts += measure_computing(trainer)
        parts += measure_rows("Parquet of 32 floats", Path(folder, "table.parquet"), trainer)
        parts += measure_rows("Images of 224 by 224, as bytes", Path(folder, "images.npz"), trainer)
    peers.wait_for_all()
    return parts


def print_parts(folder: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    random = np.random.default_rng(0)
    columns = {f"f{at}": random.random(TABLE_ROWS, "float32") for at in range(32)}
    parquet.write_table(pa.table(columns | {"label": np.arange(TABLE_ROWS) % 10}), folder / "table.parquet")
    np.savez(
        folder / "images.npz",
        x=random.integers(256, size=(IMAGES, 224, 224, 3), dtype="uint8"),
        y=np.arange(IMAGES) % 10,
    )
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        calls = []
        for worker in on_loopback(2):
            child = stack.enter_context(
                Child(environment=worker.environment | preloading() | {"PYTHONPATH": str(Path(__file__).parents[1])})
            )
            arguments = {"rank": worker.rank, "folder": folder}
            calls.append(pool.submit(child.call, "benchmarks.workers:measure_parts", arguments, doing="measuring"))
        for call in as_completed(calls):  # A failure of either ends the other.
            call.result()
    print_table("The parts: exchanges over loopback, and the rest in CPU time", ["Part", "Cost"], calls[0].result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="With 0, only the parts are measured.")
    parser.add_argument("--steps", type=int, default=8, help=f"In each of {EPOCHS} epochs.")
    parser.add_argument("--no-parts", action="store_true")
    options = parser.parse_args()
    print_machine()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # As each of two workers has.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "trainer").mkdir()
        (folder / "trainer" / "model.py").write_text(TRAINER)
        if options.rounds:
            compare_workers(folder, options.rounds, options.steps)
        if not options.no_parts:
            print_parts(folder)


if __name__ == "__main__":
    main()
