"""Shared memory that large bodies are read into from their sockets, and that workers parse in place."""

import mmap
import os
from typing import Self

TRAY_BYTES = 2 * 2**20
TRAYS = 16


class Tray:
    """Holds one body. It is free again as soon as nothing refers to it, however its request ended."""

    def __init__(self, number: int, free: list[int]) -> None:
        self.number = number
        self._free = free

    def __del__(self) -> None:
        self._free.append(self.number)


class Trays:
    """One set for the server. Only the front can write, so a wild kernel cannot alter another worker's request."""

    def __init__(self, descriptor: int, access: int = mmap.ACCESS_READ) -> None:
        self.descriptor = descriptor
        self._maps = [mmap.mmap(descriptor, TRAY_BYTES, access=access, offset=n * TRAY_BYTES) for n in range(TRAYS)]
        self._free = list(range(TRAYS))

    @classmethod
    def create(cls) -> Self:
        descriptor = os.memfd_create("opship-trays")
        os.ftruncate(descriptor, TRAYS * TRAY_BYTES)
        return cls(descriptor, mmap.ACCESS_WRITE)

    def take(self) -> Tray | None:
        """The one that was freed last, so that pages are touched only when the load needs them."""
        return Tray(self._free.pop(), self._free) if self._free else None

    def view(self, number: int, size: int) -> memoryview:
        return memoryview(self._maps[number])[:size]
