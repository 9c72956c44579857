"""The whole `opship build` command, checks included, against the g++ one-liner from TensorFlow's guide."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.report import median_seconds, print_machine, print_table
from opship.kernels.toolchain.sources.tree import OPSHIP_HEADERS

SOURCE = """
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

using namespace tensorflow;

REGISTER_OP("AddConstant").Input("x: float").Output("y: float").SetShapeFn(shape_inference::UnchangedShape);

class AddConstantOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    const auto from = x.flat<float>();
    auto to = y->flat<float>();
    for (int64_t i = 0; i < from.size(); ++i) to(i) = from(i) + CONSTANT;
  }
};
REGISTER_KERNEL_BUILDER(Name("AddConstant").Device(DEVICE_CPU), AddConstantOp);
"""
ON_THE_KIT = """
#include "opship/op.h"

void AddConstant(opship::Call& call) {
  const auto x = call.Input<float>("x");
  const auto y = call.Output<float>("y", x.shape());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] + CONSTANT;
}
OPSHIP_OP("AddConstant", AddConstant).Input("x: float").Output("y: float", opship::Like("x"));
"""
PRINT_FLAGS = (
    "import tensorflow as tf; print(*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags(), sep='\\n')"
)


def measure(source: str, folder: Path, rounds: int) -> dict[str, float]:
    environment = os.environ | {"OPSHIP_CACHE_DIR": str(folder / "cache")}
    constants = itertools.count()

    def run(*command: str | Path) -> str:
        return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout

    def edit() -> None:
        (folder / "op.cc").write_text(source.replace("CONSTANT", str(next(constants))))

    def build() -> None:
        run(Path(sys.executable).with_name("opship"), "build", "op.cc", "-o", "library")

    def build_from_nothing() -> None:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        build()

    def edit_and_build() -> None:
        edit()
        build()

    # The guide asks Python for the flags on every build. That import is left out of the one-liner's time.
    flags = run(sys.executable, "-c", PRINT_FLAGS).splitlines()
    edit()
    slow = {
        "g++": lambda: run("g++", "-shared", "op.cc", "-o", "op.so", "-fPIC", *flags, f"-I{OPSHIP_HEADERS}", "-O2"),
        "Empty cache": build_from_nothing,
        "After the first edit": edit_and_build,
    }
    quick = {"After a later edit": edit_and_build, "Nothing changed": build}
    return median_seconds(slow, rounds=rounds) | median_seconds(quick, rounds=5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of the cases that take half a minute")
    columns = []
    for source in (SOURCE, ON_THE_KIT):
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(source, Path(folder), parser.parse_args().rounds)
        columns.append([f"{taken:.1f} ({seconds['g++'] / taken:.1f}x)" for taken in seconds.values()])
    print_machine()
    print_table(
        "Building one op: seconds (and speed against g++)",
        ["Build", "On TensorFlow's API", "On the kit"],
        zip(seconds, *columns, strict=True),
    )


if __name__ == "__main__":
    main()
