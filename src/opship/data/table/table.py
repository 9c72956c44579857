"""All of a data set's rows: parsed once, and then split, described and spooled from local disk."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from opship.core import progress
from opship.core.errors import OpshipError
from opship.core.formats.answers import Array
from opship.data.chunk import Chunk, Place, counting_from, map_chunks
from opship.data.columns import name_key
from opship.data.table.cells import digests, hash_rows
from opship.data.table.parts import Part
from opship.data.table.survey import Survey
from opship.data.table.times import Times


class Table:
    def __init__(
        self, chunks: Iterable[Chunk], folder: Path, origin: str, choose: Callable[[list[str]], list[str]] = list
    ) -> None:
        """Read the chunks. `choose` says which of a chunk's columns are needed."""
        self._open(Survey(origin), folder, folder)

        def parse(chunk: Chunk) -> tuple[Chunk, list[str], Part]:
            names = choose(chunk.table.schema.names)
            return chunk, names, Part.of(chunk, names)

        with progress.task(f"Reading {origin}") as advance:
            for chunk, names, parsed in map_chunks(parse, (chunk for chunk in chunks if len(chunk.table))):
                part = replace(parsed, span=slice(len(self), len(self) + parsed.rows))
                self.survey.expect(chunk, names)
                self.survey.add(part)
                part.save(folder / f"{part.span.start}.arrow")
                self._parts.append((part.span, part.place))
                advance(part.rows)
        if not self.survey.rows:
            raise OpshipError(
                f"{origin} has no rows.", fix="Check that it is the right place, and was written in full."
            )

    def _open(self, survey: Survey, stored: Path, folder: Path) -> None:
        """Begin with no parts. They are `stored` in one folder, and what is made from them goes into the other."""
        self.survey, self._stored, self.folder = survey, stored, folder
        self._parts: list[tuple[slice, Place]] = []
        self.hashes, self.times = lru_cache(2)(self._hashes), cache(self._times)
        folder.mkdir(parents=True, exist_ok=True)

    def __getstate__(self) -> tuple[Survey, Path, list[slice]]:
        """Leave out the readers' functions that say where a row stands. In another process, rows are just counted."""
        return self.survey, self.folder, [span for span, _ in self._parts]

    def __setstate__(self, state: tuple[Survey, Path, list[slice]]) -> None:
        survey, folder, spans = state
        self._open(survey, folder, folder)
        self._parts += [(span, counting_from("all the data", span.start)) for span in spans]

    def __len__(self) -> int:
        return self.survey.rows

    def __iter__(self) -> Iterator[Part]:
        return (Part.load(self._stored / f"{span.start}.arrow", span, place) for span, place in self._parts)

    def save(self, chosen: Array, folder: Path) -> dict[str, Any]:
        """Write the chosen rows into a folder, and return the manifest that `SavedTable` opens them by."""
        starts = [0]
        for part in self:
            if (taken := chosen[part.span]).any():
                groups = [(names, cells.take(np.tile(taken, len(names)))) for names, cells in part.groups]
                replace(part, groups=groups).save(folder / f"{starts[-1]}.arrow")
                starts.append(starts[-1] + int(taken.sum()))
        return {"starts": starts, "survey": self.survey.describe(starts[-1])}

    def choose_sample(self, count: int) -> Array:
        """Return which rows are in a random sample of about `count`."""
        return np.random.default_rng(0).random(len(self)) < count / len(self)

    def _hashes(self, *names: str) -> Array:
        """Return a uint64 for each row, from its cells in these columns."""
        hashes, salts = np.zeros(len(self), np.uint64), salts_of(names)
        for part in self:
            for positions, cells in part.runs(names):
                hashes[part.span] += hash_rows(cells, salts[positions]).sum(axis=0)
        return hashes

    def _times(self, name: str) -> Array:
        """Return a column as the numbers that a split by time compares."""
        times = Times()
        for part in self:
            times.add(part.cells(name), part.place_in(name))
        return times.joined()


class SavedTable(Table):
    """Some rows of a table, with the survey of them all, which may have settled what these alone leave in doubt."""

    def __init__(self, manifest: Mapping[str, Any], stored: Path, folder: Path) -> None:
        self._open(TypeAdapter(Survey).validate_python(manifest["survey"]), stored, folder)
        for start, stop in pairwise(manifest["starts"]):
            self._parts.append((slice(start, stop), counting_from(self.survey.origin, start, "held-out row")))


@cache
def salts_of(names: Sequence[str]) -> Array:
    """Return a uint64 for each column, so that a value in one differs from the same value in another."""
    return digests([name_key(name).encode() for name in names])
