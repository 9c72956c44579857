"""A model's tensors and labels on local disk, so that any number of rows is shuffled and read in bounded memory.

A spool is a file of small Arrow batches. Each has one column for all of a row's numbers and one for all of its texts,
so that reading a batch costs the same however many columns the table had.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opship.core.formats.answers import Array, Tensors, numpy_dtype, take_rows
from opship.data.chunk import rows_per_chunk

WINDOW_BYTES = 1 << 25
BLOCK_BYTES = 1 << 14
FOLDS = 20
"""Held-out rows fall into this many groups, from which the uncertainty of a score is estimated."""
_ROWS, _BLOCKS, _LAYOUT = "rows.arrow", "blocks.npy", "layout.json"


@dataclass(frozen=True)
class Rows:
    """Some rows of a spool."""

    arrays: Tensors
    """By role and name: `x:KEY`, `codes:INDEX`, `values:INDEX`, `slice:COLUMN`, `weight:`, `fold:` and `answer:KEY`."""

    @classmethod
    def of(cls, **roles: Mapping[Any, Array]) -> "Rows":
        return cls({f"{role}:{name}": array for role, arrays in roles.items() for name, array in arrays.items()})

    @classmethod
    def joined(cls, pieces: Sequence["Rows"]) -> "Rows":
        return cls({key: np.concatenate([piece.arrays[key] for piece in pieces]) for key in pieces[0].arrays})

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    @property
    def x(self) -> Tensors:
        """The model's inputs, by their keys in its signature."""
        return self._with_role("x:")

    @property
    def weights(self) -> Array | None:
        return self.arrays.get("weight:")

    @property
    def folds(self) -> Array:
        return self.arrays["fold:"]

    @property
    def slices(self) -> Tensors:
        return self._with_role("slice:")

    @property
    def answers(self) -> Tensors:
        """A model's, where evaluation has added them."""
        return self._with_role("answer:")

    def label(self, index: int) -> tuple[Array, Array]:
        """Return each row's position in a label's vocabulary, and its label as numbers, [rows, width]."""
        return self.arrays[f"codes:{index}"], self.arrays[f"values:{index}"]

    def take(self, rows: Any) -> "Rows":
        return Rows(take_rows(self.arrays, rows))

    def by(self, keys: Array) -> Iterator[tuple[Any, "Rows"]]:
        """Yield each different one of the `keys`, with the rows that have it."""
        distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        for key, rows in zip(distinct.tolist(), np.split(places.argsort(kind="stable"), counts.cumsum()), strict=False):
            yield key, self.take(rows)

    def without(self, role: str) -> "Rows":
        return Rows({key: array for key, array in self.arrays.items() if not key.startswith(f"{role}:")})

    def _with_role(self, prefix: str) -> Tensors:
        return {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}


class _Layout:
    """Where each array stands in a row's numbers or among its texts."""

    def __init__(self, arrays: Mapping[str, Sequence[Any]]) -> None:
        """`arrays` has each one's type, the type that it is stored in, and the shape of a row's."""
        self.arrays = arrays
        self._texts = {key: math.prod(shape) for key, (dtype, _, shape) in arrays.items() if dtype == "object"}
        numbers = [(key, numpy_dtype(one[1]), tuple(one[2])) for key, one in arrays.items() if key not in self._texts]
        self._record = np.dtype(numbers)

    @classmethod
    def of(cls, rows: Rows, stored_as: str) -> "_Layout":
        return cls(
            {
                key: (array.dtype.name, (key.startswith("x:") and stored_as) or array.dtype.name, array.shape[1:])
                for key, array in rows.arrays.items()
            }
        )

    def pack(self, rows: Rows) -> tuple[pa.RecordBatch, Array]:
        """Return the rows as a batch, and the size of each."""
        records, size = np.empty(len(rows), self._record), self._record.itemsize
        for key in self._record.names or ():
            records[key] = rows.arrays[key]
        buffers = [None, pa.py_buffer(records.view(np.uint8))]
        columns, sizes = [pa.Array.from_buffers(pa.binary(size), len(rows), buffers)], np.full(len(rows), size)
        if width := sum(self._texts.values()):
            cells = np.hstack([rows.arrays[key].reshape(-1, count) for key, count in self._texts.items()])
            texts = pa.array(cells.reshape(-1), pa.binary())
            columns.append(pa.FixedSizeListArray.from_arrays(texts, width))
            sizes += (np.asarray(pc.binary_length(texts)) + 4).reshape(-1, width).sum(axis=1)
        return pa.record_batch(columns, ["numbers", "texts"][: len(columns)]), sizes

    def unpack(self, batch: pa.RecordBatch) -> Rows:
        numbers, *texts = batch.columns
        records = np.frombuffer(numbers.buffers()[1], self._record, len(batch), numbers.offset * self._record.itemsize)
        found = {key: records[key] for key in self._record.names or ()}
        if texts:
            cells = texts[0].flatten().to_numpy(zero_copy_only=False).reshape(-1, texts[0].type.list_size)
            found |= zip(self._texts, np.hsplit(cells, np.cumsum(list(self._texts.values()))), strict=False)
        return Rows(
            {
                key: np.array(found[key], numpy_dtype(dtype), order="C").reshape(-1, *shape)
                for key, (dtype, _, shape) in self.arrays.items()
            }
        )


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        described = json.loads((folder / _LAYOUT).read_text())
        self._rows: int = described["rows"]
        self._layout, self._bytes = _Layout(described["arrays"]), (folder / _ROWS).stat().st_size
        self.piece_rows = min(rows_per_chunk(2 * self._bytes // max(self._rows, 1)), 8192)
        """How many rows to decode at a time."""
        self.windows = math.ceil(2 * self._bytes / WINDOW_BYTES)
        """In how many parts it is shuffled. Joining the blocks of one doubles it for a moment."""

    def __len__(self) -> int:
        return self._rows

    def first(self, count: int) -> Rows:
        return next(self.in_order(count))

    def in_order(self, rows_at_once: int = 0) -> Iterator[Rows]:
        """Yield every row, exactly so many at a time until the last ones."""
        step, waiting, count = rows_at_once or self.piece_rows, [], 0
        with self.reading() as reader:
            for block in range(reader.num_record_batches):
                waiting.append(reader.get_batch(block))
                count += len(waiting[-1])
                if count >= step:
                    rows, whole = pa.concat_batches(waiting), count - count % step
                    yield from (self._layout.unpack(rows.slice(start, step)) for start in range(0, whole, step))
                    waiting, count = [rows.slice(whole)], count - whole
        if count:
            yield self._layout.unpack(pa.concat_batches(waiting))

    def shuffled(self, seed: Sequence[int]) -> Iterator[Rows]:
        """Yield every row once. Each window is filled with blocks from all over the file, and then shuffled itself.

        That mixes even a file sorted by label, and data that fits one window is shuffled uniformly.
        """
        block_order, row_order = np.random.default_rng(seed).spawn(2)
        with self.reading() as reader:
            blocks = block_order.permutation(reader.num_record_batches)
            for window in np.array_split(blocks, min(len(blocks), self.windows)):
                rows = pa.concat_batches([reader.get_batch(block) for block in np.sort(window).tolist()])
                order = row_order.permutation(len(rows))
                for start in range(0, len(order), self.piece_rows):
                    yield self.unpack(rows.take(order[start : start + self.piece_rows]))
                del rows

    def sample(self, count: int) -> Rows:
        """Return up to `count` rows from all over the spool, and fewer if they are large."""
        pieces: list[Rows] = []
        for rows in self.shuffled([0]):
            pieces.append(rows)
            size = sum(array.nbytes for array in rows.arrays.values())
            if sum(map(len, pieces)) >= count or len(pieces) * size >= WINDOW_BYTES:
                break
        return Rows.joined(pieces).take(slice(count))

    def block_rows(self) -> Array:
        """Return how many rows each block has."""
        counts: Array = np.load(self.folder / _BLOCKS)
        return counts

    def unpack(self, rows: pa.RecordBatch) -> Rows:
        """Return the arrays of some rows that came from its blocks."""
        return self._layout.unpack(rows)

    def write_like(self, folder: Path, blocks: Iterable[pa.RecordBatch]) -> None:
        """Write another spool, of blocks that came from this one."""
        writer = _Writer(folder, self._layout)
        for block in blocks:
            writer.write_block(block)
        writer.close()

    @contextmanager
    def reading(self) -> Iterator[Any]:
        """Yield Arrow's reader of its blocks."""
        with pa.OSFile(str(self.folder / _ROWS)) as file:
            yield pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))


def write_spools(folders: Sequence[Path], runs: Iterable[Sequence[Rows]], stored_as: str = "") -> list[Spool]:
    """Write a spool into each folder. Each of the `runs` has rows for each.

    `stored_as` is a narrower type that holds the inputs exactly, as uint8 does pixels.
    """
    writers: list[_Writer] = []
    for run in runs:
        writers = writers or [_Writer(folder, _Layout.of(run[0], stored_as)) for folder in folders]
        for writer, rows in zip(writers, run, strict=True):
            writer.append(rows)
    return [writer.close() for writer in writers]


class _Writer:
    """Cuts rows into blocks by their sizes alone, so that a shuffle does not depend on how their files were cut."""

    def __init__(self, folder: Path, layout: _Layout) -> None:
        self._folder, self._layout, self._bytes = folder, layout, 0
        self._block_rows: list[int] = []
        empty = {key: np.empty((0, *shape), numpy_dtype(dtype)) for key, (dtype, _, shape) in layout.arrays.items()}
        self._waiting = layout.pack(Rows(empty))[0]
        folder.mkdir(parents=True)
        self._file = pa.ipc.new_file(str(folder / _ROWS), self._waiting.schema)

    def append(self, rows: Rows) -> None:
        batch, sizes = self._layout.pack(rows)
        totals = np.append(self._bytes, sizes).cumsum()
        ends = np.flatnonzero(np.diff(totals // BLOCK_BYTES)) + 1 + len(self._waiting)
        batch, start = pa.concat_batches([self._waiting, batch]), 0
        for end in ends.tolist():
            self.write_block(batch[start:end])
            start = end
        self._waiting, self._bytes = batch[start:], totals[-1]

    def write_block(self, block: pa.RecordBatch) -> None:
        self._file.write_batch(block)
        self._block_rows.append(len(block))

    def close(self) -> Spool:
        if len(self._waiting):
            self.write_block(self._waiting)
        self._file.close()
        np.save(self._folder / _BLOCKS, np.array(self._block_rows, np.int32))
        (self._folder / _LAYOUT).write_text(json.dumps({"rows": sum(self._block_rows), "arrays": self._layout.arrays}))
        return Spool(self._folder)
