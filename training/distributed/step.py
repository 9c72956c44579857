"""One training step on a share of the batch, with the result that one worker would get from all of it.

The loss is taken over every worker's predictions, so it is right for uneven shares, for masks, for any reduction, and
for a loss that compares the rows of a batch. Each worker sends the gradient back through its own rows.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from opship.errors import OpshipError
from opship.training.batches import Batch
from opship.training.distributed.peers import Peers
from opship.training.distributed.writes import refuse_unshared_writes, sharing_writes
from opship.training.state import variables_of

_ASSIGNMENTS = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "ResourceScatter")


def share_of(rows: int, rank: int, size: int) -> slice:
    """A batch with too few rows to share is taken whole by each worker."""
    return slice(rows * rank // size, rows * (rank + 1) // size) if rows >= size else slice(0, rows)


class SharedStep:
    def __init__(self, model: keras.Model, peers: Peers, specs: Batch) -> None:
        if type(model).train_step is not keras.Model.train_step:
            raise OpshipError(
                f"{type(model).__name__} has a train_step of its own, which cannot be shared among workers.",
                fix="Move what it adds into compute_loss or add_loss. Or use `command`, or set train_workers=1.",
            )
        self._model, self._peers = model, peers
        self._shared = tf.function(self._step, autograph=False).get_concrete_function(specs)
        self._whole = tf.function(model.train_step, input_signature=[specs], autograph=False)
        refuse_unshared_writes(self._shared.graph)

    def __call__(self, batch: Batch, rows: int) -> dict[str, Any]:
        """`rows` counts the whole batch."""
        logs: dict[str, Any] = (self._shared if rows >= self._peers.size else self._whole)(batch)
        return logs

    def _step(self, batch: Batch) -> dict[str, Any]:
        model = self._model
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        with sharing_writes(self._peers, tf.nest.flatten(batch)):
            with tf.GradientTape() as tape:
                predictions = model(x, training=True)
                statistics = self._assigned_variables()
                own_rows = tf.shape(tf.nest.flatten(y)[0])[0]
                needs_x = type(model).compute_loss is not keras.Model.compute_loss
                all_x, y, weights, predictions = self._whole_batch((x if needs_x else None, y, weights, predictions))
                rows = tf.shape(tf.nest.flatten(y)[0])[0]
                loss = model.compute_loss(all_x if needs_x else x, y, predictions, weights)
                # Penalties come from this worker alone, and count by its share of the rows.
                penalties = tf.add_n(
                    [tf.zeros_like(loss), *(tf.cast(tf.reduce_sum(one), loss.dtype) for one in model.losses)]
                )
                scaled = model.optimizer.scale_loss(loss - (1 - tf.cast(own_rows / rows, loss.dtype)) * penalties)
            gradients = tape.gradient(scaled, model.trainable_weights)
        found = [
            (one, weight) for one, weight in zip(gradients, model.trainable_weights, strict=True) if one is not None
        ]
        # Moving averages, such as those of BatchNormalization, become the mean of the workers'.
        sums = self._summed([*(one for one, _ in found), *(one / self._peers.size for one in statistics)])
        for variable, mean in zip(statistics, sums[len(found) :], strict=True):
            variable.assign(mean)
        if found:
            model.optimizer.apply(sums[: len(found)], [weight for _, weight in found])
        next(metric for metric in model.metrics if metric.name == "loss").update_state(loss, sample_weight=rows)
        logs: dict[str, Any] = model.compute_metrics(all_x if needs_x else x, y, predictions, weights)
        return logs

    def _whole_batch(self, parts: Any) -> Any:
        flat = tf.nest.flatten(parts)
        masks = [getattr(tensor, "_keras_mask", None) for tensor in flat]
        given = [tensor for tensor in (*flat, *masks) if tensor is not None]
        joined = (tf.concat(shares, 0) for shares in zip(*self._peers.collect(given), strict=True))
        whole = [None if tensor is None else next(joined) for tensor in flat]
        for tensor, mask in zip(whole, masks, strict=True):
            if mask is not None:
                setattr(tensor, "_keras_mask", next(joined))  # noqa: B010
        return tf.nest.pack_sequence_as(parts, whole)

    def _summed(self, tensors: Sequence[Any]) -> list[Any]:
        """An embedding's gradient stays a list of rows."""
        sparse = [one for one in tensors if isinstance(one, tf.IndexedSlices)]
        dense = iter(self._peers.add_up([one for one in tensors if not isinstance(one, tf.IndexedSlices)]))
        shares = self._peers.collect([part for one in sparse for part in (one.values, one.indices)]) if sparse else []
        rows = (tf.concat(parts, 0) for parts in zip(*shares, strict=True))
        return [
            tf.IndexedSlices(next(rows), next(rows), one.dense_shape)
            if isinstance(one, tf.IndexedSlices)
            else next(dense)
            for one in tensors
        ]

    def _assigned_variables(self) -> list[Any]:
        """Those that the call just traced sets. The state of a random generator moves alike on every worker."""
        graph = tf.compat.v1.get_default_graph()
        inner = {id(outer): placeholder for outer, placeholder in graph.captures}
        assigned = []
        for variable in variables_of(self._model):
            users = [op.type for op in inner[id(variable.handle)].consumers()] if id(variable.handle) in inner else []
            writes = {name for name in users if name.startswith(_ASSIGNMENTS)}
            if not writes or "seed_generator_state" in variable.name:
                continue
            if writes != {"AssignVariableOp"} or not variable.dtype.is_floating:
                raise OpshipError(
                    f"The model changes {variable.name} with {min(writes)}, which would differ between the workers.",
                    fix="Keep the total in a resource, such as ops.Counter, or set train_workers=1.",
                )
            assigned.append(variable)
        return assigned
