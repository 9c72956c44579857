"""The two ends of a shared training.

The chief prepares the rows, validates and saves. Each worker reads its own share of every batch, so the chief tells the
others only which epoch to run, and from which step.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from opship.core import storage
from opship.core.processes.allocator import keep_freed_memory
from opship.data import Column, Shard, Sharding
from opship.training.batches import Batch, BatchEncoder, with_tuples
from opship.training.distributed.common_state import share_state, state_of_the_chief
from opship.training.distributed.handover import Handover, remove_shards
from opship.training.distributed.own_step import shared_step
from opship.training.distributed.peers import Peers
from opship.training.distributed.rehearsal import rehearse_as_chief, rehearse_as_follower
from opship.training.distributed.step import SharedStep
from opship.training.distributed.writes import changes_state
from opship.training.job import TrainingJob
from opship.training.loop import FitRun, run_epoch
from opship.training.model_builder import BuiltModel, build_optimizers
from opship.training.objective import overrides
from opship.training.spec import LabelSpec, Spec
from opship.training.trainer import Trainer


class Team(NamedTuple):
    """What connects a worker with the others."""

    peers: Peers
    handover: Handover


@dataclass(frozen=True)
class _Shares:
    """This worker's share of every batch, and the step that takes it."""

    step: SharedStep
    sharding: Sharding
    shards: Mapping[int, Shard]
    encode: BatchEncoder

    def read(self, epoch: int, done: int = 0) -> Iterator[tuple[Batch, int]]:
        """Yield each share of an epoch but the first `done`, with the size of its whole batch."""
        rank, parts = self.step.peers.rank, self.step.parts
        pieces = self.sharding.read(self.shards, epoch, rank % parts, parts)
        encoded = ((self.encode(rows), counts) for rows, counts in pieces)
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, encoded, None)
            while piece := coming.result():
                coming, (batches, counts) = pool.submit(next, encoded, None), piece
                size = len(tf.nest.flatten(batches)[0]) // len(counts)
                for at in range(done, len(counts)):
                    yield tf.nest.map_structure(itemgetter(slice(at * size, (at + 1) * size)), batches), counts[at]
                done = max(done - len(counts), 0)

    def train(self, epoch: int, done: int) -> Iterator[dict[str, Any]]:
        """Take the rest of an epoch's steps, and yield the logs of each."""
        for share, rows in self.read(epoch, done):
            keep_freed_memory(megabytes=32)
            yield self.step(share, rows)


def fit_together(
    run: FitRun, built: BuiltModel, columns: Mapping[str, Any], team: Team, scratch: Path, *, is_warm_start: bool
) -> None:
    """Train for the remaining epochs as the chief, after a trial step with the other workers."""
    (peers, handover), feed, specs = team, built.feed, built.feed.specs()
    plan = {"spec": _describe_spec(built.spec, columns), "batch": _describe_batch(specs)}
    peers.send_to_all(plan | {"sharding": feed.sharding, "encoder": feed.encoder.describe()})
    if is_warm_start:
        share_state(run.model, peers, scratch / "state")
    step = shared_step(run.model, peers, specs)
    wanted = {at for rank in range(1, peers.size) for at in feed.sharding.read_by(rank % step.parts, step.parts)}
    peers.send_to_all({"digests": handover.leave({at: feed.shards[at] for at in sorted(wanted)})})
    peers.wait_for_all()
    if storage.is_remote(handover.location):  # Every worker has its own copy now.
        remove_shards(handover.location)
    rehearse_as_chief(step, next(iter(feed.batches(lambda: 0))), scratch / "state")
    # The chief alone runs the callbacks, and the model on the validation rows.
    moves_alone = bool(run.callbacks.given) or (
        run.validation is not None and _validation_moves_state(run.model, specs)
    )
    shares = _Shares(step, feed.sharding, feed.shards, feed.encoder)

    def steps() -> Iterator[dict[str, Any]]:
        peers.send_to_all({"epoch": len(run.finished), "done": run.step, "state": moves_alone})
        if moves_alone:
            with state_of_the_chief(step, scratch / "state"):
                pass
        yield from shares.train(len(run.finished), run.step)

    while not run.is_over:
        run_epoch(run, steps())
    if run.model.optimizer:
        run.model.optimizer.finalize_variable_values(run.model.trainable_weights)


def dismiss(peers: Peers) -> None:
    """Let the other workers go. Save the model first: to TensorFlow, a worker that has gone is a failure of all."""
    peers.send_to_all({})


def _validation_moves_state(model: keras.Model, specs: Batch) -> bool:
    if overrides(model, "test_step") or overrides(model, "compute_loss"):
        return True
    answer = tf.function(lambda x: model(x, training=False), autograph=False)
    return changes_state(answer.get_concrete_function(_x_of(specs)).graph)


def _x_of(batch: Batch) -> Any:
    return keras.utils.unpack_x_y_sample_weight(batch)[0]


def follow(job: TrainingJob, trainer: Trainer, ops: Any, team: Team, scratch: Path) -> None:
    """Build the model as the chief did, fetch this worker's rows, and run each epoch that the chief begins."""
    peers, handover = team
    plan, _ = peers.receive()
    assert trainer.build_model
    keras.utils.set_random_seed(job.seed)
    model = trainer.build_model(ops, _rebuild_spec(plan["spec"]), job.params)
    specs = _rebuild_batch(plan["batch"])
    if not model.built:
        tf.function(lambda x: model(x, training=False), autograph=False).get_concrete_function(_x_of(specs))
    build_optimizers(model, specs)
    if job.warm_start_bundle:
        share_state(model, peers, scratch / "state")
    step = shared_step(model, peers, specs)
    sharding = Sharding(*plan["sharding"])
    shards = handover.fetch(sharding.read_by(peers.rank % step.parts, step.parts), peers.receive()[0]["digests"])
    peers.wait_for_all()
    shares = _Shares(step, sharding, shards, BatchEncoder.rebuild(plan["encoder"]))
    rehearse_as_follower(step, *next(shares.read(0)), scratch / "state")
    while order := peers.receive()[0]:
        if order["state"]:
            with state_of_the_chief(step, scratch / "state"):
                pass
        for _ in shares.train(order["epoch"], order["done"]):
            pass


def _describe_spec(spec: Spec, columns: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: getattr(spec, name) for name in ("shape", "dtype", "classes", "outputs", "features", "batch_size")}
    plain["rows"] = spec.rows
    return plain | {"labels": {name: asdict(label) for name, label in spec.labels.items()}, "columns": columns}


def _rebuild_spec(described: dict[str, Any]) -> Spec:
    def with_shape(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"shape": tuple(fields["shape"])}

    columns = {
        name: Column(**with_shape(one | {"_words": partial(list, one["_words"])}))
        for name, one in described.pop("columns").items()
    }
    labels = {name: LabelSpec(**with_shape(one)) for name, one in described.pop("labels").items()}
    rows = described.pop("rows")
    return Spec(**with_shape(described), labels=labels, describe_columns=lambda: columns, count_rows=lambda: rows)


def _describe_batch(specs: Batch) -> Any:
    return tf.nest.map_structure(lambda spec: f"{spec.dtype.name} {' '.join(map(str, spec.shape[1:]))}", specs)


def _rebuild_batch(described: Any) -> Any:
    def spec(text: str) -> tf.TensorSpec:
        dtype, *sizes = text.split()
        return tf.TensorSpec([None, *map(int, sizes)], dtype)

    return tf.nest.map_structure(spec, with_tuples(described))
