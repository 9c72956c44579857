"""A run of parsed rows. Columns of one type are parsed and kept together, so that a wide table costs no more a cell."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from opship.core.errors import OpshipError
from opship.data.chunk import Chunk, Place
from opship.data.columns import name_key
from opship.data.table.cells import Cells, Need, read_cells

_JOINED_TYPES = {
    pa.type_for_alias(name).id
    for name in ("string", "bool", "int8", "int16", "int32", "int64", "uint8", "float", "double")
}


@dataclass(frozen=True)
class Part:
    span: slice
    """Where its rows stand in the table."""
    place: Place
    groups: list[tuple[list[str], Cells]]
    """The names of some columns, and their cells one column after another."""

    @classmethod
    def of(cls, chunk: Chunk, names: Collection[str], needs: Mapping[str, Need] | None = None) -> "Part":
        """Parse the columns of a chunk that have these names, as it spells them. `needs` is by `name_key`."""
        alike: dict[tuple[object, str, Need], dict[str, pa.Array]] = defaultdict(dict)
        wanted = set(names)
        for name, column in zip(chunk.table.schema.names, chunk.table.columns, strict=True):
            if name in wanted:
                kind, mark = column.type.id, chunk.decimal_marks.get(name, "")
                need = (needs or {}).get(name_key(name), Need.KINDS)
                alike[kind if kind in _JOINED_TYPES else name, mark, need][name] = column
        groups = []
        for (_, mark, need), columns in alike.items():
            group, arrays = list(columns), list(columns.values())
            try:
                joined = pa.concat_arrays(arrays) if arrays[1:] else arrays[0]
                groups.append((group, read_cells(joined, mark, need)))
            except (ValueError, pa.ArrowException) as error:
                raise OpshipError(
                    f"{chunk.place(0)}, column {group[0]!r}: cannot read cells of the type {arrays[0].type}: {error}.",
                    fix="List the column in `ignore`, or flatten it in a load_data function.",
                ) from error
        return cls(slice(0, len(chunk.table)), chunk.place, groups)

    @classmethod
    def load(cls, path: Path, span: slice, place: Place) -> "Part":
        """Map what `save` wrote, so that only the columns that are used get read."""
        with pa.memory_map(str(path)) as file:
            stored = pa.ipc.open_stream(file).read_next_batch()
        arrays, groups = (column.values for column in stored.columns), []
        for names, stored_type, mark, inner_shape, is_text, has_lists in json.loads(stored.schema.metadata[b"groups"]):
            values = next(arrays)
            parsed = (np.asarray(next(arrays)), np.asarray(next(arrays))) if is_text else None
            lengths = np.asarray(next(arrays)) if has_lists else None
            groups.append((names, Cells(values, stored_type, mark, parsed, lengths, inner_shape)))
        return cls(span, place, groups)

    def save(self, path: Path) -> None:
        """Write one row, in which each array of the cells is a list, since they differ in length."""
        arrays, groups = [], []
        for names, cells in self.groups:
            lengths = [] if cells.lengths is None else [cells.lengths]
            arrays += [cells.values, *map(pa.array, [*(cells.parsed or ()), *lengths])]
            groups.append([names, cells.stored, cells.mark, cells.inner_shape, bool(cells.parsed), bool(lengths)])
        lists = {str(at): pa.LargeListArray.from_arrays([0, len(one)], one) for at, one in enumerate(arrays)}
        stored = pa.record_batch(lists, metadata={"groups": json.dumps(groups)})
        with pa.ipc.new_stream(str(path), stored.schema) as writer:
            writer.write_batch(stored)

    @property
    def rows(self) -> int:
        return int(self.span.stop - self.span.start)

    def cells(self, name: str) -> Cells:
        """Return a column by its name in any spelling. One that is absent is all gaps."""
        return next(self.runs([name]))[1]

    def runs(self, names: Sequence[str]) -> Iterator[tuple[list[int], Cells]]:
        """Yield the cells of several columns at a time, with the positions of those columns in `names`."""
        found = sorted((*self._places.get(name_key(name), (-1, 0)), at) for at, name in enumerate(names))
        start = 0
        for stop, (group, last, _) in enumerate(found, 1):
            if stop < len(found) and found[stop][:2] == (group, last + 1):
                continue
            cells = self.groups[group][1] if group >= 0 else read_cells(pa.nulls(self.rows))
            if cells.lengths is None:
                cells = cells.between(found[start][1] * self.rows, (last + 1) * self.rows)
            yield [at for _, _, at in found[start:stop]], cells
            start = stop

    def place_in(self, *names: str) -> Place:
        """Return what says where a cell of these columns stands, given its index in their run."""
        return lambda index: f"{self.place(index % self.rows)}, column {names[index // self.rows]!r}"

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        return _places_of(*(tuple(names) for names, _ in self.groups))


@lru_cache(1)
def _places_of(*groups: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Return each column's group and its position there. Most parts have the same, on every pass over a table."""
    return {name_key(name): (group, at) for group, names in enumerate(groups) for at, name in enumerate(names)}
