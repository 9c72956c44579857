"""`opship batch-predict` beside a plain script of pyarrow and the loaded signature, and how its memory grows.

Both read the same file and write the same columns, and the time of both includes loading the model. Each has a process
of its own, which has imported TensorFlow. An argument scales the rows, as in `python -m benchmarks.batch 0.1`.
"""

import multiprocessing
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.report import in_fresh_process, median_seconds, print_machine, print_table
from opship.batch import BatchRequest, predict_batch
from opship.core.formats.answers import Array
from opship.export import bundle_from
from opship.training import TrainingJob, train_in_child

TRAINER = """
import keras
from keras import layers

def encoded(column, cells):
    if column.dtype == "string":
        return layers.Embedding(len(column.vocabulary) + 1, 8)(layers.StringLookup(vocabulary=column.vocabulary)(cells))
    return layers.Reshape([1])(keras.ops.nan_to_num((keras.ops.cast(cells, "float32") - column.mean) / column.std))

def build_model(ops, spec, params):
    x = inputs = spec.inputs() if params["named"] else keras.Input(spec.shape)
    if params["named"]:
        x = layers.Concatenate()([encoded(spec.columns[name], cells) for name, cells in inputs.items()])
    for units in params["units"]:
        x = layers.Dense(units, "relu")(x)
    model = keras.Model(inputs, layers.Dense(spec.outputs, "softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy")
    return model
"""
FEATURES = [f"f{number}" for number in range(32)]
KEY = "id"
ROWS_IN_A_GROUP = 500_000


class Case(NamedTuple):
    units: list[int]
    named: bool
    rows: tuple[int, int]
    """As Parquet and as CSV."""
    rounds: int


class Settings(NamedTuple):
    is_whole: bool
    batch_size: int

    def __str__(self) -> str:
        return f"{'whole' if self.is_whole else 'streamed'}, {self.batch_size:,}"


CASES = {
    "32-128-4": Case([128], False, (4_000_000, 1_500_000), 5),
    "12 mixed columns-128-4": Case([128], True, (1_500_000, 1_000_000), 3),
    "32-1024-1024-4": Case([1024, 1024], False, (100_000, 100_000), 3),
}
SETTINGS = [Settings(*one) for one in product((False, True), (4096, 16_384, 65_536))]


def make_table(start: int, count: int, named: bool) -> pa.Table:
    random = np.random.default_rng(start)
    label = {"label": random.integers(4, size=count)}
    if not named:
        return pa.table(dict(zip(FEATURES, random.random((32, count), np.float32).round(4), strict=True)) | label)

    def words(stem: str, different: int) -> pa.Array:
        return pa.array([f"{stem}{number}" for number in range(different)]).take(random.integers(different, size=count))

    return pa.table(
        {KEY: np.char.add("c", np.arange(start, start + count).astype(str))}
        | {"plan": words("plan-", 4), "country": words("C", 60), "city": words("Saint Mary ", 2000)}
        | {"device": words("phone/", 200), "is_member": random.random(count) < 0.3}
        | {name: random.integers(most, size=count) for name, most in (("age", 90), ("visits", 500), ("days", 4000))}
        | {name: random.normal(0, 100, count).round(2) for name in ("balance", "change", "spent")}
        | {"rating": pa.array(random.uniform(1, 5, count).round(1), mask=random.random(count) < 0.1)}
        | label
    )


def write_rows(path: Path, count: int, named: bool) -> Path:
    starts = range(0, count, ROWS_IN_A_GROUP)
    write_tables((make_table(start, min(ROWS_IN_A_GROUP, count - start), named) for start in starts), path)
    return path


def write_tables(tables: Iterator[pa.Table], path: Path, **options: Any) -> None:
    first = next(tables)
    open_writer = csv.CSVWriter if path.suffix == ".csv" else partial(parquet.ParquetWriter, **options)
    with open_writer(str(path), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def ours(bundle: Path, data: Path, output: Path, keys: list[str]) -> None:
    request = BatchRequest(
        target="local", batch_data=str(data), batch_output=str(output), batch_bundle=str(bundle), batch_keys=keys
    )
    with tempfile.TemporaryDirectory() as scratch:
        if predict_batch(request, Path(scratch)).failed:
            raise RuntimeError(f"Some rows of {data} failed.")


def script(bundle: Path, data: Path, output: Path, keys: list[str], settings: Settings) -> None:
    """Predict with no checks. It reads only the columns that it needs, in their final types, on pyarrow's threads."""
    import tensorflow as tf

    model = tf.saved_model.load(str(bundle))
    signature = model.signatures["serving_default"]
    inputs = {name: spec.dtype for name, spec in signature.structured_input_signature[1].items()}
    types = {
        name: pa.string() if dtype == tf.string else pa.from_numpy_dtype(dtype.as_numpy_dtype)
        for name, dtype in (dict.fromkeys(FEATURES, tf.float32) if "features" in inputs else inputs).items()
    }

    def answer(batch: pa.RecordBatch) -> pa.Table:
        if "features" in inputs:
            arrays = {"features": batch.select(FEATURES).to_tensor().to_numpy()}
        else:
            arrays = {name: as_array(batch[name].cast(kind)) for name, kind in types.items()}
        answers = signature(**{name: tf.constant(array) for name, array in arrays.items()})
        columns, scores = {key: batch[key] for key in keys}, answers["scores"].numpy()
        columns["label"] = answers["label"].numpy()
        if output.suffix == ".csv":
            columns |= {f"scores[{at}]": column for at, column in enumerate(scores.T)}
        else:
            columns["scores"] = pa.ListArray.from_arrays(np.arange(0, scores.size + 1, scores.shape[1]), scores.ravel())
        return pa.table(columns | {"error": pa.nulls(len(batch), pa.string())})

    batches = read_batches(data, dict.fromkeys(keys, pa.string()) | types, settings)
    write_tables(map(answer, batches), output, use_dictionary=["label"])


def as_array(column: pa.Array) -> Array:
    return np.asarray(column.cast(pa.binary()) if column.type == pa.string() else column)


def read_batches(data: Path, types: dict[str, pa.DataType], settings: Settings) -> Iterable[pa.RecordBatch]:
    size = settings.batch_size
    batches: Iterable[pa.RecordBatch]
    if data.suffix == ".csv":
        with data.open("rb") as file:
            row_bytes = len(sample := file.read(1 << 16)) // sample.count(b"\n")
        options = {
            "read_options": csv.ReadOptions(block_size=size * row_bytes),
            "convert_options": csv.ConvertOptions(column_types=types, include_columns=list(types)),
        }
        batches = csv.read_csv(data, **options).to_batches() if settings.is_whole else csv.open_csv(data, **options)
    elif settings.is_whole:
        batches = parquet.read_table(data, columns=list(types)).to_batches(size)
    else:
        batches = parquet.ParquetFile(data).iter_batches(size, columns=list(types))
    return batches


def require_same(one: Path, other: Path) -> None:
    """Compare two files of answers. A float's last bits depend on the size of its batch."""
    first, second = map(csv.read_csv if one.suffix == ".csv" else parquet.read_table, (one, other))
    np.testing.assert_equal(first.schema, second.schema)
    for name in first.column_names:
        if name.startswith("scores"):
            found = [table[name].combine_chunks() for table in (first, second)]
            np.testing.assert_allclose(*(one.flatten() if name == "scores" else one for one in found), atol=1e-5)
        elif not first[name].equals(second[name]):
            raise AssertionError(f"{one} and {other} differ in {name!r}.")


def peak_megabytes(bundle: Path, data: Path, output: Path, keys: list[str]) -> int:
    """Return the most that this process has held after a prediction. `getrusage` would count its parent's too."""
    ours(bundle, data, output, keys)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def make_bundle(case: Case, folder: Path) -> Path:
    (folder / "model.py").write_text(TRAINER)
    job = TrainingJob(
        trainer=str(folder / "model.py"),
        data=str(write_rows(folder / "training.parquet", 20_000, case.named)),
        ignore=[KEY] * case.named,
        epochs=1,
        batch_size=4096,
        params={"units": case.units, "named": case.named},
    )
    return bundle_from(str(train_in_child(job, Path(tempfile.mkdtemp(dir=folder)))), [], folder / "bundle").path


def compare(
    bundle: Path, data: Path, keys: list[str], rounds: int, here: Executor, there: Executor
) -> tuple[float, float, str]:
    """Return the seconds of opship and of the script at its best settings, and those settings."""
    our_file, their_file = data.with_stem("ours"), data.with_stem("theirs")

    def run_ours() -> None:
        here.submit(ours, bundle, data, our_file, keys).result()

    def run_script(settings: Settings) -> None:
        there.submit(script, bundle, data, their_file, keys, settings).result()

    first_rows = data.with_name("training.parquet")  # A process's first run imports much, and is not timed.
    here.submit(ours, bundle, first_rows, our_file, keys).result()
    there.submit(script, bundle, first_rows, their_file, keys, SETTINGS[0]).result()
    scripts = {str(settings): partial(run_script, settings) for settings in SETTINGS}
    tried = median_seconds(scripts, rounds=1)
    finalists = {name: scripts[name] for name in sorted(tried, key=tried.__getitem__)[:2]}
    seconds = median_seconds({"": run_ours, **finalists}, rounds=rounds)
    require_same(our_file, their_file)
    best = min(finalists, key=seconds.__getitem__)
    return seconds[""], seconds[best], best


def main(scale: float) -> None:
    print_machine()
    speeds, peaks, spawn = [], [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as here, ProcessPoolExecutor(1, spawn) as there:
        for name, case in CASES.items():
            with tempfile.TemporaryDirectory() as scratch:
                folder, keys = Path(scratch), [KEY] * case.named
                bundle = make_bundle(case, folder)
                for kind, rows in zip(("Parquet", "CSV"), (int(one * scale) for one in case.rows), strict=True):
                    data = write_rows(folder / f"rows.{kind.lower()}", rows, case.named)
                    seconds, theirs, settings = compare(bundle, data, keys, case.rounds, here, there)
                    rates = f"{rows / seconds:,.0f}", f"{rows / theirs:,.0f}", f"{theirs / seconds:.2f}x"
                    speeds.append([name, kind, f"{rows:,}", *rates, settings])
                    if name == next(iter(CASES)):
                        sizes = write_rows(data.with_stem("few"), rows // 5, case.named), data
                        output = data.with_stem("ours")
                        small, large = (in_fresh_process(peak_megabytes, bundle, one, output, keys) for one in sizes)
                        peaks.append([kind, small, large, f"{large / small:.2f}x"])
    columns = ["Model", "Files", "Rows", "`batch-predict`", "The script", "Ratio", "The script's settings"]
    print_table("Rows a second", columns, speeds)
    print_table("Peak MB of the first model", ["Files", "A fifth of the rows", "All", "Ratio"], peaks)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
