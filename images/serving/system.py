"""Settings of a Linux process that Python has no function for."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def die_with_parent(parent: int) -> None:
    """Have the kernel kill this process when `parent` ends, which works even while a user's op hangs."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def reuse_freed_memory() -> None:
    """By default glibc hands large buffers back at once, and each request pays the page faults for them again."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
    libc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
