"""Projects that the release made open, serve, roll back and retrain, through the programs of its manual.

They are all in one file so that one of xdist's workers makes the projects, and none waits for it.
"""

import csv
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.containers import StandIn
from tests.fakes.vertex.pipelines import Pipelines
from tests.promises.projects import REPOSITORY, append, deploy, make_churn, make_irises, released_part
from tests.promises.release import CURRENT, ONE_WORKER
from tests.support import run

pytestmark = pytest.mark.slow

ROWS = [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]
REQUESTS = {
    "rows": {"instances": ROWS},
    "named rows": {"instances": [{"features": row} for row in ROWS], "signature_name": "serving_default"},
    "columns": {"inputs": ROWS},
    "wrong shape": {"instances": [[1, 2, 3]]},
}
# None is a default, so a value that is not read back shows.
MACHINES = {"machine_type": "n1-highmem-4", "min_replicas": 2, "max_replicas": 3, "serving_account": "a@example.com"}
ON_VERTEX = "--set=target=vertex"
COMPILED_EARLIER = """
from kfp import components, dsl

compiled = components.load_component_from_file("compiled.yaml")

@dsl.pipeline
def pipeline(target: str):
    compiled(target=target)
"""


@pytest.fixture(scope="module")
def made_irises(release, tmp_path_factory):
    return make_irises(release, tmp_path_factory.mktemp("released") / "irises")


@pytest.fixture(scope="module")
def made_churn(release, tmp_path_factory):
    return make_churn(release, tmp_path_factory.mktemp("released") / "churn")


@pytest.fixture
def irises(made_irises):
    return made_irises.restore()


@pytest.fixture
def churn(made_churn):
    return made_churn.restore()


def shell(script, project):
    """Run commands of the manual with the checkout, and return what they printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return run(["bash", "-ec", script], cwd=project.folder, env=ONE_WORKER | {"PATH": path}, input="").stdout


def states(project):
    return [one["state"] for one in CURRENT.opship("status", cwd=project.folder)["versions"]]


def assert_judged_on_the_rows_that_were_held_out(project):
    """The same loss means that the same rows were held out, and that the release's bundle answered as it did."""
    [folder] = set(project.folder.glob(".opship/runs/*/")) - {Path(project.run["folder"])}
    [evaluated] = folder.glob("**/evaluate-model/executor_output.json")
    [metrics] = json.loads(evaluated.read_text())["artifacts"]["metrics"]["artifacts"]
    assert metrics["metadata"]["live_log_loss"] == pytest.approx(project.run["metrics"]["log_loss"], rel=1e-5)


@pytest.mark.parametrize("command", ["status", "runs", "diff 1 2", "inspect library", "inspect bundle", "inspect LIVE"])
def test_what_was_stored_is_read_whole(release, irises, command):
    words = [irises.run["bundle"] if word == "LIVE" else word for word in command.split()]
    released, current = (package.opship(*words, cwd=irises.folder) for package in (release, CURRENT))
    assert released_part(current, released) == released


def test_a_bundle_is_rebuilt_from_its_sources_and_gives_its_recorded_answers(irises):
    assert (
        "serving_default"
        in CURRENT.opship("rebuild", irises.run["bundle"], "-o", "new", cwd=irises.folder)["reproduced"]
    )


@contextmanager
def serving(package, folder):
    """Yield the URL of `opship serve`, which prints it when it is ready."""
    command = [sys.executable, "-P", "-m", "opship.cli", "serve", "--port", "0", "--json"]
    environment = os.environ | package.environment | ONE_WORKER
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = []
            for line in server.stdout:
                lines.append(line)
                if line[0] != " " and line.endswith("}\n"):
                    break
            yield json.loads("".join(lines))["url"]
        finally:
            server.terminate()


def ask_everything(package, folder, routes):
    """Return each reply's status and body, and the names of the metrics."""
    with serving(package, folder) as url:
        replies = {
            f"{method} {path} {name}": requests.request(method, url + path, json=body, timeout=60)
            for method, path in [*routes, ("GET", "/nothing"), ("GET", "/predict")]
            for name, body in (REQUESTS if method == "POST" else {"": None}).items()
        }
        families = text_string_to_metric_families(requests.get(f"{url}/metrics", timeout=60).text)
    # The release's library added a gauge of each counter's birth, which its manual does not name.
    ours = [one for one in families if one.name.startswith("opship_") and not one.name.endswith("_created")]
    metrics = {(one.name, one.type, *sorted(sample.labels)) for one in ours for sample in one.samples}
    # The words of an error may change.
    bodies = {key: one.json() if one.ok else list(one.json()) for key, one in replies.items() if "/metrics" not in key}
    return {key: one.status_code for key, one in replies.items()}, bodies, metrics


def test_the_live_version_answers_the_same_on_every_route(release, irises):
    rows = re.findall(r"^\| `(GET|POST) (.*?) \|", release.page("reference/server.md"), re.MULTILINE)
    routes = [(method, path.replace("NAME", "model")) for method, cell in rows for path in re.findall(r"/[^`]*", cell)]
    (statuses, bodies, metrics), current = (ask_everything(one, irises.folder, routes) for one in (release, CURRENT))
    assert (len(routes), set(statuses.values())) == (8, {200, 400, 404, 405})
    assert current[0] == statuses
    # The release called any live version "1". The changelog has that break.
    bodies = json.loads(json.dumps(bodies).replace('"version": "1"', '"version": "2"'))
    assert released_part(current[1], bodies) == bodies
    assert current[2] >= metrics >= {("opship_errors", "counter", "code")}


def test_a_table_gets_the_same_answers_in_a_batch_and_in_a_request(release, churn):
    def answers():
        return pyarrow.parquet.read_table(churn.folder / "answers.parquet").to_pydict()

    command = release.block("batch.md", "customers.csv").splitlines()[0].replace("customer_id", "customer")
    rows = (churn.folder / "data" / "customers.csv").read_text()
    (churn.folder / "customers.csv").write_text(rows)
    release.opship(*command.split()[1:], cwd=churn.folder)
    released = answers()
    shell(f"rm answers.parquet; {command}", churn)
    assert [answers()[key] for key in ("customer", "label")] == [released[key] for key in ("customer", "label")]
    np.testing.assert_allclose(answers()["scores"], released["scores"], rtol=1e-5)

    instances = [
        {"plan": row["plan"], "country": row["country"], "autopay": row["autopay"] == "True"}
        | ({"age": int(row["age"])} if row["age"] else {})
        for row in csv.DictReader(rows.splitlines()[:50])
    ]
    assert any("age" not in one for one in instances)
    served = CURRENT.opship("predict", json.dumps(instances), cwd=churn.folder)["predictions"]
    np.testing.assert_allclose([one["scores"] for one in served], released["scores"][:49], rtol=1e-5)


def test_the_registry_rolls_back_to_a_version_that_answers(release, irises):
    status, _, diff, rollback = release.block("releasing.md", "opship status").splitlines()
    shell("\n".join([status, diff, rollback]), irises)
    assert states(irises) == ["live", "withdrawn"]
    answer = json.loads(release.block("tutorials/tensorflow-1.md", '{"predictions"'))
    assert CURRENT.opship("predict", "[[1, 2], [3, 4]]", cwd=irises.folder)["predictions"] == answer["predictions"]


def test_a_matrix_is_retrained_from_python_on_the_live_weights_and_judged_by_a_pipeline_of_ones_own(release, irises):
    append(irises.folder / "model.py", release.block("training.md", "def fit"))
    (irises.folder / "pipeline.py").write_text(release.block("reuse.md", "def mine"))
    printed = CURRENT.python("-c", release.block("python.md", "import opship"), cwd=irises.folder.parent).stdout
    assert ("'model.py'" in printed, "'setosa'" in printed) == (True, True)
    assert_judged_on_the_rows_that_were_held_out(irises)
    _, *trained = CURRENT.opship("status", cwd=irises.folder)["versions"]
    histories = (Path(one["bundle"], "assets.extra/opship/history.json").read_text() for one in trained)
    cold, warm = (json.loads(one)["epochs"][0]["loss"] for one in histories)
    assert warm < cold / 2

    command = release.block("reuse.md", "opship run").splitlines()[0]
    # The settings of the run above, so that there is nothing to train.
    own = json.loads(shell(f"{command} --set epochs=100 --set params.units=64 --json", irises))
    assert own["status"] == ("unchanged" if trained[-1]["metrics"]["f1"] >= 0.95 else "rejected")
    steps = {step["name"] for step in own["steps"]}
    assert steps & {"train", "evaluate_model", "is_good"} == {"evaluate_model", "is_good"}


def test_a_table_is_retrained_by_the_yaml_that_the_release_compiled(release, churn):
    release.opship("compile", "-o", "compiled.yaml", cwd=churn.folder)
    (churn.folder / "pipeline.py").write_text(COMPILED_EARLIER)
    result = CURRENT.opship("run", "pipeline.py", "--set=tolerance=1", cwd=churn.folder)
    assert (result["status"], states(churn)) == ("released", ["retired", "live"])
    assert_judged_on_the_rows_that_were_held_out(churn)


def test_a_bundle_and_a_library_load_beside_the_manuals_python(release, irises):
    program = [
        release.block("bundles.md", "opship.load"),
        "rows, labels = [[1.0, 2.0]], [[0.0]]\nimport tensorflow as tf\nrows = tf.constant(rows)",
        release.block("importing.md", "opship.load"),
        "assert scores.numpy().tolist() == [[5.5]]",
        release.block("ops.md", "class Peaks(Resource)"),
        'peaks = Peaks(opship.load_library("library"), width=2)\npeaks.observe([[3.0, -4.0]])',
        "assert peaks.read().numpy().tolist() == [3, 4]",
        release.block("ops.md", "ops.quantize"),
        release.block("embeddings.md", "DynamicEmbedding"),
        release.block("importing.md", "from_tf1"),
        "assert gradients[0].numpy().tolist() == [[1], [2]]",
    ]
    (irises.folder / "program.py").write_text("\n".join(program))
    CURRENT.python("program.py", cwd=irises.folder)


def on_image(letter):
    where = {"target": "vertex", "project": "a-project", "region": "us-central1"}
    where |= {"release_root": "gs://a-bucket/opship/releases", "canary_percent": 100, "labels": '{"team": "a"}'}
    image = f"{REPOSITORY}/opship-serving@sha256:{letter * 64}"
    return where | MACHINES | {"serving_image": image, "metrics": '{"accuracy": 0.975}', "git_commit": "abc"}


@pytest.fixture(scope="module")
def deployed(release, made_irises):
    """Yield Vertex AI with one bundle on two images, so that version 1 is retired and version 2 is live."""
    with FakeStorage("a-bucket") as storage, FakeVertex(storage, container=StandIn.reading(storage)) as fake:
        deploy(release, made_irises.restore().folder / "bundle", on_image("a"), on_image("b"), env=fake.environment)
        yield fake, fake.checkpoint()


@pytest.fixture
def cloud(deployed):
    fake, restore = deployed
    restore()
    return fake


@pytest.fixture
def here(irises, cloud):
    return {"cwd": irises.folder, "env": cloud.environment}


def test_the_records_of_versions_on_vertex_are_read_whole(release, cloud, here):
    released, current = (package.opship("status", ON_VERTEX, **here) for package in (release, CURRENT))
    assert [one["state"] for one in released["versions"]] == ["retired", "live"]
    assert all(one["metrics"] and one["serving_image"] and one["commit"] for one in released["versions"])
    assert released_part(current, released) == released

    first = Path(__file__).with_name("format-1").joinpath("version-description.json").read_text().strip()
    cloud.models.versions["irises"]["1"].version_description = first
    stored, [read, _] = json.loads(first), CURRENT.opship("status", ON_VERTEX, **here)["versions"]
    shown = stored.keys() - {"format_version", "machines"}
    assert {key: read[key] for key in shown} == {key: stored[key] for key in shown}


def test_releasing_the_same_model_to_vertex_again_changes_nothing(cloud, irises):
    before = cloud.endpoints.by_id["irises"].deployed_models[0].id
    deploy(CURRENT, irises.folder / "bundle", on_image("b"), env=cloud.environment)
    assert "GetEndpoint" in cloud.calls
    assert not {"UploadModel", "DeployModel", "UndeployModel"} & set(cloud.calls)
    assert [one.id for one in cloud.endpoints.by_id["irises"].deployed_models] == [before]


def test_a_rollback_on_vertex_after_undeploying_uses_the_recorded_machines(cloud, here):
    # With nothing live, only the version's record says which machines it had.
    assert CURRENT.opship("undeploy", ON_VERTEX, **here)["undeployed"] == "2"
    assert CURRENT.opship("rollback", "--to", "1", ON_VERTEX, **here)["version"] == "1"
    [model] = cloud.endpoints.by_id["irises"].deployed_models
    resources = model.dedicated_resources
    found = resources.machine_spec.machine_type, resources.min_replica_count, resources.max_replica_count
    assert (model.model_version_id, *found, model.service_account) == ("1", *MACHINES.values())


def test_a_schedule_is_listed_whole_and_replaced(release, cloud, here):
    pipelines = Pipelines(cloud)
    set_weekly = ["schedule", "set", "weekly", "--cron", "0 3 1 1 *", "--timezone", "Europe/Paris"]
    released = release.opship(*set_weekly, **here)
    listed = {"schedules": [released]}
    assert released_part(CURRENT.opship("schedule", "list", **here), listed) == listed
    assert CURRENT.opship(*set_weekly, **here).keys() >= released.keys()
    assert len(pipelines.schedules) == 1
