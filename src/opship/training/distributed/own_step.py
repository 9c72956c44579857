"""A `train_step` of the user's own on several workers, with the result that one worker would get.

Every worker runs the step on the whole batch, and they share only its calls of layers. Each calls the layer on its own
rows, and gets the outputs of all the rows and the gradients of all the workers. So the step may compare rows, clip
gradients and use any optimizers, with no knowledge of the other workers.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from opship.core.errors import OpshipError
from opship.training.batches import Batch
from opship.training.distributed.peers import Peers
from opship.training.distributed.step import (
    KERAS_MASK,
    Outcome,
    SharedStep,
    common_value,
    joined,
    refuse_own_assignments,
    summed,
)
from opship.training.distributed.whole_batch import WholeBatch, with_gradient
from opship.training.distributed.writes import sharing_writes
from opship.training.objective import overrides
from opship.training.state import layers_of, optimizers_of
from opship.training.wrapping import wrapping


def shared_step(model: keras.Model, peers: Peers, specs: Batch) -> SharedStep:
    """Return the model's training step for these workers, whether that is Keras's or its own."""
    return (OwnStep if overrides(model, "train_step") else SharedStep)(model, peers, specs)


class OwnStep(SharedStep):
    """A model's own training step, traced to share its calls of layers."""

    @property
    def parts(self) -> int:
        return 1

    def _alone(self, batch: Batch) -> Outcome:
        return self._observed_step(batch)[1]

    def _step(self, batch: Batch, rows: Any) -> tuple[dict[str, Any], Outcome]:
        calls = _SharedCalls(self.model, self.peers)
        try:
            # Outside a shared call, no tensor is one worker's own.
            with sharing_writes(WholeBatch(self.peers, [tf.zeros([1])], rows)), calls.intercepting():
                result = self._observed_step(batch)
        except LookupError as error:
            raise OpshipError(
                "The train_step takes a gradient of a gradient, which cannot be shared among workers.",
                fix="Set train_workers=1.",
            ) from error
        if not calls.made:
            raise OpshipError(
                "The train_step calls no layer on its rows outside a branch, a loop or a tf.function, so the workers "
                "have nothing to share.",
                fix="Remove any @tf.function from it, since Keras traces it anyway. Or set train_workers=1.",
            )
        for whole, ops in calls.made:
            refuse_own_assignments(whole, self.model, ops)
        return result

    def _observed_step(self, batch: Batch) -> tuple[dict[str, Any], Outcome]:
        """Take the step, and note each weight's gradient or, if no optimizer is given one, how far it moves."""
        weights, graph, given = self.model.trainable_weights, tf.compat.v1.get_default_graph(), dict[int, Any]()
        before = [tf.identity(weight.value) for weight in weights]

        def noting(_: Any, apply: Callable[..., Any], grads: Any, trainable_variables: Any = None) -> Any:
            if trainable_variables and tf.compat.v1.get_default_graph() is graph:
                given.update(zip(map(id, trainable_variables), grads, strict=False))
            return apply(grads, trainable_variables)

        with wrapping(optimizers_of(self.model), "apply", noting):
            logs = self.model.train_step(batch)
        gradients = [
            given[id(weight)] if id(weight) in given else weight.value - old
            for weight, old in zip(weights, before, strict=True)
        ]
        return logs, {"outputs": [], "penalties": [], "loss": logs.get("loss", 0.0), "gradients": gradients}


class _SharedCalls:
    """The outermost calls of layers with weights, in the graph that is being traced. Any others run on all the rows."""

    def __init__(self, model: keras.Model, peers: Peers) -> None:
        self.made: list[tuple[WholeBatch, list[Any]]] = []
        """For each call, its batch and the graph's ops up to its end."""
        self._graph, self._peers, self._layers = tf.compat.v1.get_default_graph(), peers, layers_of(model)
        self._variables = {id(one): one.value for one in model.variables}  # Within a call, `value` may be a cast.
        self._is_inside = False

    def intercepting(self) -> AbstractContextManager[None]:
        return wrapping([layer for layer in self._layers if layer.weights], "call", self._call)

    def _call(self, layer: keras.Layer, call: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        given = tf.nest.flatten((positional, named))
        tensors = [one for one in given if tf.is_tensor(one)]
        is_shareable = any(map(_has_rows, tensors)) and all(isinstance(one, tf.Tensor) for one in tensors)
        if self._is_inside or tf.compat.v1.get_default_graph() is not self._graph or not is_shareable:
            return call(*positional, **named)
        # A tape records these only for the inputs that it watches, so no other's gradient is exchanged.
        entries = {id(one): with_gradient(one, lambda own: self._peers.add_up([own])[0]) for one in tensors}
        inner = {key: tf.stop_gradient(one) for key, one in entries.items()}
        own = {id(one): self._own_rows(inner[id(one)], like=one) for one in tensors if _has_rows(one)}
        masks = [mask for one in own.values() if (mask := getattr(one, KERAS_MASK, None)) is not None]
        whole = WholeBatch(self._peers, [*own.values(), *masks], tf.shape(inner[next(iter(own))])[0])
        positional, named = tf.nest.pack_sequence_as((positional, named), [(inner | own).get(id(x), x) for x in given])

        penalties: list[tuple[Callable[[Any], None], Any]] = []
        self._is_inside = True
        with (
            wrapping(self._layers, "add_loss", lambda _, add, loss: penalties.append((add, loss))),
            sharing_writes(whole),
            whole.replacing_summaries(),
        ):
            outputs = call(*positional, **named)
        self._is_inside = False
        self.made.append((whole, self._graph.get_operations()))

        variables = [self._variables[id(one)] for one in layer.trainable_weights]
        exchange = partial(_exchanged, whole, list(entries.values()), list(inner.values()), variables)
        outputs, losses = joined(exchange, (outputs, [loss for _, loss in penalties]))
        for (add, _), loss in zip(penalties, losses, strict=True):
            add(loss)
        return outputs

    def _own_rows(self, tensor: Any, like: Any) -> Any:
        """Return this worker's rows of a tensor, with those of any mask that Keras has put on `like`."""
        rows, rank, size = tf.shape(tensor)[0], self._peers.rank, self._peers.size
        own = tensor[rows * rank // size : rows * (rank + 1) // size]
        if (mask := getattr(like, KERAS_MASK, None)) is not None:
            setattr(own, KERAS_MASK, self._own_rows(mask, None))
        return own


def _exchanged(
    whole: WholeBatch, entries: list[Any], inner: list[Any], variables: list[Any], outputs: Sequence[Any]
) -> list[Any]:
    """Return a call's outputs for all the rows, tied to its `entries` and variables by the gradients of all workers.

    The call was made on the `inner` copies of the entries. A tape must not enter it, since it would miss what `whole`
    has replaced.
    """
    with_rows = [one for one in outputs if _has_rows(one) and whole.is_own(one)]
    gathered = dict(zip(map(id, with_rows), whole.for_the_loss(with_rows) if with_rows else (), strict=True))
    common = [gathered[id(one)] if id(one) in gathered else common_value(whole, one) for one in outputs]
    if not (floats := [one for one in common if one.dtype.is_floating]):
        return common

    def gradient(*upstream: Any) -> list[Any]:
        parts = [tf.convert_to_tensor(one) / whole.peers.size for one in upstream]
        with sharing_writes(whole):
            found = tf.gradients(floats, [*inner, *variables], parts)
        return [*found[: len(inner)], *summed(whole.peers, found[len(inner) :])]

    tie = tf.custom_gradient(lambda *_: (list(map(tf.stop_gradient, floats)), gradient))
    tied = iter(tie(*entries, *map(tf.convert_to_tensor, variables)))
    return [next(tied) if one.dtype.is_floating else one for one in common]


def _has_rows(tensor: Any) -> bool:
    return bool(tensor.shape.rank) and tensor.shape[0] is None
