"""Drives an endpoint to a goal, one planned action at a time, and back again when that fails."""

import logging
import re
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from google.api_core import exceptions

from opship.components.deploy_model.recordings import safe_to_replay
from opship.components.deploy_model.released import fetch_recordings
from opship.components.deploy_model.vertex import plan
from opship.components.deploy_model.vertex.actions import Action, Change, Check, Done, Undeploy, Wait, Write
from opship.components.deploy_model.vertex.clients import (
    API_ERRORS,
    ATTEMPTS,
    TRANSIENT,
    OperationError,
    backoff,
    explained,
)
from opship.components.deploy_model.vertex.predictions import Canary
from opship.components.deploy_model.vertex.resources import OPERATION_SECONDS, Resources
from opship.components.deploy_model.vertex.state import Deployment, State
from opship.errors import OpshipError, as_opship_error
from opship.images.serving.client import replay

log = logging.getLogger(__name__)

ROLLOUT_SECONDS = 4 * 3600
_WAIT_SECONDS = 5
_TRIES_OF_A_REFUSED_REQUEST = 3


@dataclass(frozen=True)
class Result:
    state: State
    refusal: str
    took_part: bool
    """This process made the goal live, or finished the work of one that had."""


class Rollout:
    def __init__(self, resources: Resources, goal: plan.Goal) -> None:
        self._resources, self._goal, self._clock = resources, goal, resources.vertex.clock
        self._view = plan.View(holder=secrets.token_hex(6), now=0, fresh_id="")
        self._etag_seen = "", 0.0
        self._next_renewal = 0.0
        self._has_begun = self._took_part = False

    def run(self) -> Result:
        try:
            with explained(f"changing the endpoint {self._resources.name}"):
                return self._drive(self._goal)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            if not self._has_begun:
                raise
            aftermath = self._undo()
            if not isinstance(error, Exception):
                log.warning("%s", aftermath)
                raise
            cause = as_opship_error(error)
            raise OpshipError(f"{cause.message}\n{aftermath}", fix=cause.fix) from error

    def _undo(self) -> str:
        log.warning("The rollout has stopped. Putting the endpoint back in order.")
        try:
            # A deployment that lands after the tidying would be left to run idle.
            with suppress(OpshipError, *API_ERRORS):
                self._resources.finish_operation(self._keep_lease)
            with explained("undoing the rollout"):
                live = self._drive("undo").state.live
        except OpshipError as error:
            return f"The endpoint could not be put in order, which the next run will do. {error.message}"
        return f"Version {live.version.id} is live." if live else "No version is live."

    def _drive(self, goal: plan.Goal) -> Result:
        deadline = self._clock.now() + ROLLOUT_SECONDS
        previous: Action | None = None
        failures, last_progress = 0, self._clock.now()
        while self._clock.now() < deadline:
            state = self._look()
            action = plan.next_action(state, goal, self._view)
            if isinstance(action, Done):
                return Result(state, action.refusal, self._took_part)
            if isinstance(action, Wait):
                if action != previous:
                    log.info("Waiting for another rollout to finish, or for its lease to expire")
                self._clock.sleep(_WAIT_SECONDS)
            else:
                try:
                    self._perform(action, state, is_repeat=action == previous)
                except (OperationError, _NotShownError, *API_ERRORS) as error:
                    is_patient = _is_contention(error) and self._clock.now() - last_progress < OPERATION_SECONDS
                    failures += 0 if is_patient else 1
                    if failures >= _tries_for(error):
                        raise
                    log.debug("Looking again after: %s", error)
                    self._clock.sleep(_WAIT_SECONDS if is_patient else backoff(failures))
                    continue
            previous = action
            if not _is_renewal(action, state):
                failures, last_progress = 0, self._clock.now()
        raise OpshipError(
            f"The endpoint {self._resources.name} did not settle within {ROLLOUT_SECONDS // 3600} hours.",
            fix="`opship status` shows whether another rollout holds it.",
        )

    def _look(self) -> State:
        state, now = self._resources.read(), self._clock.now()
        if state.endpoint and state.endpoint.etag != self._etag_seen[0]:
            self._etag_seen = state.endpoint.etag, now
        self._view = replace(
            self._view,
            now=now,
            fresh_id=str(10**8 + secrets.randbelow(9 * 10**8)),
            quiet_seconds=now - self._etag_seen[1],
            reached=self._view.reached or self._is_goal_live(state),
        )
        return state

    def _is_goal_live(self, state: State) -> bool:
        return isinstance(self._goal, plan.Release) and self._goal.is_live_on(state.endpoint)

    def _perform(self, action: Change | Check, state: State, *, is_repeat: bool) -> None:
        self._has_begun = True
        if isinstance(action, Check):
            self._check(action.deployment, state)
            self._view = replace(self._view, passed=action.deployment.trial_id)
            return
        if is_repeat:
            raise _NotShownError(f"Vertex AI accepted a change and does not show it: {type(action).__name__}.")
        self._apply(action, state)
        after = replace(state, endpoint=action.endpoint) if isinstance(action, Write) else state
        if self._is_goal_live(after) and state.endpoint and state.endpoint.trial:
            is_ours = isinstance(self._goal, plan.Release) and state.endpoint.trial.key == self._goal.key
            self._took_part |= is_ours
            self._view = replace(self._view, reached=True)
        if isinstance(action, Write) and action.announcement:
            log.info("%s", action.announcement)

    def _apply(self, change: Change, state: State) -> None:
        view = self._view
        if isinstance(change, Undeploy):
            # Traffic must never go back to a model that may be on its way out.
            self._view = replace(view, passed="")
        self._next_renewal = self._clock.now() + plan.RENEW_SECONDS
        try:
            self._resources.apply(change, state, self._keep_lease)
        except (OperationError, exceptions.Forbidden):
            self._view = view
            raise

    def _check(self, deployment: Deployment, state: State) -> None:
        entry = state.by_id(deployment.version_id)
        assert entry and state.endpoint  # noqa: PT018
        log.info("Replaying the recorded answers through the endpoint")
        canary = Canary(self._resources.vertex, state.endpoint, deployment, self._keep_lease)
        with tempfile.TemporaryDirectory(prefix="opship-") as scratch:
            mismatch = replay(safe_to_replay(fetch_recordings(entry.version, Path(scratch))), canary.ask)
        if mismatch:
            raise OpshipError(
                f"Version {deployment.version_id} does not give its recorded answers on the endpoint: {mismatch}.",
                fix="Check that the serving image has the TensorFlow that the model was exported with.",
            )

    def _keep_lease(self) -> None:
        """Called all through a long action. A failure does no harm: the etag, not the lease, keeps writes safe."""
        if self._clock.now() < self._next_renewal:
            return
        self._next_renewal = self._clock.now() + plan.RENEW_SECONDS
        with suppress(*API_ERRORS):
            endpoint = self._resources.read_endpoint()
            if endpoint and endpoint.lease and endpoint.lease.holder == self._view.holder:
                renewal = Write(plan.renewed(endpoint, self._view.holder, self._clock.now()))
                self._resources.apply(renewal, State(endpoint))


class _NotShownError(OpshipError):
    """A read that lags behind a write. Sending an upload again would add a duplicate."""


def _is_renewal(action: Action, state: State) -> bool:
    return isinstance(action, Write) and state.endpoint == replace(
        action.endpoint, lease=state.endpoint.lease if state.endpoint else None
    )


def _is_contention(error: Exception) -> bool:
    """Another request got there first, perhaps our own. Which status says so is not documented."""
    if isinstance(error, OperationError):
        return error.status in ("ALREADY_EXISTS", "ABORTED")
    if isinstance(error, exceptions.BadRequest):
        return bool(re.search("other operation|in progress|already exists|etag", str(error), re.IGNORECASE))
    return isinstance(error, exceptions.Conflict | exceptions.PreconditionFailed)


def _tries_for(error: Exception) -> int:
    if isinstance(error, (_NotShownError, *TRANSIENT)):
        return ATTEMPTS
    is_gone = isinstance(error, OperationError) and error.status == "NOT_FOUND"
    # These may be a lost race in words that we do not know, which a new look will show.
    if is_gone or isinstance(error, exceptions.BadRequest | exceptions.NotFound):
        return _TRIES_OF_A_REFUSED_REQUEST
    return 1
