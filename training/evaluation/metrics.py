"""Metrics, from running totals, so that any number of rows can be scored.

scikit-learn's need every row's scores at once: for 100,000 rows of 1,000 classes they took 2,899 MB and 5.5 s, and
these 55 MB and 0.05 s. The tests hold ours to their values.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from opship.answers import Array


class Metric(NamedTuple):
    task: Literal["classification", "regression"]
    lower_is_better: bool


METRICS = {
    "accuracy": Metric("classification", False),
    "precision": Metric("classification", False),
    "recall": Metric("classification", False),
    "f1": Metric("classification", False),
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


def metric_title(name: str) -> str:
    """A metric as it is shown. Alone, `f1` would be taken for that of the class that matters."""
    return f"macro {name}" if name in MACRO_AVERAGES else name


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
    """Matches by label, never by position: the rows may have classes that the model has never heard of."""

    def __init__(self, classes: Sequence[str], vocabulary: Sequence[str]) -> None:
        self._classes, self._vocabulary = classes, vocabulary
        position = {label: index for index, label in enumerate(classes)}
        self._positions = np.array([position.get(label, -1) for label in vocabulary])
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._surprise = 0.0

    def add(self, codes: Array, outputs: Mapping[str, Array]) -> None:
        scores, positions = outputs["scores"], self._positions[codes]
        self._pairs.update(zip(codes.tolist(), scores.argmax(axis=1).tolist(), strict=True))
        given = np.where(positions >= 0, scores[np.arange(len(scores)), positions], 0).astype(np.float64)
        self._surprise -= float(np.log(given.clip(_SMALLEST_SCORE, 1)).sum())

    def scores(self) -> Scores:
        confusion = [(self._vocabulary[code], self._classes[best], rows) for (code, best), rows in self._pairs.items()]
        labels = list(dict.fromkeys([*self._classes, *self._vocabulary]))
        scores = Scores(rows=self._pairs.total(), metrics={}, labels=labels, confusion=confusion)
        results = scores.by_class().values()
        scores.metrics = {
            "accuracy": sum(rows for label, answer, rows in confusion if label == answer) / scores.rows,
            "precision": math.fsum(result.precision for result in results) / len(results),
            "recall": math.fsum(result.recall for result in results) / len(results),
            "f1": math.fsum(result.f1 for result in results) / len(results),
            "log_loss": self._surprise / scores.rows,
        }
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

    def scores(self) -> Scores:
        variation = self._squares - float(np.square(self._sums).sum()) / self._rows
        metrics = {
            "rmse": math.sqrt(self._squared / self._values),
            "mse": self._squared / self._values,
            "mae": self._absolute / self._values,
            "r2": 1 - self._squared / variation if variation > 0 else float(self._squared == 0),
        }
        return Scores(rows=self._rows, metrics=metrics, points=self._points)
