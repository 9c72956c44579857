import pytest

from tests.promises.releases import COMMITS, lay_out


@pytest.fixture(scope="session", params=COMMITS)
def release(request, tmp_path_factory):
    return lay_out(COMMITS[request.param], tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def released_settings(release):
    return release.program("settings.py")
