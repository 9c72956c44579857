"""Show that a bundle serves: start the real server on a copy of it, and check the recorded answers over HTTP."""

import logging
import time
from dataclasses import dataclass

from opship.core import progress
from opship.core.errors import OpshipError
from opship.core.formats.bundle import Bundle, BundleManifest, Signature
from opship.core.storage.files import copy_files
from opship.core.storage.temporary import temporary_folder
from opship.serving import replay, running_server

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidationReport:
    """What serving a bundle once has shown."""

    digest: str
    signatures: dict[str, str]
    """What was checked of each: "values", "dtypes and shapes", or "nothing"."""
    seconds_to_healthy: float
    unproven: str | None


def validate_bundle(bundle: Bundle) -> ValidationReport:
    """Serve a copy of the bundle, and raise unless it gives its recorded answers over HTTP."""
    with (
        temporary_folder() as scratch,
        progress.task("Checking the recorded answers on the prediction server"),
    ):
        # Only what the manifest lists, in a new place and with an empty cache, as in a container.
        # Links will do, since nothing writes to this copy or keeps it.
        copy = (scratch / "bundle").resolve()
        copy_files(bundle.path, [*bundle.manifest.files, BundleManifest.FILE], copy, reuse=[bundle.path])
        environment = {"OPSHIP_CACHE_DIR": str(scratch / "cache")}
        started = time.monotonic()
        try:
            with running_server(copy, digest=bundle.digest, environment=environment) as server:
                seconds = time.monotonic() - started
                mismatch = replay(bundle, server.predict, disposable=True)
        except OpshipError as error:
            raise OpshipError(error.message.replace(str(copy), str(bundle.path)), fix=error.fix) from error
    if mismatch:
        raise OpshipError(
            f"The bundle at {bundle.path} does not reproduce its recorded answers over HTTP: {mismatch}.",
            fix="It did once while loading, so look for a kernel whose answer depends on earlier calls.",
        )
    checked = {name: _what_is_checked(signature) for name, signature in bundle.manifest.signatures.items()}
    for name in (name for name, what in checked.items() if what == "nothing"):
        log.warning("Signature %r has no recorded answers, so it was loaded but not called.", name)
    return ValidationReport(bundle.digest, checked, round(seconds, 2), bundle.manifest.unproven)


def _what_is_checked(signature: Signature) -> str:
    if signature.recording is None:
        return "nothing"
    return "values" if signature.recording.tolerances else "dtypes and shapes"
