"""`opship init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from opship.cli import output


def command(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")]) -> None:
    """Write a small project to edit: an op with its gradient, a model, data and a test."""
    from opship.pipelines import write_project

    files = write_project(folder)
    output.result(
        {"folder": folder.absolute(), "files": files},
        *(str(folder / name) for name in files),
        f"\nNext:\n  cd {shlex.quote(str(folder))}\n  opship run",
    )
