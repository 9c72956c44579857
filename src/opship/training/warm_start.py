"""Begin training from the live model, and check that the new model then answers as that one does."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from opship.core.errors import OpshipError, tensorflow_cause
from opship.core.formats.answers import Array, Tensors
from opship.core.formats.bundle import ADAPTED_FILE, DEFAULT_SIGNATURE, WEIGHTS_FILE, Bundle
from opship.core.loaders.session import GraphModel
from opship.core.storage.locations import without_wildcards
from opship.kernels import without_large_resources
from opship.training.grown_weights import Outgrown, find_reach, grown_value, rows_with, setting_aside, unknown
from opship.training.kept_columns import Growth
from opship.training.model_builder import BuiltModel
from opship.training.rounding import are_close, rounding_of
from opship.training.state import (
    adapted_state,
    derive_from_variables,
    layers_of,
    optimizers_of,
    read_adapted,
    resources_of,
    tables_of,
)

log = logging.getLogger(__name__)
_GROWTH_FIX = (
    "Keep a vocabulary's order, and let its length size only its lookup and the layer that takes that. Or stop its "
    "growth, as in `vocabulary[:1000]`. After a change to the model, set warm_start=false for one run."
)


def warm_start(
    built: BuiltModel, live: Bundle, examples: Tensors, growth: Mapping[str, Growth], *, has_new_classes: bool
) -> None:
    """Give the model the live one's weights and state. `growth` has the columns whose vocabularies have new values.

    Known values keep their weights. With new classes, the layers that those made larger start afresh.
    """
    model, schema = built.model, built.feed.inputs.schema
    growth = {name: one for name, one in growth.items() if name in schema.columns}

    def known_rows() -> Iterable[Tensors]:
        return rows_with({name: one.known for name, one in growth.items()}, examples, schema) if growth else [examples]

    # Before the new model fills, so that two large tables are never in memory together.
    expected = [] if has_new_classes else _stable_answers(live, known_rows())
    outgrown, adapted = _load(model, live, has_new_classes)
    has_grown, changes_state = bool(growth or adapted), live.manifest.signatures[DEFAULT_SIGNATURE].changes_state
    reach = find_reach(built, outgrown, growth, examples) if has_grown else {}
    values, class_counts = [], {label.outputs for label in built.spec.labels.values()}
    for one in outgrown:
        before, after = list(one.saved.shape), list(one.variable.shape)
        is_for_classes = before[-1:] != after[-1:] and bool(class_counts.intersection(after[-1:]))
        if (value := grown_value(one, reach.get(one.layer), may_guess=has_grown and any(expected))) is not None:
            values.append((one.variable, value))
        elif not has_new_classes or (has_grown and not is_for_classes):
            raise _misfit(f"{one.variable.path} had the shape {before}, and now has {after}.", has_grown)

    def restore() -> None:
        if changes_state:  # Each call of the model has moved it.
            _load(model, live, has_new_classes)
        for variable, value in values:
            variable.assign(value)
        derive_from_variables(layers_of(model))

    restore()
    if any(expected):
        with _hiding_new_words(adapted):
            _compare(built.answering(examples), known_rows(), expected, rounding_of(model), has_grown)
        restore()
    news = [f" {name!r} has {len(one.new):,} new value{'s' * (len(one.new) > 1)}." for name, one in growth.items()]
    afresh = " Layers whose shapes changed with the new classes start afresh." * (len(values) < len(outgrown))
    log.info("Starting from the live model's weights and resource state.%s%s", "".join(news), afresh)


def _stable_answers(live: Bundle, batches: Iterable[Tensors]) -> list[Tensors]:
    """Return the live model's scores and values for each batch, unless they are random or move with each call."""
    if live.manifest.signatures[DEFAULT_SIGNATURE].random:
        return []
    try:
        with GraphModel(live.path) as model:
            calls = ([model.run(DEFAULT_SIGNATURE, rows) for _ in range(2)] for rows in batches)
            answers = [
                {key: one for key, one in first.items() if one.dtype.kind == "f" and (one == second[key]).all()}
                for first, second in calls
            ]
    except OpshipError as error:
        raise OpshipError(
            f"Cannot warm-start: the live model does not run on the training rows. {error.message}",
            fix="Correct that, or set warm_start=false.",
        ) from error
    # After the first batch, the two models have been called a different number of times.
    return answers[:1] if live.manifest.signatures[DEFAULT_SIGNATURE].changes_state else answers


def _load(model: keras.Model, live: Bundle, may_skip: bool) -> tuple[list[Outgrown], dict[keras.Layer, int]]:
    """Load the live model's weights and state. Return the variables and the adapted lookups that are larger now."""
    layers = layers_of(model)
    try:
        adapted = read_adapted(layers, live.path / ADAPTED_FILE)
        with (
            setting_aside(layers, list(adapted)) as outgrown,
            warnings.catch_warnings(record=True) as skipped,
            without_large_resources(),
        ):
            warnings.simplefilter("always", UserWarning)
            model.load_weights(live.path / WEIGHTS_FILE, skip_mismatch=may_skip, objects_to_skip=optimizers_of(model))
        for table in tables_of(model):
            table.locate(live.path)
        # The weights file holds a resource's state only if its layer puts it there; the SavedModel always does.
        resources = tf.train.Checkpoint(resources=resources_of(model))
        restored = resources.read(f"{without_wildcards(live.path)}/variables/variables")
        restored.expect_partial().assert_existing_objects_matched()
    except (ValueError, KeyError, AssertionError, OSError, RuntimeError, tf.errors.OpError) as error:
        raise _misfit(f"{tensorflow_cause(error):.400}") from error
    if may_skip and skipped:
        log.info("Layers that the live model's weights do not fit start afresh with the new classes.")
    return outgrown, adapted


def _misfit(cause: str, has_grown: bool = False) -> OpshipError:
    return OpshipError(
        f"Cannot warm-start: the live model's weights do not fit the new model. {cause}",
        fix=_GROWTH_FIX if has_grown else "Set warm_start=false for the first run after a change to the architecture.",
    )


@contextmanager
def _hiding_new_words(adapted: Mapping[keras.Layer, int]) -> Iterator[None]:
    """Leave adapted lookups with only the live model's words, since any row may hold one of their new ones."""
    states = {layer: adapted_state(layer) for layer in adapted}
    for layer, state in states.items():
        words, count = state["vocabulary"], adapted[layer]
        layer.set_vocabulary(words[:count] + unknown(words, range(count, len(words))), state.get("idf_weights"))
    yield
    for layer, state in states.items():
        layer.set_vocabulary(state["vocabulary"], state.get("idf_weights"))


def _compare(
    answering: Callable[[Tensors], Tensors],
    batches: Iterable[Tensors],
    expected: Sequence[Tensors],
    rounding: float,
    has_grown: bool,
) -> None:
    """Refuse a model that does not give the `expected` answers for the batches."""
    answer = tf.function(answering, autograph=False)
    for rows, theirs in zip(batches, expected, strict=False):
        found = answer(rows)
        if has_grown:
            found = {key: _known_part(np.asarray(found[key]), theirs[key]) for key in theirs.keys() & found.keys()}
        if other := [key for key in theirs if key not in found or not are_close(theirs[key], found[key], rounding)]:
            cause = (
                "A vocabulary's new values have changed it for the known ones, or something"
                if has_grown
                else "Something"
            )
            raise OpshipError(
                f"Cannot warm-start: with the live model's weights, the new model gives other {other[0]!r}. "
                f"{cause} that is no weight has changed, such as a vocabulary, a scale, an activation or a layer.",
                fix=_GROWTH_FIX
                if has_grown
                else "Restore it, or set warm_start=false for the first run after such a change.",
            )


def _known_part(found: Array, theirs: Array) -> Array:
    """Return an output without the places that new values have added at its end. Shares add up to 1 again."""
    if found.ndim != theirs.ndim or found.shape == theirs.shape:
        return found
    part = found[tuple(map(slice, theirs.shape))]
    are_shares = all(np.allclose(one.sum(axis=-1), 1, atol=0.01) for one in (found, theirs))
    return part / part.sum(axis=-1, keepdims=True) if are_shares else part
