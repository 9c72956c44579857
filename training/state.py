"""All that a model has learned: Keras knows of its variables, but not of its resources."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from opship.tensorflow_private import own_attributes


def resources_of(model: keras.Model) -> list[Any]:
    """The custom resources and lookup tables that the model's layers hold, in the same order for the same code."""
    return _held_by(model, tf.saved_model.experimental.TrackableResource)


def variables_of(model: keras.Model) -> list[tf.Variable]:
    """Weights, the states of random generators, and plain TensorFlow variables that layers hold."""
    return [*(variable.value for variable in model.variables), *_held_by(model, tf.Variable)]


def training_state(model: keras.Model) -> tf.train.Checkpoint:
    """What training needs in order to go on as if it had never stopped."""
    slots = [variable.value for variable in getattr(getattr(model, "optimizer", None), "variables", [])]
    return tf.train.Checkpoint(variables=variables_of(model), optimizer=slots, resources=resources_of(model))


def _held_by(model: keras.Model, kind: type) -> list[Any]:
    """TensorFlow's own walk misses whatever a layer keeps in a list or a dict."""
    queue, seen = [model], {id(model)}
    for holder in queue:
        for part in _parts_of(holder):
            if id(part) not in seen:
                seen.add(id(part))
                queue.append(part)
    return [held for held in queue if isinstance(held, kind)]


def _parts_of(holder: object) -> Iterable[Any]:
    if isinstance(holder, keras.Layer | tf.Module):
        return own_attributes(holder).values()
    if isinstance(holder, Mapping):
        return holder.values()
    return holder if isinstance(holder, list | tuple) else ()
