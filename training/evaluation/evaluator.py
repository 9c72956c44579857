"""Score a bundle and the live one on the same rows. Each model has its own process; this one needs no TensorFlow."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from opship import storage
from opship.bundle import DEFAULT_SIGNATURE, Bundle, TensorInfo, Training, open_bundle
from opship.child import Child
from opship.digests import content_of
from opship.errors import OpshipError
from opship.library import find_incompatibility, open_library
from opship.parameters import BaselineParameters, DataParameters, GateParameters
from opship.training.data.columns import find_change, positions
from opship.training.data.dataset import CHANGED_FEATURES_FIX, Layout, SplitDataset, prepare
from opship.training.data.labels import MAX_CLASSES
from opship.training.data.options import LoadData, ReadOptions, log_warning
from opship.training.data.source import fetch_source, read_source
from opship.training.data.split import holdout_of
from opship.training.evaluation.data_loss import find_data_loss
from opship.training.evaluation.metrics import Scores
from opship.training.evaluation.verdict import Gate, Verdict
from opship.training.history import History
from opship.training.inputs import trainer_files
from opship.training.job import KERAS_ON_TENSORFLOW
from opship.training.task import no_unseen_rows
from opship.training.trainer import open_trainer

log = logging.getLogger(__name__)


class EvaluationRequest(DataParameters, GateParameters, BaselineParameters):
    """The parameters of `evaluate_model`, and what earlier steps give it."""

    bundle: str
    bundle_digest: str = ""
    data_digest: str = ""
    trainer_digest: str = ""
    eval_data_digest: str = ""
    live_bundle: str = ""
    live_digest: str = ""


@dataclass(frozen=True)
class Evaluation:
    request: EvaluationRequest
    digest: str
    history: History
    gate: Gate
    candidate: Scores
    live: Scores | None
    verdict: Verdict


@dataclass(frozen=True)
class _Model:
    bundle: Bundle
    training: Training
    features: TensorInfo
    history: History


def evaluate(request: EvaluationRequest, scratch: Path) -> Evaluation:
    gate = Gate.parse(request.metric, request.threshold, request.tolerance)
    has_live = request.baseline == "live" and bool(request.live_bundle)
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        # They import TensorFlow while the rows are read.
        children = [stack.enter_context(Child(preload=["opship.bare_tensorflow"])) for _ in range(1 + has_live)]
        candidate = _open_model(request.bundle, request.bundle_digest, scratch / "candidate")
        gate = gate.for_task(candidate.training.task)
        live = _open_live(request, candidate, scratch) if has_live else None
        history = candidate.history
        rows = _read_rows(request, candidate, live, history, scratch)
        scoring = pool.submit(_score, children[0], candidate.bundle, rows)
        live_scores = _score_live(children[1], live, rows, scratch) if live else None
        scores = scoring.result()
    verdict = gate.judge(scores.metrics, live_scores.metrics if live_scores else None, scores.by_class().values())
    log.info("On %s rows, %s.", f"{scores.rows:,}", verdict.reason)
    if live and (loss := find_data_loss(live.training, live.history, candidate.training, history)):
        log.warning("The scores may mislead: %s.", loss)
        if not request.allow_less_data:
            verdict = Verdict(False, f"{loss}. Check that it is whole, or set allow_less_data=true")
    return Evaluation(request, candidate.bundle.digest, history, gate, scores, live_scores, verdict)


def _open_model(location: str, digest: str, into: Path) -> _Model:
    bundle = open_bundle(storage.fetch(location, into), digest=digest)
    if bundle.manifest.training is None:
        raise OpshipError(f"`train` did not make the bundle at {location}, so its features and classes are unknown.")
    history = History.read(bundle.path) if History.is_in(bundle.path) else History()
    features = bundle.manifest.signatures[DEFAULT_SIGNATURE].inputs["features"]
    return _Model(bundle, bundle.manifest.training, features, history)


@contextmanager
def _blaming_the_live_model() -> Iterator[None]:
    try:
        yield
    except OpshipError as error:
        raise OpshipError(
            f"The live model cannot be scored, so nothing can be compared with it. {error.message}",
            fix=f"{error.fix} To release without a comparison, set baseline=none.".strip(),
        ) from error


def _open_live(request: EvaluationRequest, candidate: _Model, scratch: Path) -> _Model:
    with _blaming_the_live_model():
        live = _open_model(request.live_bundle, request.live_digest, scratch / "live")
    if change := _find_breaking_change(live, candidate):
        raise OpshipError(f"The new model cannot take the live model's place: {change}.", fix=CHANGED_FEATURES_FIX)
    return live


def _find_breaking_change(live: _Model, candidate: _Model) -> str | None:
    old, new = live.training, candidate.training
    if old.task != new.task:
        return f"it is a {new.task}, and the live one is a {old.task}"
    if change := find_change(old.features, new.features):
        return change
    if old.features and positions(old.features, new.features or []) != list(range(len(old.features))):
        return "it takes the features in another order"
    if live.features.shape != candidate.features.shape:
        return f"it takes features of shape {candidate.features.shape}, not {live.features.shape}"
    old_classes = [str(label) for label in old.classes or ()]
    if [str(label) for label in new.classes or ()][: len(old_classes)] != old_classes:
        return "its scores do not begin with the live model's classes in their order"
    return None


def _read_rows(
    request: EvaluationRequest, candidate: _Model, live: _Model | None, history: History, scratch: Path
) -> SplitDataset:
    if request.eval_data:
        location, digest, holdout = request.eval_data, request.eval_data_digest, 1.0
    else:
        location, digest, holdout = request.data, request.data_digest, _share_unseen(candidate, live)
    shape = tuple(size or 0 for size in (candidate.features.shape or [])[1:])
    training = candidate.training
    options = ReadOptions(
        label=training.label,
        encoding=request.encoding,
        load_data=_import_load_data(request, scratch) if history.used_load_data else None,
        image_shape=shape if len(shape) == 3 else (),
        image_background=training.image_background,
        features=training.features,
        # Training has given every warning about its own data.
        warn=log_warning if request.eval_data else log.debug,
    )
    rows = prepare(
        read_source(fetch_source(location, scratch / "data", digest=content_of(digest)), options),
        scratch / "rows",
        origin=location,
        holdout=holdout,
        layout=Layout(training.features, "the model", "Give it the columns of the training data."),
        keep_training=False,
        classes=training.classes or (),
        warn=options.warn,
    )
    if not len(rows.held_out):
        raise OpshipError(f"None of the rows of {location} are held out.", fix="Add rows, or set `eval_data`.")
    if rows.held_out.shape != shape:
        raise OpshipError(f"{location} has features of shape {list(rows.held_out.shape)}: expected {list(shape)}.")
    if candidate.training.task == "regression" and rows.labels.first_text:
        raise OpshipError(f"{rows.labels.first_text} is not a number, which a regression needs as its label.")
    if candidate.training.task == "classification" and not rows.labels.could_be_classes:
        raise OpshipError(f"{location} should have one-hot labels or at most {MAX_CLASSES:,} classes, and has neither.")
    return rows


def _share_unseen(candidate: _Model, live: _Model | None) -> float:
    """The smaller share held out, whose rows neither model trained on."""
    shares = {"The new model": holdout_of(candidate.training.split)}
    if live:
        shares["The live model"] = holdout_of(live.training.split)
    if not (share := min(shares.values())):
        raise no_unseen_rows(min(shares, key=shares.__getitem__))
    return share


def _import_load_data(request: EvaluationRequest, scratch: Path) -> LoadData:
    os.environ.update(KERAS_ON_TENSORFLOW)
    data = request.data, request.eval_data
    files, locations = trainer_files(request.trainer, data), [*data, request.bundle, request.live_bundle]
    if (load_data := open_trainer(files, scratch / "trainer", request.trainer_digest, locations).load_data) is None:
        raise OpshipError(
            f"The model was trained on what a load_data function read, and {request.trainer} has none.",
            fix="Pass the `trainer` that `train` was given.",
        )
    return load_data


def _score(child: Child, bundle: Bundle, rows: SplitDataset) -> Scores:
    arguments = {"bundle_path": bundle.path, "rows_path": rows.held_out.folder, "vocabulary": rows.labels.vocabulary}
    return Scores(**child.call("opship.training.evaluation.scorer:score", arguments, doing="scoring a model"))


def _score_live(child: Child, live: _Model, rows: SplitDataset, scratch: Path) -> Scores:
    with _blaming_the_live_model():
        bundle = live.bundle
        if reason := next(filter(None, (find_incompatibility(open_library(p)) for p in bundle.library_paths)), None):
            from opship.export import rebuild_bundle

            log.info("Rebuilding the live model's ops: %s.", reason)
            bundle = rebuild_bundle(bundle, scratch / "rebuilt")
        return _score(child, bundle, rows)
