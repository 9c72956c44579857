"""As a flight leaves the gate, predict whether it will arrive more than 15 minutes late."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from opship.kernels import OpLayer


class Calendar(OpLayer):
    def __init__(self, ops: Any, **options: Any) -> None:
        super().__init__(**options)
        self.op = ops.calendar

    def call(self, time: tf.Tensor) -> tf.Tensor:
        weekday, hour = self.op(time)
        return tf.concat([tf.one_hot(weekday, 7), tf.one_hot(hour, 24)], axis=1)


def build_model(ops: Any, spec: Any, params: dict[str, Any]) -> keras.Model:
    inputs, columns = spec.inputs(), spec.columns
    parts = [Calendar(ops)(inputs["time_hour"])]
    for name in ("carrier", "origin", "dest"):
        parts.append(layers.StringLookup(vocabulary=columns[name].vocabulary, output_mode="one_hot")(inputs[name]))
    for name in ("distance", "sched_dep_time", "sched_arr_time"):
        parts.append((keras.ops.cast(inputs[name], "float32")[:, None] - columns[name].mean) / columns[name].std)
    # Delays have a long tail.
    parts.append(keras.ops.arcsinh(keras.ops.cast(inputs["dep_delay"], "float32")[:, None] / 10))

    hidden = layers.Dropout(0.2)(layers.Dense(params["units"], "relu")(layers.concatenate(parts)))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
    model.compile(keras.optimizers.Adam(0.002), "binary_crossentropy")
    return model
