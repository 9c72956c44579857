"""The checkout's commands on a release's project: they read the same values, and print at least the same keys."""

import pytest

from tests.promises.comparison import document_breaks
from tests.promises.releases import CURRENT
from tests.promises.upgrade.project import ONE_WORKER, released_part

pytestmark = pytest.mark.slow


@pytest.fixture
def both(release, project, tmp_path):
    """Runs a command with the release and then the checkout, each on a new copy at the same path."""

    def run(command, **options):
        places = {"imported": project.imported, "trained": project.trained}
        words = [word.format(**places) for word in command.split()]
        released, current = (
            package.opship(*words, cwd=project.copy(tmp_path / "project"), env=ONE_WORKER, **options)
            for package in (release, CURRENT)
        )
        assert document_breaks(released, current) == []
        return released, current

    return run


@pytest.mark.parametrize(
    "command", ["status", "inspect library", "inspect {trained}", "inspect {imported}", "undeploy"]
)
def test_what_was_stored_is_read_whole(both, command):
    released, current = both(command)
    assert released_part(current, released) == released


@pytest.mark.parametrize(
    "command",
    [
        "init new",
        "build kernels --diff",
        "inspect frozen.pb",
        "bundle {imported} -o bundle",
        "compile -o pipeline.yaml",
        "clean --keep 0",
    ],
)
def test_the_keys_of_a_command_have_only_grown(both, command):
    released, _ = both(command)
    assert released


def test_an_error_has_its_keys_and_its_status(both):
    released, _ = both("rollback --to 9", status=2)
    assert released.keys() == {"error", "fix"}


def test_cpp_on_the_released_headers_builds_to_the_same_ops(project, folder):
    empty_cache = {"OPSHIP_CACHE_DIR": str(folder / "cache")}
    released = project.printed["build"]
    current = CURRENT.opship("build", "kernels", "-o", "new", cwd=folder, env=empty_cache)
    assert document_breaks(released, current) == []
    assert {"SignedLog", "PeakHandle", "ObservePeak"} <= {op["name"] for op in released["ops"]}
    assert released_part(current["ops"], released["ops"]) == released["ops"]


def test_a_graph_imports_to_the_same_signature(project, folder):
    released, current = project.printed["import"], CURRENT.opship("import", "frozen.pb", "-o", "new", cwd=folder)
    assert document_breaks(released, current) == []
    assert released_part(current["signatures"], released["signatures"]) == released["signatures"]


@pytest.mark.parametrize(
    ("command", "key"), [("verify {trained}", "signatures"), ("rebuild {trained} -o new", "reproduced")]
)
def test_a_bundle_still_gives_its_recorded_answers(both, command, key):
    released, current = both(command)
    assert "serving_default" in released[key]
    assert current[key] == released[key]


def test_the_registry_rolls_back_to_a_version_that_answers(both, tmp_path):
    released, current = both("rollback")
    assert released_part(current, released) == released
    assert (current["version"], current["withdrawn"]) == ("1", "2")
    here = {"cwd": tmp_path / "project", "env": ONE_WORKER}
    assert [one["state"] for one in CURRENT.opship("status", **here)["versions"]] == ["live", "withdrawn"]
    # The frozen graph is y = x1 + 2 * x2 + 0.1.
    assert CURRENT.opship("predict", "[[1, 2]]", **here)["predictions"] == [[pytest.approx(5.1)]]
