"""Follow a submitted run step by step, to its result."""

import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from opship.errors import OpshipError
from opship.pipelines.remote.backend import Backend, PipelineJob, Progress, State, SubmittedRun

log = logging.getLogger(__name__)
_ENDED: tuple[State, ...] = ("succeeded", "failed", "cancelled", "skipped")
_LONG_QUEUE_SECONDS = 600


def follow(
    backend: Backend, job: PipelineJob, run: SubmittedRun, *, hours: float, sleep: Callable[[float], None] = time.sleep
) -> Progress:
    """Log each step's changes until the run has succeeded, and raise when it has not."""
    names, deadline = step_names(job.spec), time.monotonic() + hours * 3600
    shown: set[tuple[str, State]] = set()
    pause, queued = 0.5, 0.0
    while True:
        progress = _read(backend, run)
        reached = [step for step in progress.steps if step.name in names and step.state != "skipped"]
        steps = [replace(step, name=names[step.name]) for step in reached]
        for step in steps:
            if step.state != "pending" and (step.name, step.state) not in shown:
                shown.add((step.name, step.state))
                log.info("%-16s %s%s", step.name, step.state, f" in {step.seconds:.0f} s" if step.seconds else "")
        if progress.state in _ENDED:
            return _succeeded(backend, replace(progress, steps=steps), run)
        if time.monotonic() > deadline:
            raise OpshipError(f"The run {run.id} had not ended after {hours:g} hours.", fix=f"It goes on: {run.link}")
        before, queued = queued, 0.0 if any(step.state == "running" for step in steps) else queued + pause
        if before < _LONG_QUEUE_SECONDS <= queued:
            log.warning("Nothing has started for ten minutes. A step stays queued while its region is short of quota.")
        sleep(pause)
        pause = min(pause * 1.2, 10)


def _read(backend: Backend, run: SubmittedRun) -> Progress:
    try:
        return backend.progress(run.id)
    except OpshipError as error:
        raise OpshipError(error.message, fix=f"The run is not affected: {run.link}") from error


def _succeeded(backend: Backend, progress: Progress, run: SubmittedRun) -> Progress:
    if progress.state == "succeeded":
        return progress
    failed = next((step for step in progress.steps if step.state == "failed"), None)
    what = f"The step {failed.name} failed" if failed else f"The run {run.id} ended as {progress.state}"
    if failed and (said := backend.cause(run.id, failed.name)):
        raise OpshipError(f"{what}: {said.message}", fix=f"{said.fix}\nThe logs are at {run.link}".strip())
    cause = (failed and failed.error) or progress.error
    raise OpshipError(f"{what}: {cause}" if cause else f"{what}.", fix=f"The logs are at {run.link}")


def step_names(spec: Mapping[str, Any]) -> dict[str, str]:
    """The step of each task that runs a container. Backends also report the pipeline, its conditions and drivers."""
    components = spec["components"]
    return {
        # KFP numbers the second use of a component, and spells names with hyphens.
        name: re.sub(r"-\d+$", "", task["taskInfo"]["name"]).replace("-", "_")
        for component in [spec["root"], *components.values()]
        for key, task in component.get("dag", {}).get("tasks", {}).items()
        if "executorLabel" in components[task["componentRef"]["name"]]
        for name in (key, task["taskInfo"]["name"])
    }


def summarize(progress: Progress) -> dict[str, Any]:
    """As `opship run --json` reports. The status is `succeeded` where the backend does not show steps' outputs."""
    release = next((step.outputs for step in progress.steps if "status" in step.outputs), {})
    return {
        "status": release.get("status", "succeeded"),
        **{key: release.get(key, "") for key in ("version", "bundle", "reason")},
        "metrics": json.loads(release.get("metrics") or "{}"),
        "steps": [{"name": step.name, "state": step.state, "seconds": step.seconds} for step in progress.steps],
    }
