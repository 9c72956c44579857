import tensorflow as tf


@tf.RegisterGradient("SignedLog")
def signed_log_gradient(op: tf.Operation, dy: tf.Tensor) -> tf.Tensor:
    return dy / (1 + tf.abs(op.inputs[0]))
