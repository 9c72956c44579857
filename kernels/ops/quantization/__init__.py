"""Rounding to integers, and its float-valued companion for training."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from opship.kernels.ops.wrappers import wrappers


def quantize(values: Any) -> tf.Tensor:
    """Round to the nearest int32, halves away from zero. Values beyond its range saturate.

    Args:
        values: A float32 tensor of any shape.

    Raises:
        tf.errors.InvalidArgumentError: A value is NaN.

    Example:
        quantize([0.5, -1.4])  # [1, -1]
    """
    return wrappers().opship_quantize(values)


def fake_quantize(values: Any, step: Any = 1.0, low: Any = -math.inf, high: Any = math.inf) -> tf.Tensor:
    """Round to the nearest multiple of `step`, halves away from zero, then clip. NaN stays NaN.

    The gradient passes straight through where `low <= values <= high`, and is zero elsewhere.

    Args:
        values: A float32 tensor of any shape.
        step: The distance between two results.
        low: The smallest result.
        high: The largest result.

    Raises:
        tf.errors.InvalidArgumentError: `step` is not positive and finite, or `low` is above `high`.

    Example:
        fake_quantize([0.3, 7.0], step=0.5, high=6.0)  # [0.5, 6.0]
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
