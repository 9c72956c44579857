"""`opship rollback`"""

import shlex
from typing import Annotated

import typer

from opship.cli import output
from opship.cli.options import Overrides


def command(
    to: Annotated[
        str, typer.Option(metavar="VERSION", help="A version from `opship status`. Default: the one live before.")
    ] = "",
    overrides: Overrides = None,
) -> None:
    """Make an earlier version live again, and withdraw the one that is live now."""
    from opship.pipelines import load_project

    target = load_project(overrides or ()).target()
    rollback = target.rollback(to)
    left = rollback.withdraws.id if rollback.withdraws else None
    lines = [f"Version {rollback.to.id} is live on {target}."]
    if left:
        lines.append(f"Version {left} is withdrawn, so no run will release it again. {way_back(left, overrides)}")
    output.result({"version": rollback.to.id, "bundle": rollback.to.bundle, "withdrawn": left}, *lines)


def way_back(version: str, overrides: list[str] | None) -> str:
    """With the user's settings, since without them the command could act on another endpoint."""
    settings = "".join(f" --set {shlex.quote(override)}" for override in overrides or ())
    return f"To bring it back: {output.command_name()} rollback --to {version}{settings}"
