"""`opship rollback`"""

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
    from opship.pipelines.project import load_project

    rollback = load_project(overrides or ()).target().rollback(to)
    left = rollback.withdraws.id if rollback.withdraws else None
    lines = [f"Version {rollback.to.id} is live."]
    if left:
        lines.append(
            f"Version {left} is withdrawn: no run will release it again, but `opship rollback --to {left}` can."
        )
    output.result({"version": rollback.to.id, "bundle": rollback.to.bundle, "withdrawn": left}, *lines)
