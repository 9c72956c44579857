"""Everything that decides what `train` produces."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from opship.core import storage
from opship.core.digests import value_digest
from opship.core.errors import UsageError
from opship.core.formats.bundle import Bundle, Training, open_bundle
from opship.core.parameters import ClassName, DataParameters, Table, TrainingParameters
from opship.core.validation import as_object
from opship.data import Profile, data_digest
from opship.training.history import Trial

_TUNABLE = ("batch_size", "epochs")
"""Parameters of opship's own that a trial's values also set."""
KERAS_ON_TENSORFLOW = {"KERAS_BACKEND": "tensorflow"}


class LiveSchema(Training):
    """What `resolve_live` says of the live model."""

    profile: dict[str, Profile] | None = None
    """Given only with `max_drift`."""


class TrialPlan(BaseModel):
    """What the tuner tells the process of one trial."""

    number: int
    params: dict[str, Any]
    title: str
    data_folder: str
    logs: str
    """Its folder of TensorBoard logs."""
    threads: int
    """0 for as many as TensorFlow likes."""
    complete: list[Trial]
    """The trials that it must beat."""


class TrainingJob(DataParameters, TrainingParameters):
    """The parameters of `train`, and what earlier steps give it."""

    positive_label: ClassName = ""
    libraries: str = ""
    trainer_digest: str = ""
    data_digest: str = ""
    live: LiveSchema | None = None
    warm_start_bundle: str = ""
    warm_start_digest: str = ""
    deciding_metric: Table = Field(default_factory=dict)
    """The gate's settings that say how to score the validation rows. Without them those are not scored."""
    scorer: str = ""
    """The class that does it, as `module:name`."""
    first_trial: Table = Field(default_factory=dict)
    trial: TrialPlan | None = None
    """Set in the job of one trial."""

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
        return [
            *self.data_locations,
            self.libraries,
            self.warm_start_bundle,
            self.checkpoint_root,
            self.tensorboard_root,
            self.trial.data_folder if self.trial else "",
        ]

    @property
    def last_file(self) -> str:
        """The one whose presence says that the trained model is whole."""
        return "saved_model.pb" if self.command else Training.FILE

    @property
    def chooses_cutoff(self) -> bool:
        return bool(self.operating_point) and "cutoff" not in self.operating_point

    def check_settings(self) -> None:
        """Refuse settings that contradict each other, or that would have no effect."""
        if self.tune or self.trials:
            self._check_tuning()
        if self.task == "unsupervised" and not self.command:
            self._check_no_label()
        if float(self.validation or 0) and self.validation_data:
            raise UsageError("Set `validation` or `validation_data`, not both.")
        if self.validation_data and self.validation_data in (self.data, self.eval_data):
            raise UsageError(
                f"{self.validation_data} is both `validation_data` and rows to train or to judge the model on.",
                fix="Give `validation_data` rows of its own.",
            )
        if self.command and float(self.validation or 0):
            raise UsageError(
                "`validation` has no effect on a `command`, which reads its own data.",
                fix="Set rows aside in the script, or name a file of them in `validation_data`.",
            )
        for name in ("class_weight", "operating_point"):
            if self.command and getattr(self, name):
                raise UsageError(f"`{name}` has no effect on a `command`.", fix="Remove it, and do that in the script.")
        if self.operating_point and not self.positive_label:
            raise UsageError("`operating_point` is about one class.", fix="Name it in `positive_label`.")
        if self.chooses_cutoff and self.validation and not (float(self.validation) or self.validation_data):
            raise UsageError(
                "`operating_point` is chosen on validation rows, and `validation` is 0.",
                fix="Set `validation` above 0, or `validation_data`.",
            )

    def _check_no_label(self) -> None:
        settings = ("label", "label_columns", "weight", "class_weight", "operating_point", "positive_label")
        if given := [name for name in settings if getattr(self, name)]:
            raise UsageError(
                f"`{given[0]}` is for a model with a label, and `task` is unsupervised.",
                fix="Remove one of them. To leave a column out, list it in `ignore`.",
            )

    def _check_tuning(self) -> None:
        if not (self.tune and self.trials):
            raise UsageError(
                "`tune` says what to search for and `trials` how long, so set both or neither.",
                fix="To train once with the live version's winner, set trials=1.",
            )
        if self.command or self.train_workers > 1:
            raise UsageError(
                "A trial is one process that calls `build_model`, so `tune` takes no `command` or `train_workers`.",
                fix="Unset that. To use several machines, set `parallel_trials`.",
            )
        if self.validation and not float(self.validation) and not self.validation_data:
            raise UsageError("Trials are compared on validation rows, and `validation` is 0.", fix="Unset it.")
        if "image_size" in self.tune:
            raise UsageError("`image_size` cannot be tuned, as the images are read once.", fix="Resize in the model.")
        for name in self.tune.keys() & _TUNABLE:
            values = given if isinstance(given := self.tune[name], list) else [given["low"], given["high"]]
            if not all(type(value) is int and value > 0 for value in values):
                raise UsageError(f"In `tune`, {name} should have whole numbers above 0, and has {values}.")

    def for_trial(self, plan: TrialPlan) -> "TrainingJob":
        own = {name: value for name, value in plan.params.items() if name in _TUNABLE}
        return self.model_copy(update=own | {"params": self.params | plan.params, "trial": plan})

    def digests_of_rows(self) -> list[str]:
        """Return the digests of the rows that shape the model. The trainer's own covers `validation_data`."""
        validation = [data_digest(self.validation_data)] if self.validation_data and not self.trainer_digest else []
        return [self.data_digest or data_digest(self.data), *validation]

    @property
    def reusable(self) -> list[str]:
        """The folders that the model may share files with. A user may edit one that is not named as a release's is."""
        start = self.warm_start_bundle
        return [start] if start and (storage.is_remote(start) or Path(start).name == self.warm_start_digest) else []

    def fetch_start(self, scratch: Path) -> Bundle:
        """Return the bundle that a warm start begins from, on local disk."""
        return open_bundle(storage.fetch(self.warm_start_bundle, scratch / "live"), digest=self.warm_start_digest)

    def key(self, *contents: str) -> str:
        """Return a key for every attempt at this job, from the digests of what it reads, wherever those lie."""
        places = ("libraries", "trainer", "data", "eval_data", "validation_data", "warm_start_bundle")
        unimportant = ("checkpoint_root", "checkpoint_seconds", "tensorboard_root", "parallel_trials")
        left_out: dict[str, Any] = dict.fromkeys((*places, *unimportant), True)
        return value_digest([self.model_dump(exclude=left_out | {"live": {"profile"}}), contents])
