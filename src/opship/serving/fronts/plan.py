"""How many fronts a machine gets, and which of a version's workers each one feeds."""

from dataclasses import replace
from itertools import cycle, islice

from opship.serving.settings import MOST_FRONTS, ServerSettings
from opship.serving.workers.capacity import Capacity

FRONT_BYTES = 100 * 2**20
"""The memory that is set aside for each follower."""
_WORKERS_A_FRONT = 3
"""With a small model, a front and the workers that it keeps busy fill about three cores (docs/benchmarks.md)."""


def count_fronts(settings: ServerSettings, cores: int, memory: int) -> int:
    """Return how many fronts to start. A container may see many cores and yet have little memory."""
    workers = min(settings.workers or cores, cores)
    return settings.fronts or max(1, min(workers // _WORKERS_A_FRONT, memory // (10 * FRONT_BYTES), MOST_FRONTS))


def count_feeders(settings: ServerSettings, fronts: int, workers: int) -> int:
    """Return how many fronts feed a version's workers. They are the first so many."""
    return min(fronts, workers if settings.fronts else max(1, workers // _WORKERS_A_FRONT))


def share_out(capacity: Capacity, feeders: int) -> list[Capacity]:
    """Deal the workers, each with its GPU, to so many fronts."""
    gpus = list(islice(cycle(capacity.gpus), capacity.workers))
    return [
        replace(capacity, workers=len(range(front, capacity.workers, feeders)), gpus=gpus[front::feeders])
        for front in range(feeders)
    ]
