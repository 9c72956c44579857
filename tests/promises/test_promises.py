"""What a release offered and stored must hold in every later one. Add to the files here, and never take from them."""

import inspect
import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from opship import components
from opship.bundle import BundleManifest, Training
from opship.cli.main import application
from opship.components.deploy_model.registry import Index
from opship.components.train.history import History
from opship.images.record import Images
from opship.library import LibraryManifest, LibrarySet
from opship.pipelines.parameters import Settings
from opship.pipelines.project import VertexSettings, load_project
from tests.generated import STEPS

FORMAT_1 = Path(__file__).with_name("format-1")
SURFACE = Path(__file__).with_name("surface.txt")
MODULES = ("", ".kernels", ".kernels.ops", ".kernels.ops.layers", ".components", ".pipelines")


def command_lines(command, words):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, f"{words} {name}")
    yield " ".join([words, *(flag for one in command.params for flag in (*one.opts, *one.secondary_opts))])


def python_lines(name, thing):
    def parameters(function):
        return [key for key in inspect.signature(function).parameters if key != "self"]

    if inspect.isfunction(thing):
        yield " ".join([name, *parameters(thing)])
    elif inspect.isclass(thing):
        yield " ".join([name, *(getattr(thing, "model_fields", None) or parameters(thing.__init__))])
        for key, member in vars(thing).items():
            if inspect.isfunction(member) and not key.startswith("_"):
                yield from python_lines(f"{name}.{key}", member)


def surface():
    """A line for each public thing: its name, then the names that it takes."""
    yield from command_lines(typer.main.get_command(application([])), "opship")
    yield " ".join(["[pipeline]", *Settings.model_fields])
    yield " ".join(["[vertex]", *VertexSettings.model_fields])
    for step in STEPS:
        spec = getattr(components, step).component_spec
        yield " ".join([f"{step}.inputs", *spec.inputs])
        yield " ".join([f"{step}.outputs", *spec.outputs])
    for module in (import_module(f"opship{suffix}") for suffix in MODULES):
        for name in module.__all__:
            yield from python_lines(f"{module.__name__}.{name}", getattr(module, name))


def test_the_public_surface_is_the_recorded_one():
    assert sorted(surface()) == SURFACE.read_text().splitlines()


@pytest.mark.parametrize("kind", [BundleManifest, History, Images, Index, LibraryManifest, LibrarySet, Training])
def test_a_manifest_of_format_1_opens_whole(kind):
    stored = (FORMAT_1 / Path(kind.FILE).name).read_bytes()
    # A renamed key would otherwise pass for one from a later release, and its field take the default.
    opened = kind.model_validate_json(stored, extra="forbid")
    assert json.loads(opened.model_dump_json(exclude_unset=True)) == json.loads(stored)


def test_the_first_opship_toml_opens(tmp_path):
    shutil.copy(FORMAT_1 / "opship.toml", tmp_path)
    settings = load_project(start=tmp_path).settings
    assert (settings.endpoint, settings.label, settings.threshold) == ("irises", "species", "0.85")
