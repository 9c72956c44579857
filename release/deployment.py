"""What `deploy_model` does with a verdict, on either target."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opship import export, storage
from opship.bundle import Bundle, BundleManifest, open_bundle
from opship.errors import OpshipError, UsageError
from opship.machine import visible_gpus
from opship.release.bundles import read_manifest
from opship.release.settings import DeploymentSettings, parse_metrics
from opship.release.target import Candidate, Target
from opship.release.versions import ANY_VERSION, Outcome, Version, rolled_back, withdrawn_models

log = logging.getLogger(__name__)


class DeployReport(NamedTuple):
    """The step's output parameters."""

    status: str
    version: str
    bundle: str
    reason: str
    metrics: str


def deploy(
    target: Target,
    serving: DeploymentSettings,
    scratch: Path,
    *,
    bundle: str = "",
    bundle_digest: str = "",
    approved: bool = True,
    reason: str = "",
    metrics: str = "{}",
    judged_against: str = ANY_VERSION,
    allow_unproven: bool = False,
) -> tuple[DeployReport, dict[str, tuple[str, str]]]:
    """Release the bundle at `bundle`, or with none the live one again. Returns the report and `Target.artifacts`."""
    scores = parse_metrics(metrics)
    if not approved:
        outcome = Outcome("rejected", target.live(), reason or "The model was not approved.")
    elif not bundle:
        _check_live_devices(target, serving)
        outcome = target.refresh(serving)
        scores = outcome.live.metrics if outcome.live else {}
    else:
        if not bundle_digest:
            raise UsageError("A bundle needs its bundle_digest.", fix="Pass on the one that validate_model outputs.")
        opened = open_bundle(storage.fetch(bundle, scratch / "bundle"), digest=bundle_digest)
        _check_devices(opened.manifest, target, serving)
        if opened.manifest.unproven and not allow_unproven:
            raise OpshipError(
                f"The bundle is unproven: {opened.manifest.unproven.rstrip('.')}.",
                fix="Give it examples, or release it as it is with allow_unproven=true.",
            )
        outcome = _release(target, Candidate(opened, scores, judged_against), serving, scratch)
    live = outcome.live
    why = outcome.reason or reason or ("There is no new model to release." if outcome.status == "unchanged" else "")
    log.info("%s. %s is live. %s", outcome.status.capitalize(), f"Version {live.id}" if live else "Nothing", why)
    report = DeployReport(outcome.status, live.id if live else "", live.bundle if live else "", why, json.dumps(scores))
    return report, target.artifacts(live) if live else {}


def _check_devices(manifest: BundleManifest, target: Target, serving: DeploymentSettings) -> None:
    if manifest.gpu_only_ops and not (visible_gpus() if target.kind == "local" else serving.machines.accelerator):
        raise OpshipError(
            f"The model needs {', '.join(manifest.gpu_only_ops)}, which has no CPU kernel, and {target} has no GPU.",
            fix="Give the op a CPU kernel or, on Vertex AI, set `serving_accelerator`.",
        )


def _check_live_devices(target: Target, serving: DeploymentSettings) -> None:
    """New settings could take the live model's GPU away."""
    if target.kind == "vertex" and not serving.machines.accelerator and (live := target.live()):
        _check_devices(read_manifest(live), target, serving)


def _release(target: Target, candidate: Candidate, serving: DeploymentSettings, scratch: Path) -> Outcome:
    """A model is known by what it is. Other inputs, such as a new comment, can give one that was released before."""
    overview, bundle = target.overview(), candidate.bundle
    live = overview.live
    if all(version.digest != bundle.digest for version in overview.versions):
        if live and (held := _same_model(live, bundle, scratch)):
            if export.are_packed_alike(held.manifest, bundle.manifest):
                outcome = target.refresh(serving)
                return replace(outcome, reason=outcome.reason or f"This is the same model as version {live.id}.")
            return target.release(candidate, serving)
        for version in withdrawn_models(overview):
            if _same_model(version, bundle, scratch):
                return Outcome(
                    "rejected", live, f"This is the same model as version {version.id}. {rolled_back(version)}"
                )
    return target.release(candidate, serving)


def _same_model(version: Version, bundle: Bundle, scratch: Path) -> Bundle | None:
    """The version's bundle, if it holds this model."""
    try:
        if not export.have_same_state(read_manifest(version), bundle.manifest):
            return None
        held = open_bundle(storage.fetch(version.bundle, scratch / f"version-{version.id}"), digest=version.digest)
        return held if export.are_same_model(held, bundle) else None
    except OpshipError as error:
        log.warning("The model cannot be compared with version %s. %s", version.id, error.message)
        return None
