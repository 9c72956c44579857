"""What the user asks of an import."""

import json
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, JsonValue

from opship.errors import UsageError


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    feeds: dict[str, JsonValue] = {}
    """Fixed values by tensor name. Text is read as JSON unless the tensor holds strings."""
    tags: Sequence[str] = ()
    freeze: bool = False


def feeds_from_flags(flags: Sequence[str]) -> dict[str, JsonValue]:
    feeds: dict[str, JsonValue] = {}
    for flag in flags:
        name, equals, value = flag.partition("=")
        if not name or not equals:
            raise UsageError(f"--feed expects TENSOR=VALUE and found {flag!r}.", fix="For example: --feed scale=0.5")
        feeds[name] = value
    return feeds


def feeds_from_json(text: str) -> dict[str, JsonValue]:
    try:
        feeds = json.loads(text or "{}")
    except ValueError:
        feeds = None
    if not isinstance(feeds, dict):
        raise UsageError(f"`feeds` expects a JSON object and found {text!r}.", fix='For example: {"scale": 0.5}')
    return feeds
