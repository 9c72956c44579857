"""What surrounds a component's work while its task runs."""

import faulthandler
import inspect
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from kfp import dsl

from opship.components.journal import (
    RUN_FOLDER_VARIABLE,
    Journal,
    JournalHandler,
    failure_file,
    job_folder,
    record_failure,
)
from opship.core.errors import as_opship_error
from opship.core.parameters import inputs_of
from opship.core.progress import PASSING
from opship.core.run_records import REPORTING_STEPS, outputs_file, run_folder, write_record
from opship.core.storage.files import is_inside
from opship.core.storage.temporary import temporary_folder
from opship.core.text import escape_placeholders, unescape_placeholders
from opship.data import RUN_ROWS_VARIABLE

log = logging.getLogger("opship")


class VertexModel(dsl.Artifact):
    schema_title = "google.VertexModel"
    schema_version = "0.0.1"


class VertexEndpoint(dsl.Artifact):
    schema_title = "google.VertexEndpoint"
    schema_version = "0.0.1"


class BundleOutputs(NamedTuple):
    bundle_digest: str


def run_task(step: str, outputs: int, /, **inputs: Any) -> Any:
    """Run a step, and return its outputs. Compiled YAML makes this call, so it keeps its name and its arguments.

    A parameter that the YAML is too old to know gets its default. `outputs` is how many output parameters it knows.
    Text is escaped while KFP carries it, in parameters and in artifacts' metadata, and a step sees none of that.
    """
    with running_task(step) as scratch:
        inputs = unescape_placeholders(inputs)
        artifacts = [one for one in inputs.values() if isinstance(one, dsl.Artifact)]
        for artifact in artifacts:
            artifact.metadata = unescape_placeholders({key: _unwrapped(one) for key, one in artifact.metadata.items()})
        defaults = {name: one.default for name, one in inputs_of(step).items() if name not in own_inputs(step)}
        # KFP carries every number as a double, and a backend may hand 3 over as 3.0.
        integers = {name for name, one in inputs_of(step).items() if one.type is int}
        whole = {name: int(one) for name, one in inputs.items() if name in integers and one == int(one)}
        result = escape_placeholders(step_function(step)(scratch, **defaults | inputs | whole))
        for artifact in artifacts:
            artifact.metadata = escape_placeholders(artifact.metadata)
        if step in REPORTING_STEPS:
            write_record(outputs_file(step), result._asdict())
        return result[:outputs] if outputs and outputs < len(result) else result


def step_function(step: str) -> Callable[..., Any]:
    """Return a step's function. It takes a scratch folder, its own inputs, and its declared parameters as keywords."""
    function: Callable[..., Any] = getattr(import_module(f"opship.components.{step}.component"), step)
    return function


def own_inputs(step: str) -> dict[str, inspect.Parameter]:
    """Return the inputs and output artifacts that a step's function spells out. They win over declared parameters."""
    parameters = inspect.signature(step_function(step)).parameters
    return {name: one for name, one in parameters.items() if one.kind is one.POSITIONAL_OR_KEYWORD}


@contextmanager
def running_task(name: str) -> Iterator[Path]:
    """Log to the task's output, yield a scratch folder on local disk, and end a failure with its cause."""
    journal = Journal.of_this_run()
    _set_up_logging(name, journal)
    failure = None if journal else failure_file(name, sys.argv)
    record_failure(name, failure, None)
    if shared := run_folder():
        os.environ[RUN_ROWS_VARIABLE] = f"{shared}/rows"
    elif not journal and (job := job_folder(sys.argv)):
        os.environ[RUN_ROWS_VARIABLE] = f"gs://{job.as_posix().partition('/gcs/')[2]}/rows"
    # Unwind when the task is cancelled, so that children are stopped and drafts removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with temporary_folder() as scratch:
            yield scratch
    except Exception as error:
        traceback.print_exc()
        cause = as_opship_error(error)
        log.error("%s failed: %s", name, cause)
        record_failure(name, failure, cause)
        if journal:
            journal.write(name, "failed", str(cause))
        sys.exit(1)
    if journal:
        journal.write(name, "succeeded")


def location(artifact: Any) -> str:
    """Return where `opship.core.storage` finds or puts a KFP artifact, or nothing for one that was left out.

    Cloud Storage is reached through its client, because the /gcs mount drops modes and cannot rename folders.
    """
    if artifact is None:
        return ""
    return str(artifact.uri if artifact.uri.startswith("gs://") else artifact.path)


def is_stored_by_a_run(artifact: Any) -> bool:
    """Return whether an artifact's files are a step's output or a download, and not a folder that its user may edit."""
    local_run = os.environ.get(RUN_FOLDER_VARIABLE)
    return "://" in artifact.uri or bool(local_run and is_inside(Path(artifact.path), Path(local_run).parent))


def _unwrapped(value: Any) -> Any:
    """Return a table or a list of an artifact's metadata without the one key that Kubeflow wraps it in."""
    is_wrapped = isinstance(value, dict) and list(value) in (["struct"], ["list"])
    return next(iter(value.values())) if is_wrapped else value


def _set_up_logging(name: str, journal: Journal | None) -> None:
    faulthandler.enable()
    output = logging.StreamHandler(sys.stdout)
    output.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    output.addFilter(lambda record: record.levelno != PASSING)
    log.handlers, log.propagate = [output], False
    log.setLevel(logging.DEBUG)
    if journal:
        # kfp's local runner would crash on one byte of output that is not UTF-8, so it is given none.
        journal.log_of(name).parent.mkdir(exist_ok=True)
        with journal.log_of(name).open("ab") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        log.addHandler(JournalHandler(journal, name))
        journal.write(name, "started")
