"""Bundles of real SavedModels. Those of stock ops alone are completed in this process, which saves seconds on each."""

from importlib import import_module

import keras
import numpy as np
import pytest
import tensorflow as tf

from opship.core.errors import OpshipError
from opship.core.formats.answers import Example, recorded_examples
from opship.core.formats.bundle import open_bundle
from opship.export.bundler import make_bundle

SPEC = tf.TensorSpec([None, 2], name="x")
X = np.float32([[1, 2], [3, 5], [8, 13]])


class ThisProcess:
    def call(self, function, arguments, *, doing):
        module, _, name = function.partition(":")
        return getattr(import_module(module), name)(**arguments)


@pytest.fixture
def bundle_of(tmp_path):
    def make(function, *, spec=SPEC, module=None, others=None, **options):
        functions = {"serving_default": function, **(others or {})}
        signatures = {
            name: tf.function(one, autograph=False).get_concrete_function(spec) for name, one in functions.items()
        }
        tf.saved_model.save(module or tf.Module(), str(tmp_path / "model"), signatures=signatures)
        return make_bundle(tmp_path / "model", tmp_path / "bundle", child=ThisProcess(), **options)

    return make


def default(bundle):
    return bundle.manifest.signatures["serving_default"]


def with_variable(value):
    module = tf.Module()
    module.v = tf.Variable(value)
    return module


def test_given_examples_are_recorded_under_any_name_and_dtype(bundle_of):
    bundle = bundle_of(lambda x: {"y": x * 2}, examples=Example({"whatever": X.astype(np.int64)}))
    recorded = recorded_examples(open_bundle(bundle.path, digest=bundle.digest))["serving_default"]
    assert recorded.outputs["y"].tolist() == (X * 2).tolist()
    assert default(bundle).recording.input_shapes == {"x": [3, 2]}
    assert default(bundle).rows_independent


def test_real_rows_can_be_left_out(bundle_of):
    bundle = bundle_of(lambda x: {"y": x * 2}, examples=Example({"x": X}, {"y": X * 2}), include_examples=False)
    assert recorded_examples(bundle)["serving_default"].inputs["x"].max() <= 1


def test_answers_that_the_saved_model_does_not_give_fail_and_leave_nothing(bundle_of, tmp_path):
    with pytest.raises(OpshipError, match=r"as the original model did: output 'y' should be 3\.0 at \[0, 0\] and is 2"):
        bundle_of(lambda x: {"y": x * 2}, examples=Example({"x": X}, {"y": X * 3}))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (Example({"a": X, "b": X}), r"fit no signature: serving_default takes \['x'\]"),
        (Example({"x": X.T}), r"should have shape \[None, 2\] and have \[2, 3\]"),
        (Example({"x": X}, {"a": X, "b": X}), "no signature has such an output"),
    ],
)
def test_examples_that_do_not_fit_are_explained(bundle_of, example, message):
    with pytest.raises(OpshipError, match=message):
        bundle_of(lambda x: {"y": x}, examples=example)


def test_a_signature_that_counts_is_recorded_as_changing_state(bundle_of, caplog):
    module = with_variable(1e6)
    bundle = bundle_of(
        lambda x: {"y": x + module.v.assign_add(1)},
        module=module,
        others={"read": lambda x: {"y": x + module.v}},
        examples={"serving_default": Example({"x": X}, {"y": X + 1e6 + 1}), "read": Example({"x": X})},
    )
    signature = default(bundle)
    assert (signature.changes_state, signature.random, signature.rows_independent) == (True, False, False)
    assert signature.recording.tolerances == {}
    assert "Each replica will have its own state" in caplog.text
    assert recorded_examples(bundle)["read"].outputs["y"].tolist() == (X + 1e6).tolist()
    assert not bundle.manifest.signatures["read"].changes_state


def test_a_change_of_state_is_found_even_when_the_answers_do_not_show_it(bundle_of):
    module = with_variable(0.0)

    def count_quietly(x):
        tf.cond(tf.size(x) > 0, lambda: module.v.assign_add(1), lambda: module.v.read_value())
        return {"y": x}

    assert default(bundle_of(count_quietly, module=module)).changes_state


@pytest.mark.parametrize("seed", [None, 7])
def test_a_random_signature_is_checked_for_shape_alone(bundle_of, seed):
    signature = default(bundle_of(lambda x: {"y": x + tf.random.uniform(tf.shape(x), seed=seed)}))
    assert (signature.random, signature.changes_state, signature.recording.tolerances) == (True, False, {})


def test_dropout_that_keeps_everything_is_not_random(bundle_of):
    signature = default(bundle_of(lambda x: {"y": x * tf.cast(tf.random.uniform(tf.shape(x)) >= 0, tf.float32)}))
    assert not signature.random
    assert "y" in signature.recording.tolerances


def test_text_inputs_are_generated(bundle_of):
    bundle = bundle_of(lambda x: {"y": tf.strings.upper(x)}, spec=tf.TensorSpec([None], tf.string, name="x"))
    recorded = recorded_examples(bundle)["serving_default"]
    assert recorded.outputs["y"].tolist() == [text.upper() for text in recorded.inputs["x"]]


def test_a_model_that_refuses_every_generated_input_is_unproven(bundle_of):
    bundle = bundle_of(lambda x: {"y": tf.io.decode_png(x)}, spec=tf.TensorSpec([], tf.string, name="x"))
    assert "refused every generated input" in bundle.manifest.unproven
    assert default(bundle).recording is None


def test_another_signature_neither_proves_the_default_one_nor_stands_in_for_it(bundle_of):
    text, others = tf.TensorSpec([], tf.string, name="x"), {"length": lambda x: {"y": tf.strings.length(x)}}
    bundle = bundle_of(lambda x: {"y": tf.io.decode_png(x)}, spec=text, others=others)
    assert "'serving_default' refused every generated input" in bundle.manifest.unproven
    with pytest.raises(OpshipError, match="'serving_default' cannot be checked or served"):
        bundle_of(lambda x: {"y": tf.quantization.quantize(x, 0, 1, tf.qint8)[0]}, others={"same": lambda x: {"y": x}})


def test_a_python_callback_is_refused_by_its_node(bundle_of):
    inner = tf.function(lambda x: tf.numpy_function(np.sin, [x], tf.float32, name="my_sine"), autograph=False)
    with pytest.raises(OpshipError, match="'my_sine' is a Python callback"):
        bundle_of(lambda x: {"y": inner(x)})


def test_a_keras_model_saved_the_way_that_servers_cannot_load_is_refused_with_the_fix(bundle_of):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    with pytest.raises(OpshipError, match=r"(?s)fails through the graph loader.*model\.export"):
        bundle_of(lambda x: {"y": model(x)}, module=model)


@pytest.mark.parametrize("link", [False, True])
def test_weights_are_linked_only_when_asked_and_never_through_a_symbolic_link(bundle_of, tmp_path, link):
    (tmp_path / "model/assets").mkdir(parents=True)
    (tmp_path / "theirs").write_bytes(bytes(100_000))
    (tmp_path / "model/assets/words").symlink_to(tmp_path / "theirs")
    module = with_variable(tf.ones([2, 10_000]))
    bundle = open_bundle(bundle_of(lambda x: {"y": x @ module.v[:, :2]}, module=module, link=link).path)
    weights = "variables/variables.data-00000-of-00001"
    assert (bundle.path / weights).samefile(tmp_path / "model" / weights) == link
    assert not (bundle.path / "assets/words").samefile(tmp_path / "theirs")


def test_a_bundle_cannot_be_written_over_its_own_model(bundle_of, tmp_path):
    bundle = bundle_of(lambda x: {"y": x})
    with pytest.raises(OpshipError, match="overlap"):
        make_bundle(bundle.path, bundle.path)
    with pytest.raises(OpshipError, match=r"has no saved_model\.pb"):
        make_bundle(tmp_path, tmp_path.with_name("other"))


def test_padding_is_not_merged_though_the_examples_are_of_one_length(bundle_of, caplog):
    def mean_length(x):
        return {"y": tf.reduce_mean(tf.cast(tf.strings.length(tf.strings.split(x).to_tensor()), tf.float32), 1)}

    examples = Example({"x": np.array([b"red green", b"blue red"], object)})
    with caplog.at_level("INFO", "opship"):
        signature = default(bundle_of(mean_length, spec=tf.TensorSpec([None], tf.string, "x"), examples=examples))
    assert (signature.rows_independent, signature.recording.in_rows) == (False, True)
    assert "will not be merged: the graph does not show" in caplog.text


def test_merging_can_be_switched_off(bundle_of):
    assert not default(bundle_of(lambda x: {"y": x * 2}, merge_requests=False)).rows_independent


def test_dropout_seeds_that_no_answer_reads_are_not_state(tmp_path):
    model = keras.Sequential([keras.Input((4, 2)), keras.layers.LSTM(3, dropout=0.3, recurrent_dropout=0.2)])
    model.export(tmp_path / "model", verbose=False)
    signature = default(make_bundle(tmp_path / "model", tmp_path / "bundle", child=ThisProcess()))
    assert (signature.changes_state, signature.rows_independent) == (False, True)
    assert signature.recording.tolerances


@pytest.mark.parametrize("read", ["by another signature", "by a check", "in a loop"])
def test_a_write_that_can_show_later_is_state(bundle_of, read):
    module = with_variable(0.0)

    def write(x):
        if read == "in a loop":
            tf.while_loop(lambda i: i < tf.size(x), lambda i: [i + tf.cast(module.v.assign_add(1) > 0, tf.int32)], [0])
        else:
            module.v.assign_add(1)
        if read == "by a check":
            tf.debugging.assert_less(module.v, 1e6)
        return {"y": x * 2}

    others = None if read == "by a check" else {"read": lambda x: {"y": x + module.v}}
    assert default(bundle_of(write, module=module, others=others)).changes_state


def test_an_anonymous_table_is_recorded_as_needing_the_python_loader(bundle_of):
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1, experimental_is_anonymous=True)
    module.table.insert(np.int64([0, 1]), np.int64([7, 7]))
    bundle = bundle_of(lambda x: {"y": module.table.lookup(x)}, spec=tf.TensorSpec([None], tf.int64), module=module)
    assert bundle.manifest.loader == "python"
    assert set(recorded_examples(bundle)["serving_default"].outputs["y"]) == {7}


def test_a_handle_as_an_output_is_refused_by_name(bundle_of):
    with pytest.raises(OpshipError, match=r"'list' should hold numbers or text[^$]*plain tensor"):
        bundle_of(
            lambda x: {"list": tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=-1)}, spec=tf.TensorSpec([None])
        )
