"""What a release left on Vertex AI: versions, a deployment and a schedule."""

import pytest

from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.containers import StandIn
from tests.fakes.vertex.pipelines import Pipelines
from tests.promises.comparison import document_breaks
from tests.promises.releases import CURRENT
from tests.promises.upgrade.project import REPOSITORY, digest_of, released_part, run_task

pytestmark = pytest.mark.slow

IMAGE = f"{REPOSITORY}/opship-serving@sha256:"
# None is a default, so a value that is not read back shows.
MACHINES = {"machine_type": "n1-highmem-4", "min_replicas": 2, "max_replicas": 3, "serving_account": "a@example.com"}
ENDPOINT = {
    "target": "vertex",
    "endpoint": "sides",
    "release_root": "gs://a-bucket/opship/releases",
    "project": "a-project",
    "region": "us-central1",
}


@pytest.fixture(scope="module")
def cloud():
    with FakeStorage("a-bucket") as storage, FakeVertex(storage, container=StandIn.reading(storage)) as fake:
        yield fake


def deploy(package, cloud, project, folder, image):
    parameters = ENDPOINT | MACHINES | {"serving_image": IMAGE + image * 64, "canary_percent": 100}
    parameters |= {
        "bundle_digest": digest_of(project.imported),
        "metrics": '{"accuracy": 0.975}',
        "labels": '{"team": "a"}',
    }
    run_task(package, "deploy_model", parameters, {"bundle": project.imported}, cwd=folder, env=cloud.environment)


@pytest.fixture(scope="module")
def deployed(release, cloud, project, tmp_path_factory):
    """One bundle on two images: version 1 is retired, and version 2 is live."""
    folder = project.copy(tmp_path_factory.mktemp("vertex") / "project")
    for image in "ab":
        deploy(release, cloud, project, folder, image)
    return cloud.checkpoint(), folder


@pytest.fixture
def here(deployed, cloud):
    restore, folder = deployed
    restore()
    return {"cwd": folder, "env": cloud.environment}


def test_the_records_of_versions_are_read_whole(release, here):
    released, current = (package.opship("status", "--set", "target=vertex", **here) for package in (release, CURRENT))
    assert [one["state"] for one in released["versions"]] == ["retired", "live"]
    assert all(one["metrics"] and one["serving_image"] for one in released["versions"])
    assert released_part(current, released) == released


def test_releasing_the_same_model_again_changes_nothing(cloud, project, here):
    before = cloud.endpoints.by_id["sides"].deployed_models[0].id
    deploy(CURRENT, cloud, project, here["cwd"], "b")
    assert "GetEndpoint" in cloud.calls
    assert not {"UploadModel", "DeployModel", "UndeployModel"} & set(cloud.calls)
    assert [one.id for one in cloud.endpoints.by_id["sides"].deployed_models] == [before]


def test_a_rollback_after_undeploying_uses_the_recorded_machines(cloud, here):
    # With nothing live, only the version's record says which machines it had.
    assert CURRENT.opship("undeploy", "--set", "target=vertex", **here)["undeployed"] == "2"
    assert CURRENT.opship("rollback", "--to", "1", "--set", "target=vertex", **here)["version"] == "1"
    [model] = cloud.endpoints.by_id["sides"].deployed_models
    resources = model.dedicated_resources
    found = resources.machine_spec.machine_type, resources.min_replica_count, resources.max_replica_count
    assert (model.model_version_id, *found, model.service_account) == ("1", *MACHINES.values())


@pytest.fixture
def jobs(folder):
    """Every job succeeds at once, without running a step."""
    with FakeStorage("a-bucket") as storage, FakeVertex(storage) as fake:
        fake.pipelines = Pipelines(fake, runner=lambda job: "")
        yield fake.pipelines, {"cwd": folder, "env": fake.environment}


def test_a_schedule_is_listed_whole_and_replaced(release, jobs):
    pipelines, here = jobs
    set_weekly = ["schedule", "set", "weekly", "--cron", "0 3 1 1 *", "--timezone", "Europe/Paris"]
    released = release.opship(*set_weekly, **here)
    listed = {"schedules": [released]}
    assert released_part(CURRENT.opship("schedule", "list", **here), listed) == listed
    assert document_breaks(released, CURRENT.opship(*set_weekly, **here)) == []
    assert len(pipelines.schedules) == 1


def test_the_keys_of_submit_and_doctor_have_only_grown(release, jobs):
    _, here = jobs
    for command in (["submit", "--wait"], ["doctor"]):
        released, current = (package.opship(*command, **here) for package in (release, CURRENT))
        assert document_breaks(released, current) == []
