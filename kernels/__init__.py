"""All that is native: the toolchain that builds anyone's ops, headers for their authors, and the built-in ops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opship.kernels.layer import OpLayer
    from opship.kernels.resource import Resource
    from opship.kernels.toolchain import build

__all__ = ["OpLayer", "Resource", "build"]

# Found on first use, because building must not import TensorFlow.
_HOMES = {"OpLayer": "layer", "Resource": "resource", "build": "toolchain"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "ops":
        return import_module(f"{__name__}.ops")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
