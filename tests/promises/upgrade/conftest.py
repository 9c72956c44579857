import json
import os
import shutil

import pytest
from filelock import FileLock

from tests.promises.upgrade.project import Project, make_project


@pytest.fixture(scope="session")
def project(release, tmp_path_factory):
    """Made once for all of xdist's workers. Tests change only copies."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"project-{release.project['version']}"
    printed = folder.with_name(f"{folder.name}.json")
    with FileLock(f"{folder}.lock"):
        if not printed.exists():
            shutil.rmtree(folder, ignore_errors=True)
            printed.write_text(json.dumps(make_project(release, folder)))
    return Project(folder, json.loads(printed.read_text()))


@pytest.fixture
def folder(project, tmp_path):
    return project.copy(tmp_path / "project")
