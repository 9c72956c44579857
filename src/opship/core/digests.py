"""SHA-256 digests of files and values, and the form in which they travel between steps."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_FILES_AT_ONCE = 8


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def value_digest(value: object) -> str:
    """Return the SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return bytes_digest(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def folder_digests(folder: Path) -> dict[str, str]:
    """Return the digest of every file under `folder`, by relative POSIX path, in order."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return _digests_of(folder, [path.relative_to(folder).as_posix() for path in files])


def find_damage(folder: Path, digests: Mapping[str, str]) -> str | None:
    """Describe the first listed file that is missing or changed, or return None when all are whole."""
    found = _digests_of(folder, [name for name in digests if (folder / name).is_file()])
    for name, expected in digests.items():
        if name not in found:
            return f"{name} is missing"
        if found[name] != expected:
            return f"{name} should have SHA-256 {expected[:12]} and has {found[name][:12]}"
    return None


def _digests_of(folder: Path, names: list[str]) -> dict[str, str]:
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return dict(zip(names, pool.map(file_digest, [folder / name for name in names]), strict=True))


def pin(content: str, context: str) -> str:
    """Return a step's cache key: an input's digest, joined to all else that may make a cached result stale."""
    return f"{content}.{context[:16]}"


def content_of(pinned: str) -> str:
    """Return the input's digest from a `pin`. The other half is there for the cache key alone."""
    return pinned.partition(".")[0]
