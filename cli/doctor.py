"""`opship doctor`"""

from dataclasses import asdict

import typer
from rich.text import Text

from opship import progress
from opship.cli import output

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


def command() -> None:
    """Check the compiler, TensorFlow and the Vertex AI set-up, and say how to fix each."""
    from opship.pipelines import examine_cloud, examine_machine, load_project

    project = load_project()
    with progress.task("Checking"):
        findings = [*examine_machine(), *examine_cloud(project)]
    lines = []
    for finding in findings:
        lines.append(
            Text.assemble((f"{finding.state:9}", _STYLES[finding.state]), f"{finding.name:13}{finding.detail}")
        )
        if finding.fix:
            lines.append(Text.assemble(" " * 22, ("Fix: ", "bold"), finding.fix))
    healthy = all(finding.state != "failed" for finding in findings)
    output.result({"ok": healthy, "checks": [asdict(finding) for finding in findings]}, *lines)
    if not healthy:
        raise typer.Exit(1)
