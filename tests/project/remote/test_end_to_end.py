"""Submitted and scheduled runs, executed by the fake, through to a prediction."""

import json

import pytest
from google.oauth2.credentials import Credentials

from opship import Project
from opship.core import storage
from opship.core.processes.python import FORK_SERVERS
from opship.platforms.vertex import Vertex
from opship.project import load_project
from opship.project.remote import plan_trial
from opship.project.remote.probes import Probes
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.api import ApiError, as_plain_json, require
from tests.fakes.vertex.executor import Executor, shared_imports
from tests.fakes.vertex.jobs import Jobs
from tests.fakes.vertex.metadata import Metadata
from tests.fakes.vertex.pipelines import Pipelines
from tests.fakes.vertex.project import CloudProject
from tests.project.remote.projects import (
    ANSWERS,
    POINTS,
    SERVING_IMAGE,
    TASKS_IMAGE,
    VERTEX,
    points_csv,
    record_images,
    write_project,
)
from tests.support import opship, opship_json

pytestmark = pytest.mark.timeout(3600)

OWN_PIPELINE = """
from kfp import dsl
from opship.pipelines import build_and_train, validate_and_release

train, release = build_and_train(), validate_and_release()

@dsl.pipeline
def mine(target: str, rows: str = "points.csv", ship: bool = False):
    with dsl.If(ship == True):
        release(target=target, bundle=train(data=rows).outputs["bundle"])
"""


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    with FakeStorage("bucket") as bucket, FakeVertex(bucket) as fake:
        fake.pipelines, fake.iam = Pipelines(fake, Executor(fake, tmp_path / "machines")), CloudProject(fake)
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        yield fake
        fake.pipelines.wait()


@pytest.fixture(scope="module")
def imports(tmp_path_factory):
    with shared_imports(tmp_path_factory.mktemp("imports")) as folder:
        yield folder


@pytest.fixture
def quick_cloud(cloud, imports, tmp_path):
    """For tests of what several runs do. The first test shows that a run works with new processes."""
    cloud.pipelines.runner = Executor(cloud, tmp_path / "forked", imports)


@pytest.fixture
def folder(tmp_path):
    record_images(write_project(tmp_path / "project", **VERTEX))
    return tmp_path / "project"


def labels(project):
    return [prediction["label"] for prediction in project.predict(POINTS).predictions]


@pytest.mark.slow
def test_a_submitted_pipeline_of_ones_own_trains_on_the_uploads_and_its_endpoint_answers(cloud, folder):
    (folder / "mine.py").write_text(OWN_PIPELINE)
    result = opship_json(
        "submit", "mine.py", "--wait", "--set=ship=true", "--set=endpoint=circle", "--notify=a@example.com", cwd=folder
    )
    assert (result["status"], set(result["uploads"])) == ("released", {"kernels", "trainer", "rows"})
    assert {"fingerprint", "train", "deploy_model"} <= {step["name"] for step in result["steps"]}
    assert labels(Project(folder, overrides=["target=vertex", "endpoint=circle"])) == ANSWERS
    assert cloud.models.versions["circle"]["1"].container_spec.image_uri == SERVING_IMAGE
    assert cloud.pipelines.runner.mails == [(["a@example.com"], "SUCCEEDED")]


@pytest.mark.slow
@pytest.mark.usefixtures("quick_cloud")
def test_a_submitted_run_tunes_on_two_machines_and_is_logged_with_its_trials(cloud, folder, imports, monkeypatch):
    jobs, metadata = Jobs(cloud), Metadata(cloud)
    monkeypatch.setenv(FORK_SERVERS, str(imports))  # For the job's machines.
    tuning = {"tune": {"batch_size": [16, 32, 64]}, "trials": 3, "parallel_trials": 2, "epochs": 2}
    run = Project(folder).submit(wait=True, tracking="vertex", threshold=1.1, **tuning)
    assert (run.status, [one.state for one in run.trials]) == ("rejected", ["complete"] * 3)
    assert max(one.value for one in run.trials) == next(one.value for one in run.trials if one.params == run.winner)
    (job,) = jobs.jobs.values()
    assert [pool.replica_count for pool in job.job_spec.worker_pool_specs] == [1, 1]
    _, logged, *trials = metadata.contexts.values()
    assert (logged.metadata["_params"]["opship.verdict"], len(trials)) == ("rejected", 3)
    assert logged.metadata["_params"]["params.batch_size"] == run.winner["batch_size"]
    assert [one.uri for one in metadata.artifacts.values()] == [run.report]


@pytest.mark.slow
@pytest.mark.usefixtures("quick_cloud")
def test_a_run_that_fails_names_its_step_and_sends_mail(cloud, folder):
    (folder / "kernels" / "square.cc").write_text('#include "opship/op.h"\nOPSHIP_OP(oops\n')
    failed = opship("submit", "--wait", "--notify", "me@example.com", status=1, cwd=folder)
    assert "The step build_kernels failed: Cannot compile" in failed.stderr
    assert "OPSHIP_OP(oops" in failed.stderr or "unterminated argument list" in failed.stderr
    assert cloud.pipelines.runner.mails == [(["me@example.com"], "FAILED")]
    [run] = Project(folder).runs(target="vertex")
    assert (run.status, "Cannot compile" in run.reason) == ("failed", True)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_cloud")
def test_a_schedule_offers_a_model_then_rests_then_offers_new_data_then_rejects_worse(cloud, folder):
    project, data = Project(folder, overrides=["target=vertex"]), "gs://bucket/points.csv"
    project.schedule("nightly", "0 3 * * *", data=data, approval="manual")

    def tick(rows):
        storage.write_bytes(data, rows)
        cloud.pipelines.tick()
        cloud.pipelines.wait()
        return project.runs(limit=1)[0]

    first, same = tick(points_csv(700)), tick(points_csv(700))
    assert [(run.status, run.candidate, run.version) for run in (first, same)] == [("pending", "1", "")] * 2
    assert "train" not in [step.name for step in same.steps]
    assert (first.cause, first.parameters["epochs"]) == ("nothing was live", 8)
    assert b"<html" in storage.read_bytes(first.report)
    assert any("tfevents" in name for name in cloud.storage.contents(first.tensorboard))
    assert not [name for name in cloud.storage.contents("gs://bucket") if "/rows/" in name]
    project.approve(1)

    newer = tick(points_csv(900))
    assert (newer.status, newer.candidate, newer.version, newer.changed) == ("pending", "2", "1", ["data"])
    project.approve(2)
    worse = tick(points_csv(900, noise=True))
    assert (worse.status, worse.version, labels(project)) == ("rejected", "2", ANSWERS)
    assert cloud.endpoints.traffic("opship") == {"2": 100}
    assert [run["status"] for run in opship_json("runs", "--set=target=vertex", cwd=folder)["runs"]] == [
        "rejected",
        *["pending"] * 3,
    ]
    assert worse.report in opship("runs", worse.id, cwd=folder).stdout
    [evaluation] = map(as_plain_json, cloud.models.evaluations["opship", "2"])
    assert evaluation["metadata"]["accuracy"] == newer.metrics["accuracy"]
    assert [one["displayName"] for one in evaluation["metrics"]["confusionMatrix"]["annotationSpecs"]] == [
        "inside",
        "outside",
    ]


def assert_nothing_is_left(cloud):
    left = [cloud.pipelines.jobs, cloud.pipelines.schedules, cloud.endpoints.by_id, cloud.models.versions]
    assert [*left, cloud.storage.contents("gs://bucket")] == [{}] * 5


@pytest.mark.slow
@pytest.mark.usefixtures("quick_cloud")
def test_the_doctor_releases_upgrades_rolls_back_and_removes_it_all(cloud, folder):
    cloud.iam.run(opship("setup", cwd=folder).stdout)
    assert "Add --yes" in opship("doctor", "--end-to-end", cwd=folder, input="y\n", status=2).stderr
    assert_nothing_is_left(cloud)
    done = opship("doctor", "--end-to-end", "--yes", "--json", cwd=folder)
    result = json.loads(done.stdout)
    assert done.stderr.index(f"the model and the endpoint {result['name']}") < done.stderr.index("fingerprint")
    assert [stage["detail"] for stage in result["stages"][:3]] == [f"version {n} answers" for n in (1, 2, 1)]
    assert (cloud.calls.count("DeployModel"), "passed" in result["report"]) == (3, True)
    assert len(result["answers"]) == result["report"].count("?\n\n```") == 7
    assert_nothing_is_left(cloud)


@pytest.mark.slow
def test_the_doctor_finds_out_what_googles_pages_leave_open(cloud, folder, monkeypatch):
    jobs = Jobs(cloud)
    monkeypatch.setattr(Vertex, "credentials", Credentials("a-token", quota_project_id="a-project"))

    def list_builds(request):
        require("x-goog-user-project" in request.headers, "The API requires a quota project.", "PERMISSION_DENIED")
        return {}

    cloud.route("GET", "builds", "ListBuilds", list_builds)
    cloud.fail(
        ApiError("RESOURCE_EXHAUSTED", "The quota metrics exceed their limits."), method="CreateCustomJob", after=1
    )
    found = Probes(load_project(start=folder), TASKS_IMAGE).answers()
    expected = ["Yes.", "Yes.", "account has it", "quota metrics", "bad disk type", "It failed", "cloudbuild."]
    assert [answer for answer, words in zip(found.values(), expected, strict=True) if words not in answer] == []
    (job,) = jobs.jobs.values()
    assert (job.state.name, job.job_spec.scheduling.timeout.total_seconds()) == ("JOB_STATE_SUCCEEDED", 1800)


@pytest.mark.slow
def test_a_failed_trial_cancels_its_run_and_reports_without_private_names(cloud, folder):
    cloud.pipelines.runner = None
    cloud.fail(
        ApiError("PERMISSION_DENIED", f"{VERTEX['service_account']} may not read gs://bucket/x in a-project"),
        method="GetPipelineJob",
    )
    trial = plan_trial(load_project(start=folder))
    stages = trial.run()
    assert [stage.state for stage in stages] == ["failed", *["skipped"] * 3, *["ok"] * 4]
    assert "ACCOUNT may not read gs://BUCKET/x in PROJECT" in trial.report(stages)
    assert "a-project" not in trial.report(stages)
    assert_nothing_is_left(cloud)
