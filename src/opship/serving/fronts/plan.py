"""How many fronts a machine gets, and which of a version's workers each one feeds."""

from dataclasses import replace
from itertools import cycle, islice

from opship.serving.request_log import MOST_WAITING_BYTES
from opship.serving.settings import MOST_FRONTS, ServerSettings
from opship.serving.workers.capacity import Capacity

_FRONT_BYTES = 100 * 2**20
_PLACES_FOR_BODIES = 3
"""They arrive by HTTP, arrive by gRPC, and wait for a worker."""
_WORKERS_A_FRONT = 3
"""With a small model, a front and the workers that it keeps busy fill about three cores (docs/benchmarks.md)."""


def count_fronts(settings: ServerSettings, cores: int, memory: int) -> int:
    """Return how many fronts to start. They get a tenth of the memory, of which a container may have little."""
    most = min(min(settings.workers or cores, cores) // _WORKERS_A_FRONT, MOST_FRONTS)
    fitting = (n for n in range(1, most + 1) if _FRONT_BYTES + followers_bytes(settings, n) <= memory // 10)
    return settings.fronts or max(fitting, default=1)


def followers_bytes(settings: ServerSettings, fronts: int) -> int:
    """Return the memory that so many fronts may take beyond that of one. Each must have room for large bodies."""
    bodies = max(0, fronts * replace(settings, share=1 / fronts).max_held_bytes - settings.max_held_bytes)
    each = _FRONT_BYTES + (MOST_WAITING_BYTES if settings.log_folder else 0)
    return (fronts - 1) * each + _PLACES_FOR_BODIES * bodies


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
