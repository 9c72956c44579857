"""Declare a KFP pipeline whose parameters come from `parameters.py`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_origin

from kfp import dsl

from opship.errors import UsageError
from opship.pipelines.parameters import Parameters


class Arguments:
    """A pipeline's inputs while its graph is being built: by attribute, or a whole group as keywords."""

    def __init__(self, channels: Mapping[str, Any]) -> None:
        self._channels = channels

    def __getattr__(self, name: str) -> Any:
        return self._channels[name]

    def of(self, *groups: type[Parameters]) -> dict[str, Any]:
        return {name: self._channels[name] for group in groups for name in group.model_fields}


def declare(
    name: str,
    build: Callable[[Arguments], Any],
    groups: Sequence[type[Parameters]],
    *,
    outputs: Any = None,
    artifacts: Mapping[str, tuple[Any, str]] | None = None,
) -> Any:
    """A pipeline that `build` fills and whose docstring describes it. `artifacts` are inputs: a type and a meaning."""
    fields = {key: field for group in groups for key, field in group.model_fields.items()}
    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(key, kind, annotation=typed) for key, (typed, _) in (artifacts or {}).items()]
    parameters += [
        inspect.Parameter(
            key,
            kind,
            annotation=str if get_origin(field.annotation) is Literal else field.annotation,
            default=inspect.Parameter.empty if field.is_required() else field.default,
        )
        for key, field in fields.items()
    ]
    meanings = {key: meaning for key, (_, meaning) in (artifacts or {}).items()}
    meanings |= {key: field.description or "" for key, field in fields.items()}

    def pipeline(*channels: Any) -> Any:
        return build(
            Arguments({parameter.name: channel for parameter, channel in zip(parameters, channels, strict=True)})
        )

    returned = inspect.Signature.empty if outputs is None else outputs
    pipeline.__signature__ = inspect.Signature(parameters, return_annotation=returned)  # type: ignore[attr-defined]
    pipeline.__doc__ = "\n".join([build.__doc__ or "", "", "Args:", *(f"    {k}: {v}" for k, v in meanings.items())])
    try:
        return dsl.pipeline(pipeline, name=name)
    except Exception as error:  # kfp raises no narrower class.
        if "Nested pipelines" not in str(error):
            raise
        raise UsageError(
            f"KFP cannot define {name} while it is building another pipeline.",
            fix="Call the factory above your pipeline function, and use what it returned inside.",
        ) from error
