"""Digits through an op of our own and a resource of our own. Run it with `opship run`."""

from typing import Any

import keras
import tensorflow as tf

from opship.kernels import OpLayer, Resource


class PeakScaling(OpLayer):
    """Divides by the largest value that training has seen."""

    def __init__(self, ops: Any) -> None:
        super().__init__()
        self.peak = Resource(ops, "peak")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        ops, handle = self.peak.ops, self.peak.resource_handle
        if training:
            ops.observe_peak(handle, x)
        return x / tf.stop_gradient(ops.read_peak(handle))


class SignedLog(OpLayer):
    def __init__(self, ops: Any) -> None:
        super().__init__()
        self.op = ops.signed_log

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.op(x)


def build_model(ops: Any, spec: Any, params: dict[str, Any]) -> keras.Model:
    layers = [
        PeakScaling(ops),
        keras.layers.Dense(128),
        SignedLog(ops),
        keras.layers.Dense(len(spec.classes), "softmax"),
    ]
    model = keras.Sequential([keras.Input(spec.shape), *layers])
    model.compile(keras.optimizers.Adam(0.004), "sparse_categorical_crossentropy")
    return model
