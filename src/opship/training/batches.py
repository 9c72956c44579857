"""Spooled rows as the batches that a model trains on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import tensorflow as tf

from opship.core.formats.answers import Array
from opship.core.processes.allocator import keep_freed_memory
from opship.data import Rows, Shard, Sharding, Spool
from opship.training.model_inputs import ModelInputs
from opship.training.objective import LabelEncoder

Batch = Any
"""Features, labels and perhaps weights, in the structures that the model takes. With no label, the features alone."""


@dataclass(frozen=True)
class BatchEncoder:
    """Makes a batch of some rows. Its fields are those of `Feed`, but for `x`."""

    x: Any
    """The structure of the features, with an input's key in each place."""
    encoders: Mapping[str, LabelEncoder]
    labels: Any
    loss_ranks: Mapping[str, int]
    class_weights: Array | None

    def __call__(self, rows: Rows) -> Batch:
        x = tf.nest.map_structure(rows.x.__getitem__, self.x)
        if not self.encoders:
            return x
        labels = {prefix: encode(*rows.label(index)) for index, (prefix, encode) in enumerate(self.encoders.items())}
        batch = x, tf.nest.map_structure(labels.get, self.labels)
        if rows.weights is None and self.class_weights is None:
            return batch
        by_row = np.ones(len(rows), np.float32) if rows.weights is None else rows.weights
        if self.class_weights is not None:
            by_row = by_row * self.class_weights[rows.label(0)[0]]
        weights = {prefix: by_row.reshape(-1, *[1] * self.loss_ranks[prefix]) for prefix in labels}
        return *batch, weights[""] if "" in weights else tf.nest.map_structure(weights.get, self.labels)

    def describe(self) -> dict[str, Any]:
        """Return it as JSON, for `rebuild`."""
        return asdict(self) | {"class_weights": None if self.class_weights is None else self.class_weights.tolist()}

    @classmethod
    def rebuild(cls, described: Mapping[str, Any]) -> Self:
        encoders = {prefix: LabelEncoder(**one) for prefix, one in described["encoders"].items()}
        weights = None if described["class_weights"] is None else np.array(described["class_weights"], np.float32)
        x, labels = with_tuples(described["x"]), with_tuples(described["labels"])
        return cls(x, encoders, labels, described["loss_ranks"], weights)


def with_tuples(structure: Any) -> Any:
    """Return the structure of a batch as it was before JSON made lists of its tuples."""
    if isinstance(structure, dict):
        return {key: with_tuples(one) for key, one in structure.items()}
    return tuple(map(with_tuples, structure)) if isinstance(structure, list) else structure


@dataclass(frozen=True)
class Feed:
    """A model's training and validation rows, and how they become its batches."""

    training: Spool
    validation_rows: Spool
    inputs: ModelInputs
    encoders: Mapping[str, LabelEncoder]
    labels: Any
    """The structure of `y`, with a label's prefix in each place."""
    loss_ranks: Mapping[str, int]
    """How many dimensions a row's loss has, such as two for a mask. Keras does not spread a weight over them."""
    batch_size: int
    seed: int
    class_weights: Array | None = None
    """By the code of the lone label. The validation rows do without them, as in Keras."""
    has_test_step: bool = True
    """Keras can score the validation rows. Otherwise only the trainer's `score` does."""

    @property
    def steps(self) -> int:
        return -(-len(self.training) // self.batch_size)

    @property
    def encoder(self) -> BatchEncoder:
        keys = {key: key for key in tf.nest.flatten(self.inputs.structure)}
        x = self.inputs.structure if self.encoders else self.inputs.alone(keys)
        return BatchEncoder(x, self.encoders, self.labels, self.loss_ranks, self.class_weights)

    @property
    def sharding(self) -> Sharding:
        return Sharding.of(self.training, self.batch_size, self.seed)

    @cached_property
    def shards(self) -> dict[int, Shard]:
        return self.sharding.deal(self.training)

    def specs(self) -> Batch:
        arrays = self.encoder(self.training.first(1))
        specs: Batch = tf.nest.map_structure(
            lambda array: tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype)), arrays
        )
        return specs

    def batches(self, epoch: Callable[[], int]) -> tf.data.Dataset:
        """Return one pass over the training rows, in an order set by the seed and by `epoch()` when it begins."""

        def pieces() -> Iterator[Rows]:
            return (rows for rows, _ in self.sharding.read(self.shards, epoch()))

        return self._dataset(pieces, self.encoder, len(self.training))

    def validation(self) -> tf.data.Dataset | None:
        """Return the validation rows, if any. They are mixed once, for a loss that compares a batch's rows."""
        rows, encoder = self.validation_rows, self.encoder
        if self.class_weights is not None:
            encoder = replace(encoder, class_weights=np.ones_like(self.class_weights))
        return self._dataset(lambda: rows.shuffled([0]), encoder, len(rows)) if len(rows) else None

    def _dataset(self, pieces: Callable[[], Iterable[Rows]], encode: BatchEncoder, count: int) -> tf.data.Dataset:
        def encoded() -> Iterator[Batch]:
            for rows in pieces():
                keep_freed_memory(megabytes=32)
                yield encode(rows)

        # Python hands over thousands of rows at a time, and TensorFlow cuts them into batches.
        dataset = tf.data.Dataset.from_generator(encoded, output_signature=self.specs()).rebatch(self.batch_size)
        return dataset.apply(tf.data.experimental.assert_cardinality(-(-count // self.batch_size)))
