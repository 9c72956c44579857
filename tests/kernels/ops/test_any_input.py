"""No input of any rank, size or dtype kills the process, and the ops are what saved models expect them to be."""

import inspect
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from opship.kernels import ops
from opship.kernels.ops.wrappers import wrappers

# Saved models depend on these. Add to them; never edit one.
EMBEDDINGS = "keys: int64, values: float32, slots: float32, last_used: int64, counts: int64, clocks: int64"
SIGNATURES = {
    "Quantize": "input: float32 -> output: int32",
    "FakeQuantize": "input: float32, step: float32, low: float32, high: float32 -> output: float32",
    "FakeQuantizeGradient": "gradient: float32, input: float32, low: float32, high: float32 -> output: float32",
    "CounterHandle": " -> handle: resource [shared_name, keep_alive]",
    "CounterExport": "handle: resource -> count: int64",
    "CounterImport": "handle: resource, count: int64 -> ",
    "IncrementCounter": "handle: resource, amount: int64 -> count: int64",
    "CounterValue": "handle: resource -> count: int64",
    "ResetCounter": "handle: resource -> ",
    "MatrixAccumulatorHandle": " -> handle: resource [shared_name, keep_alive]",
    "MatrixAccumulatorExport": "handle: resource -> sum: float64, count: int64",
    "MatrixAccumulatorImport": "handle: resource, sum: float64, count: int64 -> ",
    "AccumulateMatrix": "handle: resource, matrix: float32 -> sum: float32",
    "MatrixAccumulatorValue": "handle: resource -> sum: float32",
    "MatrixAccumulatorCount": "handle: resource -> count: int64",
    "MatrixAccumulatorMean": "handle: resource -> mean: float32",
    "ResetMatrixAccumulator": "handle: resource -> ",
    "BufferHandle": " -> handle: resource [shared_name, keep_alive, size]",
    "BufferExport": "handle: resource -> values: float32",
    "BufferImport": "handle: resource, values: float32 -> ",
    "UseExpensiveResource": "handle: resource, indices: Tindices -> values: float32 [Tindices]",
    "WriteBuffer": "handle: resource, indices: Tindices, values: float32 ->  [Tindices]",
    "CloseBuffer": "handle: resource -> ",
    "EmbeddingTableHandle": " -> handle: resource [shared_name, keep_alive, dim, seed, min_count, max_size]",
    "EmbeddingTableExport": f"handle: resource -> {EMBEDDINGS}",
    "EmbeddingTableImport": f"handle: resource, {EMBEDDINGS} -> ",
    "LocateEmbeddings": "handle: resource, asset: string -> ",
    "StoreEmbeddings": "handle: resource, folder: string -> id: int64, clocks: int64, shared: string",
    "CountEmbeddings": "handle: resource -> size: int64",
    "LookUpEmbeddings": "handle: resource, keys: int64 -> values: float32",
    "InsertEmbeddings": "handle: resource, keys: int64 -> ",
    "AssignEmbeddings": "handle: resource, keys: int64, values: float32 -> ",
    "RemoveEmbeddings": "handle: resource, keys: int64 -> ",
    "ApplyEmbeddingGradients": (
        "handle: resource, keys: int64, gradients: float32, learning_rate: float32 ->  [optimizer]"
    ),
}
SHAPES = st.just(()) | arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3)
DTYPES = st.sampled_from(
    ["float16", "float32", "float64", "int8", "int32", "int64", "uint64", "bool", "complex64", "S2"]
)


def op_def(name):
    wrappers()
    return tf.Graph().op_def_for_type(f"Opship>{name}")


def wrapper(name):
    return getattr(wrappers(), "opship" + re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name))


def dtype_of(argument):
    return argument.type_attr or tf.as_dtype(argument.type).name


def test_signatures_have_not_changed():
    def listed(arguments):
        return ", ".join(f"{argument.name}: {dtype_of(argument)}" for argument in arguments)

    for name, expected in SIGNATURES.items():
        op = op_def(name)
        attributes = f" [{', '.join(attribute.name for attribute in op.attr)}]" if op.attr else ""
        assert f"{listed(op.input_arg)} -> {listed(op.output_arg)}{attributes}" == expected
        assert op.is_stateful == ("resource" in expected)
    registered = {value for name, value in inspect.getmembers(wrappers()) if re.fullmatch("opship_[a-z_]+", name)}
    assert {wrapper(name) for name in SIGNATURES} <= registered
    assert len([value for value in registered if not value.__name__.endswith("_fallback")]) == len(SIGNATURES)


@pytest.mark.parametrize("name", [name for name in SIGNATURES if not name.endswith("Handle")])
def test_any_input_gives_an_answer_or_an_error(name):
    kinds = {"Counter": ops.Counter(), "Accumulat": ops.MatrixAccumulator(), "Embed": ops.EmbeddingTable(1)}
    kinds[""] = ops.Buffer(3)
    attributes = {"optimizer": "adam"} if "Gradients" in name else {}
    own = next(resource.resource_handle for kind, resource in kinds.items() if kind in name)
    foreign = [resource.resource_handle for resource in kinds.values()]
    foreign += [tf.Variable(1.0).handle, tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="absent")]
    foreign += [tf.expand_dims(own, 0), tf.raw_ops.Pack(values=[own, own])]

    def inputs_for(argument):
        if argument.name == "handle":
            return st.just(own) | st.integers(0, len(foreign) - 1).map(foreign.__getitem__)
        declared = st.just("int64" if argument.type_attr else dtype_of(argument).replace("string", "S2"))
        return arrays.arrays(st.one_of(declared, declared, DTYPES), SHAPES).map(tf.constant)

    @settings(max_examples=40)
    @given(st.tuples(*map(inputs_for, op_def(name).input_arg)))
    def check(inputs):
        try:
            outputs = wrapper(name)(*inputs, **attributes)
        except (tf.errors.InvalidArgumentError, tf.errors.FailedPreconditionError):
            return
        assert "handle" not in SIGNATURES[name] or inputs[0] is own
        assert len([] if outputs is None else tf.nest.flatten(outputs)) == len(op_def(name).output_arg)

    check()


def test_an_empty_tensor_may_have_enormous_sides_and_rank():
    wide, deep = tf.zeros(tf.constant([0, 2**62], tf.int64)), tf.reshape(1.5, [1] * 200)
    assert ops.quantize(wide).shape == ops.MatrixAccumulator().accumulate(wide).shape == wide.shape
    assert ops.quantize(deep).shape == deep.shape
    assert np.size(ops.Buffer(1).read([])) == 0
