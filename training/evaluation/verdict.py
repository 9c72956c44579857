"""Whether a model's scores earn it a release."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple, Self

from opship.errors import OpshipError, UsageError, did_you_mean
from opship.parameters import GateParameters
from opship.training.evaluation.comparison import FAIR_SLICE, SliceComparison
from opship.training.evaluation.metrics import (
    DEFAULT_METRICS,
    METRICS,
    ClassResult,
    built_in_part,
    is_macro_average,
    metric_title,
)


class Verdict(NamedTuple):
    approved: bool
    reason: str


@dataclass(frozen=True)
class Gate:
    metric: str
    """Empty until the metrics are known, unless the user chose one."""
    threshold: float | None
    tolerance: float
    thresholds: Mapping[str, float] = field(default_factory=dict)
    higher_is_better: bool = True
    slice_tolerance: float | None = None

    @classmethod
    def parse(cls, metric: str, threshold: str, tolerance: float, *, has_own_metrics: bool = False) -> Self:
        if metric and not has_own_metrics:
            _check_name(metric)
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"`tolerance` should be zero or more, and is {tolerance}.")
        return cls(metric, _limit(threshold, "`threshold`") if threshold.strip() else None, tolerance)

    @classmethod
    def of(cls, given: GateParameters, *, has_own_metrics: bool) -> Self:
        """With `has_own_metrics`, their names are not known until a model has been scored."""
        for name in () if has_own_metrics else given.thresholds:
            _check_name(name)
        slice_tolerance = _limit(given.slice_tolerance, "`slice_tolerance`") if given.slice_tolerance else None
        if slice_tolerance is not None and (slice_tolerance < 0 or not given.slices):
            raise UsageError("`slice_tolerance` should be zero or more, and needs `slices`.")
        return replace(
            cls.parse(given.metric, given.threshold, given.tolerance, has_own_metrics=has_own_metrics),
            thresholds={name: _limit(one, f"The threshold of {name}") for name, one in given.thresholds.items()},
            higher_is_better=given.higher_is_better,
            slice_tolerance=slice_tolerance,
        )

    @property
    def names(self) -> list[str]:
        """Of the metrics that it looks at."""
        return list(filter(None, [self.metric, *self.thresholds]))

    def for_task(self, task: str) -> Self:
        metric = self.metric or DEFAULT_METRICS[task]
        if metric in METRICS and METRICS[metric].task != task:
            raise UsageError(
                f"The metric {metric} is for a {METRICS[metric].task}, and the model is a {task}.",
                fix=f"Set `metric` to one of {', '.join(name for name in METRICS if METRICS[name].task == task)}.",
            )
        return replace(self, metric=metric)

    def check_against(self, metrics: Collection[str], owner: str, fix: str = "") -> None:
        for name in self.names:
            if name not in metrics:
                is_rank = (
                    built_in_part(name).endswith("auc")
                    and name.removesuffix(built_in_part(name)) + "log_loss" in metrics
                )
                cause = " It needs rows of both classes." if is_rank else f" {did_you_mean(name, metrics)}"
                raise OpshipError(f"{owner} has no metric named {name!r}.{cause}".strip(), fix=fix)

    def lower_is_better(self, name: str) -> bool:
        known = built_in_part(name)
        return METRICS[known].lower_is_better if known else name.endswith("loss") or not self.higher_is_better

    def judge(
        self,
        candidate: Mapping[str, float],
        live: Mapping[str, float] | None,
        classes: Iterable[ClassResult] = (),
        slices: Iterable[SliceComparison] = (),
    ) -> Verdict:
        """`classes` are the results for the label that the deciding metric is about."""
        if not self.metric:
            return Verdict(True, "script reported no metrics, so nothing was compared")
        if self.threshold is None and self.metric in self.thresholds:
            rest = {name: limit for name, limit in self.thresholds.items() if name != self.metric}
            gate = replace(self, threshold=self.thresholds[self.metric], thresholds=rest)
            return gate.judge(candidate, live, classes, slices)
        approved, reason = self._compare(candidate, live)
        name = built_in_part(self.metric)
        if is_macro_average(self.metric, candidate) and (worst := min(classes, key=attrgetter(name), default=None)):
            lowest = format_number(getattr(worst, name))
            reason += f" (an average over the classes; the lowest is {worst.label!r:.60}, with {lowest})"
        others = [self._hold_to(name, limit, candidate) for name, limit in self.thresholds.items()]
        if approved and (failed := [one.reason for one in others if not one.approved]):
            return Verdict(False, ", and ".join(failed))
        if approved and (cause := self._find_worse_slice(slices, metric_title(self.metric, candidate))):
            return Verdict(False, cause)
        return Verdict(approved, "; ".join([reason, *(one.reason for one in others if approved)]))

    def _hold_to(self, name: str, threshold: float, metrics: Mapping[str, float]) -> Verdict:
        shown, limit = _told_apart(metrics[name], threshold)
        is_met = not self._is_worse(name, metrics[name], threshold, 0)
        side = "meets" if is_met else "is above" if self.lower_is_better(name) else "is below"
        return Verdict(is_met, f"{metric_title(name, metrics)} {shown} {side} the threshold of {limit}")

    def _compare(self, candidate: Mapping[str, float], live: Mapping[str, float] | None) -> Verdict:
        name = self.metric
        value, title = candidate[name], metric_title(name, candidate)
        passed = []
        if self.threshold is not None:
            if not (held := self._hold_to(name, self.threshold, candidate)).approved:
                return held
            passed.append(f"meets the threshold of {_told_apart(value, self.threshold)[1]}")
        if live is not None:
            shown, theirs = _told_apart(value, live[name])
            if self._is_worse(name, value, live[name], self.tolerance):
                margin = f" by more than the tolerance of {self.tolerance:g}" if self.tolerance else ""
                return Verdict(False, f"{title} {shown} is worse than the live model's {theirs}{margin}")
            is_behind = self._is_worse(name, value, live[name], 0)
            passed.append(
                f"is {f'within {self.tolerance:g} of' if is_behind else 'no worse than'} the live model's {theirs}"
            )
        passed = passed or ["has no threshold to meet and no live model to match"]
        return Verdict(True, f"{title} {_told_apart(value, value)[0]} {' and '.join(passed)}")

    def _find_worse_slice(self, slices: Iterable[SliceComparison], title: str) -> str | None:
        if (margin := self.slice_tolerance) is None:
            return None
        for one in slices:
            if (
                one.rows >= FAIR_SLICE
                and one.live is not None
                and self._is_worse(self.metric, one.candidate, one.live, margin)
            ):
                shown, theirs = _told_apart(one.candidate, one.live)
                return (
                    f"{title} {shown} on the {one.rows:,} rows with {one.column} {one.value!r:.60} is worse than the "
                    f"live model's {theirs} by more than the slice_tolerance of {margin:g}"
                )
        return None

    def _is_worse(self, name: str, value: float, other: float, margin: float) -> bool:
        shortfall = value - other if self.lower_is_better(name) else other - value
        # 0.95 - 0.94 is a hair over 0.01 in binary. Written this way round, NaN is worse than anything.
        return not shortfall <= margin + 1e-12 * abs(other)


def _check_name(metric: str) -> None:
    if not built_in_part(metric):
        raise UsageError(f"There is no metric named {metric!r}.", fix=did_you_mean(metric, METRICS))


def _limit(given: object, subject: str) -> float:
    try:
        limit = float(str(given))
    except ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        raise UsageError(f"{subject} should be a number or empty, and is {given!r}.")
    return limit


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to show that they differ."""
    digits = next((n for n in range(4, 17) if f"{first:.{n}g}" != f"{second:.{n}g}"), 4)
    return format_number(first, digits), format_number(second, digits)


def format_number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"
