"""The order of the training rows, which is the same for any number of workers and lets each read only its own.

A spool's blocks are dealt at random into shards, once. Each shard is shuffled anew in every epoch, and fills the same
few places of every batch. So a worker's share of the batches always comes from the same few shards.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from opship.core.formats.answers import Array
from opship.data.spool import Rows, Spool, draw_windows

MOST_SHARDS = 64
"""Changing it changes the order of the rows, in which a checkpoint is a place."""


def share_of(rows: int, rank: int, size: int) -> slice:
    """Return the rows of a batch that one of `size` workers takes."""
    return slice(rows * rank // size, rows * (rank + 1) // size)


@dataclass(frozen=True)
class Shard:
    """Some blocks of a spool."""

    spool: Spool
    blocks: Array
    cuts: Mapping[int, slice] = field(default_factory=dict)
    """Its rows of each block that is partly another shard's."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Return the shard that `write` left in a folder."""
        spool = Spool(folder)
        return cls(spool, np.arange(len(spool.block_rows())))

    def write(self, folder: Path) -> None:
        """Copy it into a spool of its own."""
        with self.spool.reading() as reader:
            self.spool.write_like(folder, (self._read(reader, block) for block in self.blocks.tolist()))

    def shuffled(self, reader: Any, windows: int, randoms: Sequence[np.random.Generator]) -> Iterator[pa.RecordBatch]:
        """Yield every row once, a window at a time. `reader` is the spool's."""
        block_order, row_order = randoms
        for window in draw_windows(len(self.blocks), windows, block_order):
            rows = pa.concat_batches([self._read(reader, block) for block in self.blocks[window].tolist()])
            rows = rows.take(row_order.permutation(len(rows)))
            yield rows

    def _read(self, reader: Any, block: int) -> pa.RecordBatch:
        rows = reader.get_batch(block)
        return rows[self.cuts[block]] if block in self.cuts else rows


class Sharding(NamedTuple):
    """All that decides the order of the rows, apart from the shards themselves."""

    rows: int
    batch_size: int
    seed: int
    shards: int
    windows: int
    """In how many parts each shard is read and shuffled."""

    @classmethod
    def of(cls, spool: Spool, batch_size: int, seed: int) -> "Sharding":
        """Return a spool's sharding. Rows that fit one window are one shard, and so are shuffled uniformly."""
        shards = min(MOST_SHARDS, batch_size, len(spool)) if spool.windows > 1 else 1
        return cls(len(spool), batch_size, seed, shards, spool.windows)

    def read_by(self, rank: int, size: int) -> range:
        """Return the numbers of the shards that hold a worker's share of every batch."""
        return range(self.shards * rank // size, -(-self.shards * (rank + 1) // size))

    def deal(self, spool: Spool) -> dict[int, Shard]:
        """Return a spool's shards by their numbers, each with exactly the rows that an epoch takes from it."""
        sizes = spool.block_rows()
        blocks = np.random.default_rng(self.seed).permutation(len(sizes))
        starts = np.append(0, sizes[blocks]).cumsum()
        full, rest = divmod(self.rows, self.batch_size)
        shards = {}
        for number, (start, end) in enumerate(pairwise(full * self._places(self.batch_size) + self._places(rest))):
            first, last = starts.searchsorted([start, end - 1], "right") - 1
            cuts = {int(blocks[at]): slice(max(start - starts[at], 0), end - starts[at]) for at in (first, last)}
            shards[number] = Shard(spool, np.sort(blocks[first : last + 1]), cuts)
        return shards

    def read(
        self, shards: Mapping[int, Shard], epoch: int, rank: int = 0, size: int = 1
    ) -> Iterator[tuple[Rows, list[int]]]:
        """Yield a worker's shares of an epoch's batches, a few at a time, with the sizes of those whole batches."""
        numbers, randoms = self.read_by(rank, size), np.random.default_rng([self.seed, epoch]).spawn(2 * self.shards)
        spool, (full, rest) = shards[numbers[0]].spool, divmod(self.rows, self.batch_size)
        at_once = max(spool.piece_rows * self.shards // (self.batch_size * len(numbers)), 1)
        groups = ((self.batch_size, min(at_once, full - done)) for done in range(0, full, at_once))
        with ExitStack() as stack:
            readers = {one: stack.enter_context(one.reading()) for one in {shards[at].spool for at in numbers}}
            queues = [
                _Queue(shards[at].shuffled(readers[shards[at].spool], self.windows, randoms[2 * at : 2 * at + 2]))
                for at in numbers
            ]
            for rows, count in chain(groups, [(rest, 1)] if rest else []):
                places = self._places(rows)[numbers.start : numbers.stop + 1]
                lengths = (count * np.diff(places)).tolist()
                parts = [part for queue, length in zip(queues, lengths, strict=True) for part in queue.take(length)]
                order = _by_batch(places, count, share_of(rows, rank, size))
                yield spool.unpack(pa.concat_batches(parts).take(order)), [rows] * count

    def _places(self, rows: int) -> Array:
        """Return where each shard's rows begin in a batch of this size, and where the last one's end."""
        return rows * np.arange(self.shards + 1) // self.shards


def _by_batch(places: Array, count: int, share: slice) -> Array:
    """Return where to find a share of each of `count` batches, among rows that come shard by shard."""
    wanted = np.arange(share.start, share.stop)
    shard = places.searchsorted(wanted, "right") - 1
    in_the_first = count * (places[shard] - places[0]) + wanted - places[shard]
    order: Array = in_the_first + np.arange(count)[:, None] * np.diff(places)[shard]
    return order.ravel()


class _Queue:
    """Hands out the rows of a shard's windows, any number at a time."""

    def __init__(self, windows: Iterator[pa.RecordBatch]) -> None:
        self._windows, self._window, self._taken = windows, next(windows), 0

    def take(self, count: int) -> list[pa.RecordBatch]:
        parts = [self._window.slice(self._taken, count)]
        self._taken += count
        while self._taken > len(self._window):
            self._taken -= len(self._window)
            self._window = next(self._windows)
            parts.append(self._window.slice(0, self._taken))
        return parts
