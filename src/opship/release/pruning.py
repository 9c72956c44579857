"""Which versions and bundles `opship prune` may delete."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from opship.release.versions import Overview, Version, previous_version


@dataclass(frozen=True)
class Sharing:
    """What other endpoints have of this one's."""

    needed: Mapping[str, str] = field(default_factory=dict)
    """Why a version must stay, by its id."""
    digests: Collection[str] = ()
    """The bundles that are among their versions too."""


@dataclass(frozen=True)
class Pruning:
    versions: list[Version]
    bundles: list[str]
    kept: dict[str, str]
    """Why each of the other old versions stays, by its id."""


def choose_pruning(overview: Overview, keep: int, sharing: Sharing, among: Collection[str] | None = None) -> Pruning:
    """Choose what to delete of all but the newest `keep` versions. `among` limits it to those shown to the user."""
    old = overview.versions[: max(len(overview.versions) - keep, 0)]
    previous = previous_version(overview)
    reasons = dict(sharing.needed)
    first = overview.live and overview.first_of(overview.live)
    for version in overview.versions:
        # Until a later model is live, the project probably still has the inputs that made it.
        if version.withdrawn and int(version.id) > int(first.id if first else 0):
            reasons[version.id] = "it keeps a run from releasing that model again"
            if first and int(version.id) < int(overview.live_id):
                reasons[first.id] = f"it shows that the live model is older than version {version.id}"
        if version.pending:
            reasons[version.id] = "it waits for approval"
    reasons |= {previous.id: "it is next for a rollback"} if previous else {}
    reasons |= {overview.live_id: "it is live"}
    going = [version for version in old if version.id not in reasons and (among is None or version.id in among)]
    staying = {version.digest for version in overview.versions if version not in going} | set(sharing.digests)
    bundles = dict.fromkeys(version.bundle for version in going if version.digest not in staying)
    return Pruning(going, list(bundles), {version.id: reasons[version.id] for version in old if version.id in reasons})
