import pytest

from tests.release.toys import fake_cloud, local_target, toy_bundle, vertex_target


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """By the factor that each multiplies with."""
    return {factor: toy_bundle(tmp_path_factory.mktemp("bundle"), factor) for factor in (1, 2, 3, 4)}


@pytest.fixture
def fake():
    with fake_cloud() as fake:
        yield fake


@pytest.fixture(params=["local", "vertex"])
def target(request, tmp_path):
    if request.param == "local":
        return local_target(tmp_path / "releases")
    return vertex_target(request.getfixturevalue("fake"))
