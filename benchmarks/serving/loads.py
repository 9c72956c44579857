"""Loads on a server, in each of which every reply is checked."""

import io
import json
import selectors
import socket
import subprocess
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import orjson
import requests
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from benchmarks.serving.grpc_client import GrpcClient
from benchmarks.serving.servers import Server
from opship.core.formats.answers import Example, Tensors
from opship.serving import tensor_to_json

_TRITON_TYPES = {"float32": "FP32", "float64": "FP64", "int64": "INT64", "int32": "INT32", "bool": "BOOL"}
_PREDICT = "/tensorflow.serving.PredictionService/Predict"
_JSON = {"Content-Type": "application/json"}


class HttpLoad:
    """A load of JSON as json.dumps(array.tolist()) writes it, or of .npy files."""

    def __init__(self, example: Example, connections: int, *, npy: bool = False) -> None:
        self._example, self._connections, self._npy = example, connections, npy

    def ask(self, server: Server) -> bytes:
        reply = requests.post(server.url, self._body(server), headers=_JSON, timeout=60)
        reply.raise_for_status()
        _check(self._example.outputs, self._outputs(reply.content))
        return reply.content

    def rate(self, server: Server, seconds: int) -> float:
        """Return the most requests a second."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "body").write_bytes(self._body(server))
            Path(folder, "reply").write_bytes(self.ask(server))
            script = Path(__file__).with_name("load.lua")
            options = ["-t1", f"-c{self._connections}", f"-d{seconds}s", "--timeout=30s", "-s", script]
            command = ["wrk", *options, server.url, "--", f"{folder}/body", f"{folder}/reply"]
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.ask(server)  # It waits behind the requests that wrk has left.
        rate, failed = map(float, printed.splitlines()[-1].split())
        if failed or not rate:
            raise RuntimeError(f"{server.name} gave {failed:.0f} wrong answers:\n{printed}")
        return rate

    def p99_ms(self, server: Server, rate: float, seconds: int) -> float:
        """Return the 99th percentile. Requests are timed from when they fall due, so a stall counts against all."""
        body = self._body(server)
        head = (
            f"POST {server.path} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        )
        request, latencies, replies = f"{head}\r\n\r\n".encode() + body, [], set()
        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            idle = deque(
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                for _ in range(self._connections)
            )
            due = deque((time.monotonic() + np.arange(int(rate * seconds) + 1) / rate).tolist())
            while due or selector.get_map():
                if due and idle and due[0] <= time.monotonic():
                    idle[0].sendall(request)
                    selector.register(idle.popleft(), selectors.EVENT_READ, due.popleft())
                for key, _ in selector.select(0):
                    replies.add(_read_reply(key.fileobj))
                    latencies.append(time.monotonic() - key.data)
                    idle.append(selector.unregister(key.fileobj).fileobj)
        for reply in replies:
            _check(self._example.outputs, self._outputs(reply))
        return float(np.percentile(latencies, 99)) * 1000

    def _body(self, server: Server) -> bytes:
        inputs = self._example.inputs
        if self._npy:
            np.save(stream := io.BytesIO(), inputs["x"])
            return stream.getvalue()
        if server.name == "Triton":
            return json.dumps({"inputs": [_for_triton(key, value) for key, value in inputs.items()]}).encode()
        columns = [tensor_to_json(value) for value in inputs.values()]
        named = [dict(zip(inputs, row, strict=True)) for row in zip(*columns, strict=True)]
        return json.dumps({"instances": named if len(inputs) > 1 else columns[0]}).encode()

    def _outputs(self, reply: bytes) -> dict[str, Any]:
        keys = list(self._example.outputs)
        if self._npy:
            return {keys[0]: np.load(io.BytesIO(reply))}
        if "outputs" in (document := orjson.loads(reply)):
            return {output["name"]: output["data"] for output in document["outputs"]}
        return {key: [row[key] if len(keys) > 1 else row for row in document["predictions"]] for key in keys}


class GrpcLoad:
    """A load of Predict calls on one connection. With `typed`, floats are in float_val and not in tensor_content."""

    def __init__(self, example: Example, calls_at_once: int, *, typed: bool = False) -> None:
        inputs = {key: tf.make_tensor_proto(value) for key, value in example.inputs.items()}
        for key, tensor in inputs.items() if typed else ():
            tensor.ClearField("tensor_content")
            tensor.float_val.extend(example.inputs[key].ravel())
        self._body = PredictRequest(model_spec={"name": "model"}, inputs=inputs).SerializeToString()
        self._example, self._calls_at_once = example, calls_at_once

    def ask(self, server: Server) -> None:
        with grpc.insecure_channel(f"127.0.0.1:{server.port}") as channel:
            try:
                self._check(channel.unary_unary(_PREDICT)(self._body))
            except grpc.RpcError as error:
                raise OSError from error

    def rate(self, server: Server, seconds: int) -> float:
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            rate, replies = GrpcClient(connection, _PREDICT, self._body).run(self._calls_at_once, seconds)
        for reply in replies:
            self._check(reply)
        return rate

    def _check(self, reply: bytes) -> None:
        outputs = PredictResponse.FromString(reply).outputs
        _check(self._example.outputs, {key: tf.make_ndarray(value) for key, value in outputs.items()})


def _for_triton(key: str, value: Any) -> dict[str, Any]:
    shape, datatype = (*value.shape, 1)[: max(value.ndim, 2)], _TRITON_TYPES.get(value.dtype.name, "BYTES")
    return {"name": key, "shape": shape, "datatype": datatype, "data": tensor_to_json(value.ravel())}


def _read_reply(connection: Any) -> bytes:
    """Read one reply's body. http.client would take longer than the server does."""
    head, _, body = connection.recv(2**16).partition(b"\r\n\r\n")
    missing = int(head.lower().partition(b"content-length:")[2].split()[0]) - len(body)
    return bytes(body + connection.recv(missing, socket.MSG_WAITALL) if missing else body)


def _check(expected: Tensors, found: dict[str, Any]) -> None:
    for key, wanted in expected.items():
        given = np.reshape(found[key], wanted.shape)
        if wanted.dtype == object:
            np.testing.assert_array_equal(given.astype(str), wanted.astype(str))
        else:
            np.testing.assert_allclose(given, wanted, atol=1e-5)
