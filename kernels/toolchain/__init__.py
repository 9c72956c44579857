"""Turns anyone's C++ ops into a checked op library."""

from opship.kernels.toolchain.adopting import adopt
from opship.kernels.toolchain.building import build, build_instrumented
from opship.kernels.toolchain.cache import clear_cache
from opship.kernels.toolchain.compiler import compiler_identity
from opship.kernels.toolchain.sanitizers import sanitizer_environment

__all__ = ["adopt", "build", "build_instrumented", "clear_cache", "compiler_identity", "sanitizer_environment"]
