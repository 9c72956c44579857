import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from opship.core.digests import find_damage, folder_digests, value_digest
from opship.core.errors import OpshipError
from opship.core.storage.files import link_or_copy, staged_folder


def stage(destination, content, *, fail=False):
    with staged_folder(destination, marker="manifest") as draft:
        (draft / "manifest").write_text(content)
        if fail:
            raise KeyboardInterrupt


def test_a_staged_folder_replaces_an_earlier_result_whole(tmp_path):
    stage(tmp_path / "out", "first")
    (tmp_path / "out" / "stale").touch()
    stage(tmp_path / "out", "second")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["manifest", "out"]
    assert (tmp_path / "out" / "manifest").read_text() == "second"


def test_an_interrupted_write_leaves_the_earlier_result_and_no_draft(tmp_path):
    stage(tmp_path / "out", "first")
    with pytest.raises(KeyboardInterrupt):
        stage(tmp_path / "out", "second", fail=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out" / "manifest").read_text() == "first"


def test_a_folder_of_the_users_own_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(OpshipError, match="not an earlier result"):
        stage(tmp_path, "anything")
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_damage_names_the_file(tmp_path):
    (tmp_path / "a").write_text("one")
    digests = folder_digests(tmp_path)
    assert find_damage(tmp_path, digests) is None
    (tmp_path / "a").write_text("two")
    assert find_damage(tmp_path, digests).startswith("a should have SHA-256 7692c3ad3540 and has 3fc4ccfe7458")
    (tmp_path / "a").unlink()
    assert find_damage(tmp_path, digests) == "a is missing"


def test_a_value_digest_ignores_the_order_of_keys_but_not_of_items():
    assert value_digest({"a": 1, "b": [1, 2]}) == value_digest({"b": [1, 2], "a": 1})
    assert value_digest([1, 2]) != value_digest([2, 1])


def test_writers_of_one_folder_all_succeed_and_leave_one_whole_result(tmp_path, caplog):
    destination, ready = tmp_path / "out", threading.Barrier(8)

    def write(number):
        with staged_folder(destination, marker="manifest") as draft:
            for name in ("manifest", "weights"):
                (draft / name).write_text(str(number))
            ready.wait()

    for _ in range(20):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write, range(8)))
        assert (destination / "manifest").read_text() == (destination / "weights").read_text()
        assert list(tmp_path.iterdir()) == [destination]
    assert "This result replaces it" in caplog.text


def test_a_full_disk_names_what_was_being_written(tmp_path):
    with (
        pytest.raises(OpshipError, match=r"Cannot write .*out: No space left on device"),
        staged_folder(tmp_path / "out", marker="manifest"),
    ):
        Path("/dev/full").write_text("weights")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_is_linked_where_it_can_be_and_never_over_another(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    source, target = tmp_path / "part", tmp_path / "next/table/part"
    source.write_bytes(b"rows")
    (tmp_path / "other").write_bytes(b"other rows")

    link_or_copy(source, target)
    with pytest.raises(FileExistsError):
        link_or_copy(tmp_path / "other", target)
    with pytest.raises(FileNotFoundError):
        link_or_copy(tmp_path / "pruned", tmp_path / "empty")

    assert target.samefile(source) == has_links
    assert source.read_bytes() == target.read_bytes() == b"rows"
    assert not (tmp_path / "empty").exists()
