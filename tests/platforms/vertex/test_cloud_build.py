"""`opship images build --cloud`, and the road that it opens for a machine that can build nothing."""

import json

import pytest

from opship.core.errors import OpshipError
from opship.core.formats.compatibility import tensorflow_folder
from opship.images import build_images
from opship.project import load_project
from opship.project.remote import cloud_builder
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.cloud_build import CloudBuilds
from tests.fakes.vertex.pipelines import Pipelines, arguments_of
from tests.fakes.vertex.project import CloudProject
from tests.project.remote.projects import REPOSITORY, VERTEX, write_project
from tests.support import GUARD, opship, opship_json

pytestmark = pytest.mark.slow
# What a Mac's Python lacks of all that opship calls.
NOT_LINUX = f"""
import os, runpy
runpy.run_path({str(GUARD / "sitecustomize.py")!r})
del os.sched_getaffinity, os.sched_setaffinity, os.memfd_create, os.eventfd, os.pidfd_open
"""


@pytest.fixture
def cloud(monkeypatch):
    with FakeStorage("bucket") as storage, FakeVertex(storage) as fake:
        fake.builds, fake.pipelines, fake.iam = CloudBuilds(fake), Pipelines(fake), CloudProject(fake)
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        yield fake


def build(folder, *options):
    write_project(folder, **VERTEX, build_account="builds@example.com", build_region="europe-west1")
    return build_images(folder, push_to=REPOSITORY, elsewhere=cloud_builder(load_project(start=folder), options))


def test_a_lost_reply_starts_no_third_build_and_the_digests_are_recorded(cloud, tmp_path):
    cloud.fail("lose reply", method="CreateBuild")
    images = build(tmp_path, "--label=price=$5")
    tasks, serving = cloud.builds.builds.values()
    assert images.tasks == f"{REPOSITORY}/opship-tasks@{tasks.results.images[0].digest}"
    assert images.serving == f"{REPOSITORY}/opship-serving@{serving.results.images[0].digest}"
    assert (images.pushed, tasks.name, cloud.storage.contents("gs://bucket")) == (True, "locations/europe-west1", {})


def test_a_failed_build_is_reported_with_its_log_and_records_nothing(cloud, tmp_path):
    def fail(*_):
        raise ValueError("No matching distribution")

    cloud.builds.run = fail
    with pytest.raises(
        OpshipError, match=r"tasks image ended as FAILURE. No matching distribution\nIts log is at https"
    ):
        build(tmp_path)
    assert not (tmp_path / "opship-images.json").exists()


def test_when_the_second_build_is_refused_the_first_is_cancelled(cloud, tmp_path):
    cloud.fail(403, method="CreateBuild", after=1)
    with pytest.raises(OpshipError, match="gcloud services enable cloudbuild"):
        build(tmp_path)
    assert [one.status.name for one in cloud.builds.builds.values()] == ["CANCELLED"]


def test_from_init_to_a_schedule_with_no_compiler_no_docker_and_no_tensorflow_for_linux(cloud, tmp_path):
    (wheel := tmp_path / "site" / "tensorflow").mkdir(parents=True)
    (wheel / "__init__.py").write_text("raise AssertionError('TensorFlow was imported')")
    (wheel / "libtensorflow_framework.2.dylib").touch()
    (wheel / "include").symlink_to(tensorflow_folder() / "include")
    (wheel.parent / "sitecustomize.py").write_text(NOT_LINUX)
    bare = {"env": {"PATH": str(wheel), "PYTHONPATH": str(wheel.parent), "OPSHIP_CACHE_DIR": str(tmp_path / "cache")}}
    opship("init", tmp_path / "irises", **bare)
    here, settings = bare | {"cwd": tmp_path / "irises"}, tmp_path / "irises" / "opship.toml"

    def add(lines):
        settings.write_text(
            settings.read_text() + "".join(f"{key} = {json.dumps(value)}\n" for key, value in lines.items())
        )

    settings.write_text(settings.read_text() + "[vertex]\n")
    add({key: VERTEX[key] for key in ("project", "region", "bucket")})
    setup = opship_json("setup", **here)
    cloud.iam.run("\n".join(setup["commands"]))
    add(setup["settings"])
    assert "--cloud" in opship("images", "build", "--push", status=1, **here).stderr
    images = opship_json("images", "build", "--cloud", **here)
    checks = opship_json("doctor", **here)["checks"]
    assert [check["name"] for check in checks if check["state"] != "ok"] == ["compiler", "tensorflow"]
    opship("submit", **here)
    opship("schedule", "set", "nightly", "--cron", "0 3 * * *", **here)
    [job] = cloud.pipelines.tick()
    assert arguments_of(job)["serving_image"] == images["serving"]
    assert "sources/squash.cc" in cloud.storage.contents(arguments_of(job)["kernels"])
