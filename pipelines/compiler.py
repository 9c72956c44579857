"""Compile pipelines and components to KFP's YAML."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from kfp import compiler

from opship.components import DEFAULT_IMAGE
from opship.images import recorded_images
from opship.pipelines import definitions
from opship.pipelines.parameters import BATCH, Resources
from opship.pipelines.project import Project, check_pipeline_name


def compile_pipeline(
    name: str, *, image: str = DEFAULT_IMAGE, resources: Resources | None = None, notify: Sequence[str] = ()
) -> str:
    check_pipeline_name(name)
    if name == BATCH:
        return to_yaml(definitions.batch_prediction(image=image, notify=notify))
    if name == "import-and-deploy":
        return to_yaml(definitions.import_and_deploy(image=image, notify=notify))
    return to_yaml(definitions.train_and_deploy(image=image, resources=resources, notify=notify))


def compile_project(project: Project, name: str, image: str = "") -> tuple[str, str]:
    """The YAML and its image. The project's recorded images are pinned, and its settings are the defaults.

    Local paths are not: they would mean nothing where the YAML runs.
    """
    images = recorded_images(project.root)
    image = image or (images.tasks if images else DEFAULT_IMAGE)
    spec, *platforms = yaml.safe_load_all(compile_pipeline(name, image=image, resources=project.resources))
    declared = spec["root"]["inputDefinitions"]["parameters"]
    for key, value in project.portable_defaults().items():
        if key in declared:
            declared[key] |= {"defaultValue": value, "isOptional": True}
    return yaml.safe_dump_all([spec, *platforms]), image


def to_yaml(pipeline_or_component: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "compiled.yaml")
        compiler.Compiler().compile(pipeline_or_component, str(path))
        return path.read_text()
