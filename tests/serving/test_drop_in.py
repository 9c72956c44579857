"""Plain SavedModels under TF Serving's flags, asked as its guides, clients and manifests ask."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
import requests
import tensorflow as tf
from google.protobuf import json_format
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest

from opship.serving import running_server
from opship.serving.process import RunningServer
from tests.serving.clients import GRPC, arrays, predict_request, refusal, stubs
from tests.serving.support import TIMEOUT, eventually, get, logged, metric, post, receive, send
from tests.support import ROOT, SHARED, run

HALF_PLUS_TWO = SHARED / "graphs/serving_half_plus_two_cpu/saved_model"
QUICK_START = {"instances": [1.0, 2.0, 5.0]}, "/v1/models/half_plus_two:predict"
pytestmark = pytest.mark.skipif(not HALF_PLUS_TWO.exists(), reason="../shared/graphs is absent")


def save_mailroom(folder, tags=("serve",)):
    """A model whose `take` waits inside TensorFlow until another call has `put` something."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        queue, x = v1.FIFOQueue(9, [tf.float32], shapes=[[]]), v1.placeholder(tf.float32, [])
        scale, row = v1.placeholder(tf.float32, []), v1.placeholder(tf.float32, [None, 2])
        with tf.control_dependencies([queue.enqueue(x)]):
            put = tf.identity(x)
        define = v1.saved_model.predict_signature_def
        signatures = {
            "put": define({"x": x}, {"y": put}),
            "take": define({"x": x}, {"y": queue.dequeue() + x}),
            "scale": define({"x": x, "by": scale}, {"y": x * scale, "checked": tf.debugging.check_numerics(1 / x, "")}),
            "sum": define({"row": row}, {"y": row @ tf.ones([2, 1])}),
        }
        signatures["scale"].defaults["by"].CopyFrom(tf.make_tensor_proto(10.0))
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, list(tags), signatures)
        builder.save()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(HALF_PLUS_TWO, folder / "half_plus_two/00000123")
    shutil.copytree(SHARED / "graphs/serving_counter/saved_model", folder / "counter/1")
    save_mailroom(folder / "mailroom/1")
    return folder


def listing(models, *names):
    return {"model_config_list": {"config": [{"name": name, "base_path": str(models / name)} for name in names]}}


@pytest.fixture(scope="module")
def server(forked, models):
    (models / "config").write_text(str(ReloadConfigRequest(config=listing(models, "half_plus_two", "mailroom")).config))
    (models / "monitoring").write_text('prometheus_config { enable: true, path: "/scrape" }')
    flags = [GRPC, f"--model_config_file={models}/config", f"--monitoring_config_file={models}/monitoring"]
    flags += ["--rest_api_enable_cors_support", "--enable_config_reload", "--tensorflow_inter_op_parallelism=4"]
    with running_server("", flags=flags, environment=forked) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with stubs(server.grpc_address) as client:
        yield client


def test_the_quick_start_and_the_status_that_a_probe_reads(server, client):
    assert post(server.url, *QUICK_START) == (200, {"predictions": [2.5, 3.0, 4.5]})
    assert arrays(client.Predict(predict_request("", "half_plus_two", x=1.0))) == {"y": 2.5}
    spare_columns = {"inputs": {"id": [["a"]], "x": [[1.0]]}}
    assert post(server.url, spare_columns, QUICK_START[1]) == (200, {"outputs": [[2.5]]})
    status, reply = get(server.url, "/v1/models/half_plus_two")
    (version,) = json_format.ParseDict(reply, GetModelStatusResponse()).model_version_status
    assert (status, version.version, version.state) == (200, 123, version.AVAILABLE)


def test_a_shape_that_the_model_refuses_is_named(server):
    status, reply = post(server.url, {"signature_name": "sum", "instances": [[1, 2, 3]]}, "/v1/models/mailroom:predict")
    assert (status, "should be float32 with shape [?, 2], but it has shape [1, 3]" in reply["error"]) == (400, True)


def test_defaults_fill_inputs_and_a_filter_runs_only_its_outputs(client):
    assert arrays(client.Predict(predict_request("scale", "mailroom", x=2.0))) == {"y": 20, "checked": 0.5}
    assert refusal(client.Predict, predict_request("scale", "mailroom", x=0.0)).startswith("INVALID_ARGUMENT")
    assert arrays(client.Predict(predict_request("scale", "mailroom", None, ["y"], x=0.0, by=3.0))) == {"y": 0}
    assert "'x' is missing" in refusal(client.Predict, predict_request("scale", "mailroom", by=1.0))


def test_calls_run_at_once_on_one_copy_of_the_state(server, client):
    waiting = [client.Predict.future(predict_request("take", "mailroom", x=100.0)) for _ in range(3)]
    for number in 1.0, 2.0, 3.0:
        client.Predict(predict_request("put", "mailroom", x=number), TIMEOUT)
    assert sorted(arrays(call.result(TIMEOUT))["y"] for call in waiting) == [101, 102, 103]


def test_metrics_have_tf_servings_names_labels_and_path(server, client):
    def samples(path):
        families = text_string_to_metric_families(get(server.url, path)[1])
        return {(one.name, *sorted(one.labels.items())): one.value for family in families for one in family.samples}

    before = samples("/monitoring/prometheus/metrics")
    post(server.url, *QUICK_START)
    post(server.url, {}, QUICK_START[1])
    post(server.url, {}, "/v1/models/made-up:predict")
    examples = {"signature_name": "regress_x_to_y", "examples": [{"x": 1.0}] * 3}
    assert post(server.url, examples, "/v1/models/half_plus_two:regress") == (200, {"results": [2.5] * 3})
    client.Predict(predict_request("", "half_plus_two", x=1.0))
    refusal(client.Predict, predict_request("", "half_plus_two", {"version": {"value": 9}}))
    after, model = samples("/scrape"), ("model_name", "half_plus_two")

    def grown(name, *labels):
        key = (f":tensorflow:serving:{name}", *sorted(labels))
        return after[key] - before.get(key, 0)

    # Prometheus's parser adds _total to a counter's name, which the page does not have.
    assert ':tensorflow:serving:request_count{model_name="half_plus_two",status="OK"}' in get(server.url, "/scrape")[1]
    statuses = {"OK": 3, "INVALID_ARGUMENT": 1, "NOT_FOUND": 1}
    assert {status: grown("request_count_total", model, ("status", status)) for status in statuses} == statuses
    for api, entry in ("predict", "REST"), ("regress", "REST"), ("Predict", "GRPC"):
        assert grown("request_latency_bucket", model, ("API", api), ("entrypoint", entry), ("le", "+Inf")) == 1
    assert grown("runtime_latency_count", model, ("API", "Predict"), ("runtime", "TF1")) == 2
    assert grown("request_example_counts_sum", ("model", "half_plus_two")) == 3
    assert "made-up" not in str(after)


def test_a_browser_may_call(server):
    asked = requests.options(server.url + QUICK_START[1], headers={"Origin": "https://example.com"})
    answered = requests.post(server.url + QUICK_START[1], json=QUICK_START[0])
    assert [(one.status_code, one.headers["Access-Control-Allow-Origin"]) for one in (asked, answered)] == [
        (200, "*")
    ] * 2


def test_a_client_may_reload_the_config_and_hears_when_its_models_answer_or_why_not(server, client, models):
    def reloading(*names):
        return ReloadConfigRequest(config=listing(models, "half_plus_two", "mailroom", *names))

    assert client.HandleReloadConfigRequest(reloading("counter")).status.error_code == 0
    counts = [arrays(client.Predict(predict_request("incr_counter", "counter")))["output"] for _ in range(2)]
    assert counts == [1, 2]
    assert "should be a folder" in refusal(client.HandleReloadConfigRequest, reloading("absent"))
    assert "model_config_list" in refusal(client.HandleReloadConfigRequest, ReloadConfigRequest())
    assert get(server.url, "/v1/models/counter")[0] == 200

    (models / "broken/1").mkdir(parents=True)
    assert "1 is not an opship bundle" in refusal(client.HandleReloadConfigRequest, reloading("broken"))
    status, reply = get(server.url, "/v1/models/broken")
    assert (status, reply["model_version_status"][0]["state"]) == (200, "END")
    assert (get(server.url, "/v1/models/counter")[0], post(server.url, *QUICK_START)[0]) == (404, 200)
    client.HandleReloadConfigRequest(reloading())


def test_memory_comes_back_after_a_burst_of_large_messages(server, client):
    front = psutil.Process(server.process.pid)
    before, request = front.memory_info().rss, predict_request("put", "mailroom", x=np.zeros(2_500_000, "f"), y=1)
    codes = {call.code().name for call in [client.Predict.future(request) for _ in range(20)]}
    assert codes - {"UNAVAILABLE"} == {"INVALID_ARGUMENT"}
    eventually(lambda: front.memory_info().rss < before + 30e6)


def test_a_rest_timeout_ends_only_its_call_and_a_hang_only_the_guilty_one(forked, models):
    flags = [GRPC, f"--model_base_path={models}/mailroom", "--rest_api_timeout_in_ms=300"]
    take, path = {"signature_name": "take", "inputs": 0}, "/v1/models/model:predict"
    environment = forked | {"OPSHIP_CALL_TIMEOUT": "4"}
    with running_server("", flags=flags, environment=environment) as server, stubs(server.grpc_address) as client:
        status, reply = receive(send(server.url, take, path))
        assert (status, "--rest_api_timeout_in_ms" in reply["error"]) == (504, True)
        for number in 1.0, 2.0:  # The first goes to the call that timed out.
            client.Predict(predict_request("put", x=number))
        assert arrays(client.Predict(predict_request("take", x=0.0)))["y"] in (1, 2)
        assert metric(server, "opship_workers_lost_total") == 0

        hung = client.Predict.future(predict_request("take", x=0.0))
        assert post(server.url, take, path)[0] == 504
        assert "hung while running signature 'take'" in hung.exception().details()
        assert logged(server, "worker_lost")[0]["requests"] == 1
        assert arrays(client.Predict(predict_request("put", x=5.0))) == {"y": 5}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def start(forked, tmp_path):
    """Start one of the image's commands, as its Dockerfile writes them, but with this Python."""
    (writing,) = re.findall(r"(?ms)^RUN (cd /usr/bin.*?[^\\])$", (ROOT / "images/serving/Dockerfile").read_text())
    here = writing.replace("/opt/opship/venv/bin/python", sys.executable).replace("/usr/bin", str(tmp_path))
    run(["sh", "-c", here])
    servers = []

    def start(name, *flags, **variables):
        environment = os.environ | forked | variables
        process = subprocess.Popen([tmp_path / name, *flags], stdout=subprocess.PIPE, env=environment)
        servers.append(RunningServer(process, process.stdout))
        servers[-1].wait_for("ready", TIMEOUT)
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def test_the_entry_script_takes_the_variables_and_listens_on_ipv4_and_ipv6(start, models):
    http, port = free_port(), free_port()
    variables = {"MODEL_NAME": "half_plus_two", "MODEL_BASE_PATH": str(models), "AIP_HTTP_PORT": "1"}
    start("tf_serving_entrypoint.sh", f"--port={port}", f"--rest_api_port={http}", **variables)
    has_ipv6 = Path("/proc/net/if_inet6").exists() and " lo\n" in Path("/proc/net/if_inet6").read_text()
    for host in ["127.0.0.1", "[::1]"][: 1 + has_ipv6]:
        reply = requests.post(f"http://{host}:{http}{QUICK_START[1]}", json=QUICK_START[0], proxies={"http": ""})
        assert reply.json() == {"predictions": [2.5, 3.0, 4.5]}
        with stubs(f"{host}:{port}") as client:
            assert arrays(client.Predict(predict_request("", "half_plus_two", x=1.0))) == {"y": 2.5}


def test_the_binary_serves_grpc_alone_with_mutual_tls_a_socket_other_tags_and_tensor_content(start, tmp_path):
    save_mailroom(tmp_path / "base/1", tags=["serve", "other"])
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=x"
    run([*making.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path)
    key, cert = ((tmp_path / name).read_text() for name in ("key", "cert"))
    fields = {"server_key": key, "server_cert": cert, "custom_ca": cert, "client_verify": True}
    (tmp_path / "ssl").write_text("\n".join(f"{name}: {json.dumps(value)}" for name, value in fields.items()))
    port, unix = free_port(), f"/proc/{os.getpid()}/fd/{(folder := os.open(tmp_path, os.O_PATH))}/grpc"
    flags = [f"--port={port}", f"--model_base_path={tmp_path}/base", f"--ssl_config_file={tmp_path}/ssl"]
    flags += [
        f"--grpc_socket_path={unix}",
        "--saved_model_tags=serve,other",
        "--enable_serialization_as_tensor_content",
    ]
    server = start("tensorflow_model_server", *flags)
    os.close(folder)
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert ({one.laddr.port for one in listening}, (tmp_path / "grpc").is_socket()) == ({port}, True)

    request = predict_request("scale", "default", x=2.0)
    with stubs(f"127.0.0.1:{port}", grpc.ssl_channel_credentials(cert.encode(), key.encode(), cert.encode())) as client:
        assert client.Predict(request).outputs["y"].tensor_content == np.float32(20).tobytes()
    for credentials in None, grpc.ssl_channel_credentials(cert.encode()):
        with stubs(f"127.0.0.1:{port}", credentials) as stranger:
            assert refusal(stranger.Predict, request).startswith("UNAVAILABLE")
