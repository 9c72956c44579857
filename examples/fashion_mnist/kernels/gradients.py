"""Runs when the library is loaded for training. opship puts the library's op wrappers in `ops`."""

import tensorflow as tf


@tf.RegisterGradient("HardSwish")
def hard_swish_gradient(op, upstream):
    return upstream * ops.hard_swish_slope(op.inputs[0])  # noqa: F821
