"""When a build reads TensorFlow's headers, and when it precompiles them."""

import pytest

from opship.kernels import build
from opship.kernels.toolchain.compiler.units import plan_kit_units, plan_units
from opship.kernels.toolchain.sources.locator import read_sources
from opship.kernels.toolchain.sources.settings import BuildSettings
from tests.kernels.toolchain.support import HEADERS, c_op, use_private_cache, write
from tests.support import fresh_python

KIT_OP = """
#include "opship/op.h"

void Measure(opship::Call& call) {{
  const auto text = call.Scalar<opship::String>("text");
  {extra}
  call.SetScalar<float>("size", text.size() * abs(call.Attr<std::vector<float>>("scales")[0]));
}}
OPSHIP_OP("Measure", Measure).Attr("scales: list(float)").Input("text: string").Output("size: float");
"""
CALL = "import opship, sys; print(float(opship.load_library(sys.argv[1]).measure('abc', scales=[-0.5])))"


@pytest.mark.parametrize(
    ("extra", "is_linked"),
    [
        ("// tensorflow", True),
        ("call.context();", False),
        ("absl::Status status;", False),
        ('\n#include "opship/resource.h"\n', False),
    ],
)
def test_only_code_that_keeps_to_op_h_is_compiled_without_tensorflow(tmp_path, extra, is_linked):
    sources = read_sources(str(write(tmp_path, {"op.cc": KIT_OP.format(extra=extra)})), BuildSettings())
    units = plan_units(sources, sources.files, instrumented=False)
    assert bool(plan_kit_units(sources, sources.files, units)) == is_linked


@pytest.mark.parametrize("extra", ["", "static_assert(EIGEN_MAJOR_VERSION >= 0);"])
@pytest.mark.slow
def test_an_op_on_the_kit_answers_the_same_either_way(tmp_path, caplog, extra):
    source = KIT_OP.format(extra=f"{extra} // {tmp_path}")
    with caplog.at_level("INFO", "opship"):
        library = build(write(tmp_path, {"op.cc": source}))
    assert ("Trying with them" in caplog.text, fresh_python(CALL, library.path)) == (bool(extra), "1.5\n")


@pytest.mark.slow
def test_the_headers_are_precompiled_for_a_files_second_build_and_change_no_byte(tmp_path, monkeypatch):
    cache = use_private_cache(tmp_path / "cache", monkeypatch)
    source = HEADERS + c_op("Twice", prelude='namespace { void Log() { LOG(INFO) << "here"; } }', extra="Log();")
    built = []
    for comment in ("// One.", "// Two."):
        library = build(write(tmp_path / "op", {"op.cc": source + comment}))
        built.append((library.manifest.binary, len(list(cache.rglob("*.gch")))))
    assert built == [(built[0][0], 0), (built[0][0], 1)]
