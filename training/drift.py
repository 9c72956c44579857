"""How far a column has moved between two data sets, from small profiles of each."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from opship.answers import Array
from opship.errors import OpshipError
from opship.manifest import Record

SAMPLED_ROWS = 10_000
MOST_COLUMNS = 1000
_QUANTILES = 101
_SMALLEST_SHARE = 0.01


class Profile(Record):
    gaps: float
    """The share of its cells."""
    quantiles: list[float] = Field(default_factory=list)
    shares: dict[str, float] = Field(default_factory=dict)
    """Of the texts that are common. Rare ones, which may be private, are not kept."""

    @classmethod
    def of(cls, values: Array) -> "Profile":
        """From a sample: numbers with NaN for a gap, or bytes."""
        filled = values[values != b""] if values.dtype == object else values[np.isfinite(values)]
        gaps = round(1 - len(filled) / max(len(values), 1), 4)
        if not len(filled):
            return cls(gaps=gaps)
        if values.dtype != object:
            quantiles = np.quantile(filled, np.linspace(0, 1, _QUANTILES), method="nearest")
            return cls(gaps=gaps, quantiles=[float(f"{quantile:.6g}") for quantile in quantiles])
        texts, counts = np.unique(filled, return_counts=True)
        common = counts >= max(_SMALLEST_SHARE * len(filled), 3)
        shares = zip(texts[common], (counts[common] / len(filled)).round(4).tolist(), strict=True)
        return cls(gaps=gaps, shares={text[:100].decode(errors="replace"): share for text, share in shares})

    def __str__(self) -> str:
        if self.gaps == 1:
            return "empty"
        parts = [f"{self.gaps:.0%} empty"] if self.gaps >= 0.005 else []
        if self.quantiles:
            parts.append(f"median {self.quantiles[len(self.quantiles) // 2]:.4g}")
        elif self.shares:
            most = max(self.shares, key=self.shares.__getitem__)
            parts.append(f"{self.shares[most]:.0%} {most!r:.40}")
        return ", ".join(parts) or "no common value"


def drift(before: Profile, after: Profile) -> float:
    """The share of rows that would have to change, from 0 to 1.

    For numbers it is the Kolmogorov-Smirnov distance, and for text the total variation.
    """
    moved = abs(before.gaps - after.gaps)
    if before.quantiles and after.quantiles:
        points = [*before.quantiles, *after.quantiles]
        below = [np.searchsorted(one.quantiles, points, "right") / len(one.quantiles) for one in (before, after)]
        return max(moved, float(np.abs(below[0] - below[1]).max()))
    if before.gaps == 1 or after.gaps == 1:
        return moved
    if before.quantiles or after.quantiles:
        return 1.0
    # A text that is not listed may have a share just below the smallest.
    lost = [
        sum(max(share - other.shares.get(text, _SMALLEST_SHARE), 0) for text, share in one.shares.items())
        for one, other in ((before, after), (after, before))
    ]
    return max(moved, *lost)


def drifts(before: Mapping[str, Profile], after: Mapping[str, Profile]) -> dict[str, float]:
    """For the columns that both have, the furthest first."""
    found = {name: round(drift(profile, after[name]), 4) for name, profile in before.items() if name in after}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def refuse_drift(before: Mapping[str, Profile], after: Mapping[str, Profile], most: float) -> None:
    if moved := {name: size for name, size in drifts(before, after).items() if size > most}:
        lines = [f"{name!r} by {size:.2f}: was {before[name]}, is {after[name]}" for name, size in moved.items()]
        raise OpshipError(
            f"The data has drifted from the live model's by more than max_drift={most:g}:\n  "
            + "\n  ".join(lines[:10]),
            fix="Repair the feed. If the change is real, run once with --set max_drift=none.",
        )
