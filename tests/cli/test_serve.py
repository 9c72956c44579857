"""`opship serve` and `opship verify`."""

import json
import signal
import subprocess

from tests.bundles import scaling_bundle
from tests.serving.models import bundle, with_other_recording
from tests.serving.support import TIMEOUT, post
from tests.support import OPSHIP, opship, opship_json


def test_serve_prints_its_address_answers_and_stops_on_ctrl_c(tmp_path):
    command = [OPSHIP, "serve", scaling_bundle().path, "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = []
            while lines[-1:] != ["}\n"]:
                lines.append(process.stdout.readline())
                assert lines[-1]
            url = json.loads("".join(lines))["url"]
            assert url.startswith("http://127.0.0.1:")
            assert post(url, {"instances": [[1, 2]]}) == (200, {"predictions": [[2, 4]]})
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 0
        assert process.stdout.read() == ""


def test_serve_says_what_to_do_when_nothing_is_live(tmp_path):
    assert "opship run" in opship("serve", cwd=tmp_path, status=1).stderr


def test_verify_reports_what_it_checked_of_each_signature():
    model = bundle("stateful")
    report = opship_json("verify", model.path)
    assert report["digest"] == model.digest
    assert report["signatures"] == {"add": "dtypes and shapes", "obey": "values", "read": "values"}


def test_verify_fails_on_an_answer_that_is_not_reproduced(tmp_path):
    model = with_other_recording(bundle("stateful"), tmp_path / "bundle", "read", count=11)
    error = opship("verify", model.path, status=1).stderr
    assert "Signature 'read' does not reproduce its recorded answers: output 'count' should be 11" in error
    assert "Traceback" not in error
