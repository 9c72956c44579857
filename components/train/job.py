"""Everything that decides what `train` produces."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from opship.bundle import Training
from opship.errors import UsageError
from opship.files import value_digest


class Job(BaseModel):
    """The component's inputs, checked. See `train` for their meanings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    libraries: str = ""
    trainer: str
    trainer_digest: str = ""
    data: str
    data_digest: str = ""
    label: str = ""
    task: Literal["auto", "classification", "regression"] = "auto"
    epochs: int = Field(default=20, ge=1)
    batch_size: int = Field(default=32, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    params: dict[str, Any] = Field(default_factory=dict)
    holdout: float = Field(default=0.2, ge=0, lt=1)
    live: Training | None = None
    warm_start_bundle: str = ""
    warm_start_digest: str = ""
    checkpoint_root: str = ""

    @field_validator("params", "live", mode="before")
    @classmethod
    def _parse_json(cls, value: Any) -> Any:
        return json.loads(value or "null") if isinstance(value, str) else value

    @classmethod
    def checked(cls, **inputs: Any) -> Self:
        try:
            return cls(**inputs)
        except ValidationError as error:
            problem = error.errors()[0]
            name = "schema" if problem["loc"][0] == "live" else problem["loc"][0]
            raise UsageError(f"`{name}` is {problem['input']!r:.200}. {problem['msg']}.") from error

    def key(self, *contents: str) -> str:
        """The same for every attempt at this job, given the digests of what it reads, wherever those lie."""
        places = {"libraries", "trainer", "data", "warm_start_bundle", "checkpoint_root"}
        return value_digest([self.model_dump(exclude=places), contents])
