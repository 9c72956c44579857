"""`opship.Project`, and the commands that a team uses after its first release."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from opship import OpshipError, Project
from opship.project import load_project
from opship.project.new_project import write_project
from opship.project.settings_file import as_overrides
from tests.fakes.vertex import FakeVertex
from tests.release.toys import IMAGE, fake_cloud, release, toy_bundle, vertex_target
from tests.support import opship, opship_json, run

VERTEX = '[vertex]\nproject = "a-project"\nregion = "us-central1"\nbucket = "a-bucket"\n'


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.slow
def test_a_project_is_run_explained_approved_compared_promoted_and_pruned(tmp_path, capfd):
    write_project(tmp_path)
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        run([*git, *words], cwd=tmp_path)
    commit, project = run([*git, "rev-parse", "HEAD"], cwd=tmp_path).stdout.strip(), Project(tmp_path)

    async def in_an_event_loop():
        return project.run(until="train"), project.run(), project.predict(np.array([[5, 3.4, 1.5, 0.2]]))

    stopped, first, reply = asyncio.run(in_an_event_loop())
    assert capfd.readouterr() == ("", "")
    assert (stopped.status, stopped.steps[-1].name, first.steps[3].state) == ("stopped", "train", "cached")
    assert stopped.reason == "No step after train was asked for."
    assert (first.status, first.changed, reply.predictions[0]["label"]) == ("released", [], "setosa")
    [events] = Path(stopped.tensorboard, "train").iterdir()
    losses = [
        event.step
        for event in tf.compat.v1.train.summary_iterator(str(events))
        for one in event.summary.value
        if one.tag == "epoch_loss"
    ]
    assert losses == list(range(60))

    append(tmp_path / "model.py", "# A comment.\n")
    append(tmp_path / "kernels" / "squash.cc", "// A comment.\n")
    append(tmp_path / "data" / "iris.csv", "5.0,3.4,1.5,0.3,setosa\n")
    settings = ["--set=params.units=8", "--set=tolerance=0.2", "--set=approval=manual"]
    planned, second = (opship_json("run", *flags, *settings, cwd=tmp_path) for flags in (["--dry-run"], []))
    assert planned["changed"] == second["changed"] == ["data", "model.py", "kernels/squash.cc", "params.units"]
    assert [second[key] for key in ("status", "candidate", "version")] == ["pending", "2", "1"]
    assert "opship approve 2" in opship("run", *settings, cwd=tmp_path).stdout
    listed = opship_json("runs", cwd=tmp_path)["runs"]
    assert opship("runs", cwd=tmp_path).stdout.split()[:5] == ["Run", "Status", "Version", "Metric", "Cause"]
    assert ([one["status"] for one in listed], listed[1]) == (["pending", "pending", "released", "stopped"], second)
    assert second["report"] in opship("runs", second["id"], cwd=tmp_path).stdout

    diff = project.diff(1, 2)
    assert (diff.commits, diff.parameters, diff.signatures) == (
        (commit, f"{commit}-dirty"),
        {"params.units": (32, 8)},
        {},
    )
    assert "kernels/squash.cc" in opship("diff", 1, 2, cwd=tmp_path).stdout
    assert "local endpoint 'irises'" in opship("approve", 2, cwd=tmp_path).stdout
    promoted = opship_json("promote", "--from", "irises", "--to", "production", "--version", 1, cwd=tmp_path)
    [version] = project.status(endpoint="production").versions
    assert (promoted["bundle"], version.metrics, version.commit, version.parameters["epochs"]) == (
        first.bundle,
        first.metrics,
        commit,
        60,
    )
    assert "next for a rollback" in opship("prune", "--keep", 0, cwd=tmp_path).stderr


@pytest.mark.slow
def test_promotion_to_another_project_takes_that_endpoints_own_settings(tmp_path):
    there = IMAGE.replace("us-central1", "europe-west4")
    production = (
        '[endpoints.production]\nproject = "far"\nregion = "europe-west4"\nrelease_root = "gs://far/releases"\n'
    )
    (tmp_path / "opship.toml").write_text(
        f'[pipeline]\ntarget = "vertex"\ndata = "rows.csv"\ncanary_percent = 50\n{VERTEX}{production}'
    )
    project = Project(tmp_path)
    with fake_cloud() as fake:
        fake.storage.buckets["far"] = {}
        fake.neighbours = [
            far := FakeVertex(fake.storage, project="far", region="europe-west4", container=fake.container)
        ]
        for factor in (2, 3, 4):
            release(
                vertex_target(fake, endpoint="staging"),
                toy_bundle(tmp_path / str(factor), factor),
                metrics={"rmse": factor},
            )
        with pytest.raises(OpshipError, match="gcrane cp"):
            project.promote("staging", "production")
        append(
            tmp_path / "opship.toml",
            f'serving_image = "{there}"\nmax_replicas = 4\napproval = "manual"\nthreshold = 3.5\n',
        )
        assert "rmse 4 is above the threshold" in project.promote("staging", "production").reason
        offered = project.promote("staging", "production", 2)
        assert (offered.status, offered.candidate, offered.metrics) == ("pending", "1", {"rmse": 3})
        assert project.approve(1, endpoint="production").bundle.startswith("gs://far/releases/")
        assert project.predict(endpoint="production").predictions == [[3, 6]]
        assert far.endpoints.by_id["production"].deployed_models[0].dedicated_resources.max_replica_count == 4
        assert len(far.models.evaluations["production", "1"]) == 1
        assert project.prune(1, confirm=lambda _: False, endpoint="staging").dry_run
        prune = ("prune", "--keep=1", "--set=endpoint=staging", "--json")
        assert "--yes" in json.loads(opship(*prune, cwd=tmp_path, input="y\n", status=2).stdout)["fix"]
        shown = opship(*prune, "--yes", cwd=tmp_path)
        assert ("delete  version 1" in shown.stderr, json.loads(shown.stdout)["versions"]) == (True, ["1"])
        vertex_target(fake, endpoint="staging").rollback()
        with pytest.raises(OpshipError, match="is withdrawn"):
            project.promote("staging", "production", 3)


def test_with_a_cloud_and_nothing_local_the_way_to_the_cloud_is_given(tmp_path):
    (tmp_path / "opship.toml").write_text(VERTEX)
    for method in (Project.predict, Project.rollback):
        with pytest.raises(OpshipError, match=r"local endpoint 'opship'\.\nFor Vertex AI, add --set target=vertex"):
            method(Project(tmp_path))


def test_pythons_values_mean_what_they_would_in_the_file(tmp_path):
    given = {
        "data": Path("a=b.csv"),
        "epochs": np.int64(3),
        "threshold": None,
        "ignore": ["a,b"],
        "params.name": "64",
        "label": "1",
    }
    settings = load_project(as_overrides(given), start=tmp_path).settings
    found = [settings.data, settings.epochs, settings.threshold, settings.ignore, settings.params, settings.label]
    assert found == [str(tmp_path / "a=b.csv"), 3, "", ["a,b"], {"name": "64"}, "1"]


def test_every_failure_is_an_opship_error(tmp_path):
    (tmp_path / "file").touch()
    project = Project(tmp_path)
    for call in (
        lambda: Project(tmp_path / "absent"),
        lambda: project.run(epohcs=1),
        lambda: project.run(epochs=object()),
        lambda: project.run(until="trian"),
        lambda: project.compile("file/pipeline.yaml"),
        lambda: project.get_run("absent"),
        lambda: project.approve(1),
    ):
        with pytest.raises(OpshipError):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
