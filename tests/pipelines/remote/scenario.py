"""What a user does with a project in the cloud, the same against the fake and against Google.

It is a script, run in the project's folder, so that the run against Google can be outside the loopback guard.
"""

import json
import sys
import time

from opship import storage
from opship.pipelines.compiler import compile_pipeline
from opship.pipelines.project import load_project
from opship.pipelines.remote import schedules
from opship.pipelines.remote.backend import PipelineJob, SubmittedRun
from opship.pipelines.remote.cloud import open_backend
from opship.pipelines.remote.monitor import follow, summarize
from opship.release.vertex.clients import Vertex
from tests.pipelines.remote.projects import ANSWERS, POINTS, points_csv
from tests.support import opship_json


def check_predictions(endpoint):
    reply = opship_json("predict", json.dumps(POINTS), "--set", "target=vertex", "--set", f"endpoint={endpoint}")
    assert [prediction["label"] for prediction in reply["predictions"]] == ANSWERS, reply


def submit(endpoint):
    result = opship_json("submit", "--wait", "--set", f"endpoint={endpoint}")
    assert result["status"] == "released", result
    assert result["metrics"]["accuracy"] > 0.85, result
    assert {"fingerprint", "train", "deploy_model"} <= {step["name"] for step in result["steps"]}, result
    check_predictions(endpoint)


def tick(project, name):
    """Let the schedule start one run, and return its result."""
    backend, vertex = open_backend(project), Vertex(project.vertex.project, project.vertex.region)

    def runs():
        jobs = vertex.pages(vertex.client("Pipeline").list_pipeline_jobs, "pipeline_jobs", parent=vertex.parent)
        return {job.name.rpartition("/")[2] for job in jobs if job.labels.get("opship-schedule") == name}

    before, deadline = runs(), time.monotonic() + 900
    schedules.set_paused(backend, name, False)
    while not (started := runs() - before):
        assert time.monotonic() < deadline, "The schedule started no run."
        time.sleep(5)
    schedules.set_paused(backend, name, True)
    job = PipelineJob("train-and-deploy", compile_pipeline("train-and-deploy"), {})
    return summarize(follow(backend, job, SubmittedRun(started.pop(), ""), hours=3))


def four_ticks(name):
    project = load_project([f"endpoint={name}", "target=vertex"])
    data = project.in_bucket(f"{name}/points.csv")
    storage.write_bytes(data, points_csv(700))
    settings = ["--set", f"data={data}", "--set", f"endpoint={name}"]
    opship_json("schedule", "set", name, "--cron", "*/5 * * * *", *settings)
    opship_json("schedule", "pause", name)

    first = tick(project, name)
    assert first["status"] == "released", first

    same = tick(project, name)
    assert (same["status"], same["version"]) == ("unchanged", first["version"]), same
    assert "train" not in [step["name"] for step in same["steps"]], same

    storage.write_bytes(data, points_csv(900))
    newer = tick(project, name)
    assert newer["status"] == "released", newer
    assert project.target().live().id == newer["version"] != first["version"], newer

    storage.write_bytes(data, points_csv(900, noise=True))
    worse = tick(project, name)
    assert worse["status"] == "rejected", worse
    assert project.target().live().id == newer["version"], worse
    check_predictions(name)


if __name__ == "__main__":
    {"submit": submit, "four-ticks": four_ticks}[sys.argv[1]](sys.argv[2])
