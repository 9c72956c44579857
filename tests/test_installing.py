"""opship as users get it: from a wheel or from git, in an environment that cannot see this checkout."""

import json
import sys
import zipfile

import pytest

from tests.environments import make_environment, outside_the_guard
from tests.support import ROOT, run

pytestmark = pytest.mark.slow
PACKAGES = ("core", "cli", "components", "images", "kernels", "pipelines")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    run(["git", "clone", "--quiet", ROOT, folder])
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    outside_the_guard(sys.executable, "-m", "build", "--outdir", folder, checkout)  # The sdist, and a wheel from that.
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("from wheel"), wheel, "pytest", "pip")


def released(programs, folder):
    result = json.loads(run([programs / "opship", "run", "--json"], cwd=folder).stdout)
    assert result["status"] == "released"
    return result


def test_the_wheel_has_every_file_of_the_package_under_one_name(checkout, wheel):
    tracked = run(["git", "ls-files", *PACKAGES], cwd=checkout).stdout.splitlines()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {f"opship/{name.removeprefix('core/')}" for name in tracked}


def test_the_sample_runs_beside_folders_named_like_ours(programs, tmp_path):
    for name in ("components", "kernels", "pipelines"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise RuntimeError('This is the user\\'s own package.')")
    assert released(programs, tmp_path)["metrics"]["accuracy"] >= 0.95


def test_a_new_project_passes_its_test_and_is_released_with_no_edits(programs, tmp_path):
    run([programs / "opship", "init", tmp_path])
    assert "2 passed" in run([programs / "pytest"], cwd=tmp_path).stdout
    released(programs, tmp_path)
    reply = run([programs / "opship", "predict", "[[5.1, 3.5, 1.4, 0.2]]"], cwd=tmp_path).stdout
    assert json.loads(reply)["predictions"][0]["label"] == "setosa"


def test_pip_installs_the_same_files_from_git(checkout, wheel, programs, tmp_path):
    outside_the_guard(
        programs / "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path,
        f"git+{checkout.as_uri()}",
    )
    installed = {
        path.relative_to(tmp_path).as_posix(): path for path in (tmp_path / "opship").rglob("*") if path.is_file()
    }
    with zipfile.ZipFile(wheel) as packed:
        expected = {name: packed.read(name) for name in packed.namelist() if name.startswith("opship/")}
    assert {name: path.read_bytes() for name, path in installed.items()} == expected
