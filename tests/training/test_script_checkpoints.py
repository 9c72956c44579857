import os
import time

import pytest

from opship.training import script_checkpoints
from opship.training.script_checkpoints import checkpoint_folder
from tests.fakes.storage import FakeStorage


def test_a_retry_finds_the_checkpoints_of_an_attempt_on_another_machine(tmp_path, monkeypatch):
    def attempt(name):
        return checkpoint_folder("gs://bucket/checkpoints/key", tmp_path / name, 600, is_chief=True)

    def failing_attempt():
        with attempt("first") as folder:
            (folder / "best").symlink_to(folder / "removed")
            (folder / "deep").mkdir()
            (folder / "deep" / "epoch").write_text("1")
            while not fake.contents("gs://bucket"):  # What a kill would leave.
                time.sleep(0.01)
            (folder / "deep" / "epoch").write_text("22")
            os.utime(folder / "deep" / "epoch", (0, 1000.5))
            (folder / "latest").symlink_to(folder / "deep")
            raise RuntimeError

    monkeypatch.setattr(script_checkpoints, "_SECONDS_BETWEEN_LOOKS", 0.05)
    with FakeStorage("bucket") as fake:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", fake.url)
        with pytest.raises(RuntimeError):
            failing_attempt()
        with attempt("second") as folder:
            assert [(folder / name / "epoch").read_text() for name in ("deep", "latest")] == ["22", "22"]
            assert (folder / "deep" / "epoch").stat().st_mtime == 1000.5
        assert not fake.contents("gs://bucket")
