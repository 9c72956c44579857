"""What `deploy_model` does with a verdict, on either target."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from opship import storage
from opship.bundle import open_bundle
from opship.errors import OpshipError, UsageError
from opship.release.settings import DeploymentSettings, parse_metrics
from opship.release.target import Candidate, Target
from opship.release.versions import ANY_VERSION, Outcome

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
        outcome = target.refresh(serving)
        scores = outcome.live.metrics if outcome.live else {}
    else:
        if not bundle_digest:
            raise UsageError("A bundle needs its bundle_digest.", fix="Pass on the one that validate_model outputs.")
        opened = open_bundle(storage.fetch(bundle, scratch / "bundle"), digest=bundle_digest)
        if opened.manifest.unproven and not allow_unproven:
            raise OpshipError(
                f"The bundle is unproven: {opened.manifest.unproven.rstrip('.')}.",
                fix="Give it examples, or release it as it is with allow_unproven=true.",
            )
        outcome = target.release(Candidate(opened, scores, judged_against), serving)
    live = outcome.live
    why = outcome.reason or reason or ("There is no new model to release." if outcome.status == "unchanged" else "")
    log.info("%s. %s is live. %s", outcome.status.capitalize(), f"Version {live.id}" if live else "Nothing", why)
    report = DeployReport(outcome.status, live.id if live else "", live.bundle if live else "", why, json.dumps(scores))
    return report, target.artifacts(live) if live else {}
