"""An endpoint with its versions: the rules of each change, above a registry and a server."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.bundle import Bundle
from opship.core.parameters import DeploymentParameters
from opship.release.bundles import input_names, read_manifest
from opship.release.goals import ANY_VERSION, Goal
from opship.release.interfaces import Registry, Server
from opship.release.pruning import Pruning, choose_pruning
from opship.release.versions import Outcome, Overview, Rollback, Version, choose_candidate, choose_rollback


@dataclass(frozen=True)
class Candidate:
    """A model that asks to go live."""

    bundle: Bundle
    metrics: dict[str, float] = field(default_factory=dict)
    judged_against: str = ANY_VERSION
    """The id of the version that was live when it was judged; empty when none was."""
    commit: str = ""
    needs_approval: bool = False
    origin: str = ""
    """Where the bundle was fetched from."""


class Target:
    """An endpoint with its versions. Every change is safe to kill, to repeat, and to make twice at once.

    A change is chosen from one look at the registry, and its `Goal` names the version that was live then. The server
    refuses the goal if another has gone live since.
    """

    def __init__(self, kind: str, endpoint: str, release_root: str, registry: Registry, server: Server) -> None:
        self.kind, self.endpoint, self.release_root = kind, endpoint, release_root
        self.registry, self.server = registry, server

    def __str__(self) -> str:
        return f"the {self.kind} endpoint {self.endpoint!r}"

    def overview(self) -> Overview:
        return self.registry.overview()

    def live(self) -> Version | None:
        return self.overview().live

    def require_live(self) -> Version:
        if live := self.live():
            return live
        raise self._nothing_live()

    def gate_record_of(self, digest: str) -> str:
        """Return where the gate's record of a bundle is kept."""
        return storage.join(self.release_root, "gates", f"{digest}.json")

    def release(self, candidate: Candidate, serving: DeploymentParameters) -> Outcome:
        """Copy the bundle to the release root, and make it live once the copy has answered correctly.

        One that needs approval becomes a pending version instead.
        """
        bundle = candidate.bundle
        version = Version(
            id="",
            bundle=storage.join(self.release_root, "bundles", bundle.digest),
            digest=bundle.digest,
            created=datetime.now(UTC).replace(microsecond=0),
            inputs_digest=bundle.manifest.provenance.inputs_digest,
            metrics=candidate.metrics,
            serving_image=serving.serving_image,
            commit=candidate.commit,
            request_keys=self.server.keys_of_version(serving),
        )
        goal = Goal(
            "release", version, candidate.judged_against, bundle, candidate.needs_approval, origin=candidate.origin
        )
        outcome = self._roll_out(goal, serving)
        if outcome.status == "unchanged" and outcome.live and outcome.live.digest == bundle.digest:
            return replace(outcome, reason=f"This model is live already, as version {outcome.live.id}.")
        return outcome

    def refresh(self, serving: DeploymentParameters) -> Outcome:
        """Release the live bundle again if it is not served as `serving` says."""
        overview = self.overview()
        if self.server.is_temporary:
            return Outcome("unchanged", overview.live)
        if not (live := overview.live):
            # A failed first canary has all the traffic until it is undeployed. Offering it again only finishes that.
            if (failed := overview.get(overview.withdrawing)) and failed.failed_canary:
                self._roll_out(Goal("refresh", failed), serving)
            return Outcome("unchanged", None)
        image, keys = serving.serving_image or live.serving_image, self.server.keys_of_version(serving)
        version = replace(live, serving_image=image, request_keys=keys)
        outcome = self._roll_out(Goal("refresh", version, live.id), serving)
        return replace(outcome, status="unchanged") if outcome.status == "rejected" else outcome

    def approve(self, version_id: str, serving: DeploymentParameters) -> Version:
        """Make a pending version live, unless it was judged against one that no longer is."""
        overview = self.overview()
        version = overview.find(version_id)
        # When it is live already, this is the retry of an approval that was killed, and there may be tidying left.
        against = version.id if version == overview.live else choose_candidate(overview, version_id).judged_against
        outcome = self._roll_out(Goal("approval", version, against), serving)
        if outcome.status == "rejected" or not outcome.live:
            raise OpshipError(
                f"Version {version.id} cannot be approved. {outcome.reason}",
                fix=f"Close it with `opship reject {version.id}`.",
            )
        return outcome.live

    def reject(self, version_id: str) -> Version:
        """Withdraw a pending version."""
        self.registry.withdraw_pending(choose_candidate(self.overview(), version_id))
        overview = self.overview()
        version = overview.find(version_id)
        # If someone approved it meanwhile, this says that it no longer waits.
        return version if version.withdrawn else choose_candidate(overview, version_id)

    def rollback(self, to: str = "") -> Rollback:
        """Make version `to`, or the one before the live one, live."""
        overview = self.overview()
        rollback = choose_rollback(overview, to)
        withdraws = rollback.withdraws.id if rollback.withdraws else ""
        goal = Goal("rollback", _with_live_keys(rollback.to, overview.live), overview.live_id, withdraws=withdraws)
        outcome = self._roll_out(goal, DeploymentParameters())
        if outcome.status == "rejected":
            raise OpshipError(
                "The live version changed during the rollback.", fix="See `opship status`, and try again."
            )
        return rollback if goal.version == rollback.to else replace(rollback, to=outcome.live or rollback.to)

    def undeploy(self) -> Version | None:
        """Stop serving, keep every version, and return the one that was live."""
        live = self.live()
        self.server.stop()
        return live

    def plan_pruning(self, keep: int, among: Collection[str] | None = None) -> Pruning:
        """Return what may be deleted when the newest `keep` versions stay."""
        return choose_pruning(self.overview(), keep, self.registry.sharing(), among)

    def prune(self, keep: int, among: Collection[str]) -> Pruning:
        """Delete what `plan_pruning` gives now, as far as it is `among` these versions."""
        with self.registry.lock():
            pruning = self.plan_pruning(keep, among)
            self.registry.delete(pruning)
        for version in (one for one in pruning.versions if one.bundle in pruning.bundles):
            storage.remove(self.gate_record_of(version.digest))
        return pruning

    def predict(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the live version's reply to a request in the prediction server's JSON."""
        if (reply := self.server.predict(body)) is None:
            raise self._nothing_live()
        return reply

    def logged_requests(self, *, since: datetime | None = None, latest: int = 0) -> Iterator[Any]:
        """Yield the logged requests as Arrow's RecordBatches, with the columns that docs/formats.md gives.

        They are those from `since` on, and of those only the `latest` so many, if that is given. A batch holds whole
        requests of one version: refused ones, and answered ones of one signature. The order is not that of time.
        """
        return self.server.read_log(since, latest)

    def _roll_out(self, goal: Goal, serving: DeploymentParameters) -> Outcome:
        live, version, refusal, took_part = self.server.roll_out(goal, serving)
        if refusal:
            return Outcome("rejected", live, refusal)
        if version and version.pending and goal.needs_approval and not (live and live.id == version.id):
            return Outcome("pending", live, candidate=version)
        return Outcome("released", version) if version and took_part else Outcome("unchanged", live)

    def _nothing_live(self) -> OpshipError:
        return OpshipError(
            f"Nothing is live on {self}.",
            fix="Release a model with `opship run`, or bring a version back with `opship rollback --to VERSION`.",
        )


def _with_live_keys(version: Version, live: Version | None) -> Version:
    """Return a version that also takes the live one's `request_keys`, since clients go on sending them."""
    if not (live and (missing := {*live.request_keys} - {*version.request_keys})):
        return version
    missing -= input_names(read_manifest(version))
    return replace(version, request_keys=tuple(sorted({*version.request_keys, *missing})))


def check_endpoint_name(name: str) -> str:
    """Refuse a name that Vertex AI would, on every target, so that a project moves between them as it is."""
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise UsageError(
            f"{name!r} cannot name an endpoint.",
            fix="Use up to 63 lowercase letters, digits and hyphens, with a letter first and no hyphen last.",
        )
    return name
