"""Run a compiled pipeline on this machine with `kfp.local`, follow its steps, and remove old runs."""

from typing import TYPE_CHECKING

from opship.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.pipelines.local.runner import (
        RunResult as RunResult,
        StepFailedError as StepFailedError,
        run_pipeline as run_pipeline,
    )
    from opship.pipelines.local.runs import remove_old_runs as remove_old_runs
    from opship.pipelines.local.tracker import Observer as Observer, Step as Step
else:
    __getattr__ = lazy_imports(__name__)
