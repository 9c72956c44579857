"""`submit`, `schedule` and `doctor` as a user types them."""

import json

import pytest

from tests.fakes.kubeflow import FakeKubeflow
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.pipelines import Pipelines, arguments_of, spec_of
from tests.fakes.vertex.project import CloudProject
from tests.project.remote.projects import VERTEX, record_images, write_project
from tests.support import opship, opship_json

pytestmark = pytest.mark.slow


@pytest.fixture
def cloud():
    with FakeStorage("bucket") as storage, FakeVertex(storage) as fake:
        fake.pipelines, fake.iam = Pipelines(fake), CloudProject(fake)
        yield fake


@pytest.fixture
def here(cloud, tmp_path):
    record_images(write_project(tmp_path, **VERTEX))
    return {"cwd": tmp_path, "env": cloud.environment}


def test_a_dry_run_needs_no_credentials_and_prints_what_submit_then_sends(cloud, here):
    # With no emulator named, any use of the network or of credentials would fail.
    planned = json.loads(opship("submit", "--dry-run", "--set", "epochs=3", cwd=here["cwd"]).stdout)["pipelineJob"]
    printed = opship("submit", "--set", "epochs=3", **here).stdout
    [(job_id, job)] = cloud.pipelines.jobs.items()
    assert f"https://console.cloud.google.com/vertex-ai/locations/us-central1/pipelines/runs/{job_id}?" in printed
    assert (planned["pipelineSpec"], planned["runtimeConfig"]["parameterValues"]) == (spec_of(job), arguments_of(job))
    assert (arguments_of(job)["epochs"], job.service_account) == (3, VERTEX["service_account"])


def test_a_schedule_is_set_with_its_next_three_runs_then_listed_and_deleted(cloud, here):
    done = opship("schedule", "set", "weekly", "--cron", "30 4 * * MON", "--timezone", "Asia/Tokyo", **here)
    assert done.stdout.count("04:30 JST") == done.stdout.count("Mon ") == 3
    assert "Its uploaded copy will never change" in done.stderr
    assert "weekly  active  30 4 * * MON  Asia/Tokyo" in opship("schedule", "list", **here).stdout
    assert opship_json("schedule", "delete", "weekly", **here) == {"name": "weekly", "state": "deleted"}
    assert not cloud.pipelines.schedules


def test_a_bad_cron_is_wrong_usage_and_nothing_is_sent(cloud, here):
    assert "bad hour" in opship("schedule", "set", "a", "--cron", "0 25 * * *", status=2, **here).stderr
    assert not cloud.calls
    assert not cloud.storage.requests


def test_host_sends_runs_and_schedules_to_kubeflow_instead(cloud, here):
    with FakeKubeflow() as cluster:

        def fail_runs(*_):
            for run in cluster.runs.values():
                run |= {"state": "FAILED", "error": {"message": "Out of memory"}}

        cluster.before_each_call = fail_runs
        host = ["--host", cluster.url]
        assert "Out of memory" in opship_json("submit", "--wait", *host, status=1, **here)["error"]
        [listed] = opship_json("runs", *host, **here)["runs"]
        assert (listed["where"], listed["status"], listed["parameters"]["epochs"]) == ("kubeflow", "failed", 8)
        assert len(opship_json("schedule", "set", "a", "--cron", "0 3 * * *", *host, **here)["next_runs"]) == 3
        assert opship_json("schedule", "pause", "a", *host, **here)["next_runs"] == []
        assert "(active)" in opship("schedule", "resume", "a", *host, **here).stdout
        assert "does not have" in opship("submit", "--notify", "a@example.com", *host, status=2, **here).stderr
    [run] = cluster.runs.values()
    assert run["runtime_config"]["parameters"]["data"].startswith("gs://bucket/opship/inputs/")
    assert not cloud.calls


def test_doctor_prints_each_check_and_fails_with_the_fix(cloud, here):
    (here["cwd"] / "opship-images.json").unlink()
    cloud.iam.run(opship("setup", **here).stdout)
    lines = opship("doctor", status=1, **here).stdout.splitlines()
    passed = [line.split()[1] for line in lines if line.startswith("ok ")]
    assert passed == [
        "compiler",
        "tensorflow",
        "credentials",
        "region",
        "bucket",
        "account",
        "apis",
        "repository",
        "accounts",
        "grants",
    ]
    assert lines[6].strip().startswith("Fix: Run `opship images build --push`")
