"""`train` stores a large table as files, and a warm start adds only the day's."""

import numpy as np
import pytest

from opship.kernels import builtin_library
from tests.training.projects import IMPORTS, Workshop

MODEL = f"""{IMPORTS}
from opship.kernels.ops.layers import DynamicEmbedding

def build_model(ops, spec, params):
    inputs = spec.inputs()
    layer = DynamicEmbedding(64, "adagrad", 0.1)
    if "whole" in params:  # As earlier releases saved it.
        layer.table.stored_in = lambda _: __import__("contextlib").nullcontext()
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(layer(inputs["user"])))
    model.compile("adam", "binary_crossentropy")
    return model
"""


def day(users):
    return {"user": np.char.add("u", users.astype(str)), "label": users % 2}


def scores(folder, users):
    from opship.core.loaders.session import GraphModel

    with GraphModel(folder) as model:
        return model.run("serving_default", {"user": np.char.encode(day(users)["user"]).astype(object)})["scores"]


@pytest.mark.slow
def test_a_warm_start_links_what_is_unchanged_and_learns_as_from_a_table_among_the_variables(tmp_path):
    users, libraries = np.arange(8000), [builtin_library()]
    with Workshop(tmp_path) as workshop:

        def two_days(**params):
            first = workshop.train(MODEL, day(users), params=params, epochs=1, batch_size=1000)
            start = str(workshop.bundle(first, libraries).path)
            second = workshop.train(MODEL, day(np.arange(1, 9000, 45)), epochs=1, warm_start_bundle=start)
            files = [{path: path.stat() for path in one.folder.glob("assets/embeddings-*")} for one in (first, second)]
            return *files, workshop.call(scores, second.folder, np.arange(9000))

        before, after, answers = two_days()
        none, whole, expected = two_days(whole=True)
    np.testing.assert_array_equal(answers, expected)
    assert any(path.suffix == ".training" for path in before)
    assert whole
    assert not none
    new = [one for one in after.values() if one.st_ino not in {old.st_ino for old in before.values()}]
    assert 0 < sum(one.st_size for one in new) < 0.04 * sum(one.st_size for one in before.values())
