"""Versions of an endpoint, which of them a rollback, an approval or a run may choose, and their stored records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from pydantic import create_model

from opship.core.errors import OpshipError, UsageError, did_you_mean
from opship.core.formats.manifest import Record


@dataclass(frozen=True)
class Version:
    """A version of an endpoint. Every registry's record, and `opship status`, take their fields from here."""

    id: str
    """A number, as text."""
    bundle: str
    """Where its bundle is."""
    digest: str
    """The bundle's digest."""
    created: datetime
    """When it was first offered."""
    inputs_digest: str = ""
    """The digest of all that it was made from."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Its scores when it was first offered."""
    serving_image: str = ""
    """On Vertex AI or KServe, the image that serves it."""
    release: int = 0
    """Rises each time that a version goes live, so the highest went live last. 0 for one that never did."""
    withdrawn: bool = False
    """It was rolled back or rejected, or it failed as a canary."""
    commit: str = ""
    """The project's git commit, with `-dirty` after it when tracked files had been edited."""
    pending: bool = False
    """It waits for approval."""
    judged_against: str = ""
    """For a pending version, the one that was live when it passed; empty when none was."""
    failed_canary: bool = False
    """It is withdrawn because it failed as a canary."""
    request_keys: tuple[str, ...] = ()
    """On Vertex AI, where a version's container cannot be changed, the keys that it takes beside the features."""


_FIELDS = {one.name: (one.type, one) for one in fields(Version)}


@dataclass(frozen=True)
class Outcome:
    """What came of offering a model."""

    status: Literal["released", "pending", "rejected", "unchanged"]
    live: Version | None
    """What answers requests now, whatever the status."""
    reason: str = ""
    candidate: Version | None = None
    """What waits for approval."""


@dataclass(frozen=True)
class Overview:
    """One consistent look at an endpoint."""

    versions: Sequence[Version] = ()
    """Oldest first."""
    live: Version | None = None
    details: dict[str, str] = field(default_factory=dict)
    """What else the target can tell, for people."""
    withdrawing: str = ""
    """The id of a version that a rollout has withdrawn, while that rollout has not ended."""

    @property
    def live_id(self) -> str:
        return self.live.id if self.live else ""

    @property
    def latest_bundles(self) -> list[str]:
        """The bundles that a new one is likeliest to share files with: the live version's, and the newest one's."""
        return [version.bundle for version in (self.live, *self.versions[-1:]) if version]

    def get(self, version_id: str) -> Version | None:
        return next((version for version in self.versions if version.id == version_id), None)

    def find(self, version_id: str) -> Version:
        if version := self.get(version_id):
            return version
        ids = [version.id for version in self.versions]
        raise UsageError(f"There is no version {version_id!r}.", fix=did_you_mean(version_id, ids))

    def first_of(self, version: Version) -> Version:
        """Return the oldest version with this one's bundle. Another image or other keys make further ones."""
        return next((one for one in self.versions if one.digest == version.digest), version)

    def state_of(self, version: Version) -> str:
        if version.id == self.live_id:
            return "live"
        if version.withdrawn:
            return "withdrawn" if version.release or version.failed_canary else "rejected"
        return "pending" if version.pending else "retired" if version.release else "never live"

    def waiting(self) -> list[Version]:
        """Return the pending versions that could be approved now."""
        return [version for version in self.versions if version.pending and version.judged_against == self.live_id]


@dataclass(frozen=True)
class Rollback:
    to: Version
    withdraws: Version | None


def is_withdrawn_on(version: Version, serving_image: str) -> bool:
    """Tell whether a version's model is barred from this image. A canary's fault may have been its own image's."""
    return version.withdrawn and (not version.failed_canary or serving_image in ("", version.serving_image))


def why_withdrawn(version: Version) -> str:
    what = "failed as a canary" if version.failed_canary else "was rolled back" if version.release else "was rejected"
    return f"Version {version.id} {what}. `opship rollback --to {version.id}` brings it back."


def choose_candidate(overview: Overview, version_id: str) -> Version:
    """Return the pending version of this id."""
    version = overview.find(version_id)
    if not version.pending:
        pending = ", ".join(other.id for other in overview.versions if other.pending)
        raise OpshipError(
            f"Version {version.id} does not wait for approval: it is {overview.state_of(version)}.",
            fix=f"These do: {pending}." if pending else "",
        )
    return version


def withdrawn_models(overview: Overview, serving_image: str) -> list[Version]:
    """Return the withdrawn versions, but not one whose bundle stands in another: then its image was at fault."""
    standing = {version.digest for version in _standing(overview)}
    return [one for one in overview.versions if is_withdrawn_on(one, serving_image) and one.digest not in standing]


def previous_version(overview: Overview) -> Version | None:
    """Return the one that a rollback would go back to."""
    earlier = [version for version in _standing(overview) if not _is_served_alike(version, overview.live)]
    return max(earlier, key=lambda version: version.release, default=None)


def _standing(overview: Overview) -> list[Version]:
    """Return the released versions that are not withdrawn. Of those that differ only in keys, the latest decides."""
    released = sorted((one for one in overview.versions if one.release), key=lambda one: one.release)
    return [one for one in {(one.digest, one.serving_image): one for one in released}.values() if not one.withdrawn]


def _is_served_alike(version: Version, other: Version | None) -> bool:
    return other is not None and (version.digest, version.serving_image) == (other.digest, other.serving_image)


def choose_rollback(overview: Overview, to: str = "") -> Rollback:
    """Return the version to go back to, by default the one that was live before, and the one that this withdraws."""
    live = overview.live
    if not overview.versions:
        raise OpshipError("There is nothing to roll back: no version has been released.")
    if not to and live and overview.withdrawing:
        # A rollback was killed after moving the traffic. This is its retry, not a second step back.
        return Rollback(live, overview.get(overview.withdrawing))
    if to:
        chosen = overview.find(to)
        if chosen.pending and not chosen.release:
            raise OpshipError(f"Version {to} waits for approval.", fix=f"Release it with `opship approve {to}`.")
    elif not live:
        raise OpshipError(
            "There is nothing to roll back: no version is live.",
            fix="Choose one from `opship status` and bring it back with `opship rollback --to VERSION`.",
        )
    elif earlier := previous_version(overview):
        chosen = earlier
    else:
        raise OpshipError(
            f"There is no earlier version to go back to from version {live.id}.",
            fix="Name a withdrawn one with --to, or stop serving with `opship undeploy`.",
        )
    if live and _is_served_alike(chosen, live):
        return Rollback(live, None)
    # Going forward to a withdrawn version undoes a rollback, and says nothing against the version it leaves.
    since = live and (live if live.digest == chosen.digest else overview.first_of(live))
    is_forward = since and chosen.withdrawn and int(chosen.id) > int(since.id)
    return Rollback(chosen, None if is_forward else live)


def next_release(versions: Sequence[Version]) -> int:
    return max((version.release for version in versions), default=0) + 1


def version_record(base: type[Record], keys: Sequence[str], **types: Any) -> Any:
    """Make a record class with these keys, in this order. `types` are for keys that are narrower, or its own."""
    declared: dict[str, Any] = {key: (types[key], ...) if key in types else _FIELDS[key] for key in keys}
    return create_model("StoredVersion", __base__=base, **declared)


def to_record(version: Version, kind: type[Record]) -> dict[str, Any]:
    """Return the values that a record of this kind keeps of a version."""
    return {key: getattr(version, key) for key in kind.model_fields if key in _FIELDS}


def from_record(record: Record, **others: Any) -> Version:
    """Return the version that a record describes. `others` are the fields that its registry keeps elsewhere."""
    return Version(**{key: getattr(record, key) for key in type(record).model_fields if key in _FIELDS}, **others)
