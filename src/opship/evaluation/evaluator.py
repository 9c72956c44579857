"""Score a bundle and the live one on the same rows. Each model has its own process; this one needs no TensorFlow."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from opship.core.errors import OpshipError, UsageError, did_you_mean
from opship.core.formats.bundle import Bundle, BundleManifest, OperatingPoint, Training, open_bundle, prefixed
from opship.core.formats.library import find_incompatibility, open_library
from opship.core.processes.child import Child
from opship.data import REAL_CHANGE_FIX, Interface, Profile, find_class
from opship.evaluation.broken_feed import find_broken_feed
from opship.evaluation.comparison import compare_slices
from opship.evaluation.data_loss import find_data_loss
from opship.evaluation.gate_record import GateRecord
from opship.evaluation.metrics import DEFAULT_METRICS, LOSS, label_part, metric_title
from opship.evaluation.replay import LoggedCall, Replay, replay_requests, with_replay
from opship.evaluation.request import EvaluationRequest, Model
from opship.evaluation.results import Results
from opship.evaluation.selection import Selection, choose_rows
from opship.evaluation.tally import ScoringPlan
from opship.evaluation.verdict import Gate, Verdict, with_cutoff
from opship.training import (
    KERAS_ON_TENSORFLOW,
    FileWatch,
    History,
    Trainer,
    may_define_score,
    op_package_folders,
    open_trainer,
    trainer_files,
)

log = logging.getLogger(__name__)

_WITHOUT_LIVE = "To release without a comparison, set baseline=none."


@dataclass(frozen=True)
class Evaluation:
    """A verdict, with the scores and settings that it rests on."""

    request: EvaluationRequest
    digest: str
    history: History
    gate: Gate
    candidate: Results
    live: Results | None
    verdict: Verdict
    live_profile: dict[str, Profile] = field(default_factory=dict)
    left_out: int = 0
    """The rows that were not scored, because a model had learned from them."""
    cutoffs: Sequence[OperatingPoint | None] = (None,)
    """The new model's, and then the live one's."""
    replay: Replay | None = None
    date: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def record(self) -> GateRecord:
        gate = self.gate
        return GateRecord(
            rows=self.candidate.rows,
            metric=gate.metric,
            lower_is_better=bool(gate.lower_is_better(gate.metric)),
            threshold=gate.thresholds.get(gate.metric) if gate.threshold is None else gate.threshold,
            tolerance=gate.tolerance,
            positive_label=self.request.positive_label,
            ranks_all=gate.ranks_all,
            answers=self.candidate.answers,
        )


def evaluate(request: EvaluationRequest, scratch: Path, logged: Sequence[LoggedCall] = ()) -> Evaluation:
    """Score the request's bundle and the live one, send both the `logged` requests, and decide between them."""
    has_live = request.baseline == "live" and bool(request.live_bundle)
    watch = _watch_score(request, scratch)
    environment = KERAS_ON_TENSORFLOW | (watch.environment if watch else {})
    with ExitStack() as stack:
        # They import TensorFlow while the rows are read.
        children = [
            stack.enter_context(Child(preload=["opship.core.loaders.bare_tensorflow"], environment=environment))
            for _ in range(1 + has_live)
        ]
        candidate = Model.open(request.bundle, request.bundle_digest, scratch / "candidate")
        live = _open_live(request, candidate, scratch) if has_live else None
        models = [candidate, live] if live else [candidate]
        is_ours = all(model.training for model in models)
        gate = Gate.of(
            request, has_own_metrics=candidate.history.has_score or not is_ours, has_loss=candidate.is_judged_by_loss
        )
        trainer = _open_trainer(request, candidate, scratch, is_ours=is_ours)
        if is_ours or (request.eval_data and trainer and trainer.score):
            if is_ours and candidate.training:
                gate = with_default_metric(gate, candidate.training, has_score=candidate.history.has_score)
            rows = choose_rows(request, models, trainer, scratch)
            results = _score_all(request, gate, models, children, trainer, rows, scratch)
            left_out, scored = rows.left_out, rows.profile
        else:
            results, left_out, scored = _reported(request, models), 0, {}
    if watch:
        watch.check()
    scores, live_scores = results[0], results[1] if live else None
    gate = replace(gate, metric=gate.metric or next(iter(scores.metrics), ""))
    if is_ours and not gate.metric:
        raise OpshipError("`score` gives no metric, so nothing judges the model.", fix="Return a dict of numbers.")
    verdict = with_cutoff(_decide(request, gate, models, results, scored), candidate.operating_point)
    if left_out:
        noun, verb = ("rows", "were") if left_out > 1 else ("row", "was")
        verdict = verdict._replace(
            reason=f"{verdict.reason}; {left_out:,} {noun} that a model had learned from {verb} left out"
        )
    replay = replay_requests(logged, candidate.bundle, _runnable(live.bundle, scratch)) if live and logged else None
    if live:
        verdict = with_replay(verdict, replay, float(request.max_disagreement) if request.max_disagreement else None)
    log.info("%s, %s.", f"On {scores.rows:,} rows" if scores.rows else "By metrics.json", verdict.reason)
    profile = live.history.profile if live else {}
    cutoffs = [model.operating_point for model in models]
    return Evaluation(
        request,
        candidate.bundle.digest,
        candidate.history,
        gate,
        scores,
        live_scores,
        verdict,
        profile,
        left_out,
        cutoffs,
        replay,
    )


def _decide(
    request: EvaluationRequest,
    gate: Gate,
    models: Sequence[Model],
    results: Sequence[Results],
    scored: dict[str, Profile],
) -> Verdict:
    """Give the verdict. `scored` profiles the rows that were scored, if they could differ from the training rows."""
    candidate, live = models[0], models[1] if models[1:] else None
    scores, live_scores = results[0], results[1] if live else None
    if not gate.metric and (gate.threshold is not None or live):
        raise OpshipError(
            f"The model has no metrics to hold to {'the live model' if live else 'the threshold'}.",
            fix="Have the script write metrics.json, or set `eval_data` and define score(labels, answers) in model.py. "
            + _WITHOUT_LIVE * bool(live),
        )
    # Rows that are lost can leave a metric undefined, and are then the better explanation.
    if live and live.training and candidate.training:
        loss = find_data_loss(live.training, live.history, candidate.training, candidate.history)
        if loss and not request.allow_less_data:
            return Verdict(False, f"{loss}. Check that it is whole, or set allow_less_data=true")
        if loss:
            log.warning("The scores may mislead: %s.", loss)
    if live and live_scores:
        most = float(request.max_drift or 0)
        # Under a split by time, a feed that has just broken is among the held-out rows alone.
        for now in (candidate.history, candidate.history.model_copy(update={"profile": scored})):
            if signs := find_broken_feed(live.history, now, request.live_metrics, live_scores, gate, most):
                raise OpshipError(signs, fix=REAL_CHANGE_FIX)
    gate.check_against(scores, "The model")
    if live_scores:
        fix = f"With `eval_data` and a `score` function, both are scored on the same rows. {_WITHOUT_LIVE}"
        replace(gate, thresholds={}).check_against(live_scores, "The live model", fix)
    label = scores.labels.get(label_part(gate.metric))
    slices = compare_slices(scores, live_scores, gate.metric)
    verdict = gate.judge(
        scores.metrics, live_scores.metrics if live_scores else None, label.by_class().values() if label else (), slices
    )
    if verdict.approved and (floor := gate.hold_slices(slices, metric_title(gate.metric, scores.metrics))):
        verdict = Verdict(True, f"{verdict.reason}; {floor.reason}") if floor.approved else floor
    if verdict.approved and request.baseline == "live" and (cause := gate.find_no_skill(scores)):
        return Verdict(False, cause)
    if verdict.approved and live and candidate.history.is_increment and not live.history.day_rows:
        return Verdict(True, f"{verdict.reason}; there is no earlier day to compare the number of rows with")
    return verdict


@contextmanager
def _blaming_the_live_model() -> Iterator[None]:
    try:
        yield
    except OpshipError as error:
        raise OpshipError(
            f"The live model cannot be scored, so nothing can be compared with it. {error.message}",
            fix=f"{error.fix} {_WITHOUT_LIVE}".strip(),
        ) from error


def _open_live(request: EvaluationRequest, candidate: Model, scratch: Path) -> Model:
    """Open the live model, and refuse a candidate that would break its clients."""
    with _blaming_the_live_model():
        live = Model.open(request.live_bundle, request.live_digest, scratch / "live", candidate.bundle)
    Interface.of(candidate.bundle).refuse_breaking(Interface.of(live.bundle))
    return live


def with_default_metric(gate: Gate, training: Training, *, has_score: bool) -> Gate:
    """Return the gate with the metric that decides for this model, unless the user chose one."""
    if not training.all_labels:  # The first that `score` gives is known only once it has run.
        return replace(gate, metric=gate.metric or ("" if has_score else LOSS))
    prefix, label = next(iter(training.all_labels.items()))
    if not prefix and not label.multilabel and not has_score:
        return gate.for_task(label.task)
    # Where few labels are true, a model that says none is has a fine accuracy.
    return replace(
        gate, metric=gate.metric or prefixed(prefix, "f1" if label.multilabel else DEFAULT_METRICS[label.task])
    )


def _watch_score(request: EvaluationRequest, scratch: Path) -> FileWatch | None:
    """Watch the files that the trainer's `score` reads. A verdict is cached, so they must count in a digest."""
    if not may_define_score(request.trainer):
        return None
    data = request.data_locations
    covered = [*data, request.bundle, request.live_bundle, *op_package_folders(request.op_packages)]
    return FileWatch(trainer_files(request.trainer, data), covered, request.ignore_reads, scratch)


def _open_trainer(request: EvaluationRequest, candidate: Model, scratch: Path, *, is_ours: bool) -> Trainer | None:
    """Import the trainer if its `load_data` or `score` is needed, since importing it takes TensorFlow."""
    history = candidate.history
    is_needed = history.used_load_data or history.has_score
    if not (is_needed or (not is_ours and request.eval_data and may_define_score(request.trainer))):
        return None
    os.environ.update(KERAS_ON_TENSORFLOW)
    data = request.data_locations
    files, locations = trainer_files(request.trainer, data), [*data, request.bundle, request.live_bundle]
    trainer = open_trainer(files, scratch / "trainer", request.trainer_digest, locations)
    if history.used_load_data and not trainer.load_data:
        raise OpshipError(
            f"The model was trained on what a load_data function read, and {request.trainer} has none.",
            fix="Pass the `trainer` that `train` was given.",
        )
    return trainer


def _reported(request: EvaluationRequest, models: Sequence[Model]) -> list[Results]:
    """Return what each model says of itself. Refuse the checks that would need it to be scored."""
    needs_score = "a score(labels, answers) function in the trainer's model.py"
    if request.eval_data:
        raise UsageError(
            f"To judge a model that `train` did not fit on `eval_data`, opship needs {needs_score}.",
            fix="Define it, or remove `eval_data` to judge by metrics.json.",
        )
    if request.slices:
        raise UsageError(f"For this model, `slices` needs `eval_data` and {needs_score}.")
    return [model.reported() for model in models]


def _score_all(
    request: EvaluationRequest,
    gate: Gate,
    models: Sequence[Model],
    children: Sequence[Child],
    trainer: Trainer | None,
    selection: Selection,
    scratch: Path,
) -> list[Results]:
    """Score the models side by side, each in its own child process."""
    is_ours = all(model.training for model in models)
    plan = ScoringPlan(
        labels=selection.labels,
        positive=positive_classes(request.positive_label, models[0].training) if is_ours else {},
        ranks_all=gate.ranks_all,
        with_folds=len(models) > 1,
        with_folds_of_slices=len(models) > 1 and gate.slice_tolerance is not None,
        group=selection.group,
        left_out=selection.mask,
        has_built_in_metrics=is_ours,
        trainer=trainer.path if trainer and trainer.score else None,
        batch_size=int(str(models[0].history.parameters["batch_size"]))
        if is_ours and models[0].is_judged_by_loss
        else 0,
    )

    def score(at: int, bundle: Bundle) -> Results:
        arguments = {
            "bundle_path": bundle.path,
            "rows_path": selection.folders[at],
            "plan": plan.model_dump(mode="json"),
        }
        return Results(**children[at].call("opship.evaluation.scorer:score", arguments, doing="scoring a model"))

    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(score, 0, models[0].bundle)
        try:
            with _blaming_the_live_model():
                live = [score(1, _runnable(model.bundle, scratch)) for model in models[1:]]
        except OpshipError:
            scoring.result()  # A fault that both have, such as in `score`, is not the live model's.
            raise
        return [scoring.result(), *live]


def positive_classes(requested: str, training: Training | None) -> dict[str, str]:
    """Return the class that `positive_label` names, for each label that has such a class."""
    if not (requested and training):
        return {}
    classes = {prefix: list(map(str, one.classes or ())) for prefix, one in training.all_labels.items()}
    found = {prefix: match for prefix, known in classes.items() if (match := find_class(requested, known))}
    if not found:
        raise UsageError(
            f"positive_label is {requested!r}, and the model has no such class.",
            fix=did_you_mean(requested, {one for known in classes.values() for one in known}),
        )
    return found


def _runnable(bundle: Bundle, scratch: Path) -> Bundle:
    """Return the bundle, or a rebuilt copy if this machine cannot load its ops."""
    if reason := next(filter(None, (find_incompatibility(open_library(p)) for p in bundle.library_paths)), None):
        from opship.export import rebuild_bundle

        if BundleManifest.is_in(scratch / "rebuilt"):
            return open_bundle(scratch / "rebuilt")
        log.info("Rebuilding the live model's ops: %s.", reason)
        return rebuild_bundle(bundle, scratch / "rebuilt")
    return bundle
