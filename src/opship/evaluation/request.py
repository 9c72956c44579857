"""What an evaluation is given: its parameters, and the models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field

from opship.core import storage
from opship.core.formats.bundle import METRICS_FILE, Bundle, OperatingPoint, Training, open_bundle
from opship.core.parameters import BaselineParameters, DataParameters, GateParameters, OptionalNumber, Table
from opship.evaluation.results import Results
from opship.training import History, read_metrics


class EvaluationRequest(DataParameters, GateParameters, BaselineParameters):
    """The parameters of `evaluate_model`, and what earlier steps give it."""

    bundle: str
    bundle_digest: str = ""
    data_digest: str = ""
    trainer_digest: str = ""
    eval_data_digest: str = ""
    live_bundle: str = ""
    live_digest: str = ""
    live_metrics: Table = Field(default_factory=dict)
    """What the live model scored when it was released."""
    max_drift: OptionalNumber = ""
    endpoint: str = ""
    op_packages: list[str] = Field(default_factory=list)
    ignore_reads: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Model:
    """A local bundle that is to be scored, with its training history."""

    bundle: Bundle
    history: History

    @classmethod
    def open(cls, location: str, digest: str, into: Path, beside: Bundle | None = None) -> Self:
        """Fetch and check a bundle. Files that the one `beside` it has too are not downloaded."""
        held = storage.held_in(beside.path) if beside else ()
        bundle = open_bundle(storage.fetch(location, into, held=held), digest=digest)
        return cls(bundle, History.of(bundle))

    @property
    def training(self) -> Training | None:
        return self.bundle.manifest.training

    @property
    def operating_point(self) -> OperatingPoint | None:
        return self.training.operating_point if self.training else None

    @property
    def is_judged_by_loss(self) -> bool:
        return bool(self.training and not self.training.all_labels and not self.history.has_score)

    def reported(self) -> Results:
        """Return the metrics that the model's script wrote to metrics.json, if it wrote any."""
        has_file = METRICS_FILE in self.bundle.manifest.files
        return Results(metrics=read_metrics(self.bundle.path / METRICS_FILE) if has_file else {})
