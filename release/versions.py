"""Versions of an endpoint, and the rules of releasing them that both targets follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from opship.errors import OpshipError, UsageError, did_you_mean

ANY_VERSION = "any"
"""As `judged_against`: the verdict does not depend on what is live."""


@dataclass(frozen=True)
class Version:
    id: str
    bundle: str
    """Where the released copy is."""
    digest: str
    created: datetime
    inputs_digest: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    serving_image: str = ""
    release: int = 0
    """Rises each time that a version goes live, so the highest went live last. 0 for one that never did."""
    withdrawn: bool = False


@dataclass(frozen=True)
class Outcome:
    status: Literal["released", "rejected", "unchanged"]
    live: Version | None
    """What answers requests now, whatever the status."""
    reason: str = ""


@dataclass(frozen=True)
class Overview:
    """One consistent look at an endpoint."""

    versions: Sequence[Version] = ()
    """Oldest first."""
    live: Version | None = None
    details: dict[str, str] = field(default_factory=dict)
    """What else the target can tell, for people."""


@dataclass(frozen=True)
class Rollback:
    to: Version
    withdraws: Version | None


def find_refusal(known: Version | None, live: Version | None, judged_against: str) -> str | None:
    """Why a model must not go live, or None. `known` is its version, if it has one yet."""
    if known and live and known.id == live.id:
        return None
    if known and known.withdrawn:
        return rolled_back(known)
    if judged_against not in (ANY_VERSION, live.id if live else ""):
        then = f"against version {judged_against}" if judged_against else "when nothing was live"
        now = f"version {live.id}" if live else "nothing"
        return f"The model was judged {then}, and {now} is live now. Run the pipeline again."
    return None


def rolled_back(version: Version) -> str:
    return f"Version {version.id} was rolled back. `opship rollback --to {version.id}` brings it back."


def withdrawn_models(overview: Overview) -> list[Version]:
    """Withdrawn versions, but not one whose bundle stands in another version, since then its image was at fault."""
    standing = {version.digest for version in overview.versions if version.release and not version.withdrawn}
    return [version for version in overview.versions if version.withdrawn and version.digest not in standing]


def choose_rollback(overview: Overview, to: str = "") -> Rollback:
    """The version to go back to, by default the one that was live before, and the one that this withdraws."""
    live = overview.live
    if not overview.versions:
        raise OpshipError("There is nothing to roll back: no version has been released.")
    if to:
        by_id = {version.id: version for version in overview.versions}
        if to not in by_id:
            raise UsageError(f"There is no version {to!r}.", fix=did_you_mean(to, by_id))
        chosen = by_id[to]
    elif not live:
        raise OpshipError(
            "There is nothing to roll back: no version is live.",
            fix="Choose one from `opship status` and bring it back with `opship rollback --to VERSION`.",
        )
    elif earlier := [v for v in overview.versions if v.release and not v.withdrawn and v.id != live.id]:
        chosen = max(earlier, key=lambda version: version.release)
    else:
        raise OpshipError(
            f"There is no earlier version to go back to from version {live.id}.",
            fix="Name a withdrawn one with --to, or stop serving with `opship undeploy`.",
        )
    # Going forward to a withdrawn version undoes a rollback, and says nothing against the version it leaves.
    blameless = live is None or live.id == chosen.id or (chosen.withdrawn and int(chosen.id) > int(live.id))
    return Rollback(chosen, None if blameless else live)


def next_release(versions: Sequence[Version]) -> int:
    return max((version.release for version in versions), default=0) + 1
