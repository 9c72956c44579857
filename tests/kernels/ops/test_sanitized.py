"""The tests of the built-in ops again, on a build under AddressSanitizer and UndefinedBehaviorSanitizer."""

from pathlib import Path

import pytest

from opship.kernels.builtin import builtin_library
from opship.kernels.toolchain import sanitizer_environment
from tests.support import ROOT, fresh_python

RUN_TESTS = """
    import sys
    import pytest
    import opship

    loaded = opship.load_library(sys.argv[1])
    status = pytest.main(sys.argv[2:])

    from opship.kernels.ops.wrappers import wrappers

    assert wrappers() is loaded
    sys.exit(status)
"""


@pytest.mark.slow
def test_the_built_in_ops_have_no_memory_errors_or_undefined_behaviour():
    library = builtin_library(instrumented=True)
    assert b"__asan_report" in library.binary.read_bytes()
    assert b"__ubsan_handle" in library.binary.read_bytes()
    files = [
        Path(__file__).with_name(f"test_{name}.py") for name in ("any_input", "embedding", "quantization", "resources")
    ]
    # ASan holds freed memory back, so memory cannot be measured. A report must not die in pytest's capture.
    options = ["-q", "--capture=sys", "-m", "not slow", "-k", "not memory and not instruction_set"]
    printed = fresh_python(RUN_TESTS, library.path, *files, *options, env=sanitizer_environment(), cwd=ROOT)
    assert " passed" in printed
