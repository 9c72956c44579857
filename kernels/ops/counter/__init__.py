"""A count that threads can share."""

from typing import Any

import tensorflow as tf

from opship.kernels.ops.wrappers import wrappers
from opship.kernels.resource import Resource


class Counter(Resource):
    """An int64 that starts at zero.

    Args:
        shared_name: Objects with the same name share their state. Without one, an object has its own.

    Example:
        counter = Counter()
        counter.increment(3)  # 3
    """

    def __init__(self, *, shared_name: str | None = None) -> None:
        super().__init__(wrappers(), "opship_counter", shared_name=shared_name)

    def increment(self, amount: Any = 1) -> tf.Tensor:
        """Add `amount` and return the new count. Overflow is an InvalidArgumentError."""
        return self.ops.opship_increment_counter(self.resource_handle, amount)

    def value(self) -> tf.Tensor:
        return self.ops.opship_counter_value(self.resource_handle)

    def reset(self) -> None:
        self.ops.opship_reset_counter(self.resource_handle)
