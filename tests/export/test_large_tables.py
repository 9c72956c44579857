"""A large table that a script saved among its variables is shared from the bundle's assets."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from opship.core.formats.answers import Example
from opship.core.loaders.session import GraphModel
from opship.core.loaders.stored_tables import mapped_bytes
from opship.export.bundler import make_bundle
from opship.kernels import ops

pytestmark = pytest.mark.slow


def test_a_bundle_holds_the_large_table_as_files_and_all_else_as_it_was(tmp_path):
    large, small = (ops.layers.DynamicEmbedding(dim, "adam", 0.1, min_count=2) for dim in (64, 1))
    ids = keras.Input((), dtype="int64", name="id")
    model = keras.Model(ids, {"y": keras.layers.Dense(2)(large(ids) + small(ids))})
    model.compile("sgd", "mse")
    met = np.arange(12_000) % 7000
    model.fit(met, {"y": np.ones((len(met), 2))}, batch_size=len(met), verbose=0)
    model.export(tmp_path / "model", verbose=False)
    answers = model(met)["y"].numpy()

    bundle = make_bundle(tmp_path / "model", tmp_path / "b[1]", examples=Example({"id": met[:9]}, {"y": answers[:9]}))
    assert bundle.manifest.signatures["serving_default"].rows_independent
    assert (
        mapped_bytes(bundle.path) > 5000 * 64 * 4 > 4 * sum(f.stat().st_size for f in bundle.path.glob("variables/*"))
    )
    assert not mapped_bytes(tmp_path / "model")
    with GraphModel(bundle.path) as served:
        np.testing.assert_allclose(served.run("serving_default", {"id": met})["y"], answers, atol=1e-6)


def test_the_training_state_of_a_bundled_table_is_whole(tmp_path):
    layer = ops.layers.DynamicEmbedding(64, "adam", 0.1, min_count=3, max_size=9000)
    with tf.GradientTape() as tape:
        rows = layer(tf.constant(np.arange(19_000) % 7000), training=True)
    tape.gradient(rows, layer.anchor)
    root = tf.train.Checkpoint(table=layer.table)
    serve = tf.function(layer.table.lookup, input_signature=[tf.TensorSpec([None], tf.int64)])
    tf.saved_model.save(root, tmp_path / "model", serve)
    bundle = make_bundle(tmp_path / "model", tmp_path / "bundle")
    assert mapped_bytes(bundle.path)

    restored = ops.EmbeddingTable(64, min_count=3, max_size=9000)
    restored.locate(bundle.path)
    tf.train.Checkpoint(table=restored).read(f"{bundle.path}/variables/variables").expect_partial()
    for name, tensor in layer.table.export_state().items():
        np.testing.assert_array_equal(restored.export_state()[name], tensor)
