"""The things that a rollout can do next."""

from dataclasses import dataclass

from opship.components.deploy_model.settings import Machines, Serving
from opship.components.deploy_model.versions import Version
from opship.components.deploy_model.vertex.state import Deployment, Endpoint, Trial


@dataclass(frozen=True)
class CreateEndpoint:
    serving: Serving


@dataclass(frozen=True)
class Upload:
    version: Version
    serving: Serving


@dataclass(frozen=True)
class Deploy:
    """With no traffic: a deployment has no etag, so it could undo a rival's split unseen."""

    version_id: str
    machines: Machines
    trial: Trial


@dataclass(frozen=True)
class Write:
    """Set the traffic, the lease and the trial together, unless the endpoint has changed since it was read."""

    endpoint: Endpoint
    announcement: str = ""


@dataclass(frozen=True)
class Check:
    """Replay the recorded answers through the endpoint, and judge this deployment's replies."""

    deployment: Deployment


@dataclass(frozen=True)
class Alias:
    version_id: str
    aliases: tuple[str, ...]
    """One with a leading hyphen is removed."""


@dataclass(frozen=True)
class Undeploy:
    deployment: Deployment


@dataclass(frozen=True)
class DeleteVersion:
    version_id: str


@dataclass(frozen=True)
class Wait:
    """Another rollout holds the lease."""


@dataclass(frozen=True)
class Done:
    refusal: str = ""


Change = CreateEndpoint | Upload | Deploy | Write | Alias | Undeploy | DeleteVersion
Action = Change | Check | Wait | Done
