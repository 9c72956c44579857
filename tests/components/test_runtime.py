from kfp import dsl

from opship.components.journal import RUN_FOLDER_VARIABLE
from opship.components.runtime import is_stored_by_a_run


def test_a_folder_that_a_user_imports_or_links_to_is_not_a_runs(tmp_path, monkeypatch):
    monkeypatch.setenv(RUN_FOLDER_VARIABLE, str(tmp_path / "runs/today"))
    (cached := tmp_path / "runs/yesterday/train/model").mkdir(parents=True)
    (theirs := tmp_path / "theirs").mkdir()
    (linked := tmp_path / "runs/yesterday/model").symlink_to(theirs)
    uris = [cached, "minio://mlpipeline/model", theirs, linked]
    assert [is_stored_by_a_run(dsl.Model(uri=str(uri))) for uri in uris] == [True, True, False, False]
