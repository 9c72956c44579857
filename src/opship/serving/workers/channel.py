"""How the front and a worker talk: small messages on a socket, and bodies in shared memory."""

import marshal
import math
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, Literal

_LENGTH = struct.Struct("Q")
_NOTE_BYTES = 256
_KEPT_BYTES = 2**20
DECODING = "decoding a request"

Warmup = Literal["skip", "try", "require"]
Submitted = tuple[bytes, str, str, bytes]
"""A request's body, the name of its decoder, the signature name in its URL, and its Accept header."""


@dataclass(frozen=True)
class Assignment:
    """A worker's first message."""

    model_name: str
    path: str
    digest: str
    """The bundle's digest, which is empty for a plain SavedModel."""
    threads: int
    max_body_bytes: int
    slots: int = 1
    tags: tuple[str, ...] = ()
    trial: bool = False
    """Whether to check the signatures that are random or change state, in a process that is then thrown away."""
    gpu: str = ""
    """The device, as CUDA_VISIBLE_DEVICES names it, or empty for the CPU."""
    warmup: Warmup = "try"
    warmup_rounds: int = 1
    tensor_content: bool = False
    any_shape: bool = False
    """Whether a plain SavedModel is fed inputs of any shape, as in TF Serving."""
    batching: bool = False
    """Whether its user vouches, with --enable_batching, that a plain SavedModel's requests may be merged."""
    request_keys: tuple[str, ...] = ()
    stamps: dict[str, int] | None = None
    """Those of the files that the front has checked."""


def pack(message: Any) -> bytes:
    content = marshal.dumps(message, 2)  # Later versions look for shared objects, which takes longer than copying.
    return _LENGTH.pack(len(content)) + content


def read_messages(stream: IO[bytes]) -> Iterator[Any]:
    while head := stream.read(_LENGTH.size):
        yield marshal.loads(stream.read(_LENGTH.unpack(head)[0]))


def take_messages(buffer: bytearray) -> Iterator[Any]:
    """Remove the whole messages from the start of `buffer`."""
    while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
        message = marshal.loads(memoryview(buffer)[_LENGTH.size : end])
        del buffer[:end]
        yield message


def share_memory(assignment: Assignment) -> int:
    """Return the descriptor of memory for a worker's mailboxes. Only the pages that are written take room."""
    descriptor = os.memfd_create("opship-mailbox")
    os.ftruncate(descriptor, assignment.slots * _mailbox_bytes(assignment))
    return descriptor


def _mailbox_bytes(assignment: Assignment) -> int:
    return math.ceil((_NOTE_BYTES + assignment.max_body_bytes) / mmap.PAGESIZE) * mmap.PAGESIZE


@lru_cache(maxsize=256)
def _note(doing: str) -> bytes:
    return doing.encode()[:_NOTE_BYTES].ljust(_NOTE_BYTES)


class Mailbox:
    """Memory shared with one slot of a worker. The front fills it only while that is idle, so it needs no lock."""

    def __init__(self, descriptor: int, assignment: Assignment, slot: int) -> None:
        size = _mailbox_bytes(assignment)
        self._memory = mmap.mmap(descriptor, size, offset=slot * size)
        self._is_large = False

    def put(self, chunks: Iterable[bytes | bytearray]) -> None:
        """Leave bodies for the worker, and the note that it is decoding them."""
        self._memory.seek(0)
        self._memory.write(_note(DECODING))
        for chunk in chunks:
            self._memory.write(chunk)
        self._is_large |= self._memory.tell() > _KEPT_BYTES

    def shrink(self) -> bool:
        """Give back the pages that large bodies took, and return whether there were any."""
        was_large, self._is_large = self._is_large, False
        if was_large:
            self._memory.madvise(mmap.MADV_REMOVE, _KEPT_BYTES)
        return was_large

    def take(self, jobs: Iterable[tuple[int, str, str, bytes]]) -> Iterator[Submitted]:
        """Give each job its body, in place of the body's size."""
        self._memory.seek(_NOTE_BYTES)
        for size, decoder, name, accept in jobs:
            yield self._memory.read(size), decoder, name, accept

    def write_note(self, doing: str) -> None:
        """Say what the worker is about to do. It cannot be asked once it has crashed or hung."""
        self._memory[:_NOTE_BYTES] = _note(doing)

    def read_note(self) -> str:
        return self._memory[:_NOTE_BYTES].decode(errors="replace").strip("\0 ")

    def close(self) -> None:
        self._memory.close()
