"""What opship relies on of `kfp.local` that kfp does not document. Check it when kfp is upgraded."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

_TASK_RESULT = "executor_output.json"


def has_finished(task: Path) -> bool:
    return (task / _TASK_RESULT).exists()


def task_folder(run: Path, step: str) -> Path | None:
    """Where a step that ran left its artifacts. kfp numbers a component that a pipeline uses twice."""
    results = sorted(run.glob(f"*/{step.replace('_', '-')}*/{_TASK_RESULT}"))
    return results[-1].parent if results else None


def task_parameters(run: Path, step: str) -> dict[str, Any]:
    folder = task_folder(run, step)
    return dict(json.loads((folder / _TASK_RESULT).read_bytes()).get("parameterValues", {})) if folder else {}


def keep_python3_as_written(scratch: Path) -> None:
    """The runner replaces `python3` with `sys.executable` all over a task's command, in users' paths and text too.

    So this process calls its interpreter `python3`, and puts a script of that name first on the PATH.
    """
    script = scratch / "bin" / "python3"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P "$@"\n')
    script.chmod(0o755)
    os.environ["PATH"] = os.pathsep.join([str(script.parent), os.environ.get("PATH", os.defpath)])
    sys.executable = "python3"
