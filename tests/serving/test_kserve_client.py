import json
import subprocess
import sys

import pytest

from opship.serving.process import running_server
from tests.bundles import scaling_bundle
from tests.support import ROOT, STARTING_ENVIRONMENT, run

_INSTALL = """
from benchmarks.serving.servers import peer_python
print(peer_python("KServe"))
"""
_ASK = """
import asyncio, json, sys
url = sys.argv.pop()
from kserve import InferenceRESTClient, RESTConfig

async def ask():
    async with InferenceRESTClient(RESTConfig(protocol="v1", timeout=120)) as client:
        live, ready = await client.is_server_live(url), await client.is_model_ready(url, "model")
        print(json.dumps([live, ready, await client.infer(url, {"instances": [[1, 2]]}, "model")]))

asyncio.run(ask())
"""


@pytest.mark.slow
def test_the_real_kserve_v1_client_works_unchanged():
    install = [sys.executable, "-c", _INSTALL]
    python = subprocess.check_output(install, cwd=ROOT, env=STARTING_ENVIRONMENT, text=True).strip()
    with running_server(scaling_bundle().path) as server:
        printed = run([python, "-c", _ASK, server.url], env={"no_proxy": "127.0.0.1"}).stdout
    assert json.loads(printed.splitlines()[-1]) == [True, True, {"predictions": [[2, 4]]}]
