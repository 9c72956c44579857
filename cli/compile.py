"""`opship compile`."""

from pathlib import Path
from typing import Annotated

import typer

from opship.cli import output
from opship.cli.options import DEFAULT_PIPELINE, Overrides, PipelineName


def command(
    file: Annotated[Path, typer.Option("-o", "--out", dir_okay=False, help="The YAML file to write.")],
    pipeline: PipelineName = DEFAULT_PIPELINE,
    image: Annotated[str, typer.Option(help="The image that steps run in. Default: the one last built.")] = "",
    overrides: Overrides = None,
) -> None:
    """Compile a pipeline to YAML, with the project's settings as its parameters' defaults."""
    from opship.files import write_atomically
    from opship.pipelines import compile_project, load_project

    compiled, image = compile_project(load_project(overrides or ()), pipeline, image)
    write_atomically(file, compiled)
    output.result({"pipeline": pipeline, "file": file, "image": image}, f"Compiled {pipeline} to {file}, for {image}.")
