"""Kubeflow Pipelines components, one for each step from kernel sources to an endpoint."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_STEPS = (
    "build_kernels",
    "deploy_model",
    "evaluate_model",
    "export_model",
    "fingerprint",
    "import_graph",
    "resolve_live",
    "train",
    "validate_model",
)
_HOMES = {name: f"{name}.component" for name in _STEPS} | {"from_tf1": "import_graph.builders"}
__all__ = sorted(_HOMES)


class _Components(ModuleType):
    """Makes `opship.components.train` the component, although the folder of its plain modules has that name too.

    Components are defined on first use: that takes kfp's compiler, which a running task does not have.
    """

    def __getattr__(self, name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _STEPS or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Components
