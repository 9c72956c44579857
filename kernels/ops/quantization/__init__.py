"""Rounding to integers, and its float-valued companion for training."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from opship.kernels.ops.wrappers import wrappers


def quantize(values: Any) -> tf.Tensor:
    """Round float32 to the nearest int32, halves away from zero. It saturates, and NaN is an InvalidArgumentError."""
    return wrappers().opship_quantize(values)


def fake_quantize(values: Any, step: Any = 1.0, low: Any = -math.inf, high: Any = math.inf) -> tf.Tensor:
    """Round float32 to the nearest multiple of `step`, halves away from zero, then clip to [`low`, `high`].

    The gradient passes straight through where `low <= values <= high`, and is zero elsewhere. NaN stays NaN.
    """
    ops = wrappers()
    if tf.executing_eagerly():
        return ops.opship_fake_quantize(values, step, low, high)
    values, step, low, high = (tf.convert_to_tensor(value, tf.float32) for value in (values, step, low, high))

    # Unlike the registered gradient below, which is quicker to call eagerly, this one is saved with a model.
    @tf.custom_gradient
    def forward(inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def backward(gradient: tf.Tensor) -> tf.Tensor:
            return ops.opship_fake_quantize_gradient(gradient, inputs, low, high)

        return ops.opship_fake_quantize(inputs, step, low, high), backward

    return forward(values)


@tf.RegisterGradient("Opship>FakeQuantize")
def _straight_through(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    values, _, low, high = op.inputs
    return [wrappers().opship_fake_quantize_gradient(gradient, values, low, high), None, None, None]


@tf.RegisterGradient("Opship>FakeQuantizeGradient")
def _second_order(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    _, values, low, high = op.inputs
    return [wrappers().opship_fake_quantize_gradient(gradient, values, low, high), None, None, None]


tf.no_gradient("Opship>Quantize")
