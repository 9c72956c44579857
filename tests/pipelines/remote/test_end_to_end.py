"""Submitted and scheduled runs, through to a prediction: executed by the fake, or by Google for those who opt in."""

import os
import secrets
import subprocess
import sys

import pytest

from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.executor import Executor
from tests.fakes.vertex.pipelines import Pipelines
from tests.pipelines.remote.projects import SERVING_IMAGE, VERTEX, record_images, write_project
from tests.support import GUARD, OPSHIP, ROOT, STARTING_ENVIRONMENT, opship, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
SCENARIO = [sys.executable, "-m", "tests.pipelines.remote.scenario"]
REAL = {key: os.environ.get(f"OPSHIP_REAL_{key.upper()}", "") for key in (*VERTEX, "repository")}


@pytest.fixture
def cloud(tmp_path):
    with FakeStorage("bucket") as storage, FakeVertex(storage) as fake:
        fake.pipelines = Pipelines(fake, Executor(fake, tmp_path / "machines"))
        yield fake
        fake.pipelines.wait()


@pytest.fixture
def in_project(cloud, tmp_path):
    """The options that run a command in a project of the fake's."""
    record_images(write_project(tmp_path / "project", **VERTEX))
    return {"cwd": tmp_path / "project", "env": cloud.environment | {"PYTHONPATH": f"{GUARD}{os.pathsep}{ROOT}"}}


def test_a_submitted_run_trains_on_the_uploads_and_its_endpoint_answers(cloud, in_project):
    run([*SCENARIO, "submit", "circle"], **in_project)
    assert cloud.endpoints.traffic("circle") == {"1": 100}
    assert cloud.models.versions["circle"]["1"].container_spec.image_uri == SERVING_IMAGE


def test_a_run_that_fails_names_its_step_and_sends_mail(cloud, in_project):
    (in_project["cwd"] / "kernels" / "square.cc").write_text('#include "opship/op.h"\nOPSHIP_OP(oops\n')
    failed = opship("submit", "--wait", "--notify", "me@example.com", status=1, **in_project)
    assert "The step build_kernels failed: Cannot compile" in failed.stderr
    assert "OPSHIP_OP(oops" in failed.stderr or "unterminated argument list" in failed.stderr
    assert cloud.pipelines.runner.mails == [(["me@example.com"], "FAILED")]


def test_four_ticks_release_then_rest_then_release_new_data_then_reject_worse(cloud, in_project):
    def tick_when_resumed():
        if cloud.calls[-1] == "ResumeSchedule":
            cloud.pipelines.tick()

    cloud.after_each_call = tick_when_resumed
    run([*SCENARIO, "four-ticks", "nightly"], **in_project)
    assert len(cloud.pipelines.jobs) == 4
    assert cloud.endpoints.traffic("nightly") == {"2": 100}
    assert list(cloud.models.versions["nightly"]) == ["1", "2"]


@pytest.mark.real_cloud
@pytest.mark.skipif(not REAL["project"], reason="Costs money. docs/vertex.md says how to run it in a real project.")
@pytest.mark.timeout(8 * 3600)
def test_the_same_on_google_cloud(tmp_path):
    name = f"opship-test-{secrets.token_hex(3)}"
    write_project(tmp_path, **{key: value for key, value in REAL.items() if value})

    def outside_the_guard(*command, check=True):
        subprocess.run(command, cwd=tmp_path, env=STARTING_ENVIRONMENT | {"PYTHONPATH": str(ROOT)}, check=check)

    outside_the_guard(OPSHIP, "images", "build", "--push")
    outside_the_guard(OPSHIP, "doctor")
    try:
        outside_the_guard(*SCENARIO, "submit", name)
        outside_the_guard(*SCENARIO, "four-ticks", name)
    finally:
        outside_the_guard(OPSHIP, "schedule", "delete", name, check=False)
        outside_the_guard(OPSHIP, "undeploy", "--set", "target=vertex", "--set", f"endpoint={name}")
