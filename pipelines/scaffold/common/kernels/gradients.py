"""Runs once, when the library is loaded."""

from pathlib import Path

import tensorflow as tf

import opship

ops = opship.load_library(Path(__file__).parent)


@tf.RegisterGradient("Squash")
def squash_gradient(op: tf.Operation, dy: tf.Tensor) -> tf.Tensor:
    return ops.squash_gradient(op.inputs[0], dy)
