"""TF Serving's own gRPC stubs, as its users call them."""

from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest
import tensorflow as tf
from grpc_health.v1.health_pb2_grpc import HealthStub
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

GRPC = "--grpc-port=0"


@contextmanager
def stubs(address, credentials=None):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    options += [("grpc.use_local_subchannel_pool", 1)]  # Otherwise all channels to one address share a connection.
    secured = credentials and grpc.secure_channel(address, credentials, options)
    with secured or grpc.insecure_channel(address, options) as channel:
        services = PredictionServiceStub(channel), ModelServiceStub(channel), HealthStub(channel)
        yield SimpleNamespace(**{name: call for service in services for name, call in vars(service).items()})


def predict_request(signature="", model="model", spec=None, output_filter=(), **inputs):
    return PredictRequest(
        model_spec={"name": model, "signature_name": signature, **(spec or {})},
        inputs={key: value if type(value) is dict else tf.make_tensor_proto(value) for key, value in inputs.items()},
        output_filter=output_filter,
    )


def arrays(response):
    return {key: tf.make_ndarray(tensor).tolist() for key, tensor in response.outputs.items()}


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **options)
    return f"{raised.value.code().name}: {raised.value.details()}"


def example(**features):
    kinds = {float: "float_list", int: "int64_list", bytes: "bytes_list"}
    return {"features": {"feature": {key: {kinds[type(value)]: {"value": [value]}} for key, value in features.items()}}}
