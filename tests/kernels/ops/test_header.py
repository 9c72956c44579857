"""What opship/op.h and opship/resource.h do for an author's own ops."""

from pathlib import Path

import keras
import pytest
import tensorflow as tf

import opship
from opship.kernels import OpLayer, Resource, build

pytestmark = pytest.mark.slow
errors = tf.errors


@pytest.fixture(scope="module")
def careless():
    return opship.load_library(build(Path(__file__).with_name("careless.cc")).path)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ("invalid", errors.InvalidArgumentError, r"found 3 in \[2, 5\]"),
        ("early", errors.FailedPreconditionError, "too early"),
        ("at", errors.InvalidArgumentError, "map::at"),
        ("memory", errors.ResourceExhaustedError, "out of memory"),
        ("runtime", errors.InternalError, "it broke"),
        ("number", errors.InternalError, "not a std::exception"),
        ("dtype", errors.InvalidArgumentError, "input is used as int32, but its dtype is float"),
        ("rank", errors.InvalidArgumentError, r"input must have rank 2, found shape \[3\]"),
        ("scalar", errors.InvalidArgumentError, "input must have rank 0"),
        ("input name", errors.InvalidArgumentError, "inptu"),
        ("attribute", errors.InvalidArgumentError, "'string' when 'int' expected"),
        ("output dtype", errors.InvalidArgumentError, "output is used as double, but its dtype is float"),
        ("output name", errors.InvalidArgumentError, "outptu"),
        ("negative", errors.InvalidArgumentError, "-1"),
        ("overflow", errors.InvalidArgumentError, r"more than 2\*\*63"),
        ("twice", errors.InternalError, "multiple times"),
        ("worker", errors.InvalidArgumentError, r"range 0\."),
        ("nothing", errors.InternalError, "Output 0 was never set"),
    ],
)
def test_a_mistake_in_an_op_is_an_ordinary_error(careless, wrap, mistake, error, message):
    with pytest.raises(error, match=message):
        wrap(lambda values: careless.careless_misbehave(values, mistake=mistake))(tf.ones([3]))


def test_parallel_for_covers_a_range_beyond_32_bits(careless):
    assert int(careless.careless_cover(2**40 + 1)) == 2**40 + 1


def test_a_constructor_that_throws_leaves_its_name_free(careless):
    with pytest.raises(errors.InvalidArgumentError, match="must not be empty"):
        Resource(careless, "careless_note", shared_name="note", text="")
    assert Resource(careless, "careless_note", shared_name="note", text="hi").export_state() == {"text": b"hi"}


def test_a_method_that_throws_lets_go_of_the_lock(careless):
    note = Resource(careless, "careless_note", text="before")
    with pytest.raises(errors.InternalError, match="with the lock held"):
        careless.careless_fail_note(note.resource_handle)
    note.import_state({"text": "after"})
    assert note.export_state() == {"text": b"after"}


def test_a_resource_that_declares_no_state_is_refused(careless):
    with pytest.raises(opship.OpshipError, match="declares no state"):
        Resource(careless, "careless_stateless")


def test_a_weights_file_keeps_every_byte_of_a_string(careless, tmp_path):
    class Noted(OpLayer):
        def __init__(self):
            super().__init__()
            self.note = Resource(careless, "careless_note", text="blank")

        def call(self, inputs):
            return inputs

    saved, loaded = (keras.Sequential([keras.Input([1]), Noted()]) for _ in range(2))
    saved.layers[0].note.import_state({"text": b"\xff\0blob\0\0"})
    saved.save_weights(tmp_path / "model.weights.h5")
    loaded.load_weights(tmp_path / "model.weights.h5")
    assert loaded.layers[0].note.export_state()["text"].numpy() == b"\xff\0blob\0\0"
