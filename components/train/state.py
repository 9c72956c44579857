"""All that a model has learned: Keras knows of its variables, but not of its resources."""

from typing import Any

import keras
import tensorflow as tf


def resources_of(model: keras.Model) -> list[Any]:
    """The custom resources and lookup tables that the model's layers hold, in the same order for the same code."""
    return _held_by(model, tf.saved_model.experimental.TrackableResource)


def training_state(model: keras.Model) -> tf.train.Checkpoint:
    """What training needs in order to go on as if it had never stopped, random generators included."""
    optimizer = getattr(model, "optimizer", None)
    variables = [variable.value for variable in [*model.variables, *getattr(optimizer, "variables", [])]]
    plain = [variable for variable in _held_by(model, tf.Variable) if not isinstance(variable, keras.Variable)]
    return tf.train.Checkpoint(variables=variables, plain_variables=plain, resources=resources_of(model))


def _held_by(model: keras.Model, kind: type) -> list[Any]:
    return [held for held in tf.train.TrackableView(model).descendants() if isinstance(held, kind)]
