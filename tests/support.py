"""Paths and small helpers that tests in several folders use."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
GUARD = ROOT / "tests" / "guard"
OPSHIP = str(Path(sys.executable).with_name("opship"))
STARTING_ENVIRONMENT = json.loads(os.environ.setdefault("OPSHIP_TEST_STARTED_WITH", json.dumps(dict(os.environ))))
"""As it was before the loopback guard, for the slow tests that install packages. xdist's workers inherit it."""


def run(command, *, status=0, env=None, **options):
    """Run a command, and fail with all that it printed unless it ends with `status`."""
    arguments = [str(argument) for argument in command]
    done = subprocess.run(arguments, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options)
    assert done.returncode == status, f"{arguments} ended with {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def opship(*arguments, **options):
    return run([OPSHIP, *arguments], **options)


def opship_json(*arguments, **options):
    return json.loads(opship(*arguments, "--json", **options).stdout)


def fresh_python(code, *arguments, **options):
    """Run `code` in a new interpreter and return what it printed."""
    return run([sys.executable, "-P", "-c", textwrap.dedent(code), *arguments], **options).stdout
