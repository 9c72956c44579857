"""`opship images`"""

from typing import Annotated

import typer

from opship.cli import output

command = typer.Typer(help="Build the images that steps and predictions run in.", no_args_is_help=True)


@command.command()
def build(
    push: Annotated[bool, typer.Option("--push", help="Push both to the repository in opship.toml.")] = False,
    base: Annotated[
        str, typer.Option(metavar="IMAGE", help="A Debian or Ubuntu image with Python. Default: python:X.Y-slim.")
    ] = "",
    engine: Annotated[str, typer.Option(metavar="NAME", help="docker or podman. Default: the first that works.")] = "",
    build_options: Annotated[
        list[str] | None,
        typer.Option("--build-option", metavar="OPTION", help="For the engine: --build-option=--network=host."),
    ] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="With CUDA's libraries, and nvcc in the tasks image.")] = False,
) -> None:
    """Build the tasks and serving images, and record them for `compile`, `submit` and `schedule`."""
    from opship.images import build_images
    from opship.pipelines import load_project
    from opship.pipelines.remote import repository_of

    project = load_project()
    images = build_images(
        project.root,
        push_to=repository_of(project) if push else "",
        base=base,
        engine_name=engine,
        build_options=build_options or (),
        gpu=gpu,
    )
    record = project.root / images.FILE
    output.result(
        images.model_dump() | {"record": record},
        output.facts([("tasks", images.tasks), ("serving", images.serving), ("recorded in", record)]),
        "",
        "Next: `opship doctor`, then `opship submit`." if push else "Remote runs need them pushed: add --push.",
    )
