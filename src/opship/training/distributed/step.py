"""One training step on a share of the batch, with the result that one worker would get from all of it.

The loss is taken over every worker's predictions, so it is right for uneven shares, for masks, for any reduction, and
for a loss that compares the rows of a batch. Each worker sends the gradient back through its own rows.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from opship.core.errors import OpshipError
from opship.core.graphs.graph_defs import calls_functions, ops_run_by
from opship.data import share_of
from opship.training.batches import Batch
from opship.training.distributed.peers import Peers
from opship.training.distributed.whole_batch import UnsharedError, WholeBatch
from opship.training.distributed.writes import ASSIGNMENTS, refuse_unshared_writes, sharing_writes
from opship.training.objective import added_losses, overrides

Outcome = dict[str, Any]
"""What a step computes on its way to the optimizer: `outputs`, `penalties`, `loss` and `gradients`."""
UNSHARED_FIX = (
    "Compare rows in the loss, compute_loss or train_step, and keep reductions over the batch and random numbers "
    "out of any branch, loop or tf.function of the model's own. Or set train_workers=1."
)
_ACTIVATIONS = {"Softmax": tf.nn.softmax, "Sigmoid": tf.sigmoid}
KERAS_MASK = "_keras_mask"
_KERAS_NOTES = (KERAS_MASK, "_keras_logits")


class SharedStep:
    """A model's training step, traced to run on one worker's share of each batch."""

    def __init__(self, model: keras.Model, peers: Peers, specs: Batch) -> None:
        for method in ("make_train_function", "fit"):
            if overrides(model, method):
                raise OpshipError(
                    f"{type(model).__name__} has a {method} of its own, which cannot be shared among workers.",
                    fix="Move what it adds into train_step. Or use `command`, or set train_workers=1.",
                )
        self.model, self.peers = model, peers
        # Traced first, and by every worker, so that all have made the same variables before they trace an exchange.
        self.alone = tf.function(self._alone, autograph=False).get_concrete_function(specs)
        """Gives one worker's Outcome for a batch."""
        self.shared = tf.function(self._step, autograph=False).get_concrete_function(specs, tf.TensorSpec([], tf.int32))
        """Takes a share and the size of its batch, and gives the logs and the Outcome."""
        self._whole = tf.function(self._step_on_all_rows, input_signature=[specs], autograph=False)
        refuse_unshared_writes(self.shared.graph)

    def __call__(self, batch: Batch, rows: int) -> dict[str, Any]:
        """Train on this worker's share of a batch of `rows` rows, and return the logs."""
        is_shared = rows >= self.peers.size
        logs: dict[str, Any] = self.shared(batch, tf.constant(rows))[0] if is_shared else self._whole(batch)
        return logs

    @property
    def parts(self) -> int:
        """How many different shares of a batch the workers read."""
        return self.peers.size

    def share(self, rows: int, rank: int) -> slice:
        """Return the rows of a batch that a worker's step takes."""
        return share_of(rows, rank % self.parts, self.parts)

    def _step_on_all_rows(self, batch: Batch) -> Any:
        """Take the step of one worker, on a batch that has too few rows for each to have any."""
        if self.parts > 1:
            shares = self.peers.collect(tf.nest.flatten(batch))
            batch = tf.nest.pack_sequence_as(batch, [tf.concat(parts, 0) for parts in zip(*shares, strict=True)])
        return self.model.train_step(batch)

    def _alone(self, batch: Batch) -> Outcome:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            predictions = self.model(x, training=True)
            loss = self._loss(x, y, predictions, weights)
            scaled = self.model.optimizer.scale_loss(loss)
        return self._outcome(predictions, loss, tape.gradient(scaled, self.model.trainable_weights))

    def _step(self, batch: Batch, rows: Any) -> tuple[dict[str, Any], Outcome]:
        model, whole = self.model, WholeBatch(self.peers, tf.nest.flatten(batch), rows)
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        needs_x = overrides(model, "compute_loss") or overrides(model, "compute_metrics")
        with sharing_writes(whole):
            with whole.replacing_summaries():
                predictions = model(x, training=True)
                all_x, y, weights, predictions = joined(
                    whole.for_the_loss, (x if needs_x else None, y, weights, predictions)
                )
                x = all_x if needs_x else x
                loss = common_value(whole, self._loss(x, y, predictions, weights))
            part = model.optimizer.scale_loss(loss) / self.peers.size
            gradients = summed(self.peers, tf.gradients(part, [weight.value for weight in model.trainable_weights]))
        refuse_own_assignments(whole, model, whole.graph.get_operations())
        outcome = self._outcome(predictions, loss, gradients)
        if found := [pair for pair in zip(gradients, model.trainable_weights, strict=True) if pair[0] is not None]:
            model.optimizer.apply_gradients(found)
        next(metric for metric in model.metrics if metric.name == "loss").update_state(loss, sample_weight=rows)
        return model.compute_metrics(x, y, predictions, weights), outcome

    def _loss(self, *arguments: Any) -> Any:
        takes_training = "training" in inspect.signature(self.model.compute_loss).parameters
        return self.model.compute_loss(*arguments, **({"training": True} if takes_training else {}))

    def _outcome(self, predictions: Any, loss: Any, gradients: Sequence[Any]) -> Outcome:
        # Each penalty by itself, since a small one would vanish in the loss. A regularizer of weights needs no check.
        penalties = [one for one in added_losses(self.model) if one.shape.rank == 0]
        return {"outputs": predictions, "penalties": penalties, "loss": loss, "gradients": list(gradients)}


def summed(peers: Peers, gradients: Sequence[Any]) -> list[Any]:
    """Return each gradient's sum over the workers. An embedding's stays a list of rows."""
    sparse = [one for one in gradients if isinstance(one, tf.IndexedSlices)]
    dense = iter(peers.add_up([one for one in gradients if isinstance(one, tf.Tensor)]))
    shares = peers.collect([part for one in sparse for part in (one.values, one.indices)]) if sparse else []
    rows = (tf.concat(parts, 0) for parts in zip(*shares, strict=True))

    def total(one: Any) -> Any:
        if isinstance(one, tf.IndexedSlices):
            return tf.IndexedSlices(next(rows), next(rows), one.dense_shape)
        return None if one is None else next(dense)

    return list(map(total, gradients))


def joined(exchange: Callable[[list[Any]], Sequence[Any]], parts: Any) -> Any:
    """Return the tensors of `parts` with every worker's rows, and with all that Keras's losses look for on them."""
    sent: list[Any] = []

    def send(tensor: Any) -> Callable[[Sequence[Any]], Any]:
        # A cross-entropy takes the logits behind an activation, without which a saturated row has no gradient.
        activation = _ACTIVATIONS.get(tensor.op.type)
        source = tensor.op.inputs[0] if activation else tensor
        notes = {name: note for name in _KERAS_NOTES if (note := getattr(tensor, name, None)) is not None}
        places: dict[str, int] = {}
        for name, one in {"": source, **notes}.items():
            places[name] = places[""] if name and one is source else len(sent)
            sent.extend([one] if places[name] == len(sent) else [])

        def rebuild(received: Sequence[Any]) -> Any:
            joined = activation(received[places[""]]) if activation else received[places[""]]
            for name in notes:
                setattr(joined, name, received[places[name]])
            return joined

        return rebuild

    rebuilds = [(one, send(one) if tf.is_symbolic_tensor(one) else None) for one in tf.nest.flatten(parts)]
    received = exchange(sent)
    return tf.nest.pack_sequence_as(parts, [rebuild(received) if rebuild else one for one, rebuild in rebuilds])


def common_value(whole: WholeBatch, tensor: Any) -> Any:
    """Return the whole batch's value of a loss, or of a part of one."""
    try:
        return whole.value(tensor)
    except UnsharedError as error:
        raise OpshipError(
            f"The loss takes a summary of the batch from the op {error}, which would differ between the workers.",
            fix=UNSHARED_FIX,
        ) from error


def refuse_own_assignments(whole: WholeBatch, model: keras.Model, ops: Sequence[Any]) -> None:
    """Refuse a model in which one of these ops sets a variable from this worker's rows alone."""
    outer = {inner.op: id(handle) for handle, inner in whole.graph.captures}
    paths = {id(variable.value.handle): variable.path for variable in model.variables}
    graph = None
    for op in ops:
        types = {op.type}
        if op.op_def.is_stateful and calls_functions(op.node_def):
            types = ops_run_by(graph := graph or whole.graph.as_graph_def(), [op.node_def])
        if any(name.startswith(ASSIGNMENTS) for name in types) and any(map(whole.is_own, op.inputs)):
            name = paths.get(outer.get(op.inputs[0].op, 0), "a variable")
            raise OpshipError(
                f"The model sets {name} from its own rows, in {op.name}, so it would differ between the workers.",
                fix=f"Keep a count in a resource, such as ops.Counter. {UNSHARED_FIX}",
            )
