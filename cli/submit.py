"""`opship submit`"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from opship.cli import output
from opship.cli.options import DEFAULT_PIPELINE, Host, Image, Namespace, Notify, Overrides, PipelineName, recipients


def command(
    pipeline: PipelineName = DEFAULT_PIPELINE,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the steps, and exit with the run's result.")] = False,
    hours: Annotated[float, typer.Option("--timeout", metavar="HOURS", min=0, help="How long to --wait.")] = 24,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the request and send nothing.")] = False,
    image: Image = "",
    notify: Notify = None,
    host: Host = "",
    namespace: Namespace = "",
) -> None:
    """Run a pipeline on Vertex AI or Kubeflow, after uploading its local inputs."""
    from opship.pipelines import load_project
    from opship.pipelines.remote import follow, open_backend, prepare, summarize

    project = load_project(overrides or ())
    backend = open_backend(project, host, namespace)
    notify = recipients(notify, host)
    with prepare(project, pipeline, image=image, notify=notify, dry_run=dry_run, on_vertex=not host) as prepared:
        uploads = {upload.parameter: upload.argument for upload in prepared.uploads}
        if dry_run:
            for name, destination in uploads.items():
                output.messages.print(f"Would upload {prepared.given[name]} as {destination}")
            request = backend.request(prepared.job)
            output.result({"request": request, "uploads": uploads}, json.dumps(request, indent=2, sort_keys=True))
            return
        if missing := prepared.find_missing_input():
            raise missing
        prepared.upload()
    run = backend.submit(prepared.job)
    document = {"id": run.id, "link": run.link, "uploads": uploads}
    if not wait:
        output.result(document, output.facts([("submitted", run.id), ("link", run.link)]))
        return
    output.messages.print(f"Submitted {run.id}; Ctrl-C stops following, not the run.\n{run.link}")
    summary = summarize(follow(backend, prepared.job, run, hours=hours))
    output.result(document | summary, "", output.facts(_facts(summary)))


def _facts(summary: Mapping[str, Any]) -> list[tuple[str, object]]:
    named = {"status": "status", "reason": "reason", "live version": "version", "bundle": "bundle"}
    facts: list[tuple[str, object]] = [(name, summary[key]) for name, key in named.items() if summary[key]]
    return facts + output.metric_facts(summary["metrics"])
