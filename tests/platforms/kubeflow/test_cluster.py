"""Releases through a real API server and a real S3 server. They share one file so that they share one cluster."""

import itertools
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests

from opship import Project
from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.bundle import open_bundle
from opship.core.parameters import DeploymentParameters
from opship.platforms.kubeflow import registry, service
from opship.platforms.kubeflow.cluster import Cluster
from opship.platforms.kubeflow.target import KServeTarget
from opship.project import load_project, remote
from tests.bundles import scaling_bundle
from tests.fakes.cluster.api_server import api_server
from tests.fakes.cluster.containers import CrashError, RealPod, ToyPod
from tests.fakes.cluster.controller import Controller
from tests.fakes.cluster.launcher import Launcher
from tests.fakes.kubeflow import FakeKubeflow
from tests.fakes.programs import program
from tests.fakes.s3 import SECRET, proxy, seaweedfs
from tests.fakes.vertex.executor import shared_imports
from tests.project.remote.projects import ANSWERS, POINTS, record_images, write_project
from tests.release import test_targets as shared_rules
from tests.release.logs import logged_rows
from tests.release.toys import NAME, PART_BYTES, SERVING, Wrong, bundle_of_parts, factor_served, release, toy_bundle
from tests.serving.support import eventually
from tests.support import fresh_python, opship, opship_json, run

pytestmark = pytest.mark.slow
IMAGE = SERVING.serving_image
MODES = pytest.mark.parametrize("mode", ["Standard", "Knative"])
EXAMINE = """
import sys
from opship.project import examine_cloud, load_project

print({one.name: one.state for one in examine_cloud(load_project())}, "google.cloud.aiplatform_v1" in sys.modules)
"""
_numbers = itertools.count(1)


def serving(**parameters):
    return DeploymentParameters(**{"serving_image": IMAGE, "storage_secret": "opship-s3"} | parameters)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("api")) as api, seaweedfs(tmp_path_factory.mktemp("s3"), "team") as s3:
        yield api, s3


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return {factor: toy_bundle(tmp_path_factory.mktemp("bundle"), factor) for factor in (1, 2, 3, 4)}


@pytest.fixture
def mode():
    return "Standard"


@pytest.fixture
def team(servers, mode, tmp_path, monkeypatch):
    """A restricted namespace, set up by what `opship setup` prints. The test has the steps' rights, and no more."""
    (api, s3), namespace = servers, f"team-{next(_numbers)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    for account in ("default", "default-editor"):
        api.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": account}})
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(service, "POLL_SECONDS", 0.15)
    monkeypatch.setattr(service, "QUIET_SECONDS", 180)
    with ExitStack() as stack:
        pipelines, folder = stack.enter_context(FakeKubeflow()), write_project(tmp_path / "project")
        section = {"host": pipelines.url, "namespace": namespace, "bucket": f"s3://team/{namespace}"}
        section |= {"repository": "registry.example.com/team", "s3_endpoint": s3.url}
        with (folder / "opship.toml").open("a") as file:
            file.write("[kubeflow]\n" + "".join(f'{key} = "{value}"\n' for key, value in section.items()))
        set_up(api, folder)
        monkeypatch.setenv("KUBECONFIG", api.kubeconfig(namespace, "default-editor"))
        (tmp_path / "pods").mkdir()
        controller = stack.enter_context(Controller(api, namespace, tmp_path / "pods", mode))

        def target(endpoint=NAME):
            return KServeTarget(namespace, endpoint, f"s3://team/{namespace}/releases")

        yield SimpleNamespace(
            api=api, namespace=namespace, folder=folder, pipelines=pipelines, controller=controller, target=target
        )


@pytest.fixture
def target(team):
    return team.target()


def set_up(api, folder):
    script = remote.plan_setup(load_project(start=folder)).script
    assert SECRET not in script
    kubectl = (
        f'kubectl() {{ "{program("kubectl")}" --cache-dir="{folder.parent.parent}/kubectl" "$@" --validate=false; }}'
    )
    run(["sh", "-e"], input=f"{kubectl}\n{script}\n", env={"KUBECONFIG": api.kubeconfig()})


def factors(team, bundles, name=NAME):
    """Return each split of real traffic so far, by the bundles' factors."""
    known = {bundle.digest: factor for factor, bundle in bundles.items()}
    splits = [{known[digest]: share for digest, share in one.items()} for one in team.controller.shares(name)]
    return [split for split, _ in itertools.groupby(splits)]


def states(target):
    overview = target.overview()
    return [overview.state_of(version) for version in overview.versions]


def assert_in_order(team, target, factor):
    assert (list(team.controller.found()), factor_served(target)) == ([NAME], factor)
    assert "canaryTrafficPercent" not in team.controller.found()[NAME]["spec"]["predictor"]
    assert (target.registry.read().lease, target.registry.read().unfinished) == ("", "")


def crashing(*_):
    raise CrashError("kserve-container", 'noise\n{"severity": "CRITICAL", "message": "No kernel for Square."}\n')


class WrongPod(ToyPod):
    model = Wrong


@pytest.mark.parametrize("mode", ["Knative"])
@pytest.mark.parametrize(
    "rule",
    [
        shared_rules.test_a_withdrawn_version_is_not_trained_or_released_again,
        shared_rules.test_undeploy_keeps_the_versions_and_a_run_or_a_rollback_brings_one_back,
        shared_rules.test_a_live_bundle_that_was_changed_is_an_error_and_not_a_free_pass,
    ],
)
def test_the_rules_of_versions_are_the_shared_ones(rule, target, request):
    rule(*map(request.getfixturevalue, rule.__code__.co_varnames[: rule.__code__.co_argcount]))


@MODES
def test_a_version_that_fails_gets_no_traffic_and_the_error_quotes_its_pod(team, target, bundles, mode):
    controller = team.controller
    release(target, bundles[1], serving())
    failures = {
        "does not give the recorded answers": lambda name, _: WrongPod,
        r"kserve-container of the pod opship-trial-.* \(Error\): No kernel for Square.\n": lambda name, _: crashing,
        # It passes its trial, and then crashes behind a service whose old pod keeps it Ready.
        f"pod {NAME}-predictor.*No kernel": lambda name, container: (
            crashing if name == NAME and bundles[2].digest in str(container) else ToyPod
        ),
    }
    for message, controller.pod_for in failures.items():
        with pytest.raises(OpshipError, match=f"(?s)Version 2 did not go live.*{message}.*Version 1 is live"):
            release(target, bundles[2], serving())
        assert (factors(team, bundles), states(target)) == ([{1: 100}], ["live", "never live"])
        assert_in_order(team, target, 1)
    controller.pod_for = lambda *_: ToyPod
    assert release(target, bundles[2], serving()).live.id == "2"
    assert factors(team, bundles) == [{1: 100}, *[{1: 90, 2: 10}] * (mode == "Knative"), {2: 100}]
    assert target.rollback().to.id == "1"
    assert factors(team, bundles)[-2:] == [{2: 100}, {1: 100}]
    assert_in_order(team, target, 1)


@pytest.mark.parametrize("mode", ["Knative"])
def test_a_canary_gets_its_share_and_is_withdrawn_if_it_crashes_there(team, target, bundles):
    def crash_under_traffic():
        for one in team.controller.services.values():
            if one.revisions and one.traffic.get(one.revisions[-1].name) == 25:
                one.revisions[-1].process.crash = "Segmentation fault"

    release(target, bundles[1], serving())
    team.controller.after_each_look = lambda: len(factors(team, bundles)) == 2 and asked and crash_under_traffic()
    watch, asked = service.InferenceService._watch, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service.InferenceService, "_watch", lambda *given: (asked.append(1), watch(*given)))
        with pytest.raises(OpshipError, match=r"(?s)Segmentation fault.*Version 1 is live"):
            release(target, bundles[2], serving(canary_percent=25, canary_minutes=10))
    assert (factors(team, bundles), states(target)) == ([{1: 100}, {1: 75, 2: 25}, {1: 100}], ["live", "withdrawn"])
    assert "failed as a canary" in release(target, bundles[2], serving()).reason
    assert_in_order(team, target, 1)


def test_a_share_is_refused_by_name_where_traffic_cannot_be_split(team, target, bundles):
    with pytest.raises(OpshipError, match="`canary_percent` is set, and KServe's Standard mode cannot split"):
        release(target, bundles[1], serving(canary_percent=10))
    assert not team.controller.found()
    release(target, bundles[1], serving())
    with pytest.raises(UsageError, match="`canary_minutes` is set"):
        release(target, bundles[2], serving(canary_minutes=5))
    assert states(target) == ["live"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("mode", "writes"), [("Standard", 1), ("Standard", 2), ("Knative", 3)])
def test_a_release_that_was_killed_is_finished_or_undone_by_the_next(team, target, bundles, mode, writes, monkeypatch):
    def write_and_die(cluster, manifest):
        written = write(cluster, manifest)
        if written and next(count) == writes:
            for owner, name in ((Cluster, "call"), (storage, "update")):
                patch.setattr(owner, name, die)
            die()
        return written

    def die(*_, **__):
        raise Killed

    release(target, bundles[1], serving())
    monkeypatch.setattr(registry, "LEASE_SECONDS", 1.0)
    write, count = Cluster.write, itertools.count(1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(Cluster, "write", write_and_die)
        release(team.target(), bundles[2], serving())
    assert (target.live().id, "unfinished" in target.overview().details) == ("1", writes > 1)
    if mode == "Standard" and writes > 1:
        with pytest.raises(OpshipError, match="Nothing is pruned after a rollout of version 2"):
            target.prune(0, ["2"])
        assert release(target, bundles[2], serving(), judged_against="1").live.id == "2"
    else:
        target.refresh(serving())
    assert_in_order(team, target, int(target.live().id))


def test_releases_at_once_lose_no_version_and_only_one_replaces_what_both_were_judged_against(team, target, bundles):
    def at_once(*factors, **candidate):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda one: release(team.target(), bundles[one], serving(), **candidate), factors))

    assert sorted(outcome.live.id for outcome in at_once(1, 2)) == ["1", "2"]
    assert sorted(outcome.status for outcome in at_once(3, 4, judged_against="2")) == ["rejected", "released"]
    assert states(target) == ["retired", "retired", "live"]
    assert_in_order(team, target, next(n for n in (3, 4) if bundles[n].digest == target.live().digest))


def test_a_holder_whose_lease_was_taken_writes_nothing(team, bundles, monkeypatch):
    slow, other = team.target().registry, team.target().registry
    with slow.lock():
        monkeypatch.setattr(registry, "LEASE_SECONDS", 0.2)  # The first renews as seldom as before.
        with other.lock():
            other.note(address="the second")
        with pytest.raises(OpshipError, match="taken over"):
            slow.note(address="the first")
    assert other.read().address == "the second"


def test_settings_reach_the_pod_and_what_others_manage_stays(team, target, bundles):
    sized = {"serving_cpus": 0.5, "serving_memory": "3Gi", "min_replicas": 2, "max_replicas": 5}
    release(target, bundles[1], serving(**sized, serving_accelerator="NVIDIA_GPU", labels={"Team": "A"}))
    found = team.controller.found()[NAME]
    predictor, amounts = found["spec"]["predictor"], {"cpu": "0.5", "memory": "3Gi", "nvidia.com/gpu": "1"}
    assert (predictor["minReplicas"], predictor["maxReplicas"]) == (2, 5)
    assert predictor["containers"][0]["resources"] == {"limits": amounts, "requests": amounts}
    predictor["containers"][0]["env"].append(theirs := {"name": "OPSHIP_MAX_QUEUE", "value": "7"})
    changes = {"containers": predictor["containers"], "nodeSelector": {"pool": "a"}}
    patch = {"metadata": {"labels": {"owner": "ops"}}, "spec": {"predictor": changes}}
    team.api.call("PATCH", f"{team.controller.path}/{NAME}", patch)

    assert target.refresh(serving(serving_memory="1Gi")).live.id == "1"
    assert release(target, bundles[2], serving(serving_cpus=2), needs_approval=True).status == "pending"
    assert (list(team.controller.found()), factor_served(target)) == ([NAME], 1)
    target.approve("2", DeploymentParameters())
    target.rollback()
    found = team.controller.found()[NAME]
    [container] = found["spec"]["predictor"]["containers"]
    assert (found["spec"]["predictor"]["nodeSelector"], theirs in container["env"]) == ({"pool": "a"}, True)
    assert (found["metadata"]["labels"]["owner"], "Team" in found["metadata"]["labels"]) == ("ops", False)
    assert container["resources"]["limits"] == {"cpu": "2"}
    assert target.refresh(serving(serving_image=f"{IMAGE[:-1]}b")).live.id == "3"


def test_a_service_of_anothers_and_a_cluster_without_ours_are_refused(team, target, bundles, monkeypatch):
    team.controller.ignored.add("theirs")
    theirs = {"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": "theirs"}}
    team.api.call("POST", team.controller.path, theirs | {"spec": {"predictor": {"sklearn": {}}}})
    with pytest.raises(OpshipError, match=r"theirs in the namespace .* was not created by opship"):
        release(team.target("theirs"), bundles[1], serving())
    assert team.api.call("DELETE", f"{team.controller.path}/theirs")
    release(target, bundles[1], serving())
    with pytest.raises(OpshipError, match=f"belongs to the registry s3://team/{team.namespace}/releases/"):
        release(KServeTarget(team.namespace, NAME, "s3://team/another"), bundles[2], serving())
    team.api.call("DELETE", f"{team.controller.path}/{NAME}")
    for change in target.undeploy, lambda: release(target, bundles[2], serving()):
        with pytest.raises(OpshipError, match="Check kubectl's context"):
            change()
    monkeypatch.setenv("KFP_POD_NAME", "a-step")
    target.refresh(serving())
    assert_in_order(team, target, 1)


def test_what_the_cluster_refuses_is_quoted(team, target, bundles, monkeypatch):
    team.controller.downloader_security = {}
    with pytest.raises(OpshipError, match=r'(?s)violates PodSecurity.*container "storage-initializer".*No version is'):
        release(target, bundles[1], serving())
    monkeypatch.setenv("KUBECONFIG", team.api.kubeconfig(team.namespace, "default"))
    with pytest.raises(OpshipError, match=r"(?s)403.*cannot get resource.*Role that `opship setup` prints"):
        release(team.target(), bundles[1], serving())


def test_a_release_sends_only_the_files_that_the_live_version_lacks(team, servers, tmp_path, monkeypatch):
    release(target := team.target(), bundle_of_parts(tmp_path / "1", 1, 5, 6, 7, 1), serving())
    sent = []
    with proxy(servers[1].url, lambda request, _: sent.append(len(request.body))) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        live = release(target, bundle_of_parts(tmp_path / "2", 2, 5, 6, 7, 2), serving()).live
        assert (sum(sent) // PART_BYTES, factor_served(target)) == (1, 2)
        open_bundle(storage.fetch(live.bundle, tmp_path / "fetched"), digest=live.digest)


def test_promote_and_prune_keep_what_another_endpoint_has(team, target, bundles):
    for factor in (1, 2, 3, 4):
        release(target, bundles[factor], serving())
    project = Project(team.folder, overrides=["target=kserve", f"endpoint={NAME}"])
    assert project.promote(NAME, "production", 1).status == "released"
    assert factor_served(team.target("production")) == 1
    pruned = project.prune(1)
    assert (pruned.versions, pruned.kept["1"]) == (["2"], f"the endpoint 'production.{team.namespace}' serves it")
    assert [storage.exists(target.registry.bundle_of(bundles[n].digest)) for n in (1, 2, 3)] == [True, False, True]
    assert target.registry.endpoint_names() == [NAME, "production"]


def test_a_pod_logs_to_the_bucket_with_the_secrets_keys_and_loses_nothing_when_it_is_stopped(team, target, servers):
    team.controller.pod_for = lambda *_: RealPod
    settings = serving(request_logging=1, request_keys=["order"], storage_endpoint=servers[1].url)
    release(target, scaling_bundle(2.0), settings)
    for order in 1, 2:
        target.predict({"instances": [[1, 2]], "order": order})
    target.undeploy()
    rows = eventually(lambda: len(found := logged_rows(target)) >= 2 and found)
    assert [(row["version"], row["keys"], *row["outputs"].values()) for row in rows] == [
        ("1", {"order": order}, [2, 4]) for order in "12"
    ]


@pytest.fixture(scope="module")
def imports(tmp_path_factory):
    with shared_imports(tmp_path_factory.mktemp("forks")) as folder:
        yield folder


@pytest.fixture
def launcher(team, tmp_path, imports):
    team.pipelines.runner = Launcher(team.api, team.namespace, tmp_path / "steps", imports)
    team.controller.pod_for = lambda *_: RealPod
    images = {kind: f"registry.example.com/team/opship-{kind}@sha256:{'a' * 64}" for kind in ("tasks", "serving")}
    record_images(team.folder, **images)
    return team.pipelines.runner


def test_the_whole_pipeline_releases_fails_to_release_and_rolls_back(team, launcher):
    class Damaged(RealPod):
        def tamper(self, models):
            (models / "saved_model.pb").write_bytes(b"damaged")

    def labels():
        return [row["label"] for row in project.predict(POINTS).predictions]

    # An empty file, which KServe's downloader leaves out of the bundle.
    (team.folder / "kernels/empty.h").touch()
    (source := team.folder / "kernels/square.cc").write_text(f'#include "empty.h"\n{source.read_text()}')
    project = Project(team.folder, overrides=["target=kserve"])
    first = opship_json("submit", "--wait", cwd=team.folder, env={"AWS_ENDPOINT_URL": ""})
    assert (first["status"], first["version"], first["target"], labels()) == ("released", "1", "kserve", ANSWERS)
    assert 0 in storage.sizes(first["bundle"]).values()
    assert any(re.search(r"Downloading s3://\S+/rows/judging-", log) for log in launcher.logs)
    assert not [name for name in storage.sizes(f"s3://team/{team.namespace}/runs") if "/rows/" in name]

    team.controller.pod_for = lambda *_: Damaged
    with pytest.raises(OpshipError, match=r"(?s)deploy_model failed.*is damaged: saved_model.pb.*Version 1 is live"):
        project.submit(wait=True, seed=1)
    team.controller.pod_for = lambda *_: RealPod
    assert (len(team.controller.shares("opship")), labels()) == (1, ANSWERS)
    assert project.submit(wait=True, seed=1).version == "2"
    assert (project.rollback().version, labels()) == ("1", ANSWERS)
    assert [one.status for one in project.runs()].count("released") == 2
    assert [one.state for one in project.status().versions] == ["live", "withdrawn"]
    assert SECRET not in json.dumps([team.pipelines.runs, launcher.logs, team.controller.found()])

    model = {"runtime": "opship", "modelFormat": {"name": "opship"}, "storageUri": f"{first['bundle']}/"}
    metadata = {"name": "own", "annotations": {"serving.kserve.io/storageSecretName": "opship-s3"}}
    own = {"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": metadata}
    team.api.call("POST", team.controller.path, own | {"spec": {"predictor": {"model": model}}})
    while not (pod := team.controller.started("own")):
        time.sleep(0.2)
    reply = requests.post(f"http://127.0.0.1:{pod.process.port}/v1/models/own:predict", json={"instances": POINTS})
    assert [row["label"] for row in reply.json()["predictions"]] == ANSWERS
    assert opship_json("undeploy", "--set=target=kserve", cwd=team.folder)["undeployed"] == "1"
    assert list(team.controller.found()) == ["own"]


@pytest.mark.parametrize("mode", ["Knative"])
def test_the_doctor_finds_what_is_missing_and_then_tries_the_whole_road(team, launcher):
    admin, secret = {"KUBECONFIG": team.api.kubeconfig()}, f"/api/v1/namespaces/{team.namespace}/secrets/opship-s3"
    team.api.call("DELETE", secret)
    found = fresh_python(EXAMINE, cwd=team.folder, env=admin)
    expected = dict.fromkeys(["pipelines", "bucket", "kserve", "rights", "account"], "ok")
    assert found.strip() == f"{expected | {'secret': 'failed', 'images': 'ok'}} False"
    set_up(team.api, team.folder)

    done = opship("doctor", "--end-to-end", "--yes", "--json", cwd=team.folder)
    result = json.loads(done.stdout)
    assert [stage["detail"] for stage in result["stages"][:3]] == [f"version {n} answers" for n in (1, 2, 1)]
    assert ("passed" in result["report"], "gcloud" in done.stdout + done.stderr) == (True, False)
    assert [team.controller.found(), team.pipelines.runs, team.pipelines.recurringruns] == [{}] * 3
    assert not storage.exists(f"s3://team/{team.namespace}/{result['name']}")
