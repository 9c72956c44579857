"""The one pass over a data set: check each row, put its columns in order, and spool it on its side of the split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opship import progress
from opship.answers import Array
from opship.bundle import Training
from opship.errors import OpshipError
from opship.training.data.chunk import Chunk
from opship.training.data.columns import find_change, positions
from opship.training.data.labels import LabelSummary
from opship.training.data.split import is_held_out
from opship.training.data.spool import Rows, Spool

CHANGED_FEATURES_FIX = (
    "Clients send features by position. Restore the features, or set baseline=none (and warm_start=false) "
    "to release a model with others."
)


@dataclass(frozen=True)
class SplitDataset:
    training: Spool
    held_out: Spool
    features: list[str] | None
    label: str
    labels: LabelSummary
    """Of the rows on both sides."""


@dataclass(frozen=True)
class Layout:
    """The features that every chunk must have, and whose they are."""

    features: Sequence[str] | None
    owner: str
    fix: str

    @classmethod
    def of_live(cls, live: Training) -> "Layout":
        return cls(live.features, "the live model", CHANGED_FEATURES_FIX)

    def arrange(self, chunk: Chunk) -> Array:
        if chunk.features == self.features:
            return chunk.x
        if change := find_change(self.features, chunk.features):
            raise OpshipError(f"{chunk.place(0)} should have the features of {self.owner}, but {change}.", fix=self.fix)
        return chunk.x[:, positions(self.features or [], chunk.features or [])]


def prepare(
    chunks: Iterable[Chunk],
    folder: Path,
    *,
    origin: str,
    holdout: float,
    layout: Layout | None = None,
    keep_training: bool = True,
) -> SplitDataset:
    """Without a `layout`, the first chunk sets the features and their order."""
    labels, prepared = LabelSummary(), None
    with progress.task(f"Reading {origin}") as advance:
        for chunk in chunks:
            if not len(chunk.y):
                continue
            layout = layout or Layout(chunk.features, chunk.place(0), "Give every file the same columns.")
            rows = Rows(_checked(layout.arrange(chunk), chunk, layout.features), *labels.add(chunk))
            if prepared is None:
                spools = Spool.create(folder / "training", like=rows), Spool.create(folder / "held_out", like=rows)
                features = None if layout.features is None else list(layout.features)
                prepared = SplitDataset(*spools, features, chunk.label, labels)
            _check_fits(rows.x, prepared.training, chunk)
            held_out = is_held_out(rows.x, holdout)
            prepared.held_out.append(Rows(*(part[held_out] for part in rows)))
            if keep_training:
                prepared.training.append(Rows(*(part[~held_out] for part in rows)))
            advance(len(held_out))
    if prepared is None:
        raise OpshipError(f"{origin} has no rows.", fix="Check that it is the right place, and was written in full.")
    return prepared


def _checked(x: Array, chunk: Chunk, names: Sequence[str] | None) -> Array:
    """Features as integers, finite float32 or bytes."""
    if x.dtype.kind in "OSU" and all(isinstance(item, str | bytes) for item in x.flat):
        texts = [item.encode() if isinstance(item, str) else item for item in x.reshape(-1).tolist()]
        return np.array(texts, dtype=object).reshape(x.shape)
    if x.dtype.kind not in "biuf" or not x.size:
        raise OpshipError(
            f"{chunk.place(0)}: expected features that are all numbers or all text, "
            f"found {x.dtype} of shape {list(x.shape[1:])}."
        )
    if x.dtype.kind != "f":
        return x
    with np.errstate(over="ignore"):
        narrow = x.astype(np.float32, copy=False)
    if not (finite := np.isfinite(narrow)).all():
        row, *element = (int(index) for index in np.unravel_index(finite.argmin(), x.shape))
        column = f"column {names[element[0]]!r}" if names else f"element {element}"
        raise OpshipError(
            f"{chunk.place(row)}, {column}: expected a finite float32, found {x[row, *element]}.",
            fix="Correct or remove the row.",
        )
    return narrow


def _check_fits(x: Array, spool: Spool, chunk: Chunk) -> None:
    keeps_values = np.can_cast(x.dtype, spool.dtype) or (spool.dtype == np.float32 and x.dtype.kind in "iu")
    if x.shape[1:] != spool.shape or not keeps_values or (x.dtype == object) != (spool.dtype == object):
        raise OpshipError(
            f"{chunk.place(0)}: expected features of shape {list(spool.shape)} and type {spool.dtype} like the first "
            f"row's, found {list(x.shape[1:])} and {x.dtype}.",
            fix="Give every row the same shape and type.",
        )
