"""`opship undeploy`"""

from opship.cli import output
from opship.cli.options import Overrides
from opship.cli.rollback import way_back


def command(overrides: Overrides = None) -> None:
    """Stop serving the live version. Every version is kept."""
    from opship.pipelines import load_project

    target = load_project(overrides or ()).target()
    if not (was_live := target.undeploy()):
        output.result({"undeployed": None}, f"Nothing was live on {target}.")
        return
    output.result(
        {"undeployed": was_live.id},
        f"Version {was_live.id} is no longer live on {target}. {way_back(was_live.id, overrides)}",
        "The next run, a scheduled one too, will release a model again.",
    )
