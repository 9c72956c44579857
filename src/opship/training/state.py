"""All that a model has learned: Keras knows of its variables, but not of its resources."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.core.loaders.tensorflow_private import own_attributes
from opship.core.storage.files import write_atomically
from opship.core.storage.locations import without_wildcards
from opship.kernels.ops import EmbeddingTable

_ADAPTED = "adapted.json"
_LOOKUPS = (keras.layers.StringLookup, keras.layers.IntegerLookup)


def resources_of(model: keras.Model | list[Any]) -> list[Any]:
    """Return the custom resources and lookup tables that the layers hold, in the same order for the same code."""
    return _held_by(model, tf.saved_model.experimental.TrackableResource)


def tables_of(model: keras.Model | list[Any]) -> list[EmbeddingTable]:
    """Return the embedding tables that the layers hold."""
    return _held_by(model, EmbeddingTable)


def variables_of(model: keras.Model) -> list[tf.Variable]:
    """Return the weights, the states of random generators, and the plain TensorFlow variables that layers hold."""
    return [*(variable.value for variable in model.variables), *_held_by(model, tf.Variable)]


def layers_of(model: keras.Model) -> list[keras.Layer]:
    """Return the model and its layers at any depth, in the same order for the same code."""
    return _held_by(model, keras.Layer)


def optimizers_of(model: keras.Model) -> list[keras.optimizers.Optimizer]:
    """Return the compiled optimizer, and then any others that the model holds for its own `train_step`."""
    compiled = getattr(model, "optimizer", None)
    return sorted(_held_by(model, keras.optimizers.Optimizer), key=lambda one: one is not compiled)


def write_state(model: keras.Model, folder: Path) -> None:
    """Write what training needs in order to go on as if it had never stopped."""
    _checkpoint(model).write(str(folder / "state"))
    layers = layers_of(model)
    write_adapted(layers, folder / _ADAPTED)
    for number, layer in enumerate(filter(_saves_itself, layers)):
        layer.save_own_variables(store := dict[str, Any]())
        np.savez(folder / f"layer-{number}.npz", allow_pickle=False, **store)


def read_state(model: keras.Model, folder: Path) -> None:
    """Put the model back as `write_state` found it, with all that its layers derive from their variables."""
    layers = layers_of(model)
    read_adapted(layers, folder / _ADAPTED)  # First, because it replaces tables and variables.
    _checkpoint(model).read(f"{without_wildcards(folder)}/state").assert_existing_objects_matched().expect_partial()
    for number, layer in enumerate(filter(_saves_itself, layers)):
        if (path := folder / f"layer-{number}.npz").is_file():
            with np.load(path) as store:
                layer.load_own_variables(dict(store))
    derive_from_variables(layers)


def derive_from_variables(layers: Iterable[keras.Layer]) -> None:
    """Make layers such as Normalization work out again the constants that they compute with."""
    for layer in layers:
        if layer.built and (isinstance(layer, keras.layers.Normalization) or _is_the_users(layer, "finalize_state")):
            layer.finalize_state()


def _checkpoint(model: keras.Model) -> tf.train.Checkpoint:
    slots = [variable.value for optimizer in optimizers_of(model) for variable in optimizer.variables]
    return tf.train.Checkpoint(variables=variables_of(model), optimizer=slots, resources=resources_of(model))


def _saves_itself(layer: keras.Layer) -> bool:
    return _is_the_users(layer, "load_own_variables")


def _is_the_users(layer: keras.Layer, method: str) -> bool:
    """Return whether the layer has this method from a class that is neither Keras's nor opship's."""
    function = getattr(type(layer), method, None)
    return function is not None and not function.__module__.startswith(("keras.", "opship."))


def _held_by(model: keras.Model | list[Any], kind: type) -> list[Any]:
    """Return all objects of a kind that the model holds. TensorFlow's own walk misses those in a list or a dict."""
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


def write_adapted(layers: Sequence[keras.Layer], path: Path) -> None:
    """Write what the adapted ones among `layers` have learned. With none, there is no file."""
    if states := [adapted_state(layer) for layer in layers if _is_adapted(layer)]:
        write_atomically(path, json.dumps({"format_version": 1, "layers": states}))


def read_adapted(layers: Sequence[keras.Layer], path: Path) -> dict[keras.Layer, int]:
    """Give the adapted ones among `layers` what `write_adapted` wrote, if it wrote anything.

    A lookup that now has more words keeps its size, with new words after the written ones. Return those lookups, each
    with the number of written words.
    """
    grown: dict[keras.Layer, int] = {}
    if not path.is_file():
        return grown
    adapted, states = list(filter(_is_adapted, layers)), json.loads(path.read_bytes())["layers"]
    if len(adapted) != len(states):
        raise ValueError(f"Expected {len(states)} adapted preprocessing layers, and found {len(adapted)}.")
    for layer, state in zip(adapted, states, strict=True):
        if state == (own := adapted_state(layer)):
            continue
        if isinstance(layer, keras.layers.Discretization):
            layer.bin_boundaries = state["boundaries"]
            continue
        written, words = set(state["vocabulary"]), own["vocabulary"]
        room = max(len(words) - len(state["vocabulary"]), 0)
        if new := [at for at, word in enumerate(words) if word not in written][:room]:
            grown[layer] = len(state["vocabulary"])
        joined = {key: part + [own[key][at] for at in new] for key, part in state.items()}
        layer.set_vocabulary(joined["vocabulary"], joined.get("idf_weights"))
    return grown


def _is_adapted(layer: keras.Layer) -> bool:
    """Return whether the layer is of a kind that learns from `adapt`, and was not told what to hold."""
    if isinstance(layer, keras.layers.Discretization):
        return layer.num_bins is not None
    return isinstance(layer, _LOOKUPS) and layer.input_vocabulary is None


def adapted_state(layer: keras.Layer) -> dict[str, Any]:
    """Return what a layer has learned from `adapt`, as JSON."""
    if isinstance(layer, keras.layers.Discretization):
        return {"boundaries": None if layer.bin_boundaries is None else list(map(float, layer.bin_boundaries))}
    state = {"vocabulary": [word.item() if isinstance(word, np.generic) else word for word in layer.get_vocabulary()]}
    if layer.output_mode == "tf_idf" and hasattr(layer, "idf_weights_const"):
        state["idf_weights"] = layer.idf_weights_const.numpy().tolist()[: len(state["vocabulary"])]
    return state
