"""The vertex target, and its server: the endpoint."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats.request_log import LogSettings
from opship.core.parameters import DeploymentParameters
from opship.platforms.vertex.clients import Vertex, explained
from opship.platforms.vertex.endpoints import predictions
from opship.platforms.vertex.endpoints.plan import Release, RolloutGoal, refusal_of
from opship.platforms.vertex.endpoints.registry import ModelRegistry, marker_of
from opship.platforms.vertex.endpoints.resources import OPERATION_SECONDS, VertexResources
from opship.platforms.vertex.endpoints.rollout import Rollout
from opship.platforms.vertex.endpoints.state import Endpoint, VertexState
from opship.platforms.vertex.settings import Machines, check_deployment, refuse_replica_sizes
from opship.release import Goal, RolloutResult, Server, Target, Version, read_reply, upload_bundle

log = logging.getLogger(__name__)


class VertexTarget(Target):
    def __init__(self, vertex: Vertex, endpoint: str, release_root: str) -> None:
        self._vertex, self._resources = vertex, VertexResources(vertex, endpoint)
        super().__init__(
            "vertex", endpoint, release_root, ModelRegistry(self._resources), VertexServer(self._resources)
        )

    def delete(self) -> None:
        """Remove the endpoint, and the model with every version. The bundles stay."""
        self.undeploy()
        for service, name in (("Endpoint", self._resources.endpoint_name), ("Model", self._resources.model_name)):
            self._vertex.delete(service, service.lower(), name, doing=f"deleting {name}", seconds=OPERATION_SECONDS)


class VertexServer(Server):
    def __init__(self, resources: VertexResources) -> None:
        self._resources, self._vertex, self._name = resources, resources.vertex, resources.name

    def roll_out(self, goal: Goal, serving: DeploymentParameters) -> RolloutResult:
        if goal.bundle and not serving.serving_image:
            raise UsageError(
                "The vertex target needs a serving_image.", fix="Build and push one with `opship images build --push`."
            )
        check_deployment(serving)
        refuse_replica_sizes(serving)
        machines, state = Machines.of(serving), self._resources.look()
        if goal.purpose in ("approval", "rollback"):
            machines = _machines_as_released(goal, state) or machines
        elif goal.bundle or state.live:
            self._check_settings(state.endpoint, serving)
        release = Release(**vars(goal), serving=serving, machines=machines)
        if (bundle := goal.bundle) and not refusal_of(state, release):
            predictions.check_size(bundle, state.endpoint, serving)
            storage.write_bytes(marker_of(goal.version.bundle, self._resources), b"")
            upload_bundle(goal, state.overview())
        return self._run(release)

    def stop(self) -> None:
        self._run("undeploy")

    def predict(self, body: dict[str, Any]) -> dict[str, Any] | None:
        with explained(f"querying the endpoint {self._name}"):
            endpoint = self._resources.read_endpoint()
            if not endpoint or not endpoint.live:
                return None
            if not endpoint.can_be_asked:
                raise OpshipError(f"The endpoint {self._name} has no DNS name yet.", fix="Try again in a minute.")
            return read_reply(predictions.send(self._vertex, endpoint, body), f"The endpoint {self._name}")

    def read_log(self, since: datetime | None, latest: int) -> Iterator[Any]:
        from opship.platforms.vertex.endpoints.request_log import read_table

        return read_table(self._name, self._resources.look(), since, latest)

    def tend_log(self, serving: DeploymentParameters) -> None:
        if serving.request_log_days:
            from opship.platforms.vertex.endpoints.request_log import expire_rows

            expire_rows(self._name, self._resources.look(), LogSettings.of(serving).days)

    def keys_of_version(self, serving: DeploymentParameters) -> tuple[str, ...]:
        return LogSettings.of(serving).keys

    def artifacts(self, version: Version) -> dict[str, tuple[str, str]]:
        # Google's components compare these with Vertex AI's replies, which name the project by its number.
        with explained(f"reading the endpoint {self._name}"):
            endpoint = self._resources.read_endpoint()
        parent = endpoint.name.rpartition("/endpoints/")[0] if endpoint else self._vertex.parent
        names = {
            "model": f"{parent}/models/{self._name}@{version.id}",
            "endpoint": f"{parent}/endpoints/{self._name}",
        }
        host = f"https://{self._vertex.region}-aiplatform.googleapis.com"
        return {kind: (f"{host}/v1/{name}", name) for kind, name in names.items()}

    def _run(self, goal: RolloutGoal) -> RolloutResult:
        # Its own `VertexResources`, which remembers the operation that it started last.
        return Rollout(VertexResources(self._vertex, self._name), goal).run()

    def _check_settings(self, endpoint: Endpoint | None, serving: DeploymentParameters) -> None:
        if serving.serving_image and "@sha256:" not in serving.serving_image:
            log.warning(
                "%s is not pinned by digest, so moving its tag will not cause a release.", serving.serving_image
            )
        if not endpoint:
            return
        problem = ""
        if endpoint.is_private:
            problem = "is private, so a new version cannot be checked through it"
        elif serving.dedicated_endpoint and not endpoint.is_dedicated:
            problem = "is a shared one, and dedicated_endpoint is set"
        elif serving.encryption_key not in ("", endpoint.encryption_key):
            problem = f"should have the key {serving.encryption_key} and has {endpoint.encryption_key or 'none'}"
        if problem:
            raise OpshipError(
                f"The endpoint {self._name} {problem}.",
                fix="That is fixed when an endpoint is created. Release to one of another name.",
            )


def _machines_as_released(goal: Goal, state: VertexState) -> Machines | None:
    """Return the machines that a version was offered with, or for a rollback the live ones, which fit the traffic."""
    entry, live = state.by_id(goal.version.id), state.endpoint.live if state.endpoint else None
    if live and live.machines and (goal.is_rollback or live.version_id == goal.version.id):
        return live.machines
    return entry.machines if entry else None
