"""For a layer that keeps totals over its batches, of which each of several workers sees only a share."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

adding_up: ContextVar[Callable[[Sequence[Any]], Sequence[Any]]] = ContextVar("adding_up", default=list)
"""Training sets it while it traces a step that workers share."""


def over_the_whole_batch(*sums: Any) -> Sequence[Any]:
    """From sums over this worker's rows to those over every worker's."""
    return adding_up.get()(sums)
