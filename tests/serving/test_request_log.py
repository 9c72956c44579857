"""What a server logs, the keys that it takes beside the inputs, and the headers that name a request."""

import io
import json
import signal
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import requests
from pyarrow import dataset, parquet
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest

from opship import serving
from opship.core import storage
from opship.core.formats.bundle import ColumnType, Signature, TensorInfo, Training
from opship.core.formats.request_log import CHECK_KEY, FileName, LogSettings
from opship.release import logged_bodies
from opship.release.request_log import read_folder
from opship.serving import metrics, request_log
from opship.serving.codecs import examples, predict
from opship.serving.codecs.calls import Signatures
from opship.serving.messages import Exchange, RequestError
from opship.serving.request_log import RequestLog
from opship.serving.v2_protos import v2_protos
from tests.serving.clients import GRPC, example, predict_request, stubs
from tests.serving.models import bundle
from tests.serving.support import eventually
from tests.support import fresh_python

X = [[1.0, 2.0], [3.0, 4.0]]
DOUBLE = "/predict?signature_name=double"
V2_INPUTS = [
    {"name": "x", "datatype": "FP32", "shape": [2, 2], "data": X},
    {"name": "order", "datatype": "BYTES", "shape": [2, 1], "data": ["7", "8"]},
]


def saved(save, *arrays, **named):
    save(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


KEYED = {
    "rows": (DOUBLE, {"instances": [{"x": X[0], "order": 7.0}, {"x": X[1], "order": "8"}]}),
    "columns": (DOUBLE, {"inputs": {"x": X, "order": [7, 8]}}),
    "beside": (DOUBLE, {"instances": X, "order": [7, 8]}),
    "parameters": (DOUBLE, {"instances": X, "parameters": {"order": [7, 8]}}),
    "npz": (DOUBLE, saved(np.savez, x=X, order=[7, 8])),
    "v2": ("/v2/models/model/infer?signature_name=double", {"inputs": V2_INPUTS}),
}
OTHERS = {
    "npy": (DOUBLE, saved(np.save, X)),
    "one-key": (DOUBLE, {"instances": X, "order": 2**70}),
    "no-rows": (DOUBLE, saved(np.save, np.zeros((0, 2)))),
    "bytes": ("/predict?signature_name=pair", {"instances": [{"n": 2**60, "text": {"b64": "/w=="}}]}),
    "unknown-key": (DOUBLE, {"instances": [{"x": X[0], "shop": 1}]}),
    "three-keys": (DOUBLE, {"instances": X, "order": [1, 2, 3]}),
    "empty": (DOUBLE, {"inputs": {"x": [], "order": []}, "signature_name": "pair"}),
    "model-refuses": ("/predict?signature_name=number", {"instances": ["twelve"]}),
    "no-version": ("/v1/models/model/versions/9:predict", {"instances": X}),
    "too-large": (DOUBLE, b" " * 5000),
}


@pytest.fixture(scope="module")
def traffic(tmp_path_factory, forked):
    """One server's replies and, after SIGTERM, its log, both by the id that each request was given."""
    folder, model, replies = tmp_path_factory.mktemp("log"), bundle("stateless"), {}
    old = folder / str(FileName(datetime.now(UTC) - timedelta(days=3), "ab"))
    storage.write_bytes(old, b"")
    variables = LogSettings(1, ("order",), 2).variables(str(folder))
    variables |= forked | {"OPSHIP_MODEL_VERSION": "4", "OPSHIP_MAX_BODY_BYTES": "4096"}
    with serving.running_server(model.path, environment=variables, flags=[GRPC]) as server, requests.Session() as http:
        http.trust_env = False
        check = {"check": (DOUBLE, {"instances": X, CHECK_KEY: model.digest})}
        for name, (path, body) in (KEYED | OTHERS | check).items():
            content = body if type(body) is bytes else json.dumps(body)
            replies[name] = http.post(server.url + path, content, headers={"X-Request-Id": name})
        replies["health"] = http.get(f"{server.url}/health")
        with stubs(server.grpc_address) as client:
            message = predict_request("double", x=np.float32(X), order=[7, 8])
            replies["grpc"] = client.Predict.with_call(message)[1].initial_metadata()
            with pytest.raises(grpc.RpcError) as refused:
                client.Predict(predict_request("double", x=[1]), metadata=[("x-request-id", "grpc-refused")])
            replies["grpc-refused"] = refused.value.trailing_metadata()
        with grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            parameters = {"signature_name": {"string_param": "double"}, "order": {"int64_param": 7}}
            tensor = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": X[0]}}
            message = v2_protos.InferRequest(parameters=parameters, inputs=[tensor]).SerializeToString()
            infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
            infer(v2_protos.Model(name="model").SerializeToString() + message, metadata=[("x-request-id", "grpc-v2")])
        eventually(lambda: not old.exists())
        replies["last"] = http.post(server.url + DOUBLE, json.dumps({"instances": X}))
    rows = {}
    for row in (row for file in folder.rglob("*.*") for row in parquet.read_table(file).to_pylist()):
        rows.setdefault(row["request_id"], []).append(row)
    return SimpleNamespace(replies=replies, rows=rows, folder=folder)


@pytest.mark.parametrize("name", [*KEYED, "grpc"])
def test_every_protocol_logs_the_same_rows_with_their_keys_as_text(traffic, name):
    rows = traffic.rows[dict(traffic.replies[name])["x-request-id"] if name == "grpc" else name]
    assert [(row["row"], row["keys"], row["inputs"], row["outputs"]) for row in rows] == [
        (0, {"order": "7"}, {"x": [1, 2]}, {"y": [2, 4]}),
        (1, {"order": "8"}, {"x": [3, 4]}, {"y": [6, 8]}),
    ]
    assert {(row["version"], row["signature"], row["status"], row["error"]) for row in rows} == {
        ("4", "double", 200, None)
    }
    assert timedelta(0) < datetime.now(UTC) - rows[0]["time"] < timedelta(hours=1)


def test_keys_may_be_missing_or_shared_and_tensors_may_be_bytes_or_have_no_rows(traffic):
    keys = {name: [row["keys"]["order"] for row in traffic.rows[name]] for name in ("npy", "one-key", "grpc-v2")}
    assert keys == {"npy": [None, None], "one-key": [str(2**70)] * 2, "grpc-v2": ["7"]}
    assert [row["inputs"] for row in traffic.rows["bytes"]] == [{"n": 2**60, "text": b"\xff"}]
    assert [(row["row"], row["inputs"]) for row in traffic.rows["no-rows"]] == [(None, {"x": []})]
    again = {
        rows["request_id"][0].as_py(): body for b in read_folder(str(traffic.folder)) for rows, body in logged_bodies(b)
    }
    assert [json.loads(again[name])["inputs"] for name in ("npy", "bytes", "no-rows")] == [
        {"x": X},
        {"n": [str(2**60)], "text": [{"b64": "/w=="}]},
        {"x": []},
    ]


def test_a_refused_request_is_logged_with_its_cause_and_its_body(traffic):
    statuses = {"unknown-key": 400, "three-keys": 400, "empty": 400, "model-refuses": 400, "no-version": 404}
    for name, status in (statuses | {"too-large": 413}).items():
        [row], (path, body) = traffic.rows[name], OTHERS[name]
        assert (row["status"], row["error"]) == (status, traffic.replies[name].json()["error"])
        assert (row["route"], row["row"]) == (path.partition("?")[0], None)
        assert json.loads(row["body"] or "null") == (body if name in statuses else None)
    [row] = traffic.rows["grpc-refused"]
    assert (row["route"], row["status"]) == ("/tensorflow.serving.PredictionService/Predict", 400)
    assert row["body"] == predict_request("double", x=[1]).SerializeToString()


def test_every_reply_names_its_request_and_version_and_only_traffic_is_logged(traffic):
    headers = {name: getattr(reply, "headers", None) or dict(reply) for name, reply in traffic.replies.items()}
    ids = {name: one["x-request-id"] for name, one in headers.items()}
    assert {one["x-model-version"] for one in headers.values()} == {"4"}
    assert len(set(ids.values())) == len(ids)
    assert {name for name in ids if ids[name] not in traffic.rows} == {"health", "check"}


def test_a_killed_server_leaves_whole_files_that_other_users_cannot_read(tmp_path, forked):
    variables = LogSettings(1).variables(str(folder := tmp_path / "log")) | forked
    with serving.running_server(bundle("stateless").path, environment=variables) as server:
        eventually(lambda: server.predict({"instances": X}, "double") and list(folder.rglob("*.parquet")))
        server.predict({"instances": X}, "double")
        server.process.kill()
    assert dataset.dataset(folder).to_table()["outputs"].to_pylist()[:2] == [{"y": [2, 4]}, {"y": [6, 8]}]
    assert folder.stat().st_mode & 0o007 == 0


KILLED_IN_A_WRITE = """
    import os, resource, signal, sys, time
    from pathlib import Path
    from opship.serving import messages, request_log

    request_log._SECONDS_BETWEEN_WRITES["folder"] = 0
    log = request_log.RequestLog(sys.argv[1])
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The kernel then kills it partway through the longer file.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    for body in b"first", os.urandom(100_000):
        log.sample(exchange := messages.Exchange(), 1, [body])
        log.add(exchange, b"/predict", 400, b"{}")
        while not list(Path(sys.argv[1]).rglob("*.parquet")):
            time.sleep(0.01)
    log.close()
"""


def test_a_kill_in_the_middle_of_a_write_leaves_the_file_as_it_was(tmp_path):
    fresh_python(KILLED_IN_A_WRITE, tmp_path, status=-signal.SIGXFSZ, timeout=300)
    assert [batch["body"].to_pylist() for batch in read_folder(str(tmp_path))] == [[b"first"]]
    assert dataset.dataset(tmp_path).count_rows() == 1  # As pandas reads a folder.


def signatures_of(inputs, outputs, training=None):
    described = Signature(inputs=inputs, outputs=outputs)
    return Signatures({"serving_default": described}, training, request_keys=["order", "n"])


def test_keys_are_taken_from_a_tables_rows_but_a_column_is_never_one():
    number = TensorInfo(dtype="float32", shape=[None])
    training = Training(task="regression", columns={"n": ColumnType(dtype="float32")})
    signatures = signatures_of({"n": number}, {"y": number}, training)
    call = predict.decode(b'{"instances": [{"n": "2", "order": "a"}, {"n": 3}]}', signatures, "", b"", 999)
    assert (call.inputs["n"].tolist(), call.keys, call.by_columns) == ([2, 3], {"order": ["a", None]}, True)
    with pytest.raises(RequestError, match="no column 'shop'"):
        predict.decode(b'{"instances": [{"n": 2, "order": "a", "shop": 1}]}', signatures, "", b"", 999)


def test_keys_are_taken_out_of_tf_examples():
    scores = {"scores": TensorInfo(dtype="float32", shape=[None, 2])}
    signatures = signatures_of({"inputs": TensorInfo(dtype="string", shape=[None])}, scores)
    request = ClassificationRequest(input={"example_list": {"examples": [example(x=1.0, order=b"a-17")]}})
    call = examples.decode_classify_message(request.SerializeToString(), signatures, "", b"", 999)
    assert (b"a-17" in call.inputs["inputs"][0], call.keys) == (False, {"order": [[b"a-17"]]})


def refuse(log, count, share=1, body=b"{}"):
    for _ in range(count):
        log.sample(exchange := Exchange(), share, [body])
        if exchange.records is not None:
            log.add(exchange, b"/predict", 400, b'{"error": "No."}')


def counts():
    return np.array([one.read()[()][0] for one in (metrics.logged, metrics.log_dropped)])


def test_a_share_is_logged_and_a_small_file_grows_in_place(tmp_path, monkeypatch):
    monkeypatch.setitem(request_log._SECONDS_BETWEEN_WRITES, "folder", 0)
    with closing(log := RequestLog(str(tmp_path))):
        refuse(log, 1)
        eventually(lambda: list(tmp_path.rglob("*.parquet")))
        refuse(log, 10_000, share=0.1)
    [file] = tmp_path.rglob("*.*")
    assert 800 < parquet.read_metadata(file).num_rows < 1200


def test_a_folder_that_cannot_be_written_drops_counts_and_says_so_and_logging_resumes(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(request_log._SECONDS_BETWEEN_WRITES, "folder", 0)
    (folder := tmp_path / "log").touch()
    before = counts()
    with closing(log := RequestLog(str(folder))):
        refuse(log, 3)
        eventually(lambda: list(counts() - before) == [0, 3])
        folder.unlink()
        refuse(log, 2)
    assert (list(counts() - before), sum(map(len, read_folder(str(folder))))) == ([2, 3], 2)
    assert ["dropped" in text and str(folder) in text for text in caplog.messages] == [True]


def test_a_bucket_that_hangs_holds_up_neither_requests_nor_the_exit_and_memory_is_bounded(monkeypatch, caplog):
    reached, freed, before = threading.Event(), threading.Event(), counts()
    monkeypatch.setattr(storage, "write_bytes", lambda *_: (reached.set(), freed.wait()), raising=False)
    monkeypatch.setattr(request_log, "_SECONDS_TO_CLOSE", 0.01)
    log = RequestLog("s3://a-bucket/logs")
    refuse(log, 1)
    reached.wait()
    refuse(log, 100, body=bytes(2**20))
    assert list(counts() - before) == [0, 36]
    log.close()
    assert list(counts() - before) == [0, 101]
    assert "before the server stopped" in caplog.text
    log._waiting.clear()
    freed.set()
    log._thread.join()
