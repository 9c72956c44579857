"""How a server is set up: Vertex AI's AIP_ variables, and opship's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from opship.errors import UsageError

LOOPBACK = "127.0.0.1"

_TEXTS = {
    "location": "AIP_STORAGE_URI",
    "health_route": "AIP_HEALTH_ROUTE",
    "predict_route": "AIP_PREDICT_ROUTE",
    "digest": "OPSHIP_BUNDLE_DIGEST",
    "model_name": "OPSHIP_MODEL_NAME",
    "accelerator": "AIP_ACCELERATOR_TYPE",
}
_NUMBERS: dict[str, tuple[str, type[int] | type[float], float]] = {
    # The variable, its type, and its least value.
    "port": ("AIP_HTTP_PORT", int, 0),
    "workers": ("OPSHIP_WORKERS", int, 1),
    "threads": ("OPSHIP_THREADS", int, 1),
    "max_body_bytes": ("OPSHIP_MAX_BODY_BYTES", int, 1),
    "max_queue": ("OPSHIP_MAX_QUEUE", int, 1),
    "call_timeout": ("OPSHIP_CALL_TIMEOUT", float, 0.1),
    "client_timeout": ("OPSHIP_CLIENT_TIMEOUT", float, 0.1),
}
_MERGE = "OPSHIP_MERGE_REQUESTS"
_SWITCH = {"1": True, "true": True, "0": False, "false": False}
VARIABLES = (_MERGE, *_TEXTS.values(), *(variable for variable, _, _ in _NUMBERS.values()))


@dataclass(frozen=True)
class ServerSettings:
    location: str = ""
    digest: str = ""
    host: str = LOOPBACK
    port: int = 8080
    health_route: str = "/health"
    predict_route: str = "/predict"
    model_name: str = "model"
    workers: int = 0
    """0 leaves the number to `plan_capacity`, as it does for `threads`."""
    threads: int = 0
    max_body_bytes: int = 16 * 2**20
    max_queue: int = 1024
    call_timeout: float = 30.0
    client_timeout: float = 10.0
    merge_requests: bool = True
    accelerator: str = ""
    """With any, the model runs on the machine's GPUs."""

    @property
    def max_held_bytes(self) -> int:
        """The most that bodies may take while they arrive, and again while they wait for a worker."""
        return 8 * self.max_body_bytes

    @classmethod
    def read(cls, environment: Mapping[str, str], **chosen: Any) -> Self:
        """Settings from variables, unless `chosen` has a value. Vertex leaves a variable empty to mean unset."""
        fields: dict[str, Any] = {name: environment[key] for name, key in _TEXTS.items() if environment.get(key)}
        for name, (key, kind, least) in _NUMBERS.items():
            if environment.get(key):
                fields[name] = _number(key, environment[key], kind, least)
        if text := environment.get(_MERGE):
            if text.lower() not in _SWITCH:
                raise UsageError(f"{_MERGE} should be 1, 0, true or false and is {text!r}.")
            fields["merge_requests"] = _SWITCH[text.lower()]
        settings = cls(**fields | {name: value for name, value in chosen.items() if value is not None})
        if not settings.location:
            raise UsageError(
                "There is no model to serve: AIP_STORAGE_URI is empty.",
                fix="Set it to a bundle or a SavedModel. On Vertex AI, upload the model with an artifactUri.",
            )
        if not 0 <= settings.port <= 65535:
            raise UsageError(f"The port should be from 0 to 65535 and is {settings.port}.")
        return settings


def _number(variable: str, text: str, kind: type[int] | type[float], least: float) -> float:
    try:
        if least <= (value := kind(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise UsageError(f"{variable} should be a {'whole ' * (kind is int)}number of at least {least} and is {text!r}.")
