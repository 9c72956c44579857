"""A server reads and downloads each large file once, and still refuses every damaged bundle."""

import os
import shutil

import psutil
import pytest

from opship.core.errors import OpshipError
from opship.core.formats.bundle import open_bundle
from opship.serving.local_model import fetch_source
from tests.fakes.storage import FakeStorage
from tests.release.toys import PART_BYTES, bundle_of_parts, local_target, release

PART = "assets/part-0"


def parts_read(function):
    before = psutil.Process().io_counters().read_chars
    function()
    return (psutil.Process().io_counters().read_chars - before) // PART_BYTES


def overwrite(file, *, keeping_time=False):
    before = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"damage")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + (not keeping_time)))


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """Two versions that differ in one of four parts."""
    with FakeStorage("bucket") as fake:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", fake.url)
        for number in (1, 2):
            fake.put_folder(f"gs://bucket/{number}", bundle_of_parts(tmp_path / str(number), 1, 5, 6, 7, number).path)
        yield fake


def test_a_swap_and_a_new_worker_read_only_what_was_not_checked(tmp_path):
    target = local_target(tmp_path / "releases")
    old = release(target, bundle_of_parts(tmp_path / "1", 1, 5, 6, 7, 1)).live
    first = fetch_source(old.bundle, old.digest, tmp_path)
    new = release(target, bundle_of_parts(tmp_path / "2", 2, 5, 6, 7, 2)).live

    assert parts_read(lambda: open_bundle(first.path)) == 4
    assert parts_read(lambda: open_bundle(first.path, stamps=first.stamps)) == 0
    assert parts_read(lambda: fetch_source(new.bundle, new.digest, tmp_path, [first])) == 1
    second = fetch_source(new.bundle, new.digest, tmp_path, [first])
    shutil.rmtree(old.bundle)
    assert parts_read(lambda: open_bundle(second.path, stamps=second.stamps)) == 0


@pytest.mark.parametrize("mishap", ["written", "written and linked", "backdated", "replaced", "swapped", "deleted"])
def test_a_file_that_is_damaged_after_its_check_is_refused(tmp_path, mishap):
    bundle_of_parts(folder := tmp_path / "bundle", 1, 1, 2)
    stamps, part = fetch_source(str(folder), "", tmp_path).stamps, folder / PART
    if mishap == "replaced":
        overwrite(shutil.copy2(part, tmp_path / "copy"), keeping_time=True)
        (tmp_path / "copy").replace(part)
    elif mishap in ("swapped", "deleted"):
        part.unlink()
        if mishap == "swapped":
            part.hardlink_to(folder / "assets/part-1")
    else:
        overwrite(part, keeping_time=mishap == "backdated")
        if mishap == "written and linked":
            (tmp_path / "link").hardlink_to(part)
    with pytest.raises(OpshipError, match=f"is damaged: {PART}"):
        open_bundle(folder, stamps=stamps)


def test_a_swap_downloads_only_what_changed(cloud, tmp_path):
    first, before = fetch_source("gs://bucket/1", "", tmp_path / "first"), cloud.sent
    second = fetch_source("gs://bucket/2", "", tmp_path / "second", [first])
    assert (cloud.sent - before) // PART_BYTES == 1
    shutil.rmtree(tmp_path / "first")
    open_bundle(second.path, digest=second.digest)


@pytest.mark.parametrize("mishap", [overwrite, os.unlink])
def test_a_held_file_that_is_damaged_or_gone_is_downloaded(cloud, tmp_path, mishap):
    first = fetch_source("gs://bucket/1", "", tmp_path / "first")
    mishap(first.path / PART)
    open_bundle(fetch_source("gs://bucket/2", "", tmp_path / "second", [first]).path)


def test_a_held_file_does_not_hide_damage_that_the_next_replica_would_meet(cloud, tmp_path):
    first = fetch_source("gs://bucket/1", "", tmp_path / "first")
    cloud.put(f"gs://bucket/2/{PART}", bytes(PART_BYTES))
    with pytest.raises(OpshipError, match=f"is damaged: {PART}"):
        fetch_source("gs://bucket/2", "", tmp_path / "second", [first])
