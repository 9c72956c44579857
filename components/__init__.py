"""Kubeflow Pipelines components, one for each step from kernel sources to an endpoint."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

__all__ = [
    "build_kernels",
    "deploy_model",
    "evaluate_model",
    "export_model",
    "fingerprint",
    "import_graph",
    "resolve_live",
    "train",
    "validate_model",
]


class _Components(ModuleType):
    """Makes `opship.components.train` the component, although the folder of its plain modules has that name too.

    Components are defined on first use: that takes kfp's compiler, which a running task does not have.
    """

    def __getattr__(self, name: str) -> Any:
        if name in __all__:
            return getattr(import_module(f"{__name__}.{name}.component"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in __all__ or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Components
