"""Versions of an endpoint, the rules for making one live, and the local registry.

A run begins with `resolve_live` on a `Target` and ends with `deploy`. The command line asks the target for its
versions, for a rollback or for a prediction. A platform adds a target by providing a `Registry` and a `Server`.
"""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.release.bundles import (
        fetch_recordings as fetch_recordings,
        read_file as read_file,
        read_manifest as read_manifest,
        upload_bundle as upload_bundle,
    )
    from opship.release.client import ask_server as ask_server, read_reply as read_reply
    from opship.release.deployment import DeployReport as DeployReport, deploy as deploy, parse_metrics as parse_metrics
    from opship.release.goals import UNJUDGED as UNJUDGED, Goal as Goal
    from opship.release.index import Index as Index, IndexRegistry as IndexRegistry, VersionEntry as VersionEntry
    from opship.release.interfaces import Registry as Registry, RolloutResult as RolloutResult, Server as Server
    from opship.release.live import (
        LiveVersion as LiveVersion,
        RunInputs as RunInputs,
        resolve_live as resolve_live,
    )
    from opship.release.local import LocalTarget as LocalTarget, unused_settings as unused_settings
    from opship.release.pruning import Pruning as Pruning, Sharing as Sharing
    from opship.release.request_bodies import (
        as_request as as_request,
        parse_request as parse_request,
        recorded_request as recorded_request,
    )
    from opship.release.request_log import (
        logged_bodies as logged_bodies,
        logged_tensors as logged_tensors,
        read_log_file as read_log_file,
    )
    from opship.release.target import Target as Target, check_endpoint_name as check_endpoint_name
    from opship.release.versions import (
        Overview as Overview,
        Version as Version,
        from_record as from_record,
        next_release as next_release,
        to_record as to_record,
        version_record as version_record,
    )
else:
    __getattr__ = lazy_imports(__name__)
