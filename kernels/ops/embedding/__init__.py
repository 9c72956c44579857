"""An embedding table with no fixed vocabulary."""

import operator
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from opship.core.loaders.stored_tables import ASSET_CHILD, ASSET_FILE, store_table
from opship.core.loaders.tensorflow_private import is_saving_a_model
from opship.kernels.ops.wrappers import without_gradient, wrappers
from opship.kernels.resource import Resource

_FOR_TRAINING = {"slots": tf.float32, "last_used": tf.int64, "counts": tf.int64, "clocks": tf.int64}


class EmbeddingTable(Resource):
    """A table that maps any int64 key to a row of float32, and grows as keys arrive.

    Args:
        dim: The length of a row.
        seed: With the key, it alone decides a new key's first row.
        min_count: How often `lookup(insert=True)` must meet a key before it gets a row.
        max_size: The most keys that it keeps. Beyond that, those that were least recently inserted or assigned go.
        shared_name: Objects with the same name share their state. Without one, an object has its own.

    Raises:
        ValueError: `dim`, `min_count` or `max_size` is below 1.

    Example:
        table = EmbeddingTable(2)
        table.assign([7], [[0.5, 1.5]])
        table.lookup([7, 8])  # [[0.5, 1.5], [0.0, 0.0]]
    """

    is_large = True

    def __init__(
        self,
        dim: int,
        *,
        seed: int = 0,
        min_count: int = 1,
        max_size: int | None = None,
        shared_name: str | None = None,
    ) -> None:
        for name, number in (("dim", dim), ("min_count", min_count), ("max_size", max_size)):
            if number is not None and not 1 <= operator.index(number) < 2**63:
                raise ValueError(f"An embedding table's {name} must be at least 1 and fit an int64, found {number}.")
        self.dim, self.seed, self.min_count, self.max_size = dim, seed, min_count, max_size
        attributes = {"dim": dim, "seed": seed, "min_count": min_count, "max_size": max_size or 0}
        super().__init__(wrappers(), "opship_embedding_table", shared_name=shared_name, **attributes)
        self._asset = tf.saved_model.Asset(Path(__file__).with_name(ASSET_FILE))
        self._stored: dict[str, tf.Tensor] | None = None

    def lookup(self, keys: Any, insert: bool = False) -> tf.Tensor:
        """Return the rows of `keys`, of any shape. An unknown key gives zeros, unless `insert` gives it a row."""
        keys = _as_keys(keys)
        inserted = self.ops.opship_insert_embeddings(self.resource_handle, keys) if insert else None
        with tf.control_dependencies([inserted] if inserted else []):
            values = self.ops.opship_look_up_embeddings(self.resource_handle, keys)
        values.set_shape(keys.shape.concatenate([self.dim]))
        return without_gradient(values)

    def assign(self, keys: Any, values: Any) -> None:
        """Store a row for each key. The last of a repeated key wins."""
        self.ops.opship_assign_embeddings(self.resource_handle, _as_keys(keys), values)

    def remove(self, keys: Any) -> None:
        """Forget these keys, if it has them."""
        self.ops.opship_remove_embeddings(self.resource_handle, _as_keys(keys))

    def size(self) -> tf.Tensor:
        """Return how many keys have a row."""
        return self.ops.opship_count_embeddings(self.resource_handle)

    def locate(self, saved_model: str | os.PathLike[str]) -> None:
        """Name the SavedModel or bundle whose variables are read as a checkpoint. A large table is in its assets."""
        asset = Path(saved_model).absolute() / "assets" / ASSET_FILE
        if self._has_files:
            self.ops.opship_locate_embeddings(self.resource_handle, os.fsencode(asset))

    @contextmanager
    def stored_in(self, saved_model: str | os.PathLike[str]) -> Iterator[None]:
        """Write the table as assets of the SavedModel that the block saves, which then leaves it out of its variables.

        Only what changed is new, if the table was restored from such a model. The block must do nothing but save.
        """
        self._stored = store_table(self.ops, self.resource_handle, Path(saved_model)) if self._has_files else None
        try:
            yield
        finally:
            self._stored = None

    def _trackable_children(self, save_type: str = "checkpoint", **options: Any) -> dict[str, Any]:
        children: dict[str, Any] = super()._trackable_children(save_type, **options)
        return children | {ASSET_CHILD: self._asset} if save_type == "savedmodel" and self._has_files else children

    def _initialize(self) -> None:
        if self._has_files:
            self.ops.opship_locate_embeddings(self.resource_handle, self._asset)

    @property
    def _has_files(self) -> bool:
        """Whether the library stores tables. That of an older bundle, which this process may have loaded, cannot."""
        return hasattr(self.ops, "opship_locate_embeddings")

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        if self._stored and not is_saving_a_model():
            return self._stored
        state = self.export_state()
        # A SavedModel's files get all of it, for a warm start. The graph that loads them reads only what it serves.
        return {name: state[name] for name in state if name not in _FOR_TRAINING or not is_saving_a_model()}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, tf.Tensor]) -> tf.Operation | None:
        empty = {name: tf.zeros([0], dtype) for name, dtype in _FOR_TRAINING.items()}
        return super()._restore_from_tensors({**empty, **restored_tensors})


def _as_keys(keys: Any) -> tf.Tensor:
    keys = tf.convert_to_tensor(keys, dtype_hint=tf.int64)
    if not keys.dtype.is_integer:
        raise TypeError(
            f"An embedding's ids must be integers, found {keys.dtype.name}. "
            'Floats round large ids: take them with keras.Input(..., dtype="int64").'
        )
    return tf.cast(keys, tf.int64)
