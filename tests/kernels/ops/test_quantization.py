import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from opship.kernels import ops
from opship.kernels.ops.wrappers import wrappers
from tests.support import ROOT, run

INT32 = np.iinfo(np.int32)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=9)
NUMBERS = st.floats(width=32, allow_nan=False) | st.integers(-99, 99).map(lambda n: n / 2)


def round_half_away(values):
    values = np.asarray(values, np.float64)
    return np.copysign(np.floor(np.abs(values) + 0.5), values)


def expected_integers(values):
    return np.clip(round_half_away(values), INT32.min, INT32.max).astype(np.int32)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.49999997, 0),
        (-0.49999997, 0),
        (0.5, 1),
        (2.5, 3),
        (-2.5, -3),
        (8388607.5, 8388608),
        (8388609.0, 8388609),
        (2147483520.0, 2147483520),
        (2.0**31, INT32.max),
        (-(2.0**31), INT32.min),
        (3e10, INT32.max),
        (np.inf, INT32.max),
        (-np.inf, INT32.min),
    ],
)
def test_quantize_rounds_halves_away_from_zero_and_saturates(value, expected):
    # Eleven values take both the vector loop and the one for what is left over.
    assert ops.quantize([value] * 11).numpy().tolist() == [expected] * 11


@given(arrays.arrays(np.float32, SHAPES, elements=NUMBERS))
def test_quantize_agrees_with_numpy_at_any_rank(values):
    np.testing.assert_array_equal(ops.quantize(values).numpy(), expected_integers(values), strict=True)


@pytest.mark.parametrize("size", [1_000_003, 2**22 + 13], ids=["cached", "streamed"])
def test_every_shard_of_a_large_tensor_is_written(size):
    values = np.random.default_rng(0).normal(0, 1000, size).astype(np.float32)
    expected = expected_integers(values)
    assert np.array_equal(ops.quantize(values), expected)
    assert np.array_equal(ops.fake_quantize(values, 1.0, -500.0, 500.0), np.clip(expected, -500, 500))
    gradient = wrappers().opship_fake_quantize_gradient(values, values, -500.0, 500.0)
    assert np.array_equal(gradient, np.where(np.abs(values) <= 500, values, 0))


@pytest.mark.parametrize("position", [0, 5, 700_001, 1_000_002])
def test_quantize_names_the_first_nan(position):
    values = np.zeros(1_000_003, np.float32)
    values[[position, -1]] = np.nan
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"NaN at flat index {position}\b"):
        ops.quantize(values)


def test_a_graph_knows_the_shape_of_the_output():
    traced = tf.function(ops.quantize).get_concrete_function(tf.TensorSpec([None, 64]))
    assert traced.outputs[0].shape.as_list() == [None, 64]
    assert traced.outputs[0].op.inputs[0].op.type == "Opship>Quantize"


@given(
    arrays.arrays(np.float32, SHAPES, elements=st.floats(width=32, allow_subnormal=False) | st.floats(-8, 8, width=16)),
    st.sampled_from([1e-10, 0.1, 0.25, 1.0, 3.0, 1e10]),
    st.lists(st.floats(width=16, allow_nan=False), min_size=2, max_size=2).map(sorted),
)
def test_fake_quantize_agrees_with_numpy_at_any_rank(values, step, bounds):
    with np.errstate(all="ignore"):
        steps = values / np.float32(step)
        on_grid = np.where(np.abs(steps) < 2**23, round_half_away(steps).astype(np.float32) * np.float32(step), values)
    expected = np.clip(on_grid, *np.float32(bounds))
    np.testing.assert_array_equal(ops.fake_quantize(values, step, *bounds).numpy(), expected, strict=True)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_the_gradient_passes_straight_through_inside_the_range(wrap):
    values = tf.constant([-2, -1, -0.3, 0.3, 1, 1.01, np.nan, 0, 0.7], tf.float32)

    def gradients():
        with tf.GradientTape() as outer:
            outer.watch(values)
            with tf.GradientTape() as inner:
                inner.watch(values)
                loss = tf.square(ops.fake_quantize(values, 0.5, -1.0, 1.0))
            first = inner.gradient(loss, values)
        return first, outer.gradient(first, values)

    first, second = wrap(gradients)()
    assert first.numpy().tolist() == [0, -2, -1, 1, 2, 0, 0, 0, 1]
    assert second.numpy().tolist() == [0, 2, 2, 2, 2, 0, 0, 2, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": 0.0}, "step must be positive"),
        ({"step": -1.0}, "step must be positive"),
        ({"step": np.inf}, "step must be positive"),
        ({"step": np.nan}, "step must be positive"),
        ({"step": [1.0, 2.0]}, r"step must have rank 0, found shape \[2\]"),
        ({"low": 2.0, "high": 1.0}, "low must not be above high, found 2 and 1"),
        ({"low": np.nan}, "low must not be above high"),
    ],
)
def test_fake_quantize_refuses_wrong_settings(settings, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        ops.fake_quantize([1.0], **settings)


def test_the_gradient_op_refuses_shapes_that_differ():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\], found \[1\]"):
        wrappers().opship_fake_quantize_gradient([1.0], [1.0, 2.0], 0.0, 1.0)


@pytest.mark.parametrize("stride", [251, pytest.param(1, marks=pytest.mark.slow)])
def test_each_instruction_set_rounds_every_float_as_the_c_library_does(stride, tmp_path):
    program = tmp_path / "every_float"
    source = Path(__file__).with_name("every_float.cc")
    subprocess.run(["g++", "-O2", "-std=c++17", "-I", ROOT / "kernels/ops", source, "-o", program], check=True)
    assert run([program, stride]).stdout == f"{-(-(2**32) // stride)} floats, 0 wrong\n"
