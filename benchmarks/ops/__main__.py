"""Each built-in op beside its stock equivalent: `python -m benchmarks.ops`."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import opship
from benchmarks.report import median_seconds, print_machine, print_table
from opship.kernels import build, ops

MEGA = 2**20
CALLS_IN_A_LOOP = 1000
RANDOM = np.random.default_rng(0)

Call = Callable[[], Any]
Row = tuple[str, str, str, str, str]


def in_graph(function: Callable[..., Any], *arguments: tf.Tensor, xla: bool = False) -> Call:
    """The data is an argument, because a captured tensor would be folded into a constant."""
    traced = tf.function(function, jit_compile=xla, autograph=False).get_concrete_function(*arguments)
    return lambda: traced(*arguments)


def in_loop(function: Callable[..., tf.Tensor], *arguments: tf.Tensor) -> Call:
    """Many calls in one graph, so that the time is the op's and not Python's. Each result is used."""

    def unrolled(*arguments: tf.Tensor) -> tf.Tensor:
        return tf.stack([function(*arguments) for _ in range(CALLS_IN_A_LOOP)])

    return in_graph(unrolled, *arguments)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} µs"


def race(work: str, ours: Call, peers: dict[str, Call], *, repeat: int = 1, calls: int = 1) -> Iterator[Row]:
    contenders = {"ours": ours, **peers}
    median_seconds(contenders, rounds=1, repeat=5)
    # Whether malloc hands out fresh pages depends on the previous caller, so each takes a run of calls in its turn.
    turns = [
        {name: median_seconds({name: call}, rounds=9, repeat=repeat)[name] for name, call in contenders.items()}
        for _ in range(9)
    ]
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in contenders}
    for peer in peers:
        times = duration(seconds["ours"] / calls), duration(seconds[peer] / calls)
        yield work, times[0], peer, times[1], f"{seconds[peer] / seconds['ours']:.2f}x"


def quantize() -> Iterator[Row]:
    scalar = opship.load_library(build(Path(__file__).with_name("scalar_round.cc")).path).scalar_round
    values = tf.constant(RANDOM.normal(0, 100, 4 * MEGA), tf.float32)
    np.testing.assert_array_equal(ops.quantize(values), scalar(values))

    def stock(x: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.round(x), tf.int32)

    peers = {
        "a scalar `std::round` op": in_graph(scalar, values),
        "`tf.cast(tf.round(x))`": in_graph(stock, values),
        "the same under XLA": in_graph(stock, values, xla=True),
        "`-x`": in_graph(tf.negative, values),
    }
    yield from race("`quantize`, 4M values", in_graph(ops.quantize, values), peers)


def fake_quantize() -> Iterator[Row]:
    values = tf.constant(RANDOM.normal(0, 8, 4 * MEGA), tf.float32)

    def ours(x: tf.Tensor) -> tf.Tensor:
        return ops.fake_quantize(x, 0.125, -16.0, 15.875)

    def stock(x: tf.Tensor) -> tf.Tensor:
        return tf.quantization.fake_quant_with_min_max_args(x, -16.0, 15.875)

    def with_gradient(function: Callable[[tf.Tensor], tf.Tensor]) -> Call:
        def both(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return y, tape.gradient(y, x, output_gradients=x)

        return in_graph(both, values)

    name = "`fake_quant_with_min_max_args`"
    peers = {name: in_graph(stock, values), "the same under XLA": in_graph(stock, values, xla=True)}
    yield from race("`fake_quantize`, 4M values", in_graph(ours, values), peers)
    yield from race("The same with its gradient", with_gradient(ours), {name: with_gradient(stock)})


def counter() -> Iterator[Row]:
    ours, variable, one = ops.Counter(), tf.Variable(0, dtype=tf.int64), tf.constant(1, tf.int64)

    def stock(amount: tf.Tensor) -> tf.Tensor:
        return variable.assign_add(amount).value()

    name = "`Variable.assign_add`, then a read"
    yield from race("`increment`, eager", lambda: ours.increment(one), {name: lambda: stock(one)}, repeat=50)
    peers = {name: in_loop(stock, one)}
    yield from race("`increment`, in a graph", in_loop(ours.increment, one), peers, calls=CALLS_IN_A_LOOP)


def accumulator(side: int, wrap: Callable[..., Call], calls: int) -> Iterator[Row]:
    matrix = tf.constant(RANDOM.random((side, side)), tf.float32)
    precise, rough = (tf.Variable(tf.zeros(matrix.shape, dtype)) for dtype in (tf.float64, tf.float32))
    peers = {
        "float64 `assign_add`, with casts": wrap(
            lambda x: tf.cast(precise.assign_add(tf.cast(x, tf.float64)), tf.float32), matrix
        ),
        "float32 `assign_add`, which drifts": wrap(lambda x: rough.assign_add(x).value(), matrix),
    }
    ours = wrap(ops.MatrixAccumulator().accumulate, matrix)
    yield from race(f"`accumulate`, {side} x {side}", ours, peers, calls=calls)


def buffer(size: int, batch: int, label: str) -> Iterator[Row]:
    contents = tf.constant(RANDOM.random(size), tf.float32)
    ours, variable = ops.Buffer(size), tf.Variable(contents)
    ours.import_state({"values": contents})
    indices = tf.constant(RANDOM.integers(0, size, batch), tf.int32)
    values = tf.constant(RANDOM.random(batch), tf.float32)
    np.testing.assert_array_equal(ours.read(indices), tf.gather(variable, indices))

    def scatter(indices: tf.Tensor, values: tf.Tensor) -> None:
        variable.scatter_update(tf.IndexedSlices(values, indices))

    peers = {"`tf.gather`": in_graph(lambda indices: tf.gather(variable, indices), indices)}
    yield from race(f"`read`, {label}", in_graph(ours.read, indices), peers)
    peers = {"`Variable.scatter_update`": in_graph(scatter, indices, values)}
    yield from race(f"`write`, {label}", in_graph(ours.write, indices, values), peers)


def main() -> None:
    print_machine()
    races = [
        quantize(),
        fake_quantize(),
        counter(),
        accumulator(8, in_loop, CALLS_IN_A_LOOP),
        accumulator(1024, in_graph, 1),
        buffer(256, MEGA, "1M indices into 256 values"),
        buffer(16 * MEGA, MEGA, "1M indices into 16M values"),
    ]
    rows = [row for contest in races for row in contest]
    print_table("Built-in ops", ["Work", "opship", "Peer", "Peer's time", "Peer / opship"], rows)


if __name__ == "__main__":
    main()
