"""The user's model.py: what it defines, and what it is given."""

import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from opship import storage
from opship.errors import OpshipError
from opship.parameters import SAMPLE
from opship.training.data.options import LoadData
from opship.training.inputs import TrainerFiles, fetch_trainer

_PARAMETERS = {"build_model": ("ops", "spec", "params"), "load_data": ("path",), "fit": ("model", "epochs", "params")}


@dataclass(frozen=True)
class Spec:
    """The data, as `build_model` is told of it."""

    shape: tuple[int, ...]
    """Of one example's features."""
    dtype: str
    classes: Sequence[int] | Sequence[str]
    """The labels, in the order of the model's outputs. Empty for a regression."""
    outputs: int
    """How many values the model gives for an example: one for each class, or for each quantity."""
    features: Sequence[str]
    """The names of the columns, in order. Empty when they have none."""


@dataclass(frozen=True)
class Trainer:
    path: Path
    build_model: Callable[[Any, Spec, dict[str, Any]], Any]
    load_data: LoadData | None
    fit: Callable[[Any, Any, dict[str, Any]], object] | None


def open_trainer(files: TrainerFiles, into: Path, digest: str, locations: Sequence[str]) -> Trainer:
    """`locations` are the others that the step has yet to open."""
    path = fetch_trainer(files, into, digest=digest)
    # In a project, `open("config.json")` finds the file beside the trainer. So it should in a downloaded copy.
    is_relative = [
        not (storage.is_remote(one) or Path(one).is_absolute()) for one in locations if one and one != SAMPLE
    ]
    if storage.is_remote(files.folder) and not any(is_relative):
        os.chdir(path.parent)
    return import_trainer(path)


def import_trainer(path: Path) -> Trainer:
    """Run the file, with the modules beside it importable."""
    # Cached bytecode would litter the project, and can outlive an edit made within the same second.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    name = "opship_trainer" if path.stem in sys.modules or not path.stem.isidentifier() else path.stem
    module_spec = importlib.util.spec_from_file_location(name, path)
    assert module_spec is not None
    assert module_spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    if (build_model := _function(module, "build_model")) is None:
        raise OpshipError(
            f"{path} does not define build_model.",
            fix="Add `def build_model(ops, spec, params)`, which returns a compiled keras.Model.",
        )
    return Trainer(path, build_model, _function(module, "load_data"), _function(module, "fit"))


def _function(module: ModuleType, name: str) -> Any:
    if (function := getattr(module, name, None)) is None:
        return None
    try:
        inspect.signature(function).bind(*_PARAMETERS[name])
    except TypeError as error:
        raise OpshipError(
            f"{module.__file__}: {name} should be a function that takes ({', '.join(_PARAMETERS[name])}): {error}.",
            fix=f"Change it, or rename it if it is not meant as the trainer's {name}.",
        ) from error
    return function
