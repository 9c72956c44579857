"""What a large model's next version costs, when few of its files have changed, beside one that shares none.

python -m benchmarks.releases [--parts N] [--changed N]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import psutil

from benchmarks.report import print_machine, print_table
from opship.core.formats.bundle import Bundle, BundleManifest, Signature, open_bundle
from opship.core.parameters import DeploymentParameters
from opship.core.storage.files import link_or_copy
from opship.export.bundler import seal
from opship.release import LocalTarget
from opship.release.target import Candidate
from opship.serving.local_model import fetch_source

_PART_BYTES = 16 * 2**20


def bundle_of(folder: Path, parts: int, kept: list[Path]) -> Bundle:
    """Return a bundle of random files and no model, which links the `kept` ones as a warm start does."""
    (folder / "assets").mkdir(parents=True)
    for file in kept:
        link_or_copy(file, folder / "assets" / file.name)
    for number in range(len(kept), parts):
        (folder / "assets" / f"{folder.name}-{number}").write_bytes(os.urandom(2**20) * (_PART_BYTES >> 20))
    signatures = {"unused": Signature(inputs={}, outputs={})}
    return seal(folder, BundleManifest(opship_version="", tensorflow_version="", signatures=signatures, files={}))


def cost(call: Callable[[], object]) -> tuple[float, int, int]:
    """Return the seconds that a call takes, and the bytes that it reads and writes."""
    before, started = psutil.Process().io_counters(), time.perf_counter()
    call()
    seconds, after = time.perf_counter() - started, psutil.Process().io_counters()
    return seconds, after.read_chars - before.read_chars, after.write_chars - before.write_chars


def compare(parts: int, changed: int, scratch: Path) -> dict[str, list[tuple[float, int, int]]]:
    """Return each job's cost with nothing to share, and with the version before."""
    target = LocalTarget(scratch / "releases", "model", lambda *_: nullcontext(argparse.Namespace(predict=None)))

    def release(bundle: Bundle) -> tuple[float, int, int]:
        return cost(lambda: target.release(Candidate(bundle), DeploymentParameters()))

    releases = [release(bundle_of(scratch / "first", parts, []))]
    old = fetch_source(target.require_live().bundle, "", scratch)
    releases.append(release(bundle_of(scratch / "second", parts, sorted(old.path.glob("assets/*"))[changed:])))
    live = target.require_live().bundle
    new = fetch_source(live, "", scratch, [old])
    return {
        "A release into the local registry": releases,
        "A server's check at a swap": [cost(partial(fetch_source, live, "", scratch, one)) for one in ([], [old])],
        "A new worker's check": [cost(partial(open_bundle, new.path, stamps=one)) for one in ({}, new.stamps)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=128)
    parser.add_argument("--changed", type=int, default=4)
    given = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        costs = compare(given.parts, given.changed, Path(scratch))
    rows = []
    for job, ((seconds, *before), (shared, *after)) in costs.items():
        moved = [f"{first >> 20:,} > {second >> 20:,}" for first, second in zip(before, after, strict=True)]
        rows.append([job, f"{seconds:.3f} > {shared:.3f}", f"{seconds / shared:.1f}x", *moved])
    title = f"{given.parts} files of {_PART_BYTES >> 20} MiB: all new > {given.changed} new"
    print_table(title, ["Job", "Seconds", "Speed", "MiB read", "MiB written"], rows)


if __name__ == "__main__":
    main()
