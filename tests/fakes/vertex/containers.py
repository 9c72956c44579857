"""What the fake runs for a deployed model. Each is made from the container's environment, or fails as Vertex would."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time

import requests

from tests.fakes.vertex.api import ApiError, Reply

_START_SECONDS = 600


class RealContainer:
    """The real prediction server, as a process."""

    def __init__(self, environment):
        self.environment = environment
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed by stop
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "opship.images.serving", "--host", "127.0.0.1"],
            env={**os.environ, **environment, "AIP_HTTP_PORT": str(port)},
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_healthy():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._log.seek(0)
                logs = self._log.read()[-2000:]
                self.stop()
                raise ApiError("FAILED_PRECONDITION", f"Model server exited unexpectedly. Model server logs: {logs}")
            time.sleep(0.2)

    def predict(self, body, content_type):
        url = self._url + self.environment["AIP_PREDICT_ROUTE"]
        reply = requests.post(url, data=body, headers={"Content-Type": content_type}, timeout=60)
        return Reply(reply.status_code, reply.content, {"Content-Type": reply.headers["Content-Type"]})

    def stop(self):
        self._process.terminate()
        self._process.wait(60)
        self._log.close()

    def _is_healthy(self):
        try:
            return requests.get(self._url + self.environment["AIP_HEALTH_ROUTE"], timeout=10).status_code == 200
        except (requests.ConnectionError, requests.Timeout):
            return False


class StandIn:
    """Answers with `answer(request)`, for the tests that deploy too often to start a server each time."""

    def __init__(self, environment, answer):
        self.environment, self.answer = environment, answer

    def predict(self, body, _content_type):
        try:
            return Reply(200, json.dumps(self.answer(json.loads(body))).encode())
        except ApiError as error:
            return error.reply()

    def stop(self):
        pass
