"""Runs in a process of its own: hands the YAML to `kfp.local`, which prints a great deal and has global settings."""

import os
import shlex
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from kfp import components, local


def execute(folder: str, cache: str, arguments: dict[str, Any], scratch: str) -> dict[str, Any] | None:
    """Return the outputs of the pipeline.yaml in `folder`, or None when a step failed."""
    _keep_python3_as_written(Path(scratch))
    warnings.filterwarnings("ignore", "You may be attemping to run a task that uses custom or non-Python base image")
    with Path(folder, "logs", "runner.log").open("w", buffering=1) as log, redirect_stdout(log), redirect_stderr(log):
        local.init(local.SubprocessRunner(use_venv=False), folder, enable_caching=True, cache_root=cache)
        pipeline = components.load_component_from_file(f"{folder}/pipeline.yaml")
        try:
            return dict(pipeline(**arguments).outputs)
        except RuntimeError as error:
            if "finished with status" not in str(error):
                raise
            return None


def _keep_python3_as_written(scratch: Path) -> None:
    """The runner replaces `python3` with `sys.executable` all over a task's command, in users' paths and text too.

    So this process calls its interpreter `python3`, and puts a script of that name first on the PATH.
    """
    script = scratch / "bin" / "python3"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P "$@"\n')
    script.chmod(0o755)
    os.environ["PATH"] = os.pathsep.join([str(script.parent), os.environ.get("PATH", os.defpath)])
    sys.executable = "python3"
