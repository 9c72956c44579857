"""`opship status`"""

from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.text import Text

from opship.cli import output
from opship.cli.options import Overrides

if TYPE_CHECKING:
    from opship.release import Overview, Version

_COLUMNS = ("Version", "State", "Created", "Metrics", "Digest")
_STYLES = {"live": "bold green", "withdrawn": "yellow", "never live": "dim"}


def command(overrides: Overrides = None) -> None:
    """Show the endpoint's versions, and which one is live."""
    from opship.pipelines import load_project

    project = load_project(overrides or ())
    target = project.target()
    overview = target.overview()
    live = overview.live
    document = {
        "target": target.kind,
        "endpoint": target.endpoint,
        "live": live.id if live else None,
        "versions": [
            asdict(version) | {"created": version.created.isoformat(), "state": _state(version, overview)}
            for version in overview.versions
        ],
        "details": overview.details,
    }
    # `opship submit` releases to Vertex AI even when the project's target is local.
    elsewhere = ["For Vertex AI, add --set target=vertex."] if project.vertex and target.kind == "local" else []
    if not overview.versions and not overview.details:
        first_step = f"{output.command_name()} {'run' if target.kind == 'local' else 'submit'}"
        greeting = f"Nothing has been released to {target} yet. `{first_step}` makes the first version."
        others = [name for name in target.endpoint_names() if name != target.endpoint]
        listed = [f"These endpoints exist: {', '.join(others)}. Choose one with --set endpoint=NAME."] * bool(others)
        output.result(document, greeting, *listed, *elsewhere)
        return
    facts = [("endpoint", f"{target.endpoint} ({target.kind})"), ("live", f"version {live.id}" if live else "nothing")]
    facts += [("bundle", live.bundle)] if live else []
    facts += [("image", live.serving_image)] if live and live.serving_image else []
    rows = [_row(version, _state(version, overview)) for version in reversed(overview.versions)]
    output.result(
        document, output.facts([*facts, *overview.details.items()]), "", output.table(_COLUMNS, rows), *elsewhere
    )


def _state(version: "Version", overview: "Overview") -> str:
    if overview.live and version.id == overview.live.id:
        return "live"
    return "withdrawn" if version.withdrawn else "retired" if version.release else "never live"


def _row(version: "Version", state: str) -> tuple[object, ...]:
    created = version.created.astimezone().strftime("%Y-%m-%d %H:%M")
    metrics = ", ".join(map(" ".join, output.metric_facts(version.metrics)))
    return version.id, Text(state, _STYLES.get(state, "")), created, metrics, version.digest[:12]
