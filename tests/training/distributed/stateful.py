"""A trainer with each kind of state, and a loss that compares the rows of a batch."""

import os
import signal
from pathlib import Path

import keras
import tensorflow as tf

from opship.data import spool
from opship.kernels import OpLayer, Resource
from opship.kernels.ops import Counter, layers

spool.WINDOW_BYTES, spool.BLOCK_BYTES = 1 << 12, 1 << 6  # So that these few rows are dealt into shards.


class Watch(OpLayer):
    def __init__(self, ops):
        super().__init__()
        self.peak, self.steps = Resource(ops, "watched"), Counter()

    def call(self, rows, training=False):
        if training:
            self.steps.increment()
            self.peak.ops.watch_rows(self.peak.resource_handle, tf.reduce_max(rows, 0, keepdims=True))
            return rows + 0.001 * tf.stop_gradient(self.peak.ops.number_rows(self.peak.resource_handle, rows))
        return rows


class Noisy(keras.layers.Dropout):
    """It also draws on the validation rows, which the chief alone sees."""

    def __init__(self):
        super().__init__(0.1)

    def call(self, rows):
        return super().call(rows, training=True)


class Fatal(keras.optimizers.Adam):
    """The worker whose task is FATAL_TASK dies at step 12, once."""

    def apply(self, *arguments):
        def die(step):
            mark = Path(os.environ["FATAL_MARK"])
            if step == 12 and os.environ["FATAL_TASK"] in os.environ.get("TF_CONFIG", "alone") and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        if "FATAL_MARK" in os.environ:
            tf.numpy_function(die, [self.iterations.value.read_value()], [])
        return super().apply(*arguments)


def loss(labels, scores):
    return keras.losses.sparse_categorical_crossentropy(labels, scores) + tf.math.reduce_variance(scores[:, 0])


def build_model(ops, spec, params):
    inputs = spec.inputs()
    numbers = Watch(ops)(layers.Centering()(keras.ops.stack([inputs["a"], inputs["b"]], axis=1)))
    kinds = keras.layers.StringLookup(vocabulary=spec.columns["kind"].vocabulary)(inputs["kind"])
    users = layers.DynamicEmbedding(2, learning_rate=0.05, min_count=2, max_size=9)(inputs["user"])
    vectors = [users, keras.layers.Embedding(4, 2)(kinds)]
    last = keras.layers.Dense(spec.outputs, "softmax", kernel_regularizer="l2")
    model = keras.Model(inputs, last(Noisy()(keras.layers.concatenate([numbers, *vectors]))))
    model.compile(Fatal(0.01), loss, metrics=["accuracy"])
    return model
