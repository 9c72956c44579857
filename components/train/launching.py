"""Run a training job in a process of its own, so that a crash in a kernel is a report."""

from pathlib import Path

from opship.child import Child
from opship.components.train.job import Job

KERAS_ON_TENSORFLOW = {"KERAS_BACKEND": "tensorflow"}


def train_in_child(job: Job, scratch: Path) -> Path:
    """Return the folder of the trained SavedModel."""
    with Child(environment=KERAS_ON_TENSORFLOW) as child:
        arguments = {"job": job.model_dump(), "scratch": scratch}
        return Path(child.call("opship.components.train.training:run_in_this_process", arguments, doing="training"))
