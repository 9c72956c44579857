"""Two workers with a core each beside one worker on one core, on a model that is bound by compute."""

import logging
import re
import tempfile
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np

from benchmarks.report import print_machine, print_table
from opship.training import TrainingJob, train_in_child

TRAINER = """
import json, os, keras

task = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {})
core = sorted(os.sched_getaffinity(0))[task.get("type") == "worker"]
for thread in os.listdir("/proc/self/task"):
    os.sched_setaffinity(int(thread), {core})

def build_model(ops, spec, params):
    convolutions = [keras.layers.Conv2D(64, 3, padding="same", activation="relu") for _ in range(4)]
    last = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(spec.outputs, "softmax")]
    model = keras.Sequential([keras.Input(spec.shape), *convolutions, *last])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model
"""
ROWS, BATCH, EPOCHS = 4096, 128, 3
WEIGHT_BYTES = 4 * (3 * 9 * 64 + 3 * 64 * 9 * 64 + 4 * 64 + 65 * 10)


def bytes_on_loopback() -> int:
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def measure(folder: Path, workers: int) -> tuple[float, float]:
    """Examples a second, tracing included, and the bytes that the workers exchange in a step."""
    logger, kept = logging.getLogger("opship"), BufferingHandler(10_000)
    logger.handlers = [kept]
    logger.setLevel(logging.INFO)
    places = {"trainer": str(folder / "trainer"), "data": str(folder / "data.npz")}
    job = TrainingJob.checked(**places, epochs=EPOCHS, batch_size=BATCH, holdout=0, train_workers=workers)
    before = bytes_on_loopback()
    train_in_child(job, Path(tempfile.mkdtemp(dir=folder)))
    (rate,) = re.findall(r"at ([\d,]+) examples a second", " ".join(record.getMessage() for record in kept.buffer))
    return float(rate.replace(",", "")), (bytes_on_loopback() - before) / (EPOCHS * ROWS / BATCH)


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder, random = Path(scratch), np.random.default_rng(0)
        (folder / "trainer").mkdir()
        (folder / "trainer" / "model.py").write_text(TRAINER)
        np.savez(folder / "data.npz", x=random.random((ROWS, 24, 24, 3), "float32"), y=np.arange(ROWS) % 10)
        (one, _), (two, sent) = measure(folder, 1), measure(folder, 2)
    rows = [["1", f"{one:,.0f}", ""], ["2", f"{two:,.0f} ({two / one:.2f}x)", f"{sent / 1e6:.2f}"]]
    title = f"Training {WEIGHT_BYTES / 1e6:.2f} MB of weights on batches of {BATCH * 24 * 24 * 12 / 1e6:.2f} MB"
    print_table(title, ["Workers", "Examples a second", "MB exchanged in a step"], rows)


if __name__ == "__main__":
    main()
