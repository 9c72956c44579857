from typing import NamedTuple, Optional

from kfp.dsl import HTML, ClassificationMetrics, Dataset, Input, Metrics, Model, Output

from opship.components.definition import component


@component
def evaluate_model(
    bundle: Input[Model],
    bundle_digest: str,
    data_digest: str,
    trainer_digest: str,
    metrics: Output[Metrics],
    confusion_matrix: Output[ClassificationMetrics],
    report: Output[HTML],
    data: str = "builtin:digits",
    trainer: str = "builtin:digits",
    eval_data: str = "",
    eval_data_digest: str = "",
    metric: str = "",
    threshold: str = "",
    tolerance: float = 0.0,
    baseline: str = "live",
    live_bundle: str = "",
    live_digest: str = "",
    dataset: Optional[Input[Dataset]] = None,
) -> NamedTuple("Outputs", [("approved", bool), ("reason", str), ("scores", str)]):
    """Score a bundle and the live one on the same held-out rows, and decide whether to release it.

    Args:
        bundle: The bundle from `export_model`.
        bundle_digest: Its digest, from `validate_model`.
        data_digest: The data's digest from `fingerprint`. Pass an empty one with `dataset`.
        trainer_digest: The trainer's digest from `fingerprint`.
        metrics: Every metric of the bundle, and the live model's with the prefix `live_`.
        confusion_matrix: Rows by true and predicted class. Empty for a regression.
        report: One self-contained page with the verdict, training curves and per-class results.
        data: The data that `train` was given. Its held-out rows are scored.
        trainer: The trainer that `train` was given. It is read only if it defines `load_data`.
        eval_data: An explicit set to score whole, instead of held-out rows.
        eval_data_digest: Its digest from `fingerprint`.
        metric: The metric that decides. By default `accuracy`, or `rmse` for a regression.
        threshold: The worst value of `metric` that may be released, as text. Empty for no limit.
        tolerance: How much worse than the live model a release may be, in the metric's units.
        baseline: `live` to compare with the live model, or `none`.
        live_bundle: The live model's bundle from `resolve_live`. Empty for a first release.
        live_digest: That bundle's digest.
        dataset: An earlier step's output, to read instead of `data`.

    Returns:
        approved: Whether the bundle should be released.
        reason: Why, or why not.
        scores: The bundle's metrics as a JSON object.
    """
    import json

    from opship import storage
    from opship.components.evaluate_model.artifacts import describe_confusion, flat_metrics
    from opship.components.evaluate_model.evaluation import Request, evaluate
    from opship.components.evaluate_model.report import render_report
    from opship.components.step import location, step

    with step("evaluate_model") as scratch:
        request = Request(
            bundle=location(bundle),
            bundle_digest=bundle_digest,
            data=location(dataset) or data,
            data_digest="" if dataset else data_digest,
            trainer=trainer,
            trainer_digest=trainer_digest,
            eval_data=eval_data,
            eval_data_digest=eval_data_digest,
            metric=metric,
            threshold=threshold,
            tolerance=tolerance,
            baseline=baseline,
            live_bundle=live_bundle,
            live_digest=live_digest,
        )
        result = evaluate(request, scratch)
        metrics.metadata.update(flat_metrics(result))
        if confusion := describe_confusion(result.candidate):
            confusion_matrix.log_confusion_matrix(*confusion)
        storage.write_bytes(location(report), render_report(result).encode())
        return result.verdict.approved, result.verdict.reason, json.dumps(result.candidate.metrics)
