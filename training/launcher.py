"""Run a training job in a process that holds only that job's ops."""

from pathlib import Path

from opship.child import Child
from opship.training.job import KERAS_ON_TENSORFLOW, TrainingJob
from opship.training.script import run_script


def train_in_child(job: TrainingJob, scratch: Path) -> Path:
    """Return the folder of the trained SavedModel."""
    if job.command:
        return run_script(job, scratch)
    with Child(environment=KERAS_ON_TENSORFLOW) as child:
        arguments = {"job": job.model_dump(), "scratch": scratch}
        return Path(child.call("opship.training.worker:run_in_this_process", arguments, doing="training"))
