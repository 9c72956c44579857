import sys

import pytest

from tests.support import ROOT, run

TESTS = """
import pytest

def test_in_the_body():
    pytest.skip("no engine")

@pytest.mark.skipif(True, reason="no graphs")
def test_by_its_marker(): ...

@pytest.mark.gpu
@pytest.mark.skipif(True, reason="no GPU")
def test_on_a_gpu(): ...
"""


@pytest.mark.parametrize(
    ("ci", "status", "summary"), [("", 0, "3 skipped"), ("true", 1, "1 failed, 1 skipped, 1 error")]
)
def test_a_test_that_cannot_run_fails_in_ci(tmp_path, ci, status, summary):
    (tmp_path / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-c", "pyproject.toml", "-p", "tests.conftest", tmp_path]
    assert summary in run(command, cwd=ROOT, env={"CI": ci}, status=status).stdout
