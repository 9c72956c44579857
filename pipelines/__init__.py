"""Ready pipelines, to run as they are or to use as steps of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opship.pipelines.definitions import build_and_train, import_and_deploy, train_and_deploy, validate_and_release
    from opship.pipelines.parameters import Resources

__all__ = ["Resources", "build_and_train", "import_and_deploy", "train_and_deploy", "validate_and_release"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.definitions"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
