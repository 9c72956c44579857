"""The order of the training rows, which is the same for any number of workers and lets each read only its own.

A spool's blocks are dealt at random into shards, once. Each shard fills the same few places of every batch, so a
worker's share always comes from the same few shards. In each epoch a shard's blocks are read in a new order, and its
rows are shuffled within each window of batches.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from opship.core.formats.answers import Array
from opship.data.spool import Rows, Spool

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
            self.spool.write_like(folder, self.read(reader, self.blocks))

    def read(self, reader: Any, blocks: Array) -> Iterator[pa.RecordBatch]:
        """Yield its rows of each of these blocks. `reader` is the spool's."""
        for block in map(int, blocks):
            yield reader.get_batch(block)[self.cuts[block]] if block in self.cuts else reader.get_batch(block)


class Sharding(NamedTuple):
    """All that decides the order of the rows, apart from the shards themselves."""

    rows: int
    batch_size: int
    seed: int
    shards: int
    windows: int
    """In how many parts an epoch is read and shuffled."""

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
        block_orders, row_orders = ([randoms[2 * at + kind] for at in numbers] for kind in (0, 1))
        own = [shards[at] for at in numbers]
        with ExitStack() as stack:
            readers = {spool: stack.enter_context(spool.reading()) for spool in {shard.spool for shard in own}}
            queues = [
                _Queue(one.read(readers[one.spool], random.permutation(one.blocks) if self.windows > 1 else one.blocks))
                for one, random in zip(own, block_orders, strict=True)
            ]
            for batches in self._windows():
                lengths, shares = self._arrange(batches, row_orders, rank, size)
                window = pa.concat_batches([part for one in map(_Queue.take, queues, lengths) for part in one])
                for rows, chosen in shares.items():
                    at_once = max(own[0].spool.piece_rows // max(chosen.shape[1], 1), 1)
                    for some in np.split(chosen, range(at_once, len(chosen), at_once)):
                        yield own[0].spool.unpack(window.take(some.ravel())), [rows] * len(some)
                del window

    def _windows(self) -> Iterator[dict[int, int]]:
        """Yield for each window how many batches of each size it has. Only the epoch's last batch may be smaller."""
        full, rest = divmod(self.rows, self.batch_size)
        steps = full + bool(rest)
        windows = min(self.windows, steps)
        for start, end in pairwise(steps * at // windows for at in range(windows + 1)):
            counts = {self.batch_size: min(end, full) - start, rest: int(end > full)}
            yield {rows: count for rows, count in counts.items() if count}

    def _arrange(
        self, batches: Mapping[int, int], randoms: Sequence[np.random.Generator], rank: int, size: int
    ) -> tuple[list[int], dict[int, Array]]:
        """Return how many rows a worker's window takes from each of its shards, and which of them are its shares.

        Those are positions in the window, which has the rows shard by shard: a matrix for each size of batch.
        """
        numbers = self.read_by(rank, size)
        places = {rows: self._places(rows)[numbers.start : numbers.stop + 1] for rows in batches}
        lengths = np.sum([count * np.diff(places[rows]) for rows, count in batches.items()], axis=0)
        starts = lengths.cumsum() - lengths
        mixed = np.hstack([at + one.permutation(n) for at, one, n in zip(starts, randoms, lengths, strict=True)])
        shares = {}
        for rows, count in batches.items():
            wanted, widths = np.arange(rows)[share_of(rows, rank, size)], np.diff(places[rows])
            shard = places[rows].searchsorted(wanted, "right") - 1
            in_the_first = starts[shard] + wanted - places[rows][shard]
            shares[rows] = mixed[in_the_first + np.arange(count)[:, None] * widths[shard]]
            starts = starts + count * widths
        return lengths.tolist(), shares

    def _places(self, rows: int) -> Array:
        """Return where each shard's rows begin in a batch of this size, and where the last one's end."""
        return rows * np.arange(self.shards + 1) // self.shards


class _Queue:
    """Hands out the rows of some blocks, any number at a time."""

    def __init__(self, blocks: Iterator[pa.RecordBatch]) -> None:
        self._blocks, self._rest = blocks, next(blocks)

    def take(self, count: int) -> list[pa.RecordBatch]:
        parts, block = [], self._rest
        while count > (rows := block.num_rows):
            parts.append(block)
            count, block = count - rows, next(self._blocks)
        self._rest = block.slice(count)
        return [*parts, block.slice(0, count)]
