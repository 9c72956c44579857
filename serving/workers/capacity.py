"""How many workers and threads a machine has room for."""

import math
from dataclasses import dataclass

_WORKER_BYTES = 100 * 2**20
_SHARED_BYTES = 500 * 2**20
_COPIES_WHILE_LOADING = 3
_THREADS_FOR_A_LONE_REQUEST = 4


@dataclass(frozen=True)
class Capacity:
    workers: int
    threads: int
    """What one op of one worker may use."""
    spare: bool
    """Whether one more worker may start while all the others are stuck."""


def plan_capacity(
    *, cores: int, memory: int, model_bytes: int, one_copy: bool, workers: int = 0, threads: int = 0
) -> Capacity:
    """A worker for each core, as far as memory goes. With fewer workers, their ops share out the other cores."""
    fitting = (memory - _SHARED_BYTES) // (_WORKER_BYTES + _COPIES_WHILE_LOADING * model_bytes)
    workers = 1 if one_copy else workers or max(1, min(cores, fitting))
    threads = threads or max(math.ceil(cores / workers), min(cores, _THREADS_FOR_A_LONE_REQUEST))
    return Capacity(workers, threads, spare=not one_copy and fitting > workers)
