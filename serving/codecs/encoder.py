"""From a model's outputs to a reply, in the form that its request chose."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from opship.answers import Array, Tensors
from opship.serving.codecs import npy
from opship.serving.codecs.calls import Call
from opship.serving.codecs.tensors import as_json_dtype, tensor_to_json
from opship.serving.messages import JSON, Reply, RequestError

# orjson writes null for NaN and the infinities.
_NOT_FINITE = b"null"
# The one float32 whose shortest digits come back as its neighbour when they are read as a double first.
_MISREAD = b"7.038531e-26"


def encode(call: Call, outputs: Tensors) -> Reply:
    try:
        if call.form in ("npy", "npz"):
            return npy.encode(outputs, prefer_npy=call.form == "npy")
        if call.form == "rows":
            _check_rows(outputs)
    except RequestError as error:
        return error.reply()
    document = _document(call, {key: _for_orjson(key, value) for key, value in outputs.items()})
    body = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    if _NOT_FINITE in body or _MISREAD in body:
        document = _document(call, {key: tensor_to_json(value, key) for key, value in outputs.items()})
        body = json.dumps(document, separators=(",", ":")).encode()
    return 200, JSON, body


def _document(call: Call, values: Mapping[str, Any]) -> dict[str, Any]:
    if len(values) == 1:
        return {"predictions" if call.form == "rows" else "outputs": next(iter(values.values()))}
    if call.form == "rows":
        return {"predictions": [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]}
    return {"outputs": values}


def _for_orjson(key: str, tensor: Array) -> Any:
    if tensor.dtype.kind == "O" or not tensor.ndim or not tensor.size:
        return tensor_to_json(tensor, key)
    return np.ascontiguousarray(as_json_dtype(tensor))


def _check_rows(outputs: Tensors) -> None:
    leading = {value.shape[:1] for value in outputs.values()}
    if len(leading) > 1 or () in leading:
        shapes = ", ".join(f"{key!r} {list(value.shape)}" for key, value in outputs.items())
        raise RequestError(f'The outputs do not divide into rows ({shapes}). Send "inputs" instead of "instances".')
