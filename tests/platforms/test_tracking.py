import json
import os
import posixpath
import re
import socket
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import pytest
import requests
import tenacity
from hypothesis import given, strategies as st
from kfp import dsl

from opship import OpshipError, Project
from opship.components.runtime import step_function
from opship.core.errors import UsageError
from opship.core.formats.bundle import Training, open_bundle
from opship.core.parameters import inputs_of
from opship.core.processes.python import stop_group
from opship.platforms import tracking
from opship.platforms.mlflow import allowed_names
from opship.platforms.vertex import experiments
from opship.project.config import load_project
from opship.project.tracking import for_every_run
from opship.training.history import History, Trial
from tests.data.support import write_csv
from tests.environments import make_environment
from tests.fakes.vertex.metadata import Metadata
from tests.release.toys import IMAGE, NAME, RELEASE_ROOT, fake_cloud, toy_bundle
from tests.training.projects import flowers, trainer_source

EPOCHS = [{"loss": 0.9, "recall@10": 0.1}, {"loss": 0.4, "recall@10": float("nan")}]
TRIALS = [
    Trial(number=1, params={"layers[0]": 8}, state="failed", error="Cannot read 'Ada Lovelace'"),
    Trial(number=2, params={"layers[0]": 16}, state="complete", value=0.7, metric="recall@10", epochs=EPOCHS),
]
CLOUD = {"target": "vertex", "release_root": RELEASE_ROOT, "project": "a-project", "region": "us-central1"}


def deploy(folder, **settings):
    """Offer a tuned model to `deploy_model`, and return its outputs."""
    if not (folder / "bundle").exists():
        parameters = {"epochs": 2, "ignore": [], "warm": True}
        History(epochs=EPOCHS, trials=TRIALS, parameters=parameters).write(folder / "bundle")
        toy_bundle(folder / "bundle", 2, training=Training(task="regression", winner={"layers[0]": 16}))
        (folder / "report").write_text("<h1>Approved</h1><!--rows-->Ada Lovelace<!--/rows-->")
    arguments = {name: one.default for name, one in inputs_of("deploy_model").items()} | CLOUD
    arguments |= {"endpoint": NAME, "serving_image": IMAGE, "canary_percent": 50, "git_commit": "c0ffee"}
    arguments |= {"metrics": '{"recall@10": 0.5, "loss": 0.25}', "reason": "Because.", **settings}
    arguments |= {"bundle": dsl.Model(uri=str(folder / "bundle")), "report": dsl.HTML(uri=str(folder / "report"))}
    arguments.setdefault("bundle_digest", open_bundle(folder / "bundle").digest)
    return step_function("deploy_model")(folder, vertex_model=dsl.Model(), vertex_endpoint=dsl.Model(), **arguments)


@pytest.fixture
def cloud(monkeypatch):
    """The fake, which is sent runs from this process."""
    monkeypatch.setattr(tracking, "call_in_child", lambda _, arguments, **__: experiments.send(**arguments))
    with fake_cloud(clock=None) as fake:
        fake.metadata = Metadata(fake)
        yield fake


@pytest.mark.slow
def test_googles_sdk_reads_the_run_and_its_trials_from_vertex_ai_experiments(cloud, tmp_path, monkeypatch):
    from google.cloud import aiplatform
    from google.cloud.aiplatform.metadata.context import Context

    from opship.platforms.vertex import Vertex

    deploy(tmp_path, approved=False)
    assert not cloud.metadata.store, "nothing is sent by default"
    cloud.fail("lose reply", method="CreateContextOrArtifact", after=1)
    monkeypatch.setattr("opship.platforms.vertex.clients.backoff", lambda _: 0)
    assert deploy(tmp_path, tracking="vertex").status == "released"
    experiment, run, *trials = cloud.metadata.contexts
    vertex = Vertex("a-project", "us-central1")
    monkeypatch.setattr(Context, "_instantiate_client", lambda *_, **__: vertex.client("Metadata"))
    place = {"project": "a-project", "location": "us-central1", "credentials": vertex.credentials}
    assert aiplatform.Experiment(experiment, **place).name == "digits-runs"
    monkeypatch.setattr(aiplatform.ExperimentRun, "_lookup_tensorboard_run_artifact", lambda _: None)
    found, failed, best = (
        aiplatform.ExperimentRun(key.removeprefix("digits-runs-"), experiment, **place)
        for key in (run, *sorted(trials))
    )
    assert found.get_metrics() == {"recall@10": 0.5, "loss": 0.25, "epoch/loss": 0.4}
    expected = {"params.layers[0]": 16, "warm": "true", "opship.version": "1", "opship.commit": "c0ffee"}
    assert expected.items() <= found.get_params().items()
    assert [one.get_state() for one in (found, failed, best)] == ["COMPLETE", "FAILED", "COMPLETE"]
    assert best.get_metrics()["validation/recall@10"] == 0.7
    contexts = cloud.metadata.contexts
    assert list(contexts[trials[0]].parent_contexts) == [contexts[experiment].name, contexts[run].name]
    assert [point["loss"] for point in contexts[run].metadata["curves"]] == [0.9, 0.4]
    assert [one.uri for one in cloud.metadata.attached[run]] == [str(tmp_path / "report")]
    assert "Lovelace" not in str(contexts)


@pytest.mark.slow
def test_a_rejected_model_and_a_failed_release_are_logged_too(cloud, tmp_path):
    deploy(tmp_path, tracking="vertex", approved=False)
    with pytest.raises(UsageError, match="bundle_digest"):
        deploy(tmp_path, tracking="vertex", bundle_digest="")
    told = [one.metadata["_params"] for one in cloud.metadata.contexts.values() if len(one.parent_contexts) == 1]
    assert [(one["opship.verdict"], one["opship.status"], one.get("opship.version")) for one in told] == [
        ("rejected", "rejected", None),
        ("approved", "failed", None),
    ]


@pytest.mark.slow
def test_a_local_run_that_trains_and_offers_no_model_is_logged(cloud, tmp_path):
    write_csv(tmp_path / "data.csv", flowers())
    (tmp_path / "model.py").write_text(trainer_source())
    (tmp_path / "opship.toml").write_text(
        '[pipeline]\ndata = "data.csv"\ntracking = "vertex"\nepochs = 1\nvalidation = 0.2\n'
        '[vertex]\nproject = "a-project"\nregion = "us-central1"\nbucket = "a-bucket"\n'
    )
    Project(tmp_path).run(until="train")
    with pytest.raises(OpshipError, match="Lovelace"):
        Project(tmp_path).run(params={"rate": 1}, label="Lovelace")
    _, stopped, failed = (one.metadata for one in cloud.metadata.contexts.values())
    assert (stopped["_params"]["opship.status"], stopped["_state"]) == ("stopped", "COMPLETE")
    assert {"validation/accuracy", "epoch/loss"} <= set(stopped["_metrics"])
    assert (failed["_params"]["params.rate"], failed["_state"]) == (1, "FAILED")
    assert "Lovelace" not in str(cloud.metadata.contexts)


def test_a_warning_hides_the_password_in_a_servers_address(cloud, tmp_path, monkeypatch, caplog):
    def fail(*_, **__):
        raise OpshipError("API request to https://me:hunter2@mlflow.example/api failed")

    monkeypatch.setattr(tracking, "call_in_child", fail)
    deploy(tmp_path, tracking="mlflow", approved=False)
    assert "request to https://mlflow.example/api failed" in caplog.text


def test_long_curves_are_thinned_to_what_a_context_holds(cloud):
    epochs = [{"loss": 1 / (3 + number), "val_loss": 2 / (3 + number)} for number in range(20_000)]
    run = tracking.TrackedRun(name="long", epochs=epochs, tags={"endpoint": "a"})
    experiments.send(run.model_dump(), CLOUD | {"encryption_key": ""}, "")
    assert list(cloud.metadata.contexts.values())[-1].metadata["curves"][-1]["epoch"] == 20_000


def test_a_tracker_that_never_answers_costs_a_message_and_not_the_release(cloud, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tracking, "_SECONDS", 0)
    over = threading.Event()
    cloud.fail(lambda: over.wait() and 403, method="GetMetadataStore")
    assert deploy(tmp_path, tracking="vertex").status == "released"
    over.set()
    assert "not logged to Vertex AI Experiments, or only in part. It took over 0.2 s." in caplog.text


@given(st.lists(st.text("a./@_[ é\n", max_size=5) | st.just("a" * 300)))
def test_every_name_becomes_one_of_its_own_that_mlflow_allows(names):
    keys = allowed_names(names)
    assert len(set(keys.values())) == len(set(names))
    for key in keys.values():
        assert re.fullmatch(r"[/\w.\- :]{1,250}", key)
        assert posixpath.normpath(key) == key
        assert not key.startswith(("..", "/"))


def test_a_remote_run_is_told_where_to_log_and_no_credential(tmp_path, monkeypatch, caplog):
    settings = '[pipeline]\ntracking = "mlflow"\n[vertex]\nproject = "p"\nregion = "r"\nbucket = "b"\n'
    (tmp_path / "opship.toml").write_text(settings)

    def arguments(*overrides, remote=True):
        return load_project(overrides, start=tmp_path).arguments("train-and-deploy", remote=remote)

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(UsageError, match="no server"):
        arguments(remote=False)
    assert arguments("tracking=vertex", remote=False)["project"] == "p"
    where = {"MLFLOW_TRACKING_URI": "https://mlflow.example"}
    for name, value in (where | {"MLFLOW_RUN_ID": "7", "MLFLOW_TRACKING_TOKEN": "hunter2"}).items():
        monkeypatch.setenv(name, value)
    assert json.loads(arguments()["mlflow_variables"]) == where | {"MLFLOW_RUN_ID": "7"}
    assert json.loads(for_every_run(arguments())["mlflow_variables"]) == where
    assert "MLFLOW_TRACKING_TOKEN is not sent" in caplog.text
    with pytest.raises(UsageError, match="no credential"):
        arguments("mlflow_variables.MLFLOW_TRACKING_TOKEN=hunter2")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:hunter2@mlflow.example")
    with pytest.raises(UsageError, match="holds a credential") as refusal:
        arguments()
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def mlflow_server(tmp_path):
    version = metadata.version("mlflow-skinny")
    folder = Path(os.environ["OPSHIP_CACHE_DIR"], f"mlflow-{version}")
    if not (folder / "bin" / "mlflow").exists():
        make_environment(folder, f"mlflow=={version}", pinned=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    command = [folder / "bin" / "python", "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | quiet, stdout=sys.stderr, process_group=0)
    try:
        waiting = tenacity.retry(stop=lambda _: server.poll() is not None, wait=tenacity.wait_fixed(0.3))
        waiting(requests.get)(f"{url}/health")
        yield url
    finally:
        stop_group(server)


@pytest.mark.slow
def test_a_real_mlflow_server_gets_the_run_its_report_and_its_trials(mlflow_server, tmp_path, monkeypatch, caplog):
    def call(path, **body):
        reply = requests.post(f"{mlflow_server}/api/2.0/mlflow/{path}", json=body)
        assert reply.ok, reply.text
        return reply.json()

    def runs(experiment):
        found = call("runs/search", experiment_ids=[experiment])["runs"]
        tables = ("params", "metrics", "tags")
        return {
            one["info"]["run_name"]: one["info"]
            | {table: {row["key"]: row["value"] for row in one["data"].get(table, ())} for table in tables}
            for one in found
        }

    # The deadline is for a machine that has nothing else to do.
    real = tracking.call_in_child
    patient = "tests.platforms.test_tracking:send_patiently"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parents[2])]))
    monkeypatch.setattr(
        tracking, "call_in_child", lambda _, arguments, doing, **__: real(patient, arguments, doing=doing)
    )
    with fake_cloud(clock=None) as fake:
        Metadata(fake).secrets[secret := "projects/a-project/secrets/mlflow/versions/1"] = f"{mlflow_server}\n".encode()
        variables = json.dumps({"MLFLOW_TRACKING_URI": secret, "MLFLOW_EXPERIMENT_NAME": "team"})
        assert deploy(tmp_path, tracking="mlflow", mlflow_variables=variables).status == "released"
        assert not caplog.text
        found = runs("1")
        run, failed, best = (found[name] for name in ("digits 1 released", "trial-1", "trial-2"))
        assert run["metrics"] == {"recall_at_10": 0.5, "loss": 0.25, "epoch/loss": 0.4, "epoch/recall_at_10": 0.1}
        assert run["params"] == {"epochs": "2", "warm": "true", "params.layers_0_": "16"}
        expected = {"opship.verdict": "approved", "opship.version": "1", "mlflow.source.git.commit": "c0ffee"}
        assert expected.items() <= run["tags"].items()
        assert [one["status"] for one in (run, failed, best)] == ["FINISHED", "FAILED", "FINISHED"]
        assert (best["tags"]["mlflow.parentRunId"], best["metrics"]["validation/recall_at_10"]) == (run["run_id"], 0.7)
        assert [path.read_text() for path in tmp_path.glob("mlartifacts/**/report.html")] == ["<h1>Approved</h1>"]
        assert "Lovelace" not in str(found)

        mine = call("runs/create", experiment_id="0", run_name="mine")["run"]["info"]["run_id"]
        call("runs/log-parameter", run_id=mine, key="epochs", value="99")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
        monkeypatch.setenv("MLFLOW_RUN_ID", mine)
        deploy(tmp_path, tracking="mlflow", mlflow_variables=variables, approved=False)
        found = runs("0")
        assert (len(found), found["mine"]["status"]) == (3, "RUNNING")
        assert (found["mine"]["params"]["opship.epochs"], found["mine"]["tags"]["opship.status"]) == ("2", "rejected")


def send_patiently(**arguments):
    from opship.platforms import mlflow

    tracking._SECONDS = 600
    return mlflow.send(**arguments)
