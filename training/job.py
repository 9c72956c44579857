"""Everything that decides what `train` produces, and the child process that it is done in."""

import json
from pathlib import Path
from typing import Any

from pydantic import field_validator

from opship import storage
from opship.bundle import Training
from opship.child import Child
from opship.digests import value_digest
from opship.parameters import DataParameters, TrainingParameters
from opship.validation import as_object

KERAS_ON_TENSORFLOW = {"KERAS_BACKEND": "tensorflow"}


class TrainingJob(DataParameters, TrainingParameters):
    """The parameters of `train`, and what earlier steps give it."""

    libraries: str = ""
    trainer_digest: str = ""
    data_digest: str = ""
    live: Training | None = None
    warm_start_bundle: str = ""
    warm_start_digest: str = ""

    @field_validator("live", mode="before")
    @classmethod
    def _parse_schema(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        schema = as_object(value)
        # `resolve_live` passes a schema that is too long for a task's outputs by its location.
        return json.loads(storage.read_bytes(schema["location"])) if "location" in schema else schema or None

    @property
    def locations(self) -> list[str]:
        """All that it reads and writes, but for the trainer."""
        return [self.data, self.eval_data, self.libraries, self.warm_start_bundle, self.checkpoint_root]

    def key(self, *contents: str) -> str:
        """The same for every attempt at this job, given the digests of what it reads, wherever those lie."""
        places = {"libraries", "trainer", "data", "eval_data", "warm_start_bundle", "checkpoint_root"}
        return value_digest([self.model_dump(exclude=places), contents])


def train_in_child(job: TrainingJob, scratch: Path) -> Path:
    """Return the folder of the trained SavedModel."""
    with Child(environment=KERAS_ON_TENSORFLOW) as child:
        arguments = {"job": job.model_dump(), "scratch": scratch}
        return Path(child.call("opship.training.worker:run_in_this_process", arguments, doing="training"))
