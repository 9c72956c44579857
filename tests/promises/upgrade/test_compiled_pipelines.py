"""The YAML that a release compiled runs with the checkout as the package in its tasks."""

import json

import pytest

from tests.promises.releases import CURRENT
from tests.promises.upgrade.project import local_endpoint, run_task

pytestmark = pytest.mark.slow


def run_pipeline(release, name, folder, **parameters):
    parameters |= local_endpoint(folder)
    outputs = run_task(CURRENT, release.tree / f"pipelines/{name}.yaml", parameters, cwd=folder)
    assert (outputs["status"], outputs["version"]) == ("released", "3")
    assert CURRENT.opship("status", cwd=folder)["versions"][-1]["bundle"] == outputs["bundle"]
    return outputs


def test_train_and_deploy(release, project, folder):
    files = {"kernels": folder / "kernels", "trainer": folder / "model.py", "data": folder / "rows.csv"}
    outputs = run_pipeline(release, "train-and-deploy", folder, **files, epochs=1, batch_size=8, seed=1, tolerance=1.0)
    assert json.loads(outputs["metrics"]).keys() >= project.printed["run"]["metrics"].keys()


def test_import_and_deploy(release, folder):
    outputs = run_pipeline(release, "import-and-deploy", folder, graph=folder / "frozen.pb")
    assert CURRENT.opship("inspect", outputs["bundle"])["provenance"]["origin"] == "imported"
