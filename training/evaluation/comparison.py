"""The new model beside the live one: how sure the difference is, and where it lies."""

import math
import statistics
from typing import NamedTuple

from opship.training.evaluation.results import Results

FAIR_SLICE = 30
"""The rows that a slice needs before it can reject a model."""
_FEWEST_FOLDS = 10


class SliceComparison(NamedTuple):
    column: str
    value: str
    rows: int
    candidate: float
    live: float | None


def confidence_interval(candidate: Results, live: Results, metric: str) -> tuple[float, float] | None:
    """95%, for the new model's metric less the live one's. It is a jackknife over the same folds of both."""
    pairs = list(zip(candidate.without_each_fold, live.without_each_fold, strict=False))
    if len(pairs) < _FEWEST_FOLDS or not all(metric in new and metric in old for new, old in pairs):
        return None
    freedom = len(pairs) - 1
    error = math.sqrt(freedom * statistics.pvariance([new[metric] - old[metric] for new, old in pairs]))
    margin = error * (1.96 + 2.4 / freedom + 3 / freedom**2)  # Student's t, to two decimals.
    difference = candidate.metrics[metric] - live.metrics[metric]
    return difference - margin, difference + margin


def compare_slices(candidate: Results, live: Results | None, metric: str) -> list[SliceComparison]:
    """The largest of each column first. A slice on which the metric is undefined is left out."""
    return [
        SliceComparison(
            column,
            value,
            one.rows,
            one.metrics[metric],
            live.slices[column][value].metrics.get(metric) if live else None,
        )
        for column, values in candidate.slices.items()
        for value, one in sorted(values.items(), key=lambda item: -item[1].rows)
        if metric in one.metrics
    ]
