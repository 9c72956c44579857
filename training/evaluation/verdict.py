"""Whether a model's scores earn it a release."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple, Self

from opship.errors import UsageError, did_you_mean
from opship.training.evaluation.metrics import DEFAULT_METRICS, MACRO_AVERAGES, METRICS, ClassResult, metric_title


class Verdict(NamedTuple):
    approved: bool
    reason: str


@dataclass(frozen=True)
class Gate:
    metric: str
    """Empty until the task is known, unless the user chose one."""
    threshold: float | None
    tolerance: float

    @classmethod
    def parse(cls, metric: str, threshold: str, tolerance: float) -> Self:
        if metric and metric not in METRICS:
            raise UsageError(f"There is no metric named {metric!r}.", fix=did_you_mean(metric, METRICS))
        try:
            limit = float(threshold) if threshold.strip() else None
        except ValueError:
            limit = math.nan
        if limit is not None and not math.isfinite(limit):
            raise UsageError(f"`threshold` should be a number or empty, and is {threshold!r}.")
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"`tolerance` should be zero or more, and is {tolerance}.")
        return cls(metric, limit, tolerance)

    def for_task(self, task: str) -> Self:
        metric = self.metric or DEFAULT_METRICS[task]
        if METRICS[metric].task != task:
            raise UsageError(
                f"The metric {metric} is for a {METRICS[metric].task}, and the model is a {task}.",
                fix=f"Set `metric` to one of {', '.join(name for name in METRICS if METRICS[name].task == task)}.",
            )
        return replace(self, metric=metric)

    def judge(
        self, candidate: Mapping[str, float], live: Mapping[str, float] | None, classes: Iterable[ClassResult] = ()
    ) -> Verdict:
        approved, reason = self._compare(candidate, live)
        if self.metric in MACRO_AVERAGES and (worst := min(classes, key=attrgetter(self.metric), default=None)):
            lowest = format_number(getattr(worst, self.metric))
            reason += f" (an average over the classes; the lowest is {worst.label!r:.60}, with {lowest})"
        return Verdict(approved, reason)

    def _compare(self, candidate: Mapping[str, float], live: Mapping[str, float] | None) -> Verdict:
        value, title = candidate[self.metric], metric_title(self.metric)
        passed = []
        if self.threshold is not None:
            shown, limit = _told_apart(value, self.threshold)
            if self._is_worse(value, self.threshold, 0):
                side = "above" if METRICS[self.metric].lower_is_better else "below"
                return Verdict(False, f"{title} {shown} is {side} the threshold of {limit}")
            passed.append(f"meets the threshold of {limit}")
        if live is not None:
            shown, theirs = _told_apart(value, live[self.metric])
            if self._is_worse(value, live[self.metric], self.tolerance):
                margin = f" by more than the tolerance of {self.tolerance:g}" if self.tolerance else ""
                return Verdict(False, f"{title} {shown} is worse than the live model's {theirs}{margin}")
            is_behind = self._is_worse(value, live[self.metric], 0)
            passed.append(
                f"is {f'within {self.tolerance:g} of' if is_behind else 'no worse than'} the live model's {theirs}"
            )
        outcome = " and ".join(passed) or "has no threshold to meet and no live model to match"
        return Verdict(True, f"{title} {_told_apart(value, value)[0]} {outcome}")

    def _is_worse(self, value: float, other: float, margin: float) -> bool:
        shortfall = value - other if METRICS[self.metric].lower_is_better else other - value
        # 0.95 - 0.94 is a hair over 0.01 in binary. Written this way round, NaN is worse than anything.
        return not shortfall <= margin + 1e-12 * abs(other)


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to show that they differ."""
    digits = next((n for n in range(4, 17) if f"{first:.{n}g}" != f"{second:.{n}g}"), 4)
    return format_number(first, digits), format_number(second, digits)


def format_number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"
