"""The one interface to both places where a model can be live."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opship import storage
from opship.bundle import Bundle
from opship.components.deploy_model.settings import Serving, check_endpoint_name
from opship.components.deploy_model.versions import ANY_VERSION, Outcome, Overview, Rollback, Version
from opship.errors import OpshipError, UsageError, did_you_mean

TARGETS = ("local", "vertex")


@dataclass(frozen=True)
class Candidate:
    """A model that asks to go live."""

    bundle: Bundle
    metrics: dict[str, float] = field(default_factory=dict)
    judged_against: str = ANY_VERSION
    """The id of the version that was live when it was judged; empty when none was."""


class Target(ABC):
    """An endpoint with its versions. Every change is safe to kill, to repeat, and to make twice at once."""

    kind: str
    endpoint: str

    def __str__(self) -> str:
        return f"the {self.kind} endpoint {self.endpoint!r}"

    @abstractmethod
    def overview(self) -> Overview: ...

    @abstractmethod
    def release(self, candidate: Candidate, serving: Serving) -> Outcome:
        """Copy the bundle to the release root, and make it live once the copy has answered correctly."""

    @abstractmethod
    def refresh(self, serving: Serving) -> Outcome:
        """Release the live bundle again if it is not served as `serving` says."""

    @abstractmethod
    def rollback(self, to: str = "") -> Rollback:
        """Make version `to`, or the one before the live one, live."""

    @abstractmethod
    def undeploy(self) -> Version | None:
        """Stop serving, keep every version, and return the one that was live."""

    @abstractmethod
    def predict(self, body: dict[str, Any]) -> dict[str, Any]:
        """The live version's reply to a request in the prediction server's JSON."""

    def sample(self, version: Version) -> dict[str, Any] | None:
        """A `request` and the server's `reply`, where the target kept them from the release."""
        return None

    def artifacts(self, version: Version) -> dict[str, tuple[str, str]]:
        """The URI and resource name of the `model` and of the `endpoint`, where the target has such things."""
        return {}

    def live(self) -> Version | None:
        return self.overview().live

    def require_live(self) -> Version:
        if live := self.live():
            return live
        raise self.nothing_live()

    def nothing_live(self) -> OpshipError:
        return OpshipError(
            f"Nothing is live on {self}.",
            fix="Release a model with `opship run`, or bring a version back with `opship rollback --to VERSION`.",
        )


def open_target(target: str, endpoint: str, release_root: str | Path, project: str = "", region: str = "") -> Target:
    """`release_root` is the local registry's folder, or for Vertex a gs:// folder for the released bundles."""
    if target not in TARGETS:
        raise UsageError(f"There is no target {target!r}.", fix=did_you_mean(target, TARGETS))
    check_endpoint_name(endpoint)
    root = str(release_root)
    if target == "local":
        if not root or storage.is_remote(root):
            raise UsageError(f"The local target's release_root should be a local folder and is {root!r}.")
        from opship.components.deploy_model.local import LocalTarget

        return LocalTarget(Path(root), endpoint)
    if not (project and region and storage.is_remote(root)):
        raise UsageError(
            "The vertex target needs a project, a region and a gs:// release_root, "
            f"and has {project!r}, {region!r} and {root!r}.",
            fix="Set project, region and bucket under [vertex] in opship.toml.",
        )
    from opship.components.deploy_model.vertex.clients import Vertex
    from opship.components.deploy_model.vertex.target import VertexTarget

    return VertexTarget(Vertex(project, region), endpoint, root)
