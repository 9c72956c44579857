"""Tables that a SavedModel holds as files among its assets. The right values are those of the table in memory."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from opship.core.loaders.session import GraphModel
from opship.core.loaders.stored_tables import mapped_bytes, store_table
from opship.kernels import ops

DIM, KEYS = 16, 20_000
EXTREMES = [-(2**63), -1, 0, 1, 2**63 - 1]


def some_keys(count, seed=0):
    return np.random.default_rng(seed).integers(-(2**63), 2**63, count)


def train(table, keys):
    table.lookup(keys, insert=True)
    gradients = table.lookup(keys)
    table.ops.opship_apply_embedding_gradients(table.resource_handle, keys, gradients, 0.1, optimizer="adam")


def assert_same_state(first, second):
    def by_key(table):
        state = {name: tensor.numpy() for name, tensor in table.export_state().items()}
        order = np.argsort(state["keys"])
        return {name: one if name in ("counts", "clocks") else one[order] for name, one in state.items()}

    np.testing.assert_equal(by_key(first), by_key(second))


def save(table, folder, **others):
    root, keys = tf.train.Checkpoint(table=table, **others), [tf.TensorSpec([None], tf.int64, "keys")]
    root.find = tf.function(lambda keys: {"rows": table.lookup(keys), "size": table.size()}, input_signature=keys)
    root.add = tf.function(lambda keys: {"rows": table.lookup(keys, insert=True)}, input_signature=keys)
    with table.stored_in(folder):
        tf.saved_model.save(root, folder, {"find": root.find, "add": root.add})


def reopen(stored, folder, *, for_training, dim=DIM, **options):
    table = ops.EmbeddingTable(dim, **options)
    table.locate(folder)
    table.import_state(stored if for_training else stored | {"clocks": tf.zeros([0], tf.int64)})
    return table


def store(table, folder):
    return store_table(table.ops, table.resource_handle, folder)


def sizes(folder):
    return {path.name: path.stat().st_size for path in (folder / "assets").iterdir()}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    table, folder = ops.EmbeddingTable(DIM), tmp_path_factory.mktemp("saved")
    keys = np.concatenate([EXTREMES, some_keys(KEYS)])
    train(table, keys)
    save(table, folder)
    return table, keys, folder


def test_both_loaders_map_the_rows_and_leave_the_training_state_alone(saved, tmp_path):
    table, keys, folder = saved
    asked, copy = np.concatenate([keys, keys + 2]), shutil.copytree(folder, tmp_path / "copy")
    assert sum(path.stat().st_size for path in copy.glob("variables/*")) < 4096
    assert mapped_bytes(copy) == pytest.approx(KEYS * (4 * DIM + 8 + 64 / 3), rel=0.01)
    for path in copy.glob("assets/*.training"):
        path.unlink()
    with GraphModel(copy) as served:
        loaded = tf.saved_model.load(copy)
        maps = Path("/proc/self/maps").read_text().splitlines()
        assert sum(str(copy) in line and line.endswith(".rows") for line in maps) == 2
        shutil.rmtree(copy)
        for found in (served.run("find", {"keys": asked}), loaded.find(asked)):
            np.testing.assert_array_equal(found["rows"], table.lookup(asked))
            assert found["size"] == len(keys)
        served.run("add", {"keys": np.array([7])})
        found = served.run("find", {"keys": keys})
        np.testing.assert_array_equal(found["rows"], table.lookup(keys))
        assert (found["size"], loaded.find(keys)["size"]) == (len(keys) + 1, len(keys))


@pytest.mark.parametrize("added", [[], [7]])
def test_a_loaded_model_can_be_changed_checkpointed_and_saved_again(saved, tmp_path, added):
    table, keys, folder = saved
    loaded = tf.saved_model.load(folder)
    if added:
        loaded.add(added)
    tf.saved_model.save(loaded, tmp_path / "again", loaded.signatures)
    restored = tf.saved_model.load(folder)
    tf.train.Checkpoint(restored).read(tf.train.Checkpoint(loaded).write(tmp_path / "checkpoint"))
    assert list(sizes(tmp_path / "again")) == ["opship-embeddings.txt"]
    with GraphModel(tmp_path / "again") as served:
        for found in (served.run("find", {"keys": keys}), restored.find(keys)):
            np.testing.assert_array_equal(found["rows"], table.lookup(keys))
            assert found["size"] == len(keys) + len(added)


def test_variables_read_as_a_checkpoint_need_the_assets_too(saved):
    table, _, folder = saved
    restored = ops.EmbeddingTable(DIM)
    tf.train.Checkpoint(table=restored).read(f"{folder}/variables/variables").expect_partial()
    for use in (restored.size, restored.export_state, lambda: restored.lookup([1]), lambda: restored.remove([1])):
        with pytest.raises(tf.errors.FailedPreconditionError, match=r"table\.locate"):
            use()
    restored.locate(folder)
    assert_same_state(restored, table)


def test_objects_that_share_a_table_share_its_files(tmp_path):
    first, second = (ops.EmbeddingTable(DIM, shared_name="stored") for _ in range(2))
    rows = first.lookup(some_keys(KEYS), insert=True)
    with second.stored_in(tmp_path):
        save(first, tmp_path, other=second)
    assert len(sizes(tmp_path)) == 4
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path).find(some_keys(KEYS))["rows"], rows)


def test_a_small_table_gets_no_files(tmp_path):
    table = ops.EmbeddingTable(DIM)
    train(table, some_keys(1000))
    assert store(table, tmp_path) is None
    assert not list(tmp_path.iterdir())


def test_a_scattered_day_adds_only_its_own_bytes_and_links_the_rest(tmp_path):
    options, keys = {"min_count": 2, "max_size": 10**6}, some_keys(3 * KEYS)
    table = ops.EmbeddingTable(DIM, **options)
    train(table, np.concatenate([keys, keys[:KEYS]]))
    table = reopen(stored := store(table, tmp_path / "0"), tmp_path / "0", for_training=True, **options)
    assert store(table, tmp_path / "same")["keys"] == stored["keys"]
    train(table, np.concatenate([keys[::100], some_keys(KEYS // 100, seed=1)]))
    stored = store(table, tmp_path / "1")
    before, after = sizes(tmp_path / "0"), sizes(tmp_path / "1")
    assert sum(after[name] for name in after.keys() - before) < 0.03 * sum(before.values())
    assert all((tmp_path / "1/assets" / name).samefile(tmp_path / "0/assets" / name) for name in after.keys() & before)
    shutil.rmtree(tmp_path / "0")
    assert_same_state(reopen(stored, tmp_path / "1", for_training=True, **options), table)
    assert store(table, tmp_path / "without its origin")


@pytest.mark.slow
def test_many_days_of_changes_stay_right_and_bounded(tmp_path):
    random, options = np.random.default_rng(0), {"min_count": 2, "max_size": 17_000}
    keys = np.concatenate([EXTREMES, some_keys(KEYS)])
    table, truth = (ops.EmbeddingTable(DIM, **options) for _ in range(2))
    for day in range(100):
        count = int(random.choice([1, 10, 100, 300, 2000])) if day else 5 * KEYS
        met, gone = random.choice(keys, count), random.choice(keys, count // 10 * bool(day))
        for one in (table, truth):
            one.remove(gone)
            train(one, met)
        stored = store(table, folder := tmp_path / str(day))
        shutil.rmtree(tmp_path / str(day - 1), ignore_errors=True)
        served = reopen(stored, folder, for_training=False)
        assert np.array_equal(served.lookup(keys), truth.lookup(keys))
        assert served.size() == truth.size()
        files = sizes(folder)
        assert sum(size for name, size in files.items() if name.endswith(".rows")) < 1.6 * 17_000 * (8 + 4 * DIM)
        assert len(files) < 65
        assert sum(name.endswith(".index") for name in files) <= 4
        table = reopen(stored, folder, for_training=True, **options)
    assert_same_state(table, truth)


def test_a_removed_key_that_returns_with_its_old_row_is_found(tmp_path):
    table, keys = ops.EmbeddingTable(DIM), some_keys(KEYS)
    rows = table.lookup(keys, insert=True)
    table = reopen(store(table, tmp_path / "0"), tmp_path / "0", for_training=True)
    table.remove(keys[:5])
    table = reopen(store(table, tmp_path / "1"), tmp_path / "1", for_training=True)
    table.lookup(keys[:5], insert=True)
    served = reopen(store(table, tmp_path / "2"), tmp_path / "2", for_training=False)
    np.testing.assert_array_equal(served.lookup(keys), rows)


@pytest.mark.parametrize("kind", ["rows", "training", "index", "txt"])
@pytest.mark.parametrize("damage", ["missing", "cut", "another's"])
def test_a_damaged_file_is_refused_and_changes_nothing(saved, tmp_path, kind, damage):
    copy = shutil.copytree(saved[2], tmp_path / "copy")
    (path,) = copy.glob(f"assets/embeddings-*.{kind}")
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[: len(content) // 2] if damage == "cut" else content[:-16] + b"0123456789abcdef")
    table = ops.EmbeddingTable(DIM)
    table.lookup([1], insert=True)
    table.locate(copy)
    with pytest.raises(tf.errors.FailedPreconditionError, match=path.name):
        tf.train.Checkpoint(table=table).read(f"{copy}/variables/variables").expect_partial()
    assert table.size() == 1


def test_an_index_that_points_nowhere_is_not_followed(saved, tmp_path):
    copy = shutil.copytree(saved[2], tmp_path / "copy")
    (path,) = copy.glob("assets/*.index")
    content = path.read_bytes()
    buckets = np.frombuffer(content[:-16], np.uint32).reshape(-1, 16).copy()
    buckets[:, 10:] = 2**32 - 1
    path.write_bytes(buckets.tobytes() + content[-16:])
    loaded = tf.saved_model.load(copy)
    for call in (loaded.find, loaded.add):
        with pytest.raises(tf.errors.FailedPreconditionError, match="is damaged"):
            call(saved[1])


def test_rows_of_another_length_are_refused(saved):
    table = ops.EmbeddingTable(DIM + 1)
    table.locate(saved[2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows have 16 values, and this table's have 17"):
        tf.train.Checkpoint(table=table).read(f"{saved[2]}/variables/variables").expect_partial()
