"""`train` stores a large table as files, and a warm start adds only the day's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from opship.kernels import builtin_library
from opship.kernels.ops.layers import DynamicEmbedding
from opship.training.callbacks import Callbacks
from opship.training.checkpoints import Checkpoints
from tests.kernels.ops.test_stored_embedding import assert_same_state, save, train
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


def test_a_checkpoint_after_a_warm_start_holds_the_changed_rows_alone_and_resumes_again_and_again(tmp_path):
    live, archive, keys = tmp_path / "live", tmp_path / "kept.zip", np.arange(20_000)
    unbroken = DynamicEmbedding(16).table
    train(unbroken, keys)
    save(unbroken, live)
    whole = sum(path.stat().st_size for path in live.glob("assets/*"))
    for attempt in range(3):
        model = keras.Sequential([keras.Input((), dtype="int64"), layer := DynamicEmbedding(16)])
        layer.table.locate(live)
        tf.train.Checkpoint(table=layer.table).read(f"{live}/variables/variables").expect_partial()
        scratch, none = tmp_path / f"attempt-{attempt}", Callbacks([], model, tmp_path, epochs=1, steps=1)
        checkpoints = Checkpoints(model, str(archive), scratch, 0, live)
        assert len(checkpoints.restore(none)[0]) == attempt
        assert_same_state(layer.table, unbroken)
        for met in (keys[attempt::300], keys[::500] - 1 - attempt):
            train(layer.table, met), train(unbroken, met)
            checkpoints.save([{}] * (attempt + 1), 0, none)
            assert archive.stat().st_size < whole / 20
    save(layer.table, tmp_path / "new")
    new = [path for path in tmp_path.glob("new/assets/*") if not (live / "assets" / path.name).exists()]
    assert 0 < sum(path.stat().st_size for path in new) < whole / 20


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
