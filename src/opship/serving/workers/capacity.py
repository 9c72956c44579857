"""How many workers and threads a machine has room for."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

log = logging.getLogger(__name__)

_WORKER_BYTES = 100 * 2**20
_SHARED_BYTES = 500 * 2**20
_COPIES_WHILE_LOADING = 3
_THREADS_FOR_A_LONE_REQUEST = 4
_MOST_USUAL_SLOTS = 64


@dataclass(frozen=True)
class Capacity:
    workers: int
    threads: int
    """What one op of one worker may use."""
    spare: bool
    """Whether one more worker may start while all the others are stuck."""
    gpus: Sequence[str] = ()
    slots: int = 1
    """The calls that one worker runs at once."""


def plan_capacity(
    *,
    cores: int,
    memory: int,
    model_bytes: int,
    one_copy: bool,
    mapped_bytes: int = 0,
    slots: int = 1,
    workers: int = 0,
    threads: int = 0,
    gpus: Sequence[str] = (),
) -> Capacity:
    """Plan a worker for each GPU or else each core, as far as memory goes. Their ops share out any other cores.

    Each worker loads the `model_bytes`, and all share one copy of the `mapped_bytes`.
    """
    fitting = (memory - _SHARED_BYTES - mapped_bytes) // (_WORKER_BYTES + _COPIES_WHILE_LOADING * model_bytes)
    workers = 1 if one_copy else workers or max(1, min(len(gpus) or cores, fitting))
    threads = threads or max(math.ceil(cores / workers), min(cores, _THREADS_FOR_A_LONE_REQUEST))
    return Capacity(workers, threads, spare=not one_copy and fitting > workers, gpus=gpus, slots=slots)


def usual_slots(cores: int, *, merging: bool) -> int:
    """Return how many calls a lone worker runs at once: as many as TF Serving has threads, or threads for batches."""
    return min(max(2, cores) if merging else 4 * cores, _MOST_USUAL_SLOTS)


def usable_gpus(visible: Sequence[str], accelerator: str, *, has_cuda: bool) -> Sequence[str]:
    """Return the GPUs to run on: all, if CUDA's packages are installed or an accelerator was promised."""
    if accelerator and not visible:
        log.error("This replica should have a %s, and has no GPU. It will use its CPU.", accelerator)
    elif visible and not (accelerator or has_cuda):
        log.warning("The GPU stays idle, since CUDA is not installed. Make the image with `opship images build --gpu`.")
        return []
    return visible
