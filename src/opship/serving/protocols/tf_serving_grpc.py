"""TF Serving's gRPC services. Messages stay bytes on their way to a worker."""

import asyncio
from functools import lru_cache, partial
from typing import Any

from google.protobuf import json_format

from opship.core.errors import OpshipError, UsageError
from opship.serving import codecs
from opship.serving.codecs import multi_inference
from opship.serving.messages import RequestError
from opship.serving.protocols.dataplane import Dataplane, ModelSpec, Service
from opship.serving.protos import cut_out, parse, protos
from opship.serving.versions.watcher import model_configs

_SIGNATURES_TYPE = "type.googleapis.com/tensorflow.serving.SignatureDefMap"
_STATES = {"LOADING": 20, "AVAILABLE": 30, "UNLOADING": 40, "END": 50}
_OK, _UNKNOWN = 0, 2
_INPUTS = 2
"""The field that only a worker reads, in a request of Predict, Classify or Regress."""


def services(dataplane: Dataplane) -> list[Service]:
    predictions = {
        "Predict": partial(_call, dataplane, codecs.PREDICT_MESSAGE),
        "Classify": partial(_call, dataplane, codecs.CLASSIFY_MESSAGE),
        "Regress": partial(_call, dataplane, codecs.REGRESS_MESSAGE),
        "MultiInference": partial(_multi_inference, dataplane),
    }
    queries = {"GetModelMetadata": partial(_metadata, dataplane)}
    managing = {"GetModelStatus": partial(_status, dataplane), "HandleReloadConfigRequest": partial(_reload, dataplane)}
    return [
        Service("tensorflow.serving.PredictionService", predictions, queries),
        Service("tensorflow.serving.ModelService", queries=managing),
    ]


async def _call(dataplane: Dataplane, decoder: str, body: bytes) -> bytes:
    spec = _chosen(dataplane, parse(protos.AnyRequest, cut_out(body, _INPUTS)[0]).model_spec)
    with dataplane.counting(spec, codecs.APIS.get(decoder, "Predict")) as version:
        return await dataplane.call(decoder, version, body) + _naming(version.model_name, version.number)


async def _multi_inference(dataplane: Dataplane, body: bytes) -> bytes:
    request = parse(protos.MultiInferenceRequest, body)
    with dataplane.counting(_chosen(dataplane, multi_inference.only_model(request)), "MultiInference") as version:
        tasks = multi_inference.split(request, version.pool.description or {})
        replies = await asyncio.gather(*(dataplane.call(decoder, version, task) for decoder, task in tasks))
    return multi_inference.join(request, [reply + _naming(version.model_name, version.number) for reply in replies])


async def _reload(dataplane: Dataplane, body: bytes) -> bytes:
    if not dataplane.reload:
        raise RequestError("A model can hold native code, so this needs the server's --enable_config_reload.", 403)
    try:
        configs = model_configs(parse(protos.ReloadRequest, body).config, "the request")
        await asyncio.shield(dataplane.reload(configs))  # A client that leaves must not leave it half done.
    except (OpshipError, OSError) as error:
        code = "INVALID_ARGUMENT" if isinstance(error, UsageError) else "UNKNOWN"
        raise RequestError(str(error), code=code) from None
    return bytes(protos.ReloadResponse(status={}).SerializeToString())


async def _metadata(dataplane: Dataplane, body: bytes) -> bytes:
    request = parse(protos.MetadataRequest, body)
    if set(request.metadata_field) != {"signature_def"}:
        raise RequestError("metadata_field should be ['signature_def'].")
    version = dataplane.find(_chosen(dataplane, request.model_spec))
    signatures = json_format.ParseDict({"signature_def": version.pool.description}, protos.SignatureDefMap())
    packed = {"type_url": _SIGNATURES_TYPE, "value": signatures.SerializeToString()}
    spec = {"name": version.model_name, "version": {"value": version.number}}
    return bytes(protos.MetadataResponse(model_spec=spec, metadata={"signature_def": packed}).SerializeToString())


async def _status(dataplane: Dataplane, body: bytes) -> bytes:
    response = protos.StatusResponse()
    for version in dataplane.statuses(_chosen(dataplane, parse(protos.AnyRequest, body).model_spec)):
        status = {"error_code": _UNKNOWN if version.error else _OK, "error_message": version.error}
        response.model_version_status.add(version=version.number, state=_STATES[version.reported_state], status=status)
    return bytes(response.SerializeToString())


def _chosen(dataplane: Dataplane, spec: Any) -> ModelSpec:
    if not spec.name:
        raise RequestError(f"model_spec.name should be one of {list(dataplane.models.by_name)} and is empty.")
    return ModelSpec(spec.name, spec.version.value if spec.HasField("version") else None, spec.version_label)


@lru_cache(maxsize=256)
def _naming(name: str, number: int) -> bytes:
    """Return a reply that only names a version. Joined to a worker's reply, it is merged with that."""
    return bytes(protos.AnyResponse(model_spec={"name": name, "version": {"value": number}}).SerializeToString())
