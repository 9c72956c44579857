"""Runs of rows that are all good, and single rows that are not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from opship.batch.request import BatchRequest
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.answers import Tensors, take_rows
from opship.core.formats.bundle import Bundle
from opship.data import Interface, LoadData, ReadOptions, fetch_source, read_unlabelled
from opship.training import History, open_trainer, trainer_files

_BAD_ROWS_THAT_END_IT = 1000


@dataclass(frozen=True)
class Block:
    count: int
    keys: dict[str, pa.Array]
    place: Callable[[int], str]
    tensors: Tensors
    """Its inputs, and later its answers."""
    error: str = ""

    def part(self, start: int, stop: int) -> "Block":
        keys = {name: column[start:stop] for name, column in self.keys.items()}
        return Block(stop - start, keys, lambda at: self.place(start + at), take_rows(self.tensors, slice(start, stop)))

    def parts(self, most_rows: int) -> Iterable["Block"]:
        if self.count <= most_rows:
            return [self]
        return (self.part(start, min(start + most_rows, self.count)) for start in range(0, self.count, most_rows))

    def failed(self, error: str) -> "Block":
        return replace(self, tensors={}, error=error)


def isolating(block: Block, work: Callable[[int, int], Tensors], *, with_place: bool) -> Iterator[Block]:
    """Do `work` on the rows, and where that fails on each half, until a bad row stands alone."""
    spans = [(0, block.count)]
    while spans:
        start, stop = spans.pop()
        try:
            tensors = work(start, stop)
        except OpshipError as error:
            if stop - start > 1:
                spans += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
            else:
                yield block.part(start, stop).failed(f"{block.place(start)}: " * with_place + error.message)
        else:
            yield replace(block.part(start, stop), tensors=tensors)


def read_blocks(request: BatchRequest, bundle: Bundle, scratch: Path) -> Iterator[Block]:
    """Return the rows of `batch_data` as the bundle's inputs."""
    model = Interface.of(bundle, request.batch_signature)
    if not model.inputs or any(info.shape == [] for info in model.inputs.values()):
        raise OpshipError("The model's inputs do not come in rows, so it cannot predict a data set.")
    source, load_data = fetch_source(request.batch_data, scratch / "data"), _load_data(bundle, request.trainer, scratch)
    options = ReadOptions(encoding=request.encoding, decimal=request.decimal, load_data=load_data)
    blocks = (
        block
        for run in read_unlabelled(source, options, model, request.batch_keys)
        for block in isolating(Block(run.count, run.keys, run.place, {}), run.tensors, with_place=False)
    )
    return unless_hopeless(blocks)


def unless_hopeless(blocks: Iterable[Block]) -> Iterator[Block]:
    first, is_hopeless = "", True
    for number, block in enumerate(blocks, 1):
        first, is_hopeless = first or block.error, is_hopeless and bool(block.error)
        if is_hopeless and number == _BAD_ROWS_THAT_END_IT:
            raise OpshipError(f"Each of the first {number:,} rows failed, so the rest were not tried. {first}")
        yield block


def _load_data(bundle: Bundle, trainer: str, scratch: Path) -> LoadData | None:
    if not History.of(bundle).used_load_data:
        return None
    if not (trainer and (found := open_trainer(trainer_files(trainer), scratch / "trainer", "", ["."]).load_data)):
        raise UsageError("The model was trained on what a load_data function read.", fix="Set `trainer` to its file.")
    return found
