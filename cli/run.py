"""`opship run`."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.text import Text

from opship.cli import output
from opship.cli.options import DEFAULT_PIPELINE, Overrides, PipelineName
from opship.errors import UsageError

if TYPE_CHECKING:
    from opship.pipelines import Project
    from opship.pipelines.local import RunResult

_HEADLINES = {
    "released": ("Released", "bold green"),
    "rejected": ("Rejected", "bold yellow"),
    "unchanged": ("Unchanged", "bold"),
}


def command(pipeline: PipelineName = DEFAULT_PIPELINE, overrides: Overrides = None) -> None:
    """Run a pipeline on this machine. With no opship.toml, it runs the built-in sample."""
    from opship.cli.steps import StepDisplay
    from opship.pipelines import load_project
    from opship.pipelines.local import StepFailedError, run_pipeline

    if pipeline == "batch-predict":
        raise UsageError("On this machine that pipeline is a command.", fix="Run `opship batch-predict DATA -o OUT`.")
    project = load_project(overrides or ())
    arguments = project.arguments(pipeline, remote=False)
    try:
        with StepDisplay() as display:
            result = run_pipeline(pipeline, arguments, project.state, resources=project.resources, observer=display)
    except StepFailedError as error:
        if output.mode.verbose:
            output.messages.print(error.log.read_text(errors="replace"))
        output.failure(error, steps=[asdict(step) for step in error.steps], log=error.log)
        raise SystemExit(1) from error
    label, style = _HEADLINES[result.status]
    output.result(
        asdict(result),
        Text.assemble("\n", (f"{label}. ", style), result.reason),
        output.facts(_facts(result, project)),
        *_next_commands(result, project, overrides or ()),
    )


def _facts(result: "RunResult", project: "Project") -> Iterator[tuple[str, object]]:
    yield from output.metric_facts(result.metrics)
    if result.version:
        yield "live version", result.version
        yield "bundle", result.bundle
    if result.report:
        yield "report", result.report
    if result.status == "released" and project.settings.target == "local":
        target = project.target()
        if sample := target.sample(target.require_live()):
            yield "request", textwrap.shorten(json.dumps(sample["request"]), 100, placeholder=" ...")
            yield "reply", textwrap.shorten(json.dumps(_rounded(sample["reply"])), 200, placeholder=" ...")


def _rounded(value: object) -> object:
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.3g}"))


def _next_commands(result: "RunResult", project: "Project", overrides: Sequence[str]) -> list[str]:
    if not result.version:
        return []
    addressing = ("target=", "endpoint=", "release_root=", "project=", "region=")
    flags = "".join(f" --set {shlex.quote(override)}" for override in overrides if override.startswith(addressing))
    commands = {"predict": "ask the live version", "status": "list the versions"}
    if project.settings.target == "local":
        commands = {"serve": "serve it on loopback", **commands}
    return [
        "\nNext:",
        *(
            f"  {output.command_name()} {f'{name}{flags}':{len(flags) + 10}}# {purpose}"
            for name, purpose in commands.items()
        ),
    ]
