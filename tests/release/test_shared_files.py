"""Versions share the large files that did not change, and each stays whole by itself."""

import shutil
from pathlib import Path

import pytest

from opship.core import storage
from opship.core.formats.bundle import open_bundle
from opship.release.deployment import deploy
from tests.release.toys import (
    PART_BYTES,
    SERVING,
    bundle_of_parts,
    factor_served,
    local_target,
    release,
    vertex_target,
)


def part_of(version, number):
    return Path(version.bundle, f"assets/part-{number}")


def test_a_rollback_works_after_the_version_that_its_files_came_from_is_pruned(target, tmp_path):
    for factor in (1, 2, 3):
        release(target, bundle_of_parts(tmp_path / str(factor), factor, 0, factor))
    assert [version.id for version in target.prune(0, ["1"]).versions] == ["1"]
    target.rollback()
    assert factor_served(target) == 2
    for version in target.overview().versions:
        open_bundle(storage.fetch(version.bundle, tmp_path / f"fetched-{version.id}"), digest=version.digest)


def test_the_local_registry_links_its_own_files_and_never_the_source(tmp_path):
    target = local_target(tmp_path / "releases")
    first, second = (release(target, bundle_of_parts(tmp_path / str(one), one, 0, one)).live for one in (1, 2))

    for file in tmp_path.glob("[12]/assets/*"):
        file.chmod(0o600)
        file.write_bytes(b"edited in place")

    assert part_of(second, 0).samefile(part_of(first, 0))
    assert [part_of(second, number).stat().st_mode & 0o222 for number in (0, 1)] == [0, 0]
    for version in (first, second):
        open_bundle(Path(version.bundle), digest=version.digest)


@pytest.mark.parametrize("mishap", ["damaged", "deleted"])
def test_a_release_takes_nothing_from_a_live_version_that_is_not_whole(target, tmp_path, mishap):
    live = release(target, bundle_of_parts(tmp_path / "1", 1, 0, 1)).live
    storage.remove(part := storage.join(live.bundle, "assets/part-0"))
    if mishap == "damaged":
        storage.write_bytes(part, bytes(PART_BYTES))
    live = release(target, bundle_of_parts(tmp_path / "2", 2, 0, 2)).live
    assert live.id == "2"
    open_bundle(storage.fetch(live.bundle, tmp_path / "fetched"), digest=live.digest)


def test_a_release_to_vertex_uploads_only_what_the_cloud_lacks(fake, tmp_path):
    target, cloud = vertex_target(fake), fake.storage
    release(target, bundle_of_parts(tmp_path / "1", 1, 0, 1, 2, 3))
    assert cloud.received // PART_BYTES == 4
    release(target, bundle_of_parts(tmp_path / "2", 2, 0, 1, 2, 4))
    assert cloud.received // PART_BYTES == 5

    artifact = bundle_of_parts(tmp_path / "3", 3, 5, 6, 7, 8)
    cloud.put_folder("gs://a-bucket/run/bundle", artifact.path)
    shutil.rmtree(artifact.path)
    deploy(target, SERVING, tmp_path, bundle="gs://a-bucket/run/bundle", bundle_digest=artifact.digest)
    assert (cloud.received // PART_BYTES, factor_served(target)) == (5, 3)
