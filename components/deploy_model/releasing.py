"""What `deploy_model` does with a verdict, on either target."""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from opship import storage
from opship.bundle import open_bundle
from opship.components.deploy_model.settings import Serving, parse_metrics
from opship.components.deploy_model.target import Candidate, Target
from opship.components.deploy_model.versions import ANY_VERSION, Outcome
from opship.errors import OpshipError, UsageError

log = logging.getLogger(__name__)


class Report(NamedTuple):
    """The step's output parameters."""

    status: str
    version: str
    bundle: str
    reason: str
    metrics: str


def deploy(
    target: Target,
    serving: Serving,
    scratch: Path,
    *,
    bundle: str = "",
    bundle_digest: str = "",
    approved: bool = True,
    reason: str = "",
    metrics: str = "{}",
    judged_against: str = ANY_VERSION,
    allow_unproven: bool = False,
) -> tuple[Report, dict[str, tuple[str, str]]]:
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
    report = Report(outcome.status, live.id if live else "", live.bundle if live else "", why, json.dumps(scores))
    return report, target.artifacts(live) if live else {}


def describe_artifacts(resources: dict[str, tuple[str, str]], **artifacts: Any) -> None:
    """Fill in the output artifacts as Google's own components do."""
    for name, (uri, resource_name) in resources.items():
        artifacts[name].uri = uri
        artifacts[name].metadata["resourceName"] = resource_name
