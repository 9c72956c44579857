"""The kserve target, and its server: an InferenceService that follows the registry."""

import logging
import os
from dataclasses import replace
from typing import Any

from opship.core.errors import OpshipError, UsageError, as_opship_error
from opship.core.formats.bundle import Bundle
from opship.core.parameters import USUAL_CANARY_PERCENT, DeploymentParameters
from opship.core.storage.temporary import temporary_folder
from opship.platforms.kubeflow import manifests
from opship.platforms.kubeflow.cluster import Cluster
from opship.platforms.kubeflow.manifests import Revision
from opship.platforms.kubeflow.registry import BucketRegistry
from opship.platforms.kubeflow.service import CanaryError, InferenceService
from opship.platforms.kubeflow.settings import Replicas, check_canary, check_deployment
from opship.release import Goal, Overview, RolloutResult, Server, Target, Version, fetch_recordings, upload_bundle

log = logging.getLogger(__name__)


class KServeTarget(Target):
    def __init__(self, namespace: str, endpoint: str, release_root: str) -> None:
        registry = BucketRegistry(release_root, endpoint, namespace)
        self._service = InferenceService(Cluster(namespace), registry, endpoint)
        super().__init__("kserve", endpoint, registry.root, registry, KServeServer(registry, self._service))

    def delete(self) -> None:
        """Remove the InferenceService, whatever the registry says of it. The files stay."""
        with self.registry.lock():
            self._service.delete()


class KServeServer(Server):
    """The registry says what is live. A change that is cut short is marked there, and the next one puts it right."""

    def __init__(self, registry: BucketRegistry, service: InferenceService) -> None:
        self._registry, self._service, self.log_folder = registry, service, registry.log_folder

    def roll_out(self, goal: Goal, serving: DeploymentParameters) -> RolloutResult:
        if not goal.version.serving_image:
            raise UsageError(
                "The kserve target needs a serving_image.", fix="Build and push one with `opship images build --push`."
            )
        check_deployment(serving)
        check_canary(serving, manifests.mode_of(self._service.find()))
        registry, same = self._registry, (goal.version.digest, goal.version.serving_image)
        with registry.lock():
            self._refuse_another_cluster()
            self._service.delete_trials()
            before = registry.overview()
            version = next((one for one in before.versions if (one.digest, one.serving_image) == same), None)
            if refusal := goal.refusal(version, before.live):
                self._restore()
                return RolloutResult(before.live, version, refusal)
            if not version:
                if not goal.bundle and goal.purpose != "refresh":
                    raise OpshipError(f"Version {goal.version.id} has just been pruned.")
                # Listed before its bundle is copied, so that `prune` neither deletes that nor overlooks it.
                registry.put(version := replace(goal.version, id=registry.next_id(), release=0))
            upload_bundle(goal, before)  # A release of the live bundle still mends its copy.
            revision = self._revision(version, self._replicas_for(goal, version, serving))
            if version == before.live and self._is_serving(revision):
                return RolloutResult(version, version)
            with temporary_folder() as scratch:
                self._reach(goal, version, revision, goal.bundle or fetch_recordings(version, scratch), serving)
            after = registry.overview()
        return RolloutResult(after.live, after.find(version.id), took_part=after.live_id == version.id)

    def stop(self) -> None:
        if self._registry.read().versions:  # The lock would create a registry.
            with self._registry.lock():
                self._refuse_another_cluster()
                self._registry.note(unfinished="an undeploy")
                self._service.delete()
                self._registry.write(replace(self._registry.overview(), live=None))
                self._registry.note(unfinished="")

    def predict(self, body: dict[str, Any]) -> dict[str, Any] | None:
        revision = self._live_revision()
        return self._service.ask(revision, body) if revision else None

    def _reach(
        self, goal: Goal, version: Version, revision: Revision, bundle: Bundle, serving: DeploymentParameters
    ) -> None:
        registry, before = self._registry, self._registry.overview()
        try:
            check_canary(serving, self._service.try_out(revision, bundle))
            if goal.waits(before.live):
                self._restore()
                registry.finish(goal.reached(before, version), version.id, revision.replicas)
                return
            registry.note(unfinished=f"a rollout of version {version.id}")
            share = 100 if goal.is_rollback else serving.canary_percent or USUAL_CANARY_PERCENT
            address = self._service.switch(revision, bundle, share, serving.canary_minutes)
            registry.finish(
                goal.reached(before, version), version.id, revision.replicas, address=address, unfinished=""
            )
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            aftermath = self._undo(before, version, is_canary=isinstance(error, CanaryError))
            if not isinstance(error, Exception):
                log.warning("%s", aftermath)
                raise
            cause = as_opship_error(error)
            message = f"Version {version.id} did not go live. {cause.message}\n{aftermath}"
            raise OpshipError(message, fix=cause.fix) from error

    def _undo(self, before: Overview, version: Version, *, is_canary: bool) -> str:
        """Put the endpoint back as the registry has it, and return how it stands."""
        try:
            if is_canary and version != before.live:
                self._registry.put(
                    replace(version, withdrawn=True, failed_canary=True, pending=False, judged_against="")
                )
            self._restore()
            live = self._registry.overview().live
        except OpshipError as error:
            return f"The endpoint could not be put in order, which the next run will do. {error.message}"
        return f"Version {live.id} is live." if live else "No version is live."

    def _restore(self) -> None:
        """Bring the service back to the live version, if a change was left unfinished."""
        if not (unfinished := self._registry.read().unfinished):
            return
        log.warning("Putting the endpoint back in order after %s. If this is cut short, the next run will.", unfinished)
        if revision := self._live_revision():
            self._service.switch(revision)
        else:
            self._service.delete()
        self._registry.note(unfinished="")

    def _is_serving(self, revision: Revision) -> bool:
        found, unfinished = self._service.find(), self._registry.read().unfinished
        return manifests.runs(found, revision) and manifests.canary_share(found) is None and not unfinished

    def _refuse_another_cluster(self) -> None:
        """Refuse a cluster that lacks the live service, since kubectl's context is easily left at another.

        A step on Kubeflow has no such context, and makes the service again.
        """
        index, is_step = self._registry.read(), "KFP_POD_NAME" in os.environ
        if not self._service.find() and index.live and not (index.unfinished or is_step):
            raise OpshipError(
                f"Version {index.live} is live, and {self._service.cluster} lacks its InferenceService.",
                fix="Check kubectl's context. If the service was deleted, `opship submit` makes it again.",
            )

    def _replicas_for(self, goal: Goal, version: Version, serving: DeploymentParameters) -> Replicas:
        """Return the replicas that a version was offered with, or for a rollback the live ones, which fit the load."""
        index = self._registry.read()
        own, live = index.replicas_of(version.id), index.replicas_of(index.live or "")
        stored = {"approval": own, "rollback": live or own}
        return stored.get(goal.purpose) or Replicas.of(serving)

    def _live_revision(self) -> Revision | None:
        live = self._registry.overview().live
        replicas = self._registry.read().replicas_of(live.id) if live else None
        return self._revision(live, replicas) if live and replicas else None

    def _revision(self, version: Version, replicas: Replicas) -> Revision:
        image = version.serving_image
        return Revision(
            self._service.name, version.bundle, version.digest, image, replicas, version.id, self.log_folder
        )
