"""A built library is a checked library."""

import json
import platform
import re
import shutil

import pytest

from opship.core.errors import OpshipError
from opship.core.storage.files import cache_folder
from opship.kernels import build, build_library_set
from opship.kernels.toolchain import adopt
from tests.kernels.toolchain.support import HEADERS, c_op, write
from tests.support import fresh_python, opship_json, run

UNDEFINED = "namespace lost { float Scale(float, int); } float Shift(const char*);"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.c": "int nothing;"}, "registers no op"),
        ({"a.c": c_op("Relu")}, r'(?s)shadows TensorFlow\'s built-in op Relu.*"My>Relu"'),
        ({"a.c": c_op("my_op")}, "refuses the definition of the op my_op.*CamelCase"),
        ({"a.c": c_op("Fine"), "b.c": c_op("Bare", kernel=False)}, "no CPU kernel for the op Bare"),
        ({"a.c": c_op("Twice"), "b.c": c_op("Twice")}, r"registers the op Twice twice.*ops/a\.c, .*ops/b\.c"),
        ({"a.c": c_op("Crashes", extra="*(volatile int*)0 = 1;")}, "crashed with SIGSEGV while loading the library"),
        (
            {"a.cc": c_op("Undefined", 'lost::Scale(x, 1) + Shift("")', prelude=UNDEFINED), "a.cu": ""},
            r"(?s)undefined symbols.*\n  Shift\(char const\*\)\n  lost::Scale\(float, int\)\n.*CUDA sources",
        ),
    ],
    ids=["no op", "shadow", "bad name", "no kernel", "twice", "crash", "undefined"],
)
def test_a_faulty_library_is_refused_with_the_reason(tmp_path, files, message):
    with pytest.raises(OpshipError, match=message):
        build(write(tmp_path / "ops", files), tmp_path / "library")
    assert not (tmp_path / "library").exists()


@pytest.mark.slow
def test_missing_shape_functions_and_forgotten_statefulness_are_warned_of(tmp_path):
    source = """
        #include "tensorflow/core/framework/resource_mgr.h"
        using namespace tensorflow;
        struct Idle : OpKernel {
          using OpKernel::OpKernel;
          void Compute(OpKernelContext*) override {}
        };
        struct Counting : OpKernel {
          using OpKernel::OpKernel;
          void Compute(OpKernelContext* context) override { context->resource_manager(); }
        };
        REGISTER_OP("Shapeless").Input("xs: N * T").Output("y: T").Attr("N: int >= 2").Attr("T: {float} = DT_FLOAT");
        REGISTER_OP("Hidden").Output("n: int32").SetShapeFn(shape_inference::ScalarShape);
        REGISTER_OP("Marked").Output("n: int32").SetShapeFn(shape_inference::ScalarShape).SetIsStateful();
        REGISTER_OP("Handled").Input("handle: resource").SetShapeFn(shape_inference::NoOutputs);
        REGISTER_KERNEL_BUILDER(Name("Shapeless").Device(DEVICE_CPU), Idle);
        REGISTER_KERNEL_BUILDER(Name("Hidden").Device(DEVICE_CPU), Counting);
        REGISTER_KERNEL_BUILDER(Name("Marked").Device(DEVICE_CPU), Counting);
        REGISTER_KERNEL_BUILDER(Name("Handled").Device(DEVICE_CPU), Idle);
        REGISTER_KERNEL_BUILDER(Name("Misspelt").Device(DEVICE_CPU), Idle);
    """
    sources = write(tmp_path, {"ops.cc": HEADERS + source})
    report = opship_json("build", sources)
    with pytest.raises(OpshipError, match="Hidden uses a resource and is not marked stateful"):
        build_library_set(tmp_path / "set", kernels=str(sources), artifact="", options="{}", digest="")
    ops = {op["name"]: op for op in report["ops"]}
    assert ops["Handled"]["stateful"], "TensorFlow itself marks an op that passes a handle"
    assert [warning.partition(",")[0] for warning in report["warnings"]] == [
        "Hidden uses a resource and is not marked stateful",
        "Shapeless has no shape function",
        "The library has a kernel for Misspelt",
    ]
    assert ops["Shapeless"] == {
        "rows_independent": False,
        "gradient": "",
        "access": "",
        "name": "Shapeless",
        "inputs": ["xs: N * T"],
        "outputs": ["y: T"],
        "attributes": ["N: int >= 2", "T: type in [DT_FLOAT] = DT_FLOAT"],
        "stateful": False,
        "has_shape_function": False,
        "devices": ["CPU"],
    }


@pytest.mark.slow
def test_the_list_of_built_in_ops_holds_all_that_python_has(tmp_path):
    build(write(tmp_path, {"a.c": c_op("Seed")}))
    code = """
        import json, tensorflow as tf
        from tensorflow.core.framework.op_def_pb2 import OpList
        from tensorflow.python.client import pywrap_tf_session as api
        print(json.dumps([op.name for op in OpList.FromString(api.TF_GetBuffer(api.TF_GetAllOpList())).op]))
    """
    registered = set(json.loads(fresh_python(code)))
    lists = [
        set(json.loads(path.read_text())) for path in cache_folder().glob("kernels/entries/probe-*/builtin_ops.json")
    ]
    # No Python file names this one of TensorFlow's test ops. Loading a library with its name is still refused.
    assert min((registered - listed for listed in lists), key=len) <= {"ConstructionFails"}


def test_a_bare_shared_object_becomes_a_library_without_sources(tmp_path):
    built = build(write(tmp_path / "ops", {"a.c": c_op("Adopted")}))
    report = opship_json("build", shutil.copyfile(built.binary, tmp_path / "_ops.so"), "-o", tmp_path / "library")
    assert (report["digest"], report["ops"][0]["name"]) == (built.digest, "Adopted")
    assert adopt(tmp_path / "_ops.so").manifest.recipe is None


@pytest.mark.parametrize(
    ("symbol", "message"),
    [
        ("_ZN4absl12lts_202001016Status5UnrefEm", "built for the ABI absl_lts_20200101, and the installed TensorFlow"),
        ("_ZNK10tensorflow8OpKernel11TraceStringEv", "built for the ABI cxx03, and the installed TensorFlow"),
        ("_ZN10tensorflow6Status2OKEv", r"(?s)tensorflow::Status::OK\(\).*another TensorFlow"),
    ],
)
def test_a_bare_shared_object_for_another_tensorflow_is_refused_readably(tmp_path, symbol, message):
    write(tmp_path, {"a.c": f"void {symbol}(void); void call(void) {{ {symbol}(); }}"})
    run(["gcc", "-shared", "-fPIC", "a.c", "-o", "old.so"], cwd=tmp_path)
    with pytest.raises(OpshipError, match=message):
        adopt(tmp_path / "old.so")


def test_a_file_that_is_no_shared_object_is_refused(tmp_path):
    whole = build(write(tmp_path / "ops", {"a.c": c_op("Adopted")})).binary.read_bytes()
    for content in (b"", b"version https://git-lfs", whole[: len(whole) // 2]):
        with pytest.raises(OpshipError, match="is not a Linux shared object"):
            adopt(write(tmp_path, {"bad.so": content}) / "bad.so")


def test_an_if_that_compares_an_undefined_macro_is_warned_of_and_refused_in_a_pipeline(tmp_path, caplog):
    conditions = ["MY_RELEASE >= 200", "GOOGLE_CUDA", "USE_MKL == 1", "_MSC_VER > 1900", "defined(OLD) && OLD < 2"]
    prelude = "".join(f"#if {condition}\n#endif\n" for condition in conditions)
    sources = write(tmp_path / "ops", {"a.c": c_op("Versioned", prelude=prelude)})
    build(sources, flags=["-Werror=return-type"])
    assert re.findall(r"warning: (.*)", caplog.text) == [
        "#if compares MY_RELEASE, which nothing defines, so it counts as 0. Define it with -D MY_RELEASE=VALUE."
    ]
    with pytest.raises(OpshipError, match="An #if in the kernels compares MY_RELEASE, which nothing defines"):
        build_library_set(tmp_path / "set", kernels=str(sources), artifact="", options="{}", digest="")
    caplog.clear()
    build(sources, defines=["MY_RELEASE=220"])
    assert "warning" not in caplog.text


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX is an x86 extension")
def test_an_intrinsic_names_the_flag_that_it_needs(tmp_path):
    source = c_op("Root", "_mm256_sqrt_ps(_mm256_set1_ps(x))[0]", prelude="#include <immintrin.h>")
    sources = write(tmp_path / "ops", {"a.c": source})
    with pytest.raises(OpshipError, match=r"Build with --flag=-mavx\. Every machine .* needs AVX"):
        build(sources)
    assert [op.name for op in build(sources, flags=["-mavx"]).manifest.ops] == ["Root"]


def test_an_op_can_declare_that_it_keeps_rows_apart(tmp_path):
    files = {"a.c": c_op("Apart"), "b.c": c_op("Unknown"), "kernels.toml": 'rows_independent = ["Apart"]'}
    ops = build(write(tmp_path / "ops", files)).manifest.ops
    assert {op.name: op.rows_independent for op in ops} == {"Apart": True, "Unknown": False}
    (tmp_path / "ops/kernels.toml").write_text('rows_independent = ["Appart"]')
    with pytest.raises(OpshipError, match="Did you mean 'Apart'"):
        build(tmp_path / "ops")
