"""Other servers on a bundle, written as their guides show, on loopback and with logging off.

It runs in that peer's environment: `python -m benchmarks.serving.peer NAME BUNDLE PORT [WAIT_MS]`. With a wait, the
server's dynamic batching is on.
"""

import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import orjson

import opship

HOST, ROUTE = "127.0.0.1", "/v1/models/model:predict"
_MOST_REQUESTS = 32
Json = dict[str, Any]


class Signature:
    def __init__(self) -> None:
        import tensorflow as tf

        self._model, self._constant = opship.load(os.environ["AIP_STORAGE_URI"]), tf.constant
        self._function = self._model.signatures["serving_default"]
        self.inputs, self.outputs = self._function.structured_input_signature[1], self._function.structured_outputs

    def __call__(self, **arrays: Any) -> Json:
        outputs = self._function(**{key: self._constant(value) for key, value in arrays.items()})
        return {key: value.numpy() for key, value in outputs.items()}

    def predict(self, request: Json) -> Json:
        return self.predict_all([request])[0]

    def predict_all(self, requests: list[Json]) -> list[Json]:
        rows = [row for request in requests for row in request["instances"]]
        columns = {key: [row[key] for row in rows] if len(self.inputs) > 1 else rows for key in self.inputs}
        outputs = self(
            **{key: np.asarray(columns[key], spec.dtype.as_numpy_dtype) for key, spec in self.inputs.items()}
        )
        lists = [(value.astype(str) if value.dtype == object else value).tolist() for value in outputs.values()]
        answers = (
            lists[0] if len(lists) == 1 else [dict(zip(outputs, row, strict=True)) for row in zip(*lists, strict=True)]
        )
        bounds = pairwise(accumulate((len(request["instances"]) for request in requests), initial=0))
        return [{"predictions": answers[start:end]} for start, end in bounds]


def run_uvicorn(application: Any, port: int) -> None:
    import uvicorn

    logging.disable(logging.INFO)
    uvicorn.run(application, host=HOST, port=port, loop="uvloop", http="httptools", access_log=False)


def run_kserve(port: int) -> None:
    import kserve
    from kserve import model_server
    from kserve.protocol.rest.server import RESTServer

    signature = Signature()

    class Model(kserve.Model):
        async def predict(self, payload: Json, headers: object = None) -> Json:
            return signature.predict(payload)

    model = Model("model")
    model.ready, model.enable_latency_logging = True, False
    server = kserve.ModelServer(enable_grpc=False, enable_latency_logging=False)
    server.register_model(model)
    RESTServer("", server.dataplane, server.model_repository_extension, port).create_application()
    run_uvicorn(model_server.app, port)


def run_mosec(port: int, wait_ms: int = 0) -> None:
    import mosec

    class Worker(mosec.Worker):
        def __init__(self) -> None:
            super().__init__()
            self.signature = Signature()

        def forward(self, data: Any) -> Any:
            return self.signature.predict_all(data) if wait_ms else self.signature.predict(data)

        deserialize, serialize = staticmethod(orjson.loads), staticmethod(orjson.dumps)

    sys.argv += [f"--address={HOST}", f"--port={port}", "--timeout=30000", "--log-level=error"]
    server = mosec.Server()
    batching = {"max_batch_size": _MOST_REQUESTS, "max_wait_time": wait_ms} if wait_ms else {}
    server.append_worker(Worker, start_method="fork", route=ROUTE, **batching)
    server.run()


def run_litserve(port: int, wait_ms: int = 0) -> None:
    import litserve

    from benchmarks.serving.lit_api import Api

    batching = {"max_batch_size": _MOST_REQUESTS, "batch_timeout": wait_ms / 1000} if wait_ms else {}
    server = litserve.LitServer(Api(api_path=ROUTE, **batching), accelerator="cpu", fast_queue=True)
    server.run(HOST, port, num_api_servers=1, log_level="error", generate_client_file=False)


def run_triton(port: int, wait_ms: int = 0) -> None:
    del os.environ["PYTHONPATH"]
    from pytriton.decorators import batch
    from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    signature = Signature()

    @batch
    def infer(**arrays: Any) -> Json:
        # Triton has no tensor without a second dimension.
        outputs = signature(
            **{key: value.reshape(-1, *signature.inputs[key].shape[1:]) for key, value in arrays.items()}
        )
        return {key: value.reshape(len(value), -1) for key, value in outputs.items()}

    def tensors(specs: Json) -> list[Any]:
        return [
            Tensor(name=key, dtype=spec.dtype.as_numpy_dtype, shape=tuple(spec.shape[1:]) or (1,))
            for key, spec in specs.items()
        ]

    batcher = DynamicBatcher(max_queue_delay_microseconds=1000 * wait_ms)
    with Triton(
        config=TritonConfig(http_address=HOST, http_port=port, allow_grpc=False, allow_metrics=False)
    ) as triton:
        config = ModelConfig(max_batch_size=256, batcher=batcher)
        triton.bind("model", infer, tensors(signature.inputs), tensors(signature.outputs), config=config)
        triton.serve()


def run_grpcio(port: int, threads: int) -> None:
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc as service

    signature = Signature()

    class Servicer(service.PredictionServiceServicer):
        def Predict(self, request: Any, context: Any) -> Any:  # noqa: N802
            outputs = signature(**{key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()})
            return predict_pb2.PredictResponse(outputs={k: tf.make_tensor_proto(v) for k, v in outputs.items()})

    server = grpc.server(ThreadPoolExecutor(threads))
    service.add_PredictionServiceServicer_to_server(Servicer(), server)
    server.add_insecure_port(f"{HOST}:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    name, os.environ["AIP_STORAGE_URI"], *numbers = sys.argv[1:]
    del sys.argv[1:]  # KServe and mosec read the command line.
    globals()[f"run_{name}"](*map(int, numbers))
