"""Spooled rows as the batches that a model trains on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from opship.allocator import keep_freed_memory
from opship.answers import Array, numpy_dtype
from opship.training.data.spool import Rows, Spool
from opship.training.objective import Encode

_VALIDATION_ROWS = 1024
_VALIDATION_BYTES = 1 << 25


@dataclass(frozen=True)
class Feed:
    training: Spool
    held_out: Spool
    dtype: str
    encode: Encode
    batch_size: int
    seed: int

    @property
    def steps(self) -> int:
        return -(-len(self.training) // self.batch_size)

    def specs(self) -> tuple[tf.TensorSpec, ...]:
        """Of a batch's features and labels."""
        arrays = self._arrays(next(self.training.in_order(1)))
        return tuple(tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype)) for array in arrays)

    def batches(self, epoch: Callable[[], int]) -> tf.data.Dataset:
        """One pass over the training rows, in an order that depends on the seed and on `epoch()` when it begins."""

        def pieces() -> Iterator[tuple[Array, Array]]:
            for rows in self.training.shuffled([self.seed, epoch()]):
                keep_freed_memory(megabytes=32)
                yield self._arrays(rows)

        # Python hands over thousands of rows at a time, and TensorFlow cuts them into batches.
        dataset = tf.data.Dataset.from_generator(pieces, output_signature=self.specs()).rebatch(self.batch_size)
        return dataset.apply(tf.data.experimental.assert_cardinality(self.steps))

    def validation(self) -> tf.data.Dataset | None:
        """A fixed sample of the held-out rows, small enough that the training curves cost next to nothing."""
        if not len(self.held_out):
            return None
        x, y = self._arrays(sample(self.held_out, _VALIDATION_ROWS))
        return tf.data.Dataset.from_tensor_slices((x, y)).batch(max(self.batch_size, 128))

    def _arrays(self, rows: Rows) -> tuple[Array, Array]:
        return features_of(rows, self.dtype), self.encode(rows)


def features_of(rows: Rows, dtype: str) -> Array:
    return np.ascontiguousarray(rows.x, numpy_dtype(dtype))


def sample(spool: Spool, count: int) -> Rows:
    """Up to `count` rows from all over the spool, and fewer if they are large."""
    pieces: list[Rows] = []
    for rows in spool.shuffled([0]):
        pieces.append(rows)
        if sum(len(piece.x) for piece in pieces) >= count or len(pieces) * rows.x.nbytes >= _VALIDATION_BYTES:
            break
    return Rows(*(np.concatenate(parts)[:count] for parts in zip(*pieces, strict=True)))
