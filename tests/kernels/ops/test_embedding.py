import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

from opship.core.loaders.session import GraphModel
from opship.kernels import ops

DynamicEmbedding = ops.layers.DynamicEmbedding
EXTREMES = [-(2**63), -1, 0, 1, 2**63 - 1]


def contents(table):
    state = table.export_state()
    return dict(zip(state["keys"].numpy().tolist(), state["values"].numpy().tolist(), strict=True))


def state_of(table):
    return {name: tensor.numpy().tolist() for name, tensor in table.export_state().items()}


def step(layer, ids):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(layer(tf.constant(ids), training=True) - 1))
    tape.gradient(loss, layer.trainable_variables)


def test_a_new_keys_row_depends_on_the_key_and_the_seed_alone():
    first, second, other = ops.EmbeddingTable(64), ops.EmbeddingTable(64), ops.EmbeddingTable(64, seed=1)
    second.lookup(range(500), insert=True)
    rows = [table.lookup(EXTREMES, insert=True).numpy() for table in (first, second, other)]
    np.testing.assert_array_equal(rows[0], rows[1])
    assert len(np.unique([rows[0], rows[2]])) == 2 * 5 * 64
    assert np.std(second.lookup(range(500))) == pytest.approx(0.1 / 12**0.5, rel=0.02)


@settings(max_examples=60)
@given(
    st.integers(1, 3),
    st.none() | st.integers(1, 20),
    st.lists(
        st.tuples(
            st.sampled_from(["insert", "insert", "assign", "remove", "reload"]),
            st.lists(st.sampled_from(EXTREMES) | st.integers(0, 30), max_size=12),
        ),
        max_size=25,
    ),
)
def test_it_behaves_as_a_dict_that_admits_by_count_and_evicts_the_least_recent(min_count, max_size, calls):
    table, fresh = ops.EmbeddingTable(1, min_count=min_count, max_size=max_size), ops.EmbeddingTable(1)
    rows, counts, used = {}, {}, {}
    for time, (verb, keys) in enumerate(calls):
        before, held = dict(rows), table.export_state()
        if verb == "reload":
            table.import_state(state_of(table) if keys and rows and counts else held)
        elif verb == "remove":
            table.remove(keys)
            rows, counts = ({key: one[key] for key in one.keys() - keys} for one in (rows, counts))
        elif verb == "assign":
            table.assign(keys, np.arange(len(keys), dtype="float32")[:, None])
            rows |= {key: [place] for place, key in enumerate(keys)}
        else:
            table.lookup(keys, insert=True)
            for key in keys:
                counts[key] = counts.get(key, 0) + 1
                if counts[key] >= min_count:
                    rows.setdefault(key, fresh.lookup(key, insert=True).numpy().tolist())
        counts = {key: count for key, count in counts.items() if key not in rows}
        used |= dict.fromkeys(keys if verb in ("assign", "insert") else (), time)
        rows = {key: rows[key] for key in sorted(rows, key=lambda key: (used[key], key))[-(max_size or 99) :]}
        assert (contents(table), table.size()) == (rows, len(rows))
        assert table.lookup(keys).numpy().tolist() == [rows.get(key, [0]) for key in keys]
        assert dict(zip(held["keys"].numpy(), held["values"].numpy().tolist(), strict=True)) == before


def test_many_keys_on_every_thread_and_a_restored_table_that_goes_on_growing():
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, (600, 500))
    table, restored = ops.EmbeddingTable(20), ops.EmbeddingTable(20)
    values = (keys[..., None] % 1000 + np.arange(20)).astype("float32")
    table.assign(keys, values)
    restored.import_state({name: tensor.numpy() for name, tensor in table.export_state().items()})
    restored.lookup(keys + 1, insert=True)
    np.testing.assert_array_equal(restored.lookup(keys), values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": [1, 1]}, "1 is repeated"),
        ({"values": [[0.0], [0.0]]}, r"values must have shape \[2, 2\]"),
        ({"slots": [[0.0] * 3] * 2}, "slots must have 2 rows"),
        ({"last_used": [[1]]}, "last_used must have 2 rows"),
        ({"counts": [1, 2, 3]}, "counts must have"),
        ({"clocks": [1]}, "clocks must be"),
    ],
)
def test_state_that_does_not_fit_is_refused_and_changes_nothing(change, message):
    table = ops.EmbeddingTable(2)
    table.lookup([1, 2], insert=True)
    before = state_of(table)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        table.import_state(table.export_state() | change)
    assert state_of(table) == before


def test_float_ids_and_nan_gradients_are_refused():
    layer = DynamicEmbedding(2, learning_rate=0.05)
    with pytest.raises(TypeError, match="Floats round large ids"):
        layer(tf.constant([1.0]))
    with tf.GradientTape() as tape:
        loss = layer(tf.constant([1]), training=True) * np.inf
    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN or infinity"):
        tape.gradient(loss, layer.trainable_variables)
    assert np.isfinite(layer.table.lookup([1])).all()


def test_rows_move_only_at_a_rate_that_was_chosen():
    def fitted(**options):
        layer = DynamicEmbedding(1, **options)
        layer.table.assign([5], [[0.5]])
        model = keras.Sequential([keras.Input((), dtype="int64"), layer, keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.0), "mse")
        model.fit(np.array([5]), np.array([9.0]), verbose=0)
        return contents(layer.table)

    with pytest.raises(ValueError, match="has no learning_rate"):
        fitted()
    assert fitted(learning_rate=0.0) == fitted(trainable=False) == {5: [0.5]}


def two_towers(embedding, optimizer, steps_in_a_call):
    """One layer is called twice."""
    left, right = keras.Input((3,), dtype="int64"), keras.Input((), dtype="int64")
    joined = keras.ops.tanh(keras.ops.sum(embedding(left), axis=1)) * (1 + embedding(right))
    model = keras.Model([left, right], keras.layers.Dense(1, kernel_initializer="ones")(joined))
    model.compile(optimizer, "mse", steps_per_execution=steps_in_a_call)
    return model


@pytest.mark.parametrize("optimizer", ["SGD", "Adagrad", "Adam"])
@pytest.mark.parametrize("loop", ["fit", "fit of many steps in a call", "tape", "tape round a function"])
def test_it_trains_as_keras_embedding_does(optimizer, loop):
    """Every batch has every key: Keras's Adam goes on moving the rows of keys that are absent."""
    random = np.random.default_rng(0)
    x, y = [random.integers(6, size=(24, 3)), np.arange(24) % 6], random.random((24, 1), "float32")
    ours = DynamicEmbedding(4, optimizer, 0.05)
    theirs = keras.layers.Embedding(6, 4, weights=ops.EmbeddingTable(4).lookup(range(6), insert=True).numpy())
    for layer in (ours, theirs):
        model = two_towers(layer, getattr(keras.optimizers, optimizer)(0.05), 64 if "many" in loop else 1)
        if loop.startswith("fit"):
            model.fit(x, y, batch_size=6, shuffle=False, verbose=0)
            continue
        call = model if loop == "tape" else tf.function(model)
        for _ in range(3):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(call(list(map(tf.constant, x)), training=True) - y))
            model.optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    np.testing.assert_allclose(ours.table.lookup(range(6)), theirs.embeddings, atol=1e-5)


def test_outside_training_or_frozen_an_unknown_id_gives_zeros_and_nothing_changes():
    layer = DynamicEmbedding(2, learning_rate=0.05)
    step(layer, [["a", "b"]])
    before = state_of(layer.table)
    assert layer(tf.constant(["c"])).numpy().tolist() == [[0, 0]]
    assert layer(tf.ragged.constant([["a"], []])).to_list() == [
        layer.table.lookup(layer.keys(["a"])).numpy().tolist(),
        [],
    ]
    layer.trainable = False
    step(layer, ["a", "c"])
    assert state_of(layer.table) == before


@pytest.mark.parametrize("route", ["checkpoint", "keras", "get_weights", "saved model's files"])
def test_training_goes_on_from_saved_state_as_if_it_had_not_stopped(tmp_path, route):
    def make():
        return keras.Sequential(
            [keras.Input((), dtype="int32"), DynamicEmbedding(2, "adam", 0.05, min_count=2, max_size=3)]
        )

    first, second = make(), make()
    for ids in ([1, 1, 2, 2, 9], [3, 3, 1]):
        step(first, ids)
    if route == "keras":
        first.save(tmp_path / "model.keras")
        second = keras.models.load_model(tmp_path / "model.keras")
    elif route == "get_weights":
        second.set_weights(first.get_weights())
    else:
        saved, restored = (tf.train.Checkpoint(table=model.layers[0].table) for model in (first, second))
        saved.write(tmp_path / "variables/variables") if route == "checkpoint" else tf.saved_model.save(saved, tmp_path)
        restored.read(tmp_path / "variables/variables").expect_partial()
    for model in (first, second):
        step(model, [9, 1])
    assert sorted(contents(second.layers[0].table)) == [1, 3, 9]
    assert state_of(second.layers[0].table) == state_of(first.layers[0].table)


def test_early_stopping_restores_the_best_rows():
    model = keras.Sequential([keras.Input((), dtype="int64"), DynamicEmbedding(1, "sgd", 0.25)])
    model.compile("sgd", "mse")
    ids, stopping = np.array([5]), keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    model.fit(ids, np.ones(1), validation_data=(ids, np.full(1, 0.75)), epochs=9, callbacks=[stopping], verbose=0)
    assert model.predict(ids, verbose=0) == pytest.approx(0.75, abs=0.02)
    assert model.count_params() == 1
    model.summary(print_fn=lambda *_, **__: None)


def test_both_loaders_serve_an_exported_table_without_reading_its_slots(tmp_path):
    model = keras.Sequential([keras.Input((), dtype="string", name="id"), DynamicEmbedding(2, learning_rate=0.05)])
    step(model, ["a"])
    model.export(tmp_path, verbose=False)
    expected = model(tf.constant(["a", "b"]))
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path).serve(["a", "b"]), expected)
    with GraphModel(tmp_path) as served:
        (found,) = served.run("serving_default", {"id": np.array([b"a", b"b"], object)}).values()
    np.testing.assert_array_equal(found, expected)
    graph = (tmp_path / "saved_model.pb").read_bytes()
    assert b"ATTRIBUTES/values" in graph
    assert b"ATTRIBUTES/slots" not in graph
