"""Tuning the C library's allocator for a process that trains."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBC = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Stop glibc from handing a step's tensors back to the kernel, only to fault them in again for the next step.

    That can take half of a small model's time. Other C libraries are left as they are.
    """
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
