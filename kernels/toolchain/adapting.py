"""Bring old TensorFlow C++ up to date in a copy, line for line."""

from dataclasses import dataclass

from opship.kernels.toolchain.cxx import Code
from opship.kernels.toolchain.sources import Sources


@dataclass(frozen=True)
class Adaptation:
    file: str
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Adapted:
    files: dict[str, Code]
    adaptations: list[Adaptation]


def adapt(sources: Sources) -> Adapted:
    return Adapted(dict(sources.files), [])


def as_patch(sources: Sources) -> bytes:
    return b""
