"""How much of the machine this container is given, and how many workers that makes."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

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


def plan(*, cores: int, memory: int, model_bytes: int, one_copy: bool, workers: int = 0, threads: int = 0) -> Capacity:
    """A worker for each core, as far as memory goes. With fewer workers, their ops share out the other cores."""
    fitting = (memory - _SHARED_BYTES) // (_WORKER_BYTES + _COPIES_WHILE_LOADING * model_bytes)
    workers = 1 if one_copy else workers or max(1, min(cores, fitting))
    threads = threads or max(math.ceil(cores / workers), min(cores, _THREADS_FOR_A_LONE_REQUEST))
    return Capacity(workers, threads, spare=not one_copy and fitting > workers)


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or fewer when a cgroup has a quota. os.cpu_count() sees neither."""
    cores = len(os.sched_getaffinity(0))
    for folder in _cgroup_folders(root, "cpu"):
        limit = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(limit) == 2:
            cores = min(cores, math.ceil(limit[0] / limit[1]))
    return cores


def usable_memory(root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroup_folders(root, "memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, in versions 1 and 2. A container sees its own at the top."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """Leaves out "max" and -1, which mean no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
