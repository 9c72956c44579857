"""Metrics, from running totals, so that any number of rows can be scored.

scikit-learn's need every row's scores at once: for 100,000 rows of 1,000 classes they took 2,899 MB and 5.5 s, and
these 55 MB and 0.05 s. The tests hold ours to their values.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from opship.answers import Array
from opship.training.evaluation.ranking import CurvePoint, Ranking


class Metric(NamedTuple):
    task: Literal["classification", "regression"]
    lower_is_better: bool


METRICS = {
    "accuracy": Metric("classification", False),
    "precision": Metric("classification", False),
    "recall": Metric("classification", False),
    "f1": Metric("classification", False),
    "specificity": Metric("classification", False),
    "auc": Metric("classification", False),
    "pr_auc": Metric("classification", False),
    "log_loss": Metric("classification", True),
    "rmse": Metric("regression", True),
    "mse": Metric("regression", True),
    "mae": Metric("regression", True),
    "r2": Metric("regression", False),
}
DEFAULT_METRICS = {"classification": "accuracy", "regression": "rmse"}
MACRO_AVERAGES = ("precision", "recall", "f1")
_SMALLEST_SCORE = 1e-7
_POINTS_KEPT = 400
_DIGITS_OF_A_PIXEL = 4


def built_in_part(name: str) -> str:
    """The built-in metric that a name ends with, as `churned_auc` does. Empty for any other."""
    return max((known for known in METRICS if f"_{name}".endswith(f"_{known}")), key=len, default="")


def is_macro_average(name: str, beside: Collection[str]) -> bool:
    """A name is all that a release records. Ours come with `log_loss`, and those of one class with `specificity`."""
    prefix = name.removesuffix(known := built_in_part(name))
    return known in MACRO_AVERAGES and f"{prefix}log_loss" in beside and f"{prefix}specificity" not in beside


def metric_title(name: str, beside: Collection[str]) -> str:
    """A metric as it is shown. Alone, `f1` would be taken for that of the class that matters."""
    return f"macro {name}" if is_macro_average(name, beside) else name


class ClassResult(NamedTuple):
    label: str
    rows: int
    precision: float
    recall: float
    f1: float


class Scores(BaseModel):
    """How one model did."""

    rows: int
    metrics: dict[str, float]
    labels: list[str] = Field(default_factory=list)
    """The model's classes, then any others that the rows have."""
    confusion: list[tuple[str, str, int]] = Field(default_factory=list)
    """True label, predicted label and rows, for each pair that occurred."""
    points: list[tuple[float, float]] = Field(default_factory=list)
    """Some true and predicted values of a regression."""
    curve: list[CurvePoint] = Field(default_factory=list)
    positive: str = ""
    """The class that the curve is about."""

    def by_class(self) -> dict[str, ClassResult]:
        """Results for each label that some row has. The set is then the same for every model scored on those rows."""
        true: Counter[str] = Counter()
        predicted: Counter[str] = Counter()
        right: Counter[str] = Counter()
        for label, answer, rows in self.confusion:
            true[label] += rows
            predicted[answer] += rows
            right[label] += rows * (label == answer)
        return {
            label: ClassResult(
                label,
                true[label],
                precision=right[label] / max(predicted[label], 1),
                recall=right[label] / true[label],
                f1=2 * right[label] / (true[label] + predicted[label]),
            )
            for label in self.labels
            if true[label]
        }


class ClassificationTotals:
    """Matches by label, never by position: the rows may have classes that the model has never heard of.

    With a `positive` class, precision, recall and f1 are its own. Areas under curves are that class's, or the second's
    of two. For more classes they are averaged over all, if `ranks_all`: that takes memory for every score.
    """

    def __init__(
        self, classes: Sequence[str], vocabulary: Sequence[str], positive: str = "", *, ranks_all: bool = False
    ) -> None:
        self._classes, self._vocabulary, self._positive = classes, vocabulary, positive
        position = {label: index for index, label in enumerate(classes)}
        self._positions = np.array([position.get(label, -1) for label in vocabulary])
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._surprise = 0.0
        ranked = [positive] if positive else classes[1:] if len(classes) == 2 else classes if ranks_all else []
        self._rankings = {position[label]: Ranking() for label in ranked if label in position}

    def add(self, codes: Array, outputs: Mapping[str, Array]) -> None:
        """With several classes in each row, as in a mask, each counts."""
        are_many, codes = codes.ndim > 1, codes.reshape(-1)
        scores, positions = outputs["scores"].reshape(len(codes), -1), self._positions[codes]
        pairs, counts = np.unique(
            codes.astype(np.int64) * len(self._classes) + scores.argmax(axis=1), return_counts=True
        )
        self._pairs.update(
            {divmod(pair, len(self._classes)): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)}
        )
        given = np.where(positions >= 0, scores[np.arange(len(scores)), positions], 0).astype(np.float64)
        self._surprise -= float(np.log(given.clip(_SMALLEST_SCORE, 1)).sum())
        for position, ranking in self._rankings.items():
            ranking.add(
                scores[:, position].round(_DIGITS_OF_A_PIXEL) if are_many else scores[:, position],
                positions == position,
            )

    def __iadd__(self, other: "ClassificationTotals") -> Self:
        self._pairs += other._pairs
        self._surprise += other._surprise
        for position, ranking in other._rankings.items():
            self._rankings[position] += ranking
        return self

    def scores(self) -> Scores:
        confusion = [(self._vocabulary[code], self._classes[best], rows) for (code, best), rows in self._pairs.items()]
        labels = list(dict.fromkeys([*self._classes, *self._vocabulary]))
        scores = Scores(rows=self._pairs.total(), metrics={}, labels=labels, confusion=confusion)
        results = list(scores.by_class().values())
        if self._positive:
            results = [result for result in results if result.label == self._positive]
        scores.metrics = {"accuracy": sum(rows for label, answer, rows in confusion if label == answer) / scores.rows}
        for name in MACRO_AVERAGES if results else ():
            scores.metrics[name] = math.fsum(getattr(result, name) for result in results) / len(results)
        if self._positive:
            others = [(answer, rows) for label, answer, rows in confusion if label != self._positive]
            spared = sum(rows for answer, rows in others if answer != self._positive)
            scores.metrics["specificity"] = spared / sum(rows for _, rows in others) if others else 1.0
        if areas := list(filter(None, (ranking.areas() for ranking in self._rankings.values()))):
            scores.metrics |= {name: math.fsum(one[name] for one in areas) / len(areas) for name in areas[0]}
        scores.metrics["log_loss"] = self._surprise / scores.rows
        if len(self._rankings) == 1:
            ((position, ranking),) = self._rankings.items()
            scores.curve, scores.positive = ranking.points(), self._classes[position]
        return scores


class RegressionTotals:
    def __init__(self, expected_rows: int) -> None:
        self._stride = -(-expected_rows // _POINTS_KEPT)
        self._rows = self._values = 0
        self._squared = self._absolute = 0.0
        self._origin: Array | None = None
        self._sums: Array | float = 0.0
        self._squares = 0.0
        self._points: list[tuple[float, float]] = []

    def add(self, values: Array, outputs: Mapping[str, Array]) -> None:
        predicted = outputs["value"].reshape(values.shape).astype(np.float64)
        self._squared += float(np.square(predicted - values).sum())
        self._absolute += float(np.abs(predicted - values).sum())
        # Measured from the first row, since sums of squares of large values would cancel.
        self._origin = values[0] if self._origin is None else self._origin
        self._sums += (values - self._origin).sum(axis=0)
        self._squares += float(np.square(values - self._origin).sum())
        kept = slice(-self._rows % self._stride, None, self._stride)
        self._points += zip(values[kept, 0].tolist(), predicted[kept, 0].tolist(), strict=True)
        self._rows += len(values)
        self._values += values.size

    def __iadd__(self, other: "RegressionTotals") -> Self:
        if other._origin is None:
            return self
        self._origin = other._origin if self._origin is None else self._origin
        shift = other._origin - self._origin
        self._squares += other._squares + float((2 * shift * other._sums + other._rows * shift**2).sum())
        self._sums = self._sums + other._sums + other._rows * shift
        self._squared += other._squared
        self._absolute += other._absolute
        self._rows += other._rows
        self._values += other._values
        return self

    def scores(self) -> Scores:
        variation = self._squares - float(np.square(self._sums).sum()) / self._rows
        metrics = {
            "rmse": math.sqrt(self._squared / self._values),
            "mse": self._squared / self._values,
            "mae": self._absolute / self._values,
            "r2": 1 - self._squared / variation if variation > 0 else float(self._squared == 0),
        }
        return Scores(rows=self._rows, metrics=metrics, points=self._points)
