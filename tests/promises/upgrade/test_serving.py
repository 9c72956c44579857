"""A release's live version, served by the release and by the checkout."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.promises.comparison import document_breaks
from tests.promises.releases import CURRENT
from tests.promises.upgrade.project import ONE_WORKER, ROWS, released_part

pytestmark = pytest.mark.slow

PREDICTIONS = {
    "rows": {"instances": ROWS},
    "named rows": {"instances": [{"features": row} for row in ROWS], "signature_name": "serving_default"},
    "columns": {"inputs": ROWS},
    "wrong shape": {"instances": [[1, 2, 3]]},
}


@contextmanager
def serving(package, folder):
    """Yields the document of `opship serve --json`, which comes when the server is ready."""
    command = [sys.executable, "-P", *package.command("serve", "--port", "0", "--json")]
    environment = os.environ | package.environment | ONE_WORKER
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = []
            for line in server.stdout:
                lines.append(line)
                if line[0] != " " and line.endswith("}\n"):
                    break
            yield json.loads("".join(lines))
        finally:
            server.terminate()


def ask_everything(package, folder, routes):
    with serving(package, folder) as document:
        replies = {
            (method, path, name): requests.request(method, document["url"] + path, json=body, timeout=60)
            for method, path in [*routes, ("GET", "/nothing"), ("GET", "/predict")]
            for name, body in (PREDICTIONS if method == "POST" else {"": None}).items()
        }
        metrics = text_string_to_metric_families(requests.get(f"{document['url']}/metrics", timeout=60).text)
    ours = [family for family in metrics if family.name.startswith("opship_")]
    return {
        "document": document,
        "statuses": {key: reply.status_code for key, reply in replies.items()},
        "bodies": {key: reply.json() for key, reply in replies.items() if key[0] != "HEAD" and key[1] != "/metrics"},
        "metrics": {(one.name, one.type, *sorted(sample.labels)) for one in ours for sample in one.samples},
    }


@pytest.fixture(scope="module")
def servers(release, released_settings, project, tmp_path_factory):
    folder = project.copy(tmp_path_factory.mktemp("served") / "project")
    return [ask_everything(package, folder, released_settings["routes"]) for package in (release, CURRENT)]


def scores(server):
    return np.array([row["scores"] for row in server["bodies"]["POST", "/predict", "rows"]["predictions"]])


def test_every_route_answers_with_the_same_status(servers):
    released, current = servers
    assert set(released["statuses"].values()) == {200, 400, 404, 405}
    assert current["statuses"] == released["statuses"]


def test_the_keys_of_the_replies_and_the_metrics_have_only_grown(servers):
    released, current = servers
    assert document_breaks(released["document"], current["document"]) == []
    for request, body in released["bodies"].items():
        assert document_breaks(body, current["bodies"][request]) == [], request
        if request[0] == "GET" and "error" not in body:
            assert released_part(current["bodies"][request], body) == body
    assert ("opship_errors", "counter", "code") in released["metrics"]
    assert current["metrics"] >= released["metrics"]


def test_the_live_version_gives_the_same_answers(servers):
    released, current = servers
    np.testing.assert_allclose(scores(current), scores(released), rtol=1e-5)


def test_a_bundle_and_a_library_load_in_python(servers, project):
    loaded = CURRENT.program("answers.py", project.trained, project.folder / "library", json.dumps(ROWS))
    np.testing.assert_allclose(loaded["scores"], scores(servers[0]), rtol=1e-5)
    assert loaded["peak"] == 4
