"""Ship TensorFlow models that need custom C++ ops. Importing this loads neither TensorFlow nor a cloud SDK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opship.errors import OpshipError

if TYPE_CHECKING:
    from opship.bundle_loader import load
    from opship.library_loader import load_library

__version__ = "0.1.0"
__all__ = ["OpshipError", "load", "load_library"]

_LOADERS = {"load": "opship.bundle_loader", "load_library": "opship.library_loader"}


def __getattr__(name: str) -> Any:
    if name in _LOADERS:
        return getattr(import_module(_LOADERS[name]), name)
    if name in ("components", "kernels", "pipelines"):
        return import_module(f"opship.{name}")
    raise AttributeError(f"module 'opship' has no attribute {name!r}")
