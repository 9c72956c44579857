"""Runs the code in docs/ops.md."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_digits

from opship.serving.process import running_server
from tests.support import ROOT, opship_json

GUIDE = (ROOT / "docs" / "ops.md").read_text()


def block_after(text):
    return re.search(rf"{re.escape(text)}\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL)[1]


def test_the_tour_of_the_built_in_ops_is_true():
    tour = block_after("## Built-in ops")
    assert "assert" in tour
    exec(tour, {})


@pytest.mark.slow
def test_the_resource_goes_from_nothing_to_served(tmp_path):
    (tmp_path / "kernels").mkdir()
    for name in ("kernels/peaks.cc", "model.py", "opship.toml"):
        (tmp_path / name).write_text(block_after(f"`{name}`:"))
    result = opship_json("run", cwd=tmp_path)
    assert result["status"] == "released"

    digits = load_digits()
    with running_server(str(tmp_path / result["bundle"])) as server:
        predictions = server.predict({"instances": digits.data[:200].tolist()})["predictions"]
    assert np.mean([int(prediction["label"]) for prediction in predictions] == digits.target[:200]) > 0.9

    import tensorflow as tf

    variables = tf.train.load_checkpoint(str(tmp_path / result["bundle"] / "variables" / "variables"))
    (key,) = [key for key in variables.get_variable_to_shape_map() if key.endswith("/peaks")]
    assert variables.get_tensor(key).max() == 16
