import pytest

from opship.errors import OpshipError
from opship.pipelines.new_project import write_project
from opship.pipelines.project import load_project


def test_a_new_project_has_valid_settings_that_point_at_its_files(tmp_path):
    files = write_project(tmp_path / "new")
    arguments = load_project(start=tmp_path / "new").arguments("train-and-deploy", remote=False)
    assert {"kernels/squash.cc", "kernels/gradients.py", "tests/test_squash.py"} < set(files)
    assert arguments["data"] == str(tmp_path / "new" / "data" / "iris.csv")
    assert (tmp_path / "new" / "data" / "iris.csv").read_text().splitlines()[1] == "5.1,3.5,1.4,0.2,setosa"


@pytest.mark.parametrize("name", ["model.py", "kernels"])
def test_nothing_is_written_when_anything_is_in_the_way(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(OpshipError, match=f"already has {name}"):
        write_project(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
