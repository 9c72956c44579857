"""Gradients, the author's examples, and the sanitizers."""

import json

import numpy as np
import pytest

from opship.core.errors import OpshipError, UsageError
from opship.core.loaders.library_loader import load_library
from opship.kernels import build
from opship.kernels.toolchain import build_instrumented
from opship.kernels.toolchain.checks.finite_differences import find_disagreement
from tests.kernels.toolchain.support import HEADERS, c_op, write
from tests.support import fresh_python, opship, opship_json

GRADIENTS = """
    import tensorflow as tf

    tf.RegisterGradient("My>Cube")(lambda op, dy: dy * 3 * op.inputs[0] ** 2)
    tf.RegisterGradient("Rounded")(lambda op, dy: dy)
    tf.RegisterGradient("Forgetful")(lambda op, dy: tf.fill(tf.shape(dy), 2.0))
    tf.RegisterGradient("Misshapen")(lambda op, dy: tf.reduce_sum(dy))
    tf.RegisterGradient("Doubled")(lambda op, dy: ops.doubled(dy))
    tf.RegisterGradient("Total")(lambda op, dy: [dy * op.get_attr("scale")] * len(op.inputs))
"""
TOTAL = """
    using namespace tensorflow;
    template <typename T> struct Total : OpKernel {
      explicit Total(OpKernelConstruction* c) : OpKernel(c) { OP_REQUIRES_OK(c, c->GetAttr("scale", &scale)); }
      void Compute(OpKernelContext* c) override {
        Tensor* y;
        OP_REQUIRES_OK(c, c->allocate_output(0, {}, &y));
        y->scalar<T>()() = 0;
        for (int i = 0; i < c->num_inputs(); ++i) {
          OP_REQUIRES(c, c->input(i).dims() == 0, errors::InvalidArgument("scalars only"));
          y->scalar<T>()() += scale * c->input(i).scalar<T>()();
        }
      }
      float scale;
    };
    REGISTER_OP("Total").Input("xs: N * T").Output("y: T").Attr("N: int").Attr("T: {double, int64}")
        .Attr("scale: float").SetShapeFn(shape_inference::ScalarShape);
    REGISTER_KERNEL_BUILDER(Name("Total").Device(DEVICE_CPU).TypeConstraint<double>("T"), Total<double>);
    REGISTER_KERNEL_BUILDER(Name("Total").Device(DEVICE_CPU).TypeConstraint<int64_t>("T"), Total<int64_t>);
"""
SETTINGS = """
    surrogate_gradients = ["Rounded"]
    examples = [
        { op = "My>Cube", inputs = { x = [[1.5, -2], [0, 30]] } },
        { op = "Rounded", inputs = { x = [0.2, 1.7] } },
        { op = "Doubled", inputs = { x = { op = "My>Cube", inputs = { x = 2 } } } },
        { op = "Total", inputs = { xs = [1, 2.5] }, attributes = { scale = 3 } },
        { op = "Total", inputs = { xs = [1, 2] }, attributes = { scale = 3, T = "int64" } },
        { op = "Plain", inputs = { x = [1] } },
    ]
"""


@pytest.mark.slow
def test_examples_run_and_gradients_are_checked_in_the_build(tmp_path):
    formulas = {"My>Cube": "x * x * x", "Rounded": "(int)(x + 0.5f)"}
    names = [*formulas, "Forgetful", "Misshapen", "Doubled", "Plain"]
    files = {f"{name[-4:]}.c": c_op(name, formulas.get(name, "2 * x")) for name in names}
    write(tmp_path, files | {"total.cc": HEADERS + TOTAL, "gradients.py": GRADIENTS, "kernels.toml": SETTINGS})
    report = opship_json("build", tmp_path)
    assert report["examples"] == [
        "Example 1 (My>Cube): its gradient agrees with finite differences.",
        "Example 2 (Rounded): its surrogate gradient is finite and of the right shape.",
        "Example 3 (Doubled): its gradient agrees with finite differences.",
        "Example 4 (Total): its gradient agrees with finite differences.",
        "Example 5 (Total): it runs.",
        "Example 6 (Plain): it runs, and has no gradient.",
    ]

    faults = [
        ("Rounded", {"x": [0.2]}, [], "gradient for x[0] is 1.13696, and finite differences give 0"),
        ("Forgetful", {"x": [1, 2]}, [], "gradient for x[0] is 2, and finite differences give 2.27"),
        ("Misshapen", {"x": [1, 2]}, ["Misshapen"], "should have shape [2] and has []"),
        ("Plain", {"x": [1]}, ["Plain"], "Register it in gradients.py"),
        ("Plain", {"x": [1]}, ["Plane"], "Did you mean 'Plain'"),
        ("Cube", {"x": [1]}, [], "Did you mean 'My>Cube'"),
        ("Plain", {"z": [1]}, [], "the op's inputs are ['x'], and the example gives ['z']"),
        ("Total", {"xs": [[1.0]]}, [], "Example 1 (Total) of kernels.toml failed: scalars only"),
    ]
    code = """
        import json, sys
        from opship import OpshipError
        from opship.kernels.toolchain.checks.example_calls import run_examples
        for op, inputs, surrogates, _ in json.loads(sys.argv[2]):
            example = {"op": op, "inputs": inputs, "attributes": {"scale": 1} if op == "Total" else {}}
            try:
                print(run_examples(sys.argv[1], [example], surrogates))
            except OpshipError as error:
                print(str(error).replace("\\n", " "))
    """
    for fault, line in zip(faults, fresh_python(code, report["library"], json.dumps(faults)).splitlines(), strict=True):
        assert fault[-1] in line


def test_an_error_in_gradients_py_fails_the_build_at_its_line(tmp_path):
    write(tmp_path, {"ops/a.c": c_op("Plain"), "ops/gradients.py": "import tensorflow as tf\nops.plane\n"})
    errors = opship("build", "ops", "-o", "library", cwd=tmp_path, status=1).stderr
    assert "ops/gradients.py:2: AttributeError: There is no op wrapper named 'plane'. Did you mean 'plain'?" in errors
    assert not (tmp_path / "library").exists()


@pytest.mark.parametrize(
    ("function", "derivative", "points"),
    [
        (np.exp, np.exp, [-20, -1, 0, 1]),
        (np.log, np.reciprocal, [1e-4, 0.002, 1, 1e4]),
        (lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0), [-1, 0, 1e-3, 1]),
        (lambda x: x + 100, np.ones_like, [0, 1e-3, 5]),
        (np.sin, np.cos, [0, np.pi / 2, 3]),
    ],
    ids=["exp", "log", "kink", "offset", "sin"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_finite_differences_pass_a_right_gradient_and_catch_one_five_percent_off(function, derivative, points, dtype):
    point, weights = np.array(points, dtype), np.linspace(0.5, 1.5, len(points))
    with np.errstate(invalid="ignore"):
        assert find_disagreement(function, point, weights, weights * derivative(point), 0.01) is None
        assert find_disagreement(function, point, weights, weights * derivative(point) * 1.05, 0.01)


def test_sanitizing_needs_examples(tmp_path):
    with pytest.raises(UsageError, match="no examples"):
        build(write(tmp_path, {"a.c": c_op("Plain")}), sanitize=True)


def example_of(op, values):
    return f'examples = [{{ op = "{op}", inputs = {{ x = {values} }} }}]'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "finding"),
    [
        ("xs[i + 1]", "AddressSanitizer: heap-buffer-overflow"),
        ("(int)(x + 2e9f) * 2", "runtime error: signed integer overflow"),
    ],
)
def test_the_sanitizers_find_what_a_plain_run_does_not(tmp_path, formula, finding):
    write(tmp_path, {"ops/a.c": c_op("Unsafe", formula), "ops/kernels.toml": example_of("Unsafe", [1.0] * 16)})
    errors = opship("build", "ops", "--sanitize", "-o", "library", cwd=tmp_path, status=1).stderr.partition("Error: ")[
        2
    ]
    for expected in ("under the sanitizers", "Example 1 (Unsafe) was running", finding, "ops/a.c:15"):
        assert expected in errors
    assert len(errors.splitlines()) < 12
    assert not (tmp_path / "library").exists()


@pytest.mark.slow
def test_a_sound_cxx_op_passes_the_sanitizers_and_ships_without_them(tmp_path):
    settings = 'examples = [{ op = "Total", inputs = { xs = [1, 2.5] }, attributes = { scale = 3 } }]'
    write(tmp_path, {"total.cc": HEADERS + TOTAL, "kernels.toml": settings})
    assert not build(tmp_path, sanitize=True).manifest.sanitized
    with pytest.raises(OpshipError, match="built with sanitizers, and this process has none"):
        load_library(build_instrumented(tmp_path))
