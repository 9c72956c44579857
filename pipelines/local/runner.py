"""One local run: start the executor, follow its steps, and report the result or the failure."""

import json
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opship.child import Child
from opship.components import RUN_FOLDER_VARIABLE, Journal
from opship.errors import OpshipError
from opship.pipelines.local import kfp_private, runs
from opship.pipelines.local.placeholders import without_placeholders
from opship.pipelines.local.tracker import Observer, Step, Tracker

if TYPE_CHECKING:  # The executor imports this package too, and needs no parameters.
    from opship.pipelines.parameters import Resources

_EXECUTOR = "opship.pipelines.local.executor"
_STEPS = {
    "train-and-deploy": ("build_kernels", "train", "export_model", "validate_model", "evaluate_model"),
    "import-and-deploy": ("build_kernels", "import_graph", "validate_model"),
}
_LOG_LINES_IN_A_REPORT = 15


@dataclass(frozen=True)
class RunResult:
    status: str
    """`released`, `rejected` or `unchanged`."""
    version: str
    """The version that is live after the run; empty when none is."""
    bundle: str
    reason: str
    metrics: dict[str, float]
    steps: list[Step]
    folder: Path
    report: Path | None


class StepFailedError(OpshipError):
    def __init__(self, steps: list[Step], cause: str, log: Path) -> None:
        super().__init__(f"Step {steps[-1].name} failed: {cause}", fix=f"Its log is {log}")
        self.steps, self.log = steps, log


def run_pipeline(
    name: str,
    arguments: Mapping[str, Any],
    state: Path,
    *,
    resources: "Resources | None" = None,
    compiled: str = "",
    observer: Observer | None = None,
) -> RunResult:
    """Compile the pipeline `name`, unless its YAML is given as `compiled`, and run it under the folder `state`."""
    state = Path(without_placeholders(str(state.absolute())))
    arguments = {key: without_placeholders(one) if isinstance(one, str) else one for key, one in arguments.items()}
    runs.discard_damaged(state)
    try:
        return _run_once(name, arguments, state, resources, compiled, observer or Observer())
    except StepFailedError:
        # Damage that kept a file's size and time shows only when a step trips over it.
        if not runs.discard_damaged(state, thorough=True):
            raise
    return _run_once(name, arguments, state, resources, compiled, observer or Observer())


def _run_once(
    name: str,
    arguments: Mapping[str, Any],
    state: Path,
    resources: "Resources | None",
    compiled: str,
    observer: Observer,
) -> RunResult:
    with (
        runs.new_run(state) as folder,
        tempfile.TemporaryDirectory(prefix="opship-", ignore_cleanup_errors=True) as scratch,
        Child(
            preload=[_EXECUTOR], environment={RUN_FOLDER_VARIABLE: str(folder), "TMPDIR": scratch}, own_group=True
        ) as executor,
    ):
        from opship.pipelines.compiler import compile_pipeline  # While the executor imports kfp too.

        (folder / "pipeline.yaml").write_text(compiled or compile_pipeline(name, resources=resources))
        journal = Journal(folder)
        tracker = Tracker(
            ("fingerprint", "resolve_live", *_STEPS[name], "deploy_model"),
            observer,
            began=time.time(),
            is_new=lambda: bool(kfp_private.task_parameters(folder, "resolve_live").get("is_new")),
        )
        request = {"folder": folder, "cache": state / "cache", "arguments": dict(arguments), "scratch": scratch}
        with _following(folder, journal, tracker):
            outputs = executor.call(f"{_EXECUTOR}:execute", request, doing="running the pipeline")
        if outputs is None:
            log = journal.log_of(tracker.fail(time.time()).name)
            log = log if log.exists() else journal.log_of("runner")
            raise StepFailedError(tracker.steps, tracker.cause or _last_words(log), log)
    outputs["metrics"] = json.loads(outputs["metrics"])
    return RunResult(**outputs, steps=tracker.steps, folder=folder, report=_keep_report(folder))


def _keep_report(run: Path) -> Path | None:
    """Under a name that a browser opens as a page."""
    evaluation = kfp_private.task_folder(run, "evaluate_model")
    return Path(shutil.copy(evaluation / "report", run / "report.html")) if evaluation else None


@contextmanager
def _following(run: Path, journal: Journal, tracker: Tracker) -> Iterator[None]:
    over = threading.Event()

    def follow() -> None:
        last = False
        while not last:
            last = over.wait(0.05)
            for event in journal.read_new():
                if event.kind == "started":
                    with suppress(OpshipError):  # On a full disk, the step has the better message.
                        runs.take_inventory(run)
                tracker.take(event)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        over.set()
        follower.join()


def _last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    kept = [line for line in lines if line.strip() and not line.startswith("Extension modules:")]
    return "\n".join(["its process ended without a result. Its last output:", *kept[-_LOG_LINES_IN_A_REPORT:]])
