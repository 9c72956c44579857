"""Small models, each with a few of Keras's features, and what a worker does with them all."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from opship import OpshipError
from opship.training.distributed.own_step import shared_step
from opship.training.distributed.peers import Peers
from opship.training.distributed.rehearsal import rehearse_as_chief, rehearse_as_follower

ROWS, BATCH = 21, 7


class Apply(layers.Layer):
    """`function` gets the layer and its input, in training only."""

    def __init__(self, function):
        super().__init__()
        self.function, self.seed = function, keras.random.SeedGenerator(1)
        self.kept = self.add_weight((), "zeros", trainable=False, name="kept")

    def call(self, x, training=False):
        result = self.function(self, x) if training else None
        return x if result is None else result

    def compute_output_shape(self, shape):
        return shape


class Decayed(keras.Model):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=False):
        decay = sum(ops.sum(ops.square(one)) for one in self.trainable_weights)
        again = ops.mean(ops.square(self(x) - 0.5))
        return super().compute_loss(x, y, y_pred, sample_weight) + 0.1 * training * decay + again


class Stepping(keras.Model):
    def train_step(self, data):
        return super().train_step(data)


class Adversarial(keras.Model):
    """Calls its layers one by one, on twice the rows too, and sums its loss. It has two optimizers and a teacher."""

    def compile(self, *arguments, **options):
        super().compile(*arguments)
        self.second = keras.optimizers.SGD(0.05, momentum=0.9)

    def train_step(self, data):
        x, (maker, teacher, critic) = data[0]["numbers"], [one for one in self.layers if one.weights]
        with tf.GradientTape() as tape:
            tape.watch(x)
            strength = tf.reduce_sum(critic(x))
        x += 0.1 * tape.gradient(strength, x)
        with tf.GradientTape(persistent=True) as tape:
            made = maker(maker(x, training=True), training=True)
            judged = critic(tf.concat([made, teacher(x)], 0), training=True)
            loss = tf.reduce_sum(tf.nn.softmax(tf.matmul(judged, judged, transpose_b=True))[:, 0] * judged[:, 1])
        self.optimizer.apply(tape.gradient(loss, maker.trainable_weights), maker.trainable_weights)
        self.second.apply_gradients([(-tape.gradient(loss, one), one) for one in critic.trainable_weights])
        teacher.kernel.assign(0.9 * teacher.kernel + 0.1 * maker.kernel)
        return {"objective": loss}


class Penalized(keras.Model):
    def train_step(self, data):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(data[0]["numbers"])
                scores = self(data[0])[:, 0]
            loss = tf.reduce_sum(inner.gradient(scores, data[0]["numbers"]) ** 2)
        self.optimizer.apply(outer.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


class Decorated(keras.Model):
    @tf.function
    def train_step(self, data):
        return super().train_step(data)


def model(*hidden, on="numbers", last=None, kind=keras.Model, optimizer=None, loss="sparse_categorical_crossentropy"):
    inputs = {name: keras.Input(one.shape[1:], dtype=one.dtype, name=name) for name, one in rows()[0].items()}
    x = inputs[on]
    for layer in (*hidden, *(last or [layers.Dense(2, "softmax")])):
        x = layer(x)
    built = kind(inputs, x)
    built.compile(optimizer or keras.optimizers.SGD(0.1), loss, weighted_metrics=["accuracy"])
    return built


def penalties(layer, x):
    layer.add_loss(0.01 * ops.sum(ops.square(x), axis=-1))
    layer.add_loss(0.01 * ops.sum(ops.abs(x)))
    layer.add_loss(ops.square(ops.mean(x) - 1))
    layer.add_loss(0.01 * ops.sum(ops.square(ops.matmul(ops.transpose(x), x) / ops.cast(ops.shape(x)[0], x.dtype))))


def statistics(layer, x):
    layer.kept.assign_add(ops.mean(x))
    x += tf.reduce_mean(tf.cast(tf.range(tf.shape(x)[1]), x.dtype) + tf.ones(tf.shape(x)[1:]))
    return (x - x[0]) / (ops.max(ops.abs(x), axis=0) + ops.std(x)) + layer.kept


def noise(layer, x):
    return x * keras.random.uniform([4], seed=layer.seed) + keras.random.normal(ops.shape(x), seed=layer.seed)


def dense(**options):
    return layers.Dense(4, **options)


ACCEPTED = {
    "penalties": lambda: model(dense(kernel_regularizer="l2", activity_regularizer="l2"), Apply(penalties)),
    "compute_loss": lambda: model(dense(), kind=Decayed),
    "batch statistics": lambda: model(
        dense(),
        layers.BatchNormalization(momentum=0.5),
        layers.Activation("tanh"),
        layers.BatchNormalization(momentum=0.5, synchronized=True),
        Apply(statistics),
    ),
    "saturated softmax": lambda: model(layers.Rescaling(40.0), optimizer=keras.optimizers.SGD(0.001)),
    "saturated sigmoid of TensorFlow's": lambda: model(
        layers.Rescaling(40.0),
        last=[layers.Dense(1), layers.Lambda(lambda x: tf.sigmoid(x))],
        optimizer=keras.optimizers.SGD(0.001),
        loss="binary_crossentropy",
    ),
    "dropout and noise": lambda: model(
        dense(),
        layers.Dropout(0.5),
        Apply(noise),
        optimizer=keras.optimizers.AdamW(0.01, global_clipnorm=0.1, use_ema=True, gradient_accumulation_steps=2),
    ),
    "masked sequences": lambda: model(
        layers.Embedding(5, 2, mask_zero=True),
        layers.BatchNormalization(),
        layers.GRU(2, dropout=0.3, recurrent_dropout=0.3),
        on="ids",
    ),
    "text padded to its longest": lambda: model(
        layers.TextVectorization(vocabulary=["a", "b"]),
        layers.Embedding(4, 2),
        layers.SpatialDropout1D(0.3),
        layers.GlobalAveragePooling1D(),
        on="text",
    ),
    "a train_step round Keras's": lambda: model(
        layers.Embedding(5, 4, mask_zero=True),
        layers.BatchNormalization(),
        layers.GlobalAveragePooling1D(),
        dense(kernel_regularizer="l2", activity_regularizer="l2"),
        layers.Dropout(0.3),
        Apply(penalties),
        on="ids",
        kind=Stepping,
    ),
    "a train_step of its own": lambda: model(layers.Dense(2, "tanh"), layers.Dense(2), kind=Adversarial),
}
REFUSED = {
    "got different results for the loss": lambda: model(Apply(lambda _, x: x + tf.roll(x, 1, 0)), kind=Stepping),
    "gradient of a gradient": lambda: model(kind=Penalized),
    "Remove any @tf.function": lambda: model(kind=Decorated),
    "output 1": lambda: model(Apply(lambda _, x: x + tf.roll(x, 1, 0))),
    "add_loss term 1": lambda: model(
        dense(), Apply(lambda layer, x: layer.add_loss(1e-3 * tf.reduce_mean(tf.matmul(x, x, transpose_b=True))))
    ),
    "summary of the batch from the op PartitionedCall": lambda: model(
        Apply(lambda layer, x: layer.add_loss(tf.function(lambda x: tf.reduce_mean(x))(x)))
    ),
    "kept from its own rows": lambda: model(
        Apply(lambda layer, x: (layer.kept.assign(tf.function(lambda x: tf.reduce_mean(x))(x)), x)[1])
    ),
}


def rows():
    random = np.random.default_rng(0)
    text = [" ".join(random.choice(["a", "b"], 1 + row % BATCH)) for row in range(ROWS)]
    x = {"numbers": random.normal(size=(ROWS, 2)).astype("float32"), "ids": random.integers(5, size=(ROWS, 3))}
    batch = x | {"text": np.array(text)}, random.integers(2, size=(ROWS, 1)), random.random(ROWS, "float32")
    return tf.nest.map_structure(tf.constant, batch)


def made(build):
    keras.utils.set_random_seed(0)
    built = build()
    built.optimizer.build(built.trainable_variables)
    return built


def results(trained, logs):
    return [float(logs[name]) for name in sorted(logs)] + [
        n for one in trained.get_weights() for n in one.ravel().tolist()
    ]


def with_keras(build):
    trained = made(build)
    history = trained.fit(tf.data.Dataset.from_tensor_slices(rows()).batch(BATCH), shuffle=False, verbose=0).history
    return results(trained, {name: values[0] for name, values in history.items()})


def with_workers(build, peers, folder):
    trained, batches = made(build), tf.data.Dataset.from_tensor_slices(rows()).batch(BATCH)
    step = shared_step(trained, peers, batches.element_spec)

    def own(batch):
        return tf.nest.map_structure(lambda one: one[step.share(BATCH, peers.rank)], batch)

    if peers.rank:
        rehearse_as_follower(step, own(next(iter(batches))), BATCH, folder)
    else:
        rehearse_as_chief(step, next(iter(batches)), folder)
    if build in REFUSED.values():  # Only the chief learns how the trial went.
        return None
    for batch in batches:
        logs = step(own(batch), BATCH)
    trained.optimizer.finalize_variable_values(trained.trainable_weights)
    return results(trained, logs)


def train_all(rank):
    """Each of two workers returns what it reached or why it refused, and what Keras reaches for half of the models."""
    peers, shared = Peers(rank, 2), {}
    for name, build in (ACCEPTED | REFUSED).items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                shared[name] = with_workers(build, peers, Path(folder, "state"))
            except OpshipError as error:
                shared[name] = str(error)
    alone = {name: with_keras(ACCEPTED[name]) for name in list(ACCEPTED)[rank::2]}
    peers.wait_for_all()  # To TensorFlow, a worker that has gone is a failure of all.
    return shared, alone
