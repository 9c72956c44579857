"""What every reader yields: a run of rows small enough to hold in memory, and where each came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from opship.core.processes.machine import usable_cores
from opship.core.processes.threads import map_in_threads

Text = TypeVar("Text", str, bytes)
T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4
"""One file keeps no more of them busy, and each holds rows in memory."""
CHUNK_BYTES = 1 << 21
FEATURES = "features"
"""The name of features that come as one array, and of the signature's input for a model on one tensor."""
GUESSED, STATED = "?", "!"
"""After a decimal mark: it is only the usual one for the file's delimiter, or `decimal` gave it."""
Place = Callable[[int], str]
"""Says where the row at an index stands, such as "a.csv, row 7"."""


@dataclass(frozen=True)
class Chunk:
    table: Any
    """Arrow's RecordBatch of all the columns, the labels' among them."""
    place: Place
    errors: Mapping[int, str] = field(default_factory=dict)
    """For prediction: why the rows at these indices could not be read."""
    is_array: bool = False
    """Its features had no names, and are the one column of tensors."""
    has_classes: bool = False
    """The format itself says that the labels are classes, as folders of images do."""
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    """By the name of each column of text that may spell numbers."""


def map_chunks(function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
    """Yield what a function gives for each chunk's worth of rows, in their order, from a few threads."""
    return map_in_threads(function, chunks, min(usable_cores(), _MOST_THREADS))


def counting_from(origin: object, rows_before: int, unit: str = "row") -> Place:
    return lambda index: f"{origin}, {unit} {rows_before + index + 1}"


def numbered_as(origin: object, numbers: Sequence[int], unit: str = "row") -> Place:
    return lambda index: f"{origin}, {unit} {numbers[index]}"


def rows_per_chunk(row_bytes: int) -> int:
    return max(1, min(CHUNK_BYTES // max(row_bytes, 1), 32_768))


def blocks_of(texts: Iterable[Text], count_lines: Callable[[Text], int] = lambda _: 1) -> Iterator[list[Text]]:
    """Yield lines, or runs of whole lines, a chunk's worth at a time."""
    block, size, lines = [], 0, 0
    for text in texts:
        block.append(text)
        size, lines = size + len(text), lines + count_lines(text)
        # Short lines cost more as objects than as text. Each column costs as much as a hundred of its cells, so a wide
        # table is read in larger blocks.
        if size + 64 * lines >= CHUNK_BYTES and (lines >= 1024 or size + 64 * lines >= 16 * CHUNK_BYTES):
            yield block
            block, size, lines = [], 0, 0
    if block:
        yield block
