"""Stores a released bundle in a bucket, and reads its small parts without downloading the model."""

import hashlib
from pathlib import Path

import opship.serving
from opship.core import storage
from opship.core.errors import OpshipError
from opship.core.formats.bundle import Bundle, BundleManifest
from opship.core.storage.files import write_atomically
from opship.release.goals import Goal
from opship.release.versions import Overview, Version


def upload_bundle(goal: Goal, overview: Overview) -> None:
    """Store a release's bundle in its version's folder. Only what the cloud does not hold already is sent."""
    if bundle := goal.bundle:
        names, reuse = [*bundle.manifest.files, BundleManifest.FILE], [goal.origin, *overview.latest_bundles]
        storage.publish(bundle.path, goal.version.bundle, last=BundleManifest.FILE, names=names, reuse=reuse)


def read_manifest(version: Version) -> BundleManifest:
    return BundleManifest.parse(read_file(version, BundleManifest.FILE, version.digest), version.bundle)


def input_names(manifest: BundleManifest) -> set[str]:
    """Return every name under which a request may send something to any of a bundle's signatures."""
    return {name for one in manifest.signatures.values() for name in opship.serving.input_names(one, manifest.training)}


def fetch_recordings(version: Version, into: Path) -> Bundle:
    """Fetch a bundle's recorded calls alone: enough to question a server, not to start one."""
    manifest = read_manifest(version)
    for signature in manifest.signatures.values():
        if recording := signature.recording:
            write_atomically(into / recording.file, read_file(version, recording.file, manifest.files[recording.file]))
    return Bundle(into, manifest, version.digest)


def read_file(version: Version, name: str, digest: str) -> bytes:
    location = storage.join(version.bundle, name)
    content = storage.read_bytes(location) if storage.exists(location) else None
    if content is None or hashlib.sha256(content).hexdigest() != digest:
        raise OpshipError(
            f"The bundle of version {version.id} is damaged: {location} is {'changed' if content else 'missing'}.",
            fix="Restore it, or leave this version with `opship rollback` or `opship undeploy`.",
        )
    return content
