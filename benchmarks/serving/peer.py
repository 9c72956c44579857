"""KServe's or the Vertex SDK's server on a bundle, written as their guides show, with logging off.

It runs in that peer's environment: `python -m benchmarks.serving.peer kserve|vertex BUNDLE PORT`. Both would listen on
every interface, so their applications are handed to uvicorn here, with uvloop and httptools, on loopback.
"""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import opship

Predict = Callable[[dict[str, Any]], dict[str, Any]]


def load(bundle: str) -> Predict:
    import tensorflow as tf

    model = opship.load(bundle)

    def predict(request: dict[str, Any]) -> dict[str, Any]:
        rows = tf.constant(np.asarray(request["instances"], np.float32))
        (scores,) = model.signatures["serving_default"](x=rows).values()
        return {"predictions": scores.numpy().tolist()}

    return predict


def kserve_application(bundle: str, port: int) -> Any:
    import kserve
    from kserve import model_server
    from kserve.protocol.rest.server import RESTServer

    predict = load(bundle)

    class Model(kserve.Model):
        async def predict(self, payload: dict[str, Any], headers: object = None) -> dict[str, Any]:
            return predict(payload)

    model = Model("model")
    model.ready, model.enable_latency_logging = True, False
    server = kserve.ModelServer(enable_grpc=False, enable_latency_logging=False)
    server.register_model(model)
    RESTServer("", server.dataplane, server.model_repository_extension, port).create_application()
    return model_server.app


class VertexPredictor:
    def load(self, artifacts_uri: str) -> None:
        self.predict = load(artifacts_uri)

    def preprocess(self, request: object) -> object:
        return request

    def postprocess(self, reply: object) -> object:
        return reply


def vertex_application(bundle: str, port: int) -> Any:
    os.environ.update(
        HANDLER_MODULE="google.cloud.aiplatform.prediction.handler",
        HANDLER_CLASS="PredictionHandler",
        PREDICTOR_MODULE="__main__",
        PREDICTOR_CLASS="VertexPredictor",
        AIP_STORAGE_URI=bundle,
        AIP_HTTP_PORT=str(port),
        AIP_HEALTH_ROUTE="/v1/models/model",
        AIP_PREDICT_ROUTE="/v1/models/model:predict",
    )
    from google.cloud.aiplatform.prediction.model_server import CprModelServer

    return CprModelServer().app


def main() -> None:
    import uvicorn

    name, bundle, port = sys.argv[1:]
    del sys.argv[1:]  # KServe reads the command line when it is imported.
    application = {"kserve": kserve_application, "vertex": vertex_application}[name](bundle, int(port))
    logging.disable(logging.INFO)
    uvicorn.run(application, host="127.0.0.1", port=int(port), loop="uvloop", http="httptools", access_log=False)


if __name__ == "__main__":
    main()
