"""The local target: a folder of bundles with an index of versions, and a server that runs only while it is asked.

docs/reference/releases.md gives the folder's format.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import opship.serving
from opship.core import progress
from opship.core.errors import OpshipError
from opship.core.formats.bundle import Bundle, BundleManifest, open_bundle
from opship.core.formats.request_log import LogSettings
from opship.core.parameters import DeploymentParameters
from opship.core.processes.machine import visible_gpus
from opship.core.storage.files import copy_files, is_large, write_atomically
from opship.release.goals import Goal
from opship.release.index import Index, IndexRegistry
from opship.release.interfaces import RolloutResult, Server
from opship.release.pruning import Pruning
from opship.release.target import Target
from opship.release.versions import Overview, Version

log = logging.getLogger(__name__)
LOCK_SECONDS = 1800
StartServer = Callable[[str, str, dict[str, str]], AbstractContextManager[Any]]
_USED = ("allow_unproven", "approval", "request_logging", "request_keys", "request_log_days")
_NOT_THE_USERS = ("git_commit", "storage_secret", "storage_endpoint")


class LocalIndex(Index):
    request_log: LogSettings = LogSettings()
    """As the last run had it."""


class LocalRegistry(IndexRegistry):
    """The registry in a local folder."""

    def __init__(self, root: Path, endpoint: str) -> None:
        self._root = root.absolute()
        self._folder = self._root / "endpoints" / endpoint
        super().__init__(str(self._root))

    def read(self) -> LocalIndex:
        return LocalIndex.read(self._folder) if Index.is_in(self._folder) else LocalIndex()

    def read_others(self) -> dict[str, Index]:
        return {f.name: Index.read(f) for f in self._folder.parent.glob("*/") if f != self._folder and Index.is_in(f)}

    def write(self, overview: Overview) -> None:
        self.read().holding(overview).write(self._folder)
        _flush(self._folder)

    def keep_log_settings(self, settings: LogSettings) -> None:
        if (index := self.read()).versions and index.request_log != settings:  # The lock would create a registry.
            with self.lock():
                self.read().model_copy(update={"request_log": settings}).write(self._folder)

    def delete(self, pruning: Pruning) -> None:
        super().delete(pruning)
        for bundle in map(Path, pruning.bundles):
            self._sample_path(bundle.name).unlink(missing_ok=True)

    def endpoint_names(self) -> list[str]:
        return sorted(folder.name for folder in self._folder.parent.glob("*/"))

    def sample(self, version: Version) -> dict[str, Any] | None:
        path = self._sample_path(version.digest)
        return dict(json.loads(path.read_bytes())) if path.is_file() else None

    def keep_sample(self, digest: str, request: dict[str, Any], reply: dict[str, Any]) -> None:
        write_atomically(self._sample_path(digest), json.dumps({"request": request, "reply": reply}))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the one lock of all endpoints, which share the bundles. The system drops it when its holder dies."""
        self._root.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._root / "lock").acquire(timeout=LOCK_SECONDS)
        except Timeout as error:
            raise OpshipError(
                f"Another release has held {self._root} for over {LOCK_SECONDS // 60} minutes.",
                fix="Let it finish, or end its process.",
            ) from error
        with held:
            yield

    @contextmanager
    def admit(self, bundle: Bundle) -> Iterator[Bundle]:
        """Yield the registry's whole copy of `bundle`, and take a new copy out again when the block rejects it."""
        destination = Path(self.bundle_of(bundle.digest))
        is_new = not destination.exists()
        try:
            copy = open_bundle(destination, digest=bundle.digest)
        except OpshipError:
            copy = self._copy(bundle, destination)
        try:
            yield copy
        except OpshipError:
            if is_new:
                shutil.rmtree(destination)
            raise

    def _sample_path(self, digest: str) -> Path:
        return self._root / "samples" / f"{digest}.json"

    def _copy(self, bundle: Bundle, destination: Path) -> Bundle:
        # Under the lock one fixed name will do, and the next copy clears what a killed one left.
        draft = self._root / "incoming"
        shutil.rmtree(draft, ignore_errors=True)
        # Links go only to the registry's own files: `bundle` may be a folder that its user goes on to edit.
        names, earlier = [*bundle.manifest.files, BundleManifest.FILE], self.overview().latest_bundles
        copy_files(bundle.path, names, draft, reuse=[Path(folder) for folder in earlier])
        for file in (draft / name for name in names):
            if is_large(file) and (mode := file.stat().st_mode) & 0o222:  # Other versions and runs will share it.
                file.chmod(mode & ~0o222)
            _flush(file)
        open_bundle(draft, digest=bundle.digest)
        shutil.rmtree(destination, ignore_errors=True)
        destination.parent.mkdir(exist_ok=True)
        draft.rename(destination)
        _flush(destination.parent)
        return Bundle(destination, bundle.manifest, bundle.digest)


def _flush(path: Path) -> None:
    """Sync a file or folder to disk, since a pointer that survives a power cut must not outlive what it points to."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _start_real_server(location: str, digest: str, environment: dict[str, str]) -> AbstractContextManager[Any]:
    return opship.serving.running_server(location, digest=digest, environment=environment)


def unused_settings(serving: DeploymentParameters) -> list[str]:
    """Return those of the settings of a release that are set, and mean nothing to the local target."""
    usual = DeploymentParameters()
    names = (name for name in DeploymentParameters.model_fields if name not in (*_USED, *_NOT_THE_USERS))
    return [name for name in names if getattr(serving, name) != getattr(usual, name)]


class LocalTarget(Target):
    server: "LocalServer"

    def __init__(self, root: Path, endpoint: str, start_server: StartServer = _start_real_server) -> None:
        registry = LocalRegistry(root, endpoint)
        super().__init__("local", endpoint, str(root.absolute()), registry, LocalServer(registry, start_server))
        self.server.log_folder = str(root.absolute() / "logs" / endpoint)


class LocalServer(Server):
    is_temporary = True

    def __init__(self, registry: LocalRegistry, start_server: StartServer) -> None:
        self._registry, self._start_server = registry, start_server
        self.own_settings = DeploymentParameters()
        """The project's, which hold from now until a run changes the endpoint's."""
        self._stored: LogSettings | None = None

    def log_settings(self) -> LogSettings:
        """Return what a server of this endpoint is to log now."""
        stored = self._registry.read().request_log
        if self._stored not in (None, stored):
            self.own_settings = DeploymentParameters()
        self._stored = stored
        return stored.updated(self.own_settings)

    def tend_log(self, serving: DeploymentParameters) -> None:
        self._registry.keep_log_settings(LogSettings.of(serving))
        super().tend_log(serving)

    def roll_out(self, goal: Goal, serving: DeploymentParameters) -> RolloutResult:
        registry, digest = self._registry, goal.version.digest
        with registry.lock():
            before = registry.overview()
            known = next((version for version in before.versions if version.digest == digest), None)
            if refusal := goal.refusal(known, before.live):
                return RolloutResult(before.live, known, refusal)
            # A release of the live bundle still mends its copy.
            with registry.admit(goal.bundle) if goal.bundle else nullcontext() as copy:
                if known and known == before.live:
                    return RolloutResult(known, known)
                self._prove(copy or open_bundle(Path(goal.version.bundle), digest=digest))
            version = known or replace(goal.version, id=registry.next_id())
            registry.write(goal.reached(before, version))
            after = registry.overview()
        return RolloutResult(after.live, after.find(version.id), took_part=after.live_id == version.id)

    def stop(self) -> None:
        if self._registry.overview().live:  # The lock would create a registry.
            with self._registry.lock():
                self._registry.write(replace(self._registry.overview(), live=None))

    def predict(self, body: dict[str, Any]) -> dict[str, Any] | None:
        if not (live := self._registry.overview().live):
            return None
        variables = self.log_settings().variables(self.log_folder) | {"OPSHIP_MODEL_VERSION": live.id}
        with (
            progress.task(f"Starting a temporary server for version {live.id}"),
            self._start_server(live.bundle, live.digest, variables) as server,
        ):
            reply: dict[str, Any] = server.predict(body)
        return reply

    def has_gpu(self, serving: DeploymentParameters) -> bool:
        return bool(visible_gpus())

    def _prove(self, bundle: Bundle) -> None:
        from opship.release.request_bodies import example_request

        log.info("Checking the released copy with the prediction server")
        with self._start_server(str(bundle.path), bundle.digest, {}) as server:
            if mismatch := opship.serving.replay(bundle, server.predict, disposable=True):
                raise OpshipError(
                    f"The bundle at {bundle.path} does not give its recorded answers: {mismatch}.",
                    fix="The live version is unchanged. Export the model again.",
                )
            if request := example_request(bundle):
                self._registry.keep_sample(bundle.digest, request, server.predict(request))
