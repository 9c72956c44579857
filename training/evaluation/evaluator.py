"""Score a bundle and the live one on the same rows. Each model has its own process; this one needs no TensorFlow."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from opship import storage
from opship.bundle import METRICS_FILE, Bundle, Training, main_signature, open_bundle, prefixed
from opship.child import Child
from opship.digests import content_of
from opship.errors import OpshipError, UsageError, did_you_mean
from opship.library import find_incompatibility, open_library
from opship.parameters import BaselineParameters, DataParameters, GateParameters
from opship.training.data.labels import parse_label
from opship.training.data.options import ReadOptions, log_warning
from opship.training.data.source import fetch_source
from opship.training.data.split import Split
from opship.training.drift import Profile
from opship.training.evaluation.comparison import compare_slices
from opship.training.evaluation.data_loss import find_data_loss
from opship.training.evaluation.metrics import DEFAULT_METRICS, built_in_part
from opship.training.evaluation.reported import read_metrics
from opship.training.evaluation.results import Results
from opship.training.evaluation.rows import EvaluationRows, Interface, read_rows
from opship.training.evaluation.tally import LabelCoding, ScoringPlan
from opship.training.evaluation.verdict import Gate, Verdict
from opship.training.history import History
from opship.training.holdout import no_unseen_rows
from opship.training.inputs import trainer_files
from opship.training.interface import cannot_replace, refuse_breaking_change
from opship.training.job import KERAS_ON_TENSORFLOW
from opship.training.trainer import Trainer, may_define_score, open_trainer

log = logging.getLogger(__name__)

_WITHOUT_LIVE = "To release without a comparison, set baseline=none."


class EvaluationRequest(DataParameters, GateParameters, BaselineParameters):
    """The parameters of `evaluate_model`, and what earlier steps give it."""

    bundle: str
    bundle_digest: str = ""
    data_digest: str = ""
    trainer_digest: str = ""
    eval_data_digest: str = ""
    live_bundle: str = ""
    live_digest: str = ""
    endpoint: str = ""


@dataclass(frozen=True)
class Evaluation:
    request: EvaluationRequest
    digest: str
    history: History
    gate: Gate
    candidate: Results
    live: Results | None
    verdict: Verdict
    live_profile: dict[str, Profile] = field(default_factory=dict)
    date: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class _Model:
    bundle: Bundle
    history: History

    @property
    def training(self) -> Training | None:
        return self.bundle.manifest.training

    @property
    def interface(self) -> Interface:
        return Interface(self.training, self.bundle.manifest.signatures[main_signature(self.bundle)].inputs)

    def reported(self) -> Results:
        has_file = METRICS_FILE in self.bundle.manifest.files
        return Results(metrics=read_metrics(self.bundle.path / METRICS_FILE) if has_file else {})


def evaluate(request: EvaluationRequest, scratch: Path) -> Evaluation:
    has_live = request.baseline == "live" and bool(request.live_bundle)
    with ExitStack() as stack:
        # They import TensorFlow while the rows are read.
        children = [
            stack.enter_context(Child(preload=["opship.bare_tensorflow"], environment=KERAS_ON_TENSORFLOW))
            for _ in range(1 + has_live)
        ]
        candidate = _open_model(request.bundle, request.bundle_digest, scratch / "candidate")
        live = _open_live(request, candidate, scratch) if has_live else None
        models = [candidate, live] if live else [candidate]
        is_ours = all(model.training for model in models)
        gate = Gate.of(request, has_own_metrics=candidate.history.has_score or not is_ours)
        trainer = _open_trainer(request, candidate, scratch, is_ours=is_ours)
        if is_ours or (request.eval_data and trainer and trainer.score):
            gate = _with_default_metric(gate, candidate) if is_ours else gate
            results = _score_all(request, gate, models, children, trainer, scratch)
        else:
            results = _reported(request, models)
    return _decide(request, replace(gate, metric=gate.metric or next(iter(results[0].metrics), "")), models, results)


def _decide(request: EvaluationRequest, gate: Gate, models: Sequence[_Model], results: Sequence[Results]) -> Evaluation:
    (candidate, scores), (live, live_scores) = [*zip(models, results, strict=True), (None, None)][:2]
    assert candidate
    assert scores
    if not gate.metric and (gate.threshold is not None or (live_scores and live_scores.metrics)):
        raise OpshipError(
            "The model has no metrics to hold to the threshold or to the live model's.",
            fix="Have the script write metrics.json, or set `eval_data` and define score(labels, answers) in model.py.",
        )
    gate.check_against(scores.metrics, "The model")
    if live_scores:
        fix = f"With `eval_data` and a `score` function, both are scored on the same rows. {_WITHOUT_LIVE}"
        replace(gate, thresholds={}).check_against(live_scores.metrics, "The live model", fix)
    label = scores.labels.get(gate.metric.removesuffix(built_in_part(gate.metric)).removesuffix("_"))
    verdict = gate.judge(
        scores.metrics,
        live_scores.metrics if live_scores else None,
        label.by_class().values() if label else (),
        compare_slices(scores, live_scores, gate.metric),
    )
    log.info("%s, %s.", f"On {scores.rows:,} rows" if scores.rows else "By metrics.json", verdict.reason)
    if live and live.training and candidate.training:
        if loss := find_data_loss(live.training, live.history, candidate.training, candidate.history):
            log.warning("The scores may mislead: %s.", loss)
        if loss and not request.allow_less_data:
            verdict = Verdict(False, f"{loss}. Check that it is whole, or set allow_less_data=true")
    profile = live.history.profile if live else {}
    return Evaluation(request, candidate.bundle.digest, candidate.history, gate, scores, live_scores, verdict, profile)


def _open_model(location: str, digest: str, into: Path) -> _Model:
    bundle = open_bundle(storage.fetch(location, into), digest=digest)
    return _Model(bundle, History.read(bundle.path) if History.is_in(bundle.path) else History())


@contextmanager
def _blaming_the_live_model() -> Iterator[None]:
    try:
        yield
    except OpshipError as error:
        raise OpshipError(
            f"The live model cannot be scored, so nothing can be compared with it. {error.message}",
            fix=f"{error.fix} {_WITHOUT_LIVE}".strip(),
        ) from error


def _open_live(request: EvaluationRequest, candidate: _Model, scratch: Path) -> _Model:
    with _blaming_the_live_model():
        live = _open_model(request.live_bundle, request.live_digest, scratch / "live")
    old, new = live.interface, candidate.interface
    if old.training and new.training:
        refuse_breaking_change(old.training, new.training)
        if not new.training.columns and old.row_shape != new.row_shape:
            shapes = [[None, *model.row_shape] for model in (new, old)]
            raise cannot_replace(f"it takes features of shape {shapes[0]}, not {shapes[1]}")
    elif (after := _described(new)) != (before := _described(old)):
        raise cannot_replace(f"it takes {after}, not {before}")
    return live


def _described(model: Interface) -> str:
    """Clients need not name a lone input, and Keras numbers it anew at each export."""
    is_named = len(model.inputs) > 1
    return ", ".join(f"{key} " * is_named + f"{info.dtype} {info.shape}" for key, info in sorted(model.inputs.items()))


def _with_default_metric(gate: Gate, candidate: _Model) -> Gate:
    assert candidate.training
    prefix, label = next(iter(candidate.training.all_labels.items()))
    if not prefix and not label.multilabel and not candidate.history.has_score:
        return gate.for_task(label.task)
    # Where few labels are true, a model that says none is has a fine accuracy.
    return replace(
        gate, metric=gate.metric or prefixed(prefix, "f1" if label.multilabel else DEFAULT_METRICS[label.task])
    )


def _open_trainer(request: EvaluationRequest, candidate: _Model, scratch: Path, *, is_ours: bool) -> Trainer | None:
    """Importing it takes TensorFlow, so that is done only for a `load_data` or a `score`."""
    history = candidate.history
    is_needed = history.used_load_data or history.has_score
    if not (is_needed or (not is_ours and request.eval_data and may_define_score(request.trainer))):
        return None
    os.environ.update(KERAS_ON_TENSORFLOW)
    data = request.data, request.eval_data
    files, locations = trainer_files(request.trainer, data), [*data, request.bundle, request.live_bundle]
    trainer = open_trainer(files, scratch / "trainer", request.trainer_digest, locations)
    if history.used_load_data and not trainer.load_data:
        raise OpshipError(
            f"The model was trained on what a load_data function read, and {request.trainer} has none.",
            fix="Pass the `trainer` that `train` was given.",
        )
    return trainer


def _reported(request: EvaluationRequest, models: Sequence[_Model]) -> list[Results]:
    if request.slices:
        raise UsageError("For this model, `slices` needs `eval_data` and a `score` function in model.py.")
    return [model.reported() for model in models]


def _score_all(
    request: EvaluationRequest,
    gate: Gate,
    models: Sequence[_Model],
    children: Sequence[Child],
    trainer: Trainer | None,
    scratch: Path,
) -> list[Results]:
    is_ours = all(model.training for model in models)
    positive = _positive_classes(request.positive_label, models[0].training) if is_ours else {}
    rows = _read_rows(request, models, trainer, scratch)
    plan = ScoringPlan(
        labels={prefix: LabelCoding.of(labels) for prefix, labels in rows.labels.items()},
        positive=positive,
        ranks_all=any(name.endswith("auc") for name in gate.names),
        with_folds=len(models) > 1,
        has_built_in_metrics=is_ours,
        trainer=trainer.path if trainer and trainer.score else None,
    )

    def score(child: Child, bundle: Bundle) -> Results:
        arguments = {"bundle_path": bundle.path, "rows_path": rows.folder, "plan": plan.model_dump(mode="json")}
        return Results(**child.call("opship.training.evaluation.scorer:score", arguments, doing="scoring a model"))

    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(score, children[0], models[0].bundle)
        try:
            with _blaming_the_live_model():
                live = [score(children[1], _runnable(model.bundle, scratch)) for model in models[1:]]
        except OpshipError:
            scoring.result()  # A fault that both have, such as in `score`, is not the live model's.
            raise
        return [scoring.result(), *live]


def _positive_classes(requested: str, training: Training | None) -> dict[str, str]:
    """For each label that has such a class."""
    if not (requested and training):
        return {}
    wanted = parse_label(requested)[0]
    spellings = [wanted.casefold(), {"true": "1", "false": "0"}.get(wanted.casefold())]
    classes = {prefix: list(map(str, one.classes or ())) for prefix, one in training.all_labels.items()}
    found = {
        prefix: wanted if wanted in known else matches[0]
        for prefix, known in classes.items()
        if (matches := [one for one in known if one.casefold() in spellings])
    }
    if not found:
        raise UsageError(
            f"positive_label is {requested!r}, and the model has no such class.",
            fix=did_you_mean(wanted, {one for known in classes.values() for one in known}),
        )
    return found


def _read_rows(
    request: EvaluationRequest, models: Sequence[_Model], trainer: Trainer | None, scratch: Path
) -> EvaluationRows:
    if request.eval_data:
        location, digest, rules = request.eval_data, request.eval_data_digest, []
    else:
        location, digest, rules = request.data, request.data_digest, _rules(models)
    options = ReadOptions(
        label=request.label,
        encoding=request.encoding,
        load_data=trainer.load_data if trainer else None,
        # Training has given every warning about its own data.
        warn=log_warning if request.eval_data else log.debug,
    )
    return read_rows(
        fetch_source(location, scratch / "data", digest=content_of(digest)),
        options,
        [model.interface for model in models],
        scratch / "rows",
        rules=rules,
        label_columns=request.label_columns,
        slices=request.slices,
    )


def _rules(models: Sequence[_Model]) -> list[Split]:
    """A row is scored only if every model's rule holds it out, so that neither has trained on it."""
    rules = [Split.recorded(model.training.split) for model in models if model.training]
    for name, rule in zip(("The new model", "The live model"), rules, strict=False):
        if not rule.holdout:
            raise no_unseen_rows(name)
    return list({repr(rule): rule for rule in rules}.values())


def _runnable(bundle: Bundle, scratch: Path) -> Bundle:
    if reason := next(filter(None, (find_incompatibility(open_library(p)) for p in bundle.library_paths)), None):
        from opship.export import rebuild_bundle

        log.info("Rebuilding the live model's ops: %s.", reason)
        return rebuild_bundle(bundle, scratch / "rebuilt")
    return bundle
