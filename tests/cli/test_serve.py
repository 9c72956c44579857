"""`opship serve` and `opship verify`."""

import json
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from opship.project import load_project
from tests.bundles import scaling_bundle
from tests.release.logs import logged_rows
from tests.release.toys import release
from tests.serving.models import bundle, with_other_recording
from tests.serving.support import TIMEOUT, eventually, get, post
from tests.support import OPSHIP, opship, opship_json


@contextmanager
def serving(folder, *arguments):
    with subprocess.Popen(
        [OPSHIP, "serve", *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            lines = []
            while lines[-1:] != ["}\n"]:
                lines.append(process.stdout.readline())
                assert lines[-1]
            yield json.loads("".join(lines))
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 0
        assert process.stdout.read() == ""


def test_serve_takes_tf_servings_flags_prints_its_addresses_and_stops_on_ctrl_c(tmp_path):
    shutil.copytree(scaling_bundle().path, tmp_path / "base/5")
    with serving(tmp_path, "--model_name", "m", "--model_base_path=base", "--port=0", "--grpc-port", "0") as at:
        assert at["url"].startswith("http://127.0.0.1:")
        assert at["grpc"].startswith("127.0.0.1:")
        assert post(at["url"], {"instances": [[1, 2]]}, "/v1/models/m/versions/5:predict")[1] == {
            "predictions": [[2, 4]]
        }
    assert "--use_alts_credentials" in opship("serve", "base", "--use_alts_credentials", cwd=tmp_path, status=2).stderr


@pytest.mark.slow
def test_serve_follows_the_local_endpoint_through_a_release_a_rollback_and_an_undeploy(tmp_path):
    (tmp_path / "opship.toml").write_text('[pipeline]\nendpoint = "scale"\nrequest_logging = 1\n')
    target = load_project(start=tmp_path).target()
    release(target, scaling_bundle(2.0))
    with serving(tmp_path, "--port", "0") as at:

        def answer(version=""):
            status, reply = post(at["url"], {"instances": [[1, 1]]}, f"/v1/models/model{version}:predict")
            assert status == 200
            return reply["predictions"][0][0]

        release(target, scaling_bundle(3.0))
        eventually(lambda: answer() == 3)
        assert answer("/versions/2") == 3
        assert post(at["url"], {}, "/v1/models/model/versions/1:predict")[0] == 404
        status, *_ = get(at["url"], "/v1/models/model")[1]["model_version_status"]
        assert (status["version"], status["state"]) == ("2", "AVAILABLE")
        target.rollback()
        eventually(lambda: answer() == 2)
        assert answer("/versions/1") == 2
        target.undeploy()
        eventually(lambda: get(at["url"], "/health")[0] == 503)
    answers = {(row["version"], *next(iter(row["outputs"].values()))) for row in logged_rows(target) if row["row"] == 0}
    assert answers == {("1", 2, 2), ("2", 3, 3)}


def test_serve_says_what_to_do_when_nothing_is_live(tmp_path):
    assert "opship run" in opship("serve", cwd=tmp_path, status=1).stderr


def test_verify_reports_what_it_checked_of_each_signature():
    model = bundle("stateful")
    report = opship_json("verify", model.path)
    assert report["digest"] == model.digest
    assert report["signatures"] == {"add": "dtypes and shapes", "obey": "values", "read": "values"}


@pytest.mark.slow
def test_verify_fails_on_an_answer_that_is_not_reproduced(tmp_path):
    model = with_other_recording(bundle("stateful"), tmp_path / "bundle", "read", count=11)
    error = opship("verify", model.path, status=1).stderr
    assert "Signature 'read' does not reproduce its recorded answers: output 'count' should be 11" in error
    assert "Traceback" not in error
