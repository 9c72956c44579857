"""Before training, take one step both shared and alone, and refuse a model for which the two differ.

It finds what `whole_batch` cannot mend, such as a layer in which each row attends to the others. All is put back after.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.core.errors import OpshipError, tensorflow_cause
from opship.kernels import Resource
from opship.training.batches import Batch
from opship.training.distributed.common_state import state_of_the_chief
from opship.training.distributed.step import UNSHARED_FIX, Outcome, SharedStep
from opship.training.rounding import are_close, rounding_of
from opship.training.state import resources_of

_ROWS_FOR_EACH_WORKER = 8
_MOST_VALUES_COMPARED = 1 << 22
_GRADIENT = "the gradient of "


def rehearse_as_chief(step: SharedStep, batch: Batch, folder: Path) -> None:
    """Give every worker the chief's state, and try the step on the first rows of each one's share of `batch`."""
    size, rows = step.peers.size, len(tf.nest.flatten(batch)[0])
    tried = np.hstack([np.arange(rows)[step.share(rows, at)][: _own_count(step, rows, at)] for at in range(step.parts)])
    with state_of_the_chief(step, folder) as go_back:
        if rows < size:  # No batch is shared.
            return
        expected = _observed(step.model, step.alone(tf.nest.map_structure(lambda one: tf.gather(one, tried), batch)))
        go_back()
        found = _observed(step.model, _take_step(step, batch, rows))
        go_back()
    if name := find_difference(expected, found, rounding_of(step.model)):
        raise OpshipError(
            f"In a trial step, {size} workers and one worker got different results for {name}. "
            "The model mixes the rows of a batch in a way that cannot be shared.",
            fix=UNSHARED_FIX,
        )


def rehearse_as_follower(step: SharedStep, share: Batch, rows: int, folder: Path) -> None:
    """Take the chief's state, and this worker's part in its trial. `share` is of the chief's batch of `rows` rows."""
    with state_of_the_chief(step, folder) as go_back:
        if rows >= step.peers.size:
            _take_step(step, share, rows)
            go_back()


def find_difference(expected: Mapping[str, Any], found: Mapping[str, Any], rounding: float) -> str | None:
    """Return the name of the first result that differs by more than rounding."""
    # A gradient that should be zero, as that of a bias before batch normalization, is all noise.
    squares = (np.square(one, dtype=np.float64).sum() for name, one in expected.items() if name.startswith(_GRADIENT))
    gradient = math.sqrt(sum(squares))
    for name, value in expected.items():
        if name.startswith(_GRADIENT) and not math.isfinite(gradient):
            continue  # The first steps of a scaled loss overflow, and are skipped.
        floor = rounding * (gradient if name.startswith(_GRADIENT) else 0.001)
        if name not in found or not are_close(value, found[name], rounding, floor):
            return name
    return None


def _trial_size(rows: int, size: int) -> int:
    """Return how many rows to try: few, because the whole batch may not fit one worker, and in uneven shares."""
    return _ROWS_FOR_EACH_WORKER * size + 1 if rows // size > _ROWS_FOR_EACH_WORKER else rows


def _own_count(step: SharedStep, rows: int, rank: int) -> int:
    """Return how many of the trial's rows a worker takes."""
    share = step.share(_trial_size(rows, step.peers.size), rank)
    return int(share.stop - share.start)


def _take_step(step: SharedStep, share: Batch, rows: int) -> Outcome:
    own = tf.nest.map_structure(lambda one: one[: _own_count(step, rows, step.peers.rank)], share)
    try:
        outcome: Outcome = step.shared(own, tf.constant(_trial_size(rows, step.peers.size)))[1]
    except tf.errors.InvalidArgumentError as error:
        raise OpshipError(
            f"The model fails on a share of a batch. {tensorflow_cause(error)}", fix=UNSHARED_FIX
        ) from error
    return outcome


def _observed(model: keras.Model, outcome: Outcome) -> dict[str, Any]:
    """Return by name the step's results, and the state that it left but for the trained weights."""
    results = {f"output {number}": one for number, one in enumerate(tf.nest.flatten(outcome["outputs"]), 1)}
    results |= {f"add_loss term {number}": one for number, one in enumerate(outcome["penalties"], 1)}
    results["the loss"] = outcome["loss"]
    for number, (weight, one) in enumerate(zip(model.trainable_weights, outcome["gradients"], strict=True), 1):
        if isinstance(one, tf.IndexedSlices):  # By row, without the many that no id used.
            rows = np.unique(one.indices, return_inverse=True)[1]
            one = tf.math.unsorted_segment_sum(one.values, rows, len(set(rows)))
        if one is not None:
            results[f"{_GRADIENT}{weight.path} (weight {number})"] = one
    results |= {f"{one.path} (variable {at})": one.value for at, one in enumerate(model.non_trainable_variables, 1)}
    for number, resource in enumerate(resources_of(model), 1):
        state = resource.export_state() if isinstance(resource, Resource) else {}
        if all(tensor.shape.num_elements() <= _MOST_VALUES_COMPARED for tensor in state.values()):
            results |= {f"{key!r} of {type(resource).__name__} {number}": one for key, one in state.items()}
    return {name: np.array(one) for name, one in results.items()}
