"""The Keras layer that trains an EmbeddingTable."""

from typing import Any

import keras
import tensorflow as tf

from opship.kernels.layer import OpLayer
from opship.kernels.ops.embedding import EmbeddingTable

_OPTIMIZERS = ("sgd", "adagrad", "adam")


@keras.saving.register_keras_serializable("Opship")
class DynamicEmbedding(OpLayer):
    """An embedding for integer or string ids with no fixed vocabulary. Its rows are in `table`.

    Called with `training=True`, it gives new ids a row, and taking the gradient trains the rows that were used.
    Otherwise an unknown id gives zeros, and nothing changes.

    Args:
        dim: The length of a row.
        optimizer: `sgd`, `adagrad` or `adam`, with Keras's defaults. The model's optimizer does not reach the rows.
        learning_rate: That optimizer's. Only a layer that is never trained can do without it.
        seed: With the id, it alone decides a new id's first row.
        min_count: How often training must meet an id before it gets a row.
        max_size: The most ids that it keeps. Beyond that, those that training met longest ago go.
        shared_name: Layers with the same name share their state. Without one, a layer has its own.

    Raises:
        ValueError: The optimizer is unknown, or the layer would compute in float16, whose scaled loss it cannot see.
            Also when it is called for training and has no `learning_rate`.

    Example:
        users = keras.Input((), dtype="string")
        vectors = DynamicEmbedding(32, learning_rate=0.05, min_count=2)(users)
    """

    def __init__(
        self,
        dim: int,
        optimizer: str = "adagrad",
        learning_rate: float | None = None,
        *,
        seed: int = 0,
        min_count: int = 1,
        max_size: int | None = None,
        shared_name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.optimizer = str(optimizer).lower()
        self.learning_rate = None if learning_rate is None else float(learning_rate)
        if self.optimizer not in _OPTIMIZERS:
            raise ValueError(f"optimizer should be one of {', '.join(_OPTIMIZERS)}, and is {optimizer!r}.")
        if self.compute_dtype == "float16":
            raise ValueError("DynamicEmbedding cannot undo the loss scaling of float16. Use mixed_bfloat16.")
        self.table = EmbeddingTable(dim, seed=seed, min_count=min_count, max_size=max_size, shared_name=shared_name)
        # A gradient is computed only on the way to a variable. This one stays zero.
        self.anchor = self.add_weight((), "zeros", name="anchor", autocast=False)
        self.built = True

    @staticmethod
    def keys(ids: Any) -> tf.Tensor:
        """Return the table's keys for these ids: an integer itself, or 63 bits of a string's fingerprint."""
        ids = tf.convert_to_tensor(ids, dtype_hint=tf.int64)
        return tf.strings.to_hash_bucket_fast(ids, 2**63 - 1) if ids.dtype == tf.string else ids

    def call(self, inputs: Any, training: bool = False) -> Any:
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_flat_values(self.call(inputs.flat_values, training))
        keys = self.keys(inputs)
        if not (training and self.trainable):
            return tf.cast(self.table.lookup(keys), self.compute_dtype)
        if self.learning_rate is None:
            raise ValueError(
                f"The DynamicEmbedding {self.name!r} has no learning_rate, and the model's optimizer does not reach "
                f'its rows. Give it one, as in DynamicEmbedding({self.table.dim}, "{self.optimizer}", 0.05), '
                "or set trainable=False."
            )

        def look_up(anchor: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: Any) -> tf.Tensor:
                applied = self.table.ops.opship_apply_embedding_gradients(
                    self.table.resource_handle,
                    tf.cast(keys, tf.int64),
                    tf.convert_to_tensor(upstream),
                    self.learning_rate,
                    optimizer=self.optimizer,
                )
                # This zero is no constant. Inside a loop, Grappler can fold one away with the op that it waits for.
                with tf.control_dependencies([applied] if applied else []):
                    return tf.cast(tf.minimum(self.table.size(), 0), anchor.dtype)

            return self.table.lookup(keys, insert=True), gradient

        return tf.cast(tf.custom_gradient(look_up)(tf.convert_to_tensor(self.anchor)), self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return *input_shape, self.table.dim

    def get_config(self) -> dict[str, Any]:
        table = {name: getattr(self.table, name) for name in ("dim", "seed", "min_count", "max_size", "shared_name")}
        return {**super().get_config(), **table, "optimizer": self.optimizer, "learning_rate": self.learning_rate}
