"""Run a compiled pipeline on this machine, with `kfp.local`."""

from opship.pipelines.local.running import RunResult, StepFailedError, run_pipeline
from opship.pipelines.local.tracking import Observer, Step

__all__ = ["Observer", "RunResult", "Step", "StepFailedError", "run_pipeline"]
