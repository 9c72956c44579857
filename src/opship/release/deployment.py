"""What `deploy_model` does with a verdict, on any target."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from opship import export
from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.bundle import Bundle, BundleManifest, open_bundle
from opship.core.formats.request_log import LogSettings
from opship.core.parameters import DeploymentParameters
from opship.core.validation import parse_object
from opship.release.bundles import input_names, read_manifest
from opship.release.goals import ANY_VERSION, UNJUDGED
from opship.release.live import RunInputs
from opship.release.target import Candidate, Target
from opship.release.versions import Outcome, Version, why_withdrawn, withdrawn_models

log = logging.getLogger(__name__)


class DeployReport(NamedTuple):
    """The step's output parameters."""

    status: str
    version: str
    bundle: str
    reason: str
    metrics: str
    candidate: str
    changed: str


def deploy(
    target: Target,
    serving: DeploymentParameters,
    scratch: Path,
    *,
    bundle: str = "",
    bundle_digest: str = "",
    approved: bool = True,
    reason: str = "",
    metrics: str = "{}",
    judged_against: str = ANY_VERSION,
    baseline: str = "live",
    inputs_digest: str = "",
    classification: Mapping[str, Any] | None = None,
    gate_record: str = "",
) -> tuple[DeployReport, dict[str, tuple[str, str]]]:
    """Release the bundle at `bundle`, or with none the live one again. Return the report and `Server.artifacts`."""
    LogSettings.of(serving)  # Refused now, and not after the release.
    scores, changed = parse_metrics(metrics), _changes(target, bundle)
    if not approved:
        outcome = Outcome("rejected", target.live(), reason or "The model was not approved.")
    elif not bundle:
        outcome = _keep_serving(target, serving, inputs_digest)
        scores = shown.metrics if (shown := outcome.candidate or outcome.live) else {}
    else:
        opened = _open(bundle, bundle_digest, scratch, serving.allow_unproven)
        _check_devices(opened.manifest, target, serving)
        _check_keys(opened.manifest, serving)
        judged_against = ANY_VERSION if (judged_against, baseline) == (UNJUDGED, "none") else judged_against
        candidate = Candidate(opened, scores, judged_against, serving.git_commit, serving.approval == "manual", bundle)
        outcome = _release(target, candidate, serving, scratch)
    live, version = outcome.live, outcome.candidate or outcome.live
    # A retry finds the version made, and its evaluation perhaps not.
    if version and (outcome.status == "released" or (approved and version.digest == bundle_digest)):
        target.registry.publish_evaluation(version, classification or {})
        # Like its metrics, it is from when the version was first offered.
        if gate_record and not storage.exists(location := target.gate_record_of(version.digest)):
            storage.write_bytes(location, gate_record.encode())
    why = outcome.reason or reason or ("There is no new model to release." if outcome.status == "unchanged" else "")
    log.info("%s. %s is live. %s", outcome.status.capitalize(), f"Version {live.id}" if live else "Nothing", why)
    try:
        target.server.tend_log(serving)
    except OpshipError as error:
        stands = f"Version {live.id}" if live else "Nothing"
        raise OpshipError(f"{stands} is live, but old logs were not expired. {error.message}", fix=error.fix) from error
    report = DeployReport(
        status=outcome.status,
        version=live.id if live else "",
        bundle=live.bundle if live else "",
        reason=why,
        metrics=json.dumps(scores),
        candidate=outcome.candidate.id if outcome.candidate else "",
        changed=json.dumps(changed, ensure_ascii=False),
    )
    return report, target.server.artifacts(live) if live else {}


def _changes(target: Target, bundle: str) -> list[str]:
    if not (bundle and storage.exists(file := storage.join(bundle, BundleManifest.FILE))):
        return []
    provenance = BundleManifest.parse(storage.read_bytes(file), bundle).provenance
    return RunInputs(provenance.inputs_digest).changes(target.live(), provenance.made_from)


def _keep_serving(target: Target, serving: DeploymentParameters, inputs_digest: str) -> Outcome:
    # New settings must not take away a GPU that the live model needs.
    if not (target.server.is_temporary or target.server.has_gpu(serving)) and (live := target.live()):
        _check_devices(read_manifest(live), target, serving)
    if serving.request_keys and (live := target.live()):
        _check_keys(read_manifest(live), serving)
    outcome = target.refresh(serving)
    made = RunInputs(inputs_digest, serving.approval, serving.serving_image).settled_version(target.overview())
    if made and outcome.status == "unchanged" and made.pending:
        return Outcome("pending", outcome.live, f"Version {made.id} came from these inputs.", made)
    if made and outcome.status == "unchanged" and made.withdrawn:
        return replace(outcome, reason=f"There is no new model to release. {why_withdrawn(made)}")
    return outcome


def _open(bundle: str, digest: str, scratch: Path, allow_unproven: bool) -> Bundle:
    if not digest:
        raise UsageError("A bundle needs its bundle_digest.", fix="Pass on the one that validate_model outputs.")
    opened = open_bundle(storage.fetch(bundle, scratch / "bundle"), digest=digest)
    if opened.manifest.unproven and not allow_unproven:
        raise OpshipError(
            f"The bundle is unproven: {opened.manifest.unproven.rstrip('.')}.",
            fix="Give it examples, or release it as it is with allow_unproven=true.",
        )
    return opened


def _check_devices(manifest: BundleManifest, target: Target, serving: DeploymentParameters) -> None:
    if manifest.gpu_only_ops and not target.server.has_gpu(serving):
        raise OpshipError(
            f"The model needs {', '.join(manifest.gpu_only_ops)}, which has no CPU kernel, and {target} has no GPU.",
            fix="Give the op a CPU kernel or, on Vertex AI or KServe, set `serving_accelerator`.",
        )


def _check_keys(manifest: BundleManifest, serving: DeploymentParameters) -> None:
    if serving.request_keys and (taken := input_names(manifest).intersection(serving.request_keys)):
        raise UsageError(
            f"request_keys has {min(taken)!r}, which the model takes as an input. A key never reaches the model.",
            fix="Add that column to `ignore`, or take it out of request_keys: inputs are logged anyway.",
        )


def _release(target: Target, candidate: Candidate, serving: DeploymentParameters, scratch: Path) -> Outcome:
    """Release a model unless it is one that was offered before. Other inputs, such as a new comment, can give one."""
    overview, bundle = target.overview(), candidate.bundle
    live, is_unjudged = overview.live, candidate.judged_against == UNJUDGED
    if is_unjudged:  # What goes live in the meantime must stay.
        candidate = replace(candidate, judged_against=overview.live_id)
    if live and live.digest == bundle.digest:
        return target.release(candidate, serving)
    is_new = all(version.digest != bundle.digest for version in overview.versions)
    if is_new and live and (held := _same_model(live, bundle, scratch)):
        if export.are_packed_alike(held.manifest, bundle.manifest):
            outcome = target.refresh(serving)
            return replace(outcome, reason=outcome.reason or f"This is the same model as version {live.id}.")
        return target.release(candidate, serving)
    for version in overview.waiting() if is_new and candidate.needs_approval else ():
        if (held := _same_model(version, bundle, scratch)) and export.are_packed_alike(held.manifest, bundle.manifest):
            return Outcome("pending", live, f"This is the same model as version {version.id}.", version)
    for version in withdrawn_models(overview, serving.serving_image):
        has_keys = version.request_keys == target.server.keys_of_version(serving)
        if version.digest == bundle.digest and version.serving_image in ("", serving.serving_image) and has_keys:
            return target.release(candidate, serving)  # It refuses too, and first ends a rollout that was killed.
        if version.digest == bundle.digest or (is_new and _same_model(version, bundle, scratch, is_withdrawn=True)):
            return Outcome(
                "rejected", live, f"This is the same model as version {version.id}. {why_withdrawn(version)}"
            )
    if is_unjudged and live:
        raise OpshipError(
            f"Nothing has compared this model with version {live.id}, which is live on {target}.",
            fix="To replace it all the same, set baseline=none. To keep both, set another `endpoint`.",
        )
    return target.release(candidate, serving)


def _same_model(version: Version, bundle: Bundle, scratch: Path, *, is_withdrawn: bool = False) -> Bundle | None:
    """Return the version's bundle, if it holds this model."""
    try:
        if not export.have_same_state(read_manifest(version), bundle.manifest):
            return None
        folder = storage.fetch(version.bundle, scratch / f"version-{version.id}", held=storage.held_in(bundle.path))
        held = open_bundle(folder, digest=version.digest)
        return held if export.are_same_model(held, bundle) else None
    except OpshipError as error:
        cause = f"The model cannot be compared with version {version.id}. {error.message}"
        if is_withdrawn and storage.exists(version.bundle):
            raise OpshipError(
                cause,
                fix="That version is withdrawn, so this model is not released until it is known to be another. "
                f"Run again, or delete {version.bundle} to give that version up.",
            ) from error
        log.warning("%s", cause)
        return None


def parse_metrics(text: str) -> dict[str, float]:
    """Return the finite numbers among the metrics. An undefined score is left out, since JSON cannot hold it."""
    metrics = parse_object("metrics", text)
    for name, value in metrics.items():
        if value is not None and not isinstance(value, int | float):
            raise UsageError(f"The metric {name!r} should be a number and is {value!r}.")
    return {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
