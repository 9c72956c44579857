"""All that scoring one model gives."""

from pydantic import BaseModel, Field

from opship.training.evaluation.metrics import Scores

Metrics = dict[str, float]


class SliceResult(BaseModel):
    rows: int
    metrics: Metrics


class Results(BaseModel):
    rows: int = 0
    """0 when the metrics are the model's own report."""
    metrics: Metrics
    labels: dict[str, Scores] = Field(default_factory=dict)
    """The details for each label, by the prefix of its metrics."""
    slices: dict[str, dict[str, SliceResult]] = Field(default_factory=dict)
    """By column, and by its value."""
    without_each_fold: list[Metrics] = Field(default_factory=list)
