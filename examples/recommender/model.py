"""A two-tower recommender. Its answer is a vector for the user and one for the film, whose product is the affinity."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.kernels.ops.layers import DynamicEmbedding


def in_batch_softmax(watched: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """Each user should prefer their own film to the other films of the batch."""
    logits = tf.matmul(vectors[:, 0], vectors[:, 1], transpose_b=True)
    return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(tf.shape(logits)[0]), logits)


def build_model(ops: Any, spec: Any, params: dict[str, Any]) -> keras.Model:
    inputs = spec.inputs()
    users = DynamicEmbedding(params["dim"], "adam", 0.05, seed=1)(inputs["user"])
    films = DynamicEmbedding(params["dim"], "adam", 0.05, seed=2, min_count=2)(inputs["film"])
    model = keras.Model(inputs, keras.ops.stack([users, films], axis=1))
    model.compile("sgd", in_batch_softmax)
    return model


def score(labels: Any, answers: dict[str, Any]) -> dict[str, float]:
    """How often the film that a user watched is among the ten best for them, of all the held-out films."""
    users, films = answers["value"][:, 0], answers["value"][:, 1]
    catalogue, watched = np.unique(films, axis=0, return_inverse=True)
    affinity = users @ catalogue.T
    as_good = (affinity >= affinity[np.arange(len(users)), watched, None]).sum(axis=1)
    return {"recall_at_10": np.mean(as_good <= 10)}
