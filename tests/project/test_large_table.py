"""A large embedding table's whole way: training, warm starts on small days, a running server's swaps, and pruning."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import opship
from opship.core.formats.bundle import open_bundle
from tests.cli.test_serve import serving
from tests.serving.support import eventually, get, post

pytestmark = pytest.mark.slow
MODEL = """
import keras
from opship.kernels.ops.layers import DynamicEmbedding


def build_model(ops, spec, params):
    inputs = spec.inputs()
    rows = DynamicEmbedding(128, "sgd", 1.0)(inputs["user"])
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate([rows, inputs["x"][:, None]])))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model
"""
SETTINGS = """[pipeline]
data = "today.csv"
label = "y"
column_types = { user = "int64" }
epochs = 1
batch_size = 512
warm_start = true
allow_less_data = true
tolerance = 1
"""


def write_day(folder, users):
    xs = np.random.default_rng(users[0]).normal(size=len(users))
    rows = (f"{user},{x:.4f},{x + user % 2 / 10:.4f}\n" for user, x in zip(users, xs, strict=True))
    (folder / "today.csv").write_text("user,x,y\n" + "".join(rows))


def megabytes_on_disk(folder):
    files = (file.stat() for file in folder.rglob("assets/*"))
    return sum({status.st_ino: status.st_size for status in files}.values()) / 1e6


def test_a_small_day_adds_little_to_the_disk_and_its_model_serves_once_the_first_is_pruned(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "opship.toml").write_text(SETTINGS)
    project, state = opship.Project(tmp_path), tmp_path / ".opship"
    users = [*range(5), *range(29_900, 30_200, 20), 10**9]
    asked = {"instances": [{"user": user, "x": 0.5} for user in users]}
    write_day(tmp_path, range(30_000))
    first = Path(project.run().bundle)
    table = megabytes_on_disk(first)
    assert table > 10
    assert megabytes_on_disk(state) < 2.01 * table  # One for the run's two artifacts, and the registry's own.

    with serving(tmp_path, "--port", "0") as at:
        before = post(at["url"], asked)[1]["predictions"]
        for day, start in enumerate((29_900, 30_000), 2):
            write_day(tmp_path, range(start, start + 200))
            assert (run := project.run()).status == "released"
            eventually(lambda: get(at["url"], f"/v1/models/model/versions/{day}/metadata")[0] == 200)  # noqa: B023
        assert megabytes_on_disk(state) < 2.1 * table

        assert project.prune(0).versions == ["1"]
        shutil.rmtree(state / "runs")
        assert not first.exists()
        after = post(at["url"], asked)[1]["predictions"]

    assert after != before
    assert project.predict(asked["instances"]).predictions == after  # From a server that starts only now.
    assert megabytes_on_disk(open_bundle(Path(run.bundle)).path) > table
