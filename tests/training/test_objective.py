import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import losses

from opship.training.objective import Loss, answer
from opship.training.task import Task

BETWEEN_0_AND_1 = np.float32([[0.2, 0.8]])


class Weighted(losses.SparseCategoricalCrossentropy):
    pass


def loss_of(compiled):
    model = keras.Sequential([keras.layers.Identity()])
    model.compile("sgd", compiled)
    return Loss.of(model)


@pytest.mark.parametrize(
    ("compiled", "is_for_classes", "takes_indices", "takes_logits"),
    [
        ("sparse_categorical_crossentropy", True, True, False),
        (["categorical_crossentropy"], True, False, False),
        (losses.SparseCategoricalCrossentropy(from_logits=True), True, True, True),
        (losses.CategoricalFocalCrossentropy(from_logits=True), True, False, True),
        (losses.BinaryCrossentropy(from_logits=True), True, False, True),
        (Weighted(from_logits=True), True, True, True),
        ("categorical_hinge", True, False, True),
        (losses.KLDivergence(), True, False, False),
        ("mse", False, False, False),
        (losses.Huber(), False, False, False),
        (lambda y, scores: losses.sparse_categorical_crossentropy(y, scores), None, True, False),
        (lambda y, scores: -keras.ops.sum(y * keras.ops.log(scores)), None, False, False),
        (None, None, True, False),
    ],
)
def test_a_compiled_loss_says_what_it_wants(compiled, is_for_classes, takes_indices, takes_logits):
    loss = loss_of(compiled)
    found = loss.is_for_classes, loss.takes_indices(2), loss.takes_logits(BETWEEN_0_AND_1)
    assert found == (is_for_classes, takes_indices, takes_logits)


def test_outputs_beyond_zero_and_one_are_logits_unless_that_would_move_a_known_boundary():
    assert loss_of("mse").takes_logits(np.float32([[-1, 2]]))
    assert loss_of(None).takes_logits(np.float32([[2]]))
    assert not loss_of("mse").takes_logits(np.float32([[2]]))


@pytest.mark.parametrize("outputs", [[[0.2, 0.8], [np.nan, np.nan]], [[np.nan]]])
def test_scores_that_are_nan_get_no_label(outputs):
    labelled = tf.function(lambda outputs: answer(outputs, Task("classification", ["a", "b"]), are_logits=False))
    with pytest.raises(tf.errors.InvalidArgumentError, match="scores are NaN"):
        labelled(tf.constant(outputs))
