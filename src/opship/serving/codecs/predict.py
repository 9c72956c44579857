"""A prediction over HTTP: from TF Serving's row and column forms or NumPy's files to checked arrays, and back."""

import json
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import orjson

from opship.core.formats.answers import Array, Tensors, take_rows
from opship.core.formats.images import IMAGE_FORMATS, is_image
from opship.core.formats.request_log import CHECK_KEY
from opship.serving.codecs import composites, npy
from opship.serving.codecs.calls import Call, Signatures, Specs, check_keys, expected_inputs, only_input
from opship.serving.codecs.columns import MatrixColumns, NamedColumns, by_column
from opship.serving.codecs.images import read_image
from opship.serving.codecs.json_readers import DOUBTS, LISTS, OBJECTS, PlainReader, QuickReader, levels
from opship.serving.codecs.request_keys import Keys, take_keys, take_keys_of_rows
from opship.serving.codecs.tensors import MAX_NESTING, as_json_dtype, brief, tensor_to_json
from opship.serving.messages import JSON, NPY, NPZ, Reply, RequestError

Reader = PlainReader | QuickReader

_COMPRESSED = (b"\x1f\x8b", b"\x78\x9c")  # How gzip and zlib begin.
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
BINARY_ENCODERS = {NPY.encode(): npy.encode_npy, NPZ.encode(): npy.encode_npz}
_USAGE = 'The body should be a JSON object with either "instances" or "inputs".'
# orjson writes null for NaN and the infinities.
_NOT_FINITE = b"null"
# The one float32 whose shortest digits come back as its neighbour when they are read as a double first.
_MISREAD = b"7.038531e-26"


def decode(body: bytes, signatures: Signatures, name: str, accept: bytes, max_bytes: int) -> Call:
    """Read a prediction. Its first bytes tell the format, since Vertex AI's clients choose Content-Type for users."""
    body = decompress(body, max_bytes)
    if body.startswith(npy.MAGIC):
        call = npy.decode(body, signatures, name, max_bytes)
        if accept == JSON.encode():
            call.encode = _json_call(signatures, call.name, call.inputs, False).encode
    elif is_image(body):
        call = _json_call(signatures, *read_image(body, signatures, name))
    elif signatures.takes_images and not _JSON_OBJECT.match(body):
        raise RequestError(f"{_USAGE} Or it should be an image in {IMAGE_FORMATS}.")
    else:
        call = decode_quickly(body, signatures, name) or _read_call(PlainReader(body), signatures, name)
    if accept in BINARY_ENCODERS:
        call.encode = BINARY_ENCODERS[accept]
    elif call.in_rows and call.name in signatures.without_rows:
        raise RequestError(f'Signature {call.name!r} has a scalar output, which has no rows. Send "inputs" instead.')
    return call


def decode_quickly(body: bytes, signatures: Signatures, name: str) -> Call | None:
    """Read a JSON body with simdjson, or return None for one that is unusual or wrong."""
    try:
        reader = QuickReader(body)
        call = _read_call(reader, signatures, name)
        reader.finish()
    except DOUBTS:
        return None
    return call


def _read_call(reader: Reader, signatures: Signatures, name: Any) -> Call:
    if not isinstance(reader.root, OBJECTS):
        raise RequestError(_USAGE)
    fields = reader.fields(reader.root)
    if ("instances" in fields) == ("inputs" in fields):
        raise RequestError(_USAGE)
    in_rows = "instances" in fields
    content = fields.pop("instances" if in_rows else "inputs")
    options = _read_options({key: reader.value(node) for key, node in fields.items()}) if fields else {}
    name, specs = signatures.choose(options.get("signature_name", name))
    keys: Keys = {}
    if names := signatures.request_keys[name]:
        keys = take_keys(options, names)
        if _names_inputs(content[0] if in_rows and isinstance(content, LISTS) and len(content) else content, specs):
            content = reader.value(content)
            keys |= take_keys(content, names) if type(content) is dict else take_keys_of_rows(content, names)
    call = _read_inputs(reader, content, signatures, name, specs, in_rows)
    call.keys, call.is_check = keys, options.get(CHECK_KEY) == signatures.digest != ""
    return call


def _read_inputs(reader: Reader, content: Any, signatures: Signatures, name: str, specs: Specs, in_rows: bool) -> Call:
    if (table := signatures.tables.get(name)) and (inputs := _read_table(reader, content, specs, table, in_rows)):
        call = _json_call(signatures, name, inputs, in_rows)
        call.by_columns = True
        return call
    if in_rows:
        signatures.check_rows(name)
    if declared := signatures.described[name].composite_inputs:
        return _json_call(signatures, name, _read_composites(reader, content, specs, declared, in_rows), in_rows)
    return _json_call(signatures, name, (_read_rows if in_rows else _read_columns)(reader, content, specs), in_rows)


def _json_call(signatures: Signatures, name: str, inputs: Tensors, in_rows: bool) -> Call:
    return Call(name, inputs, partial(encode_json, signatures.described[name].composite_outputs, in_rows), in_rows)


def _read_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return what stands beside the inputs. Vertex AI's :predict passes nothing but "instances" and "parameters"."""
    if next(islice(levels(options), MAX_NESTING + 1, None), None):
        raise RequestError(f"The body is nested more than {MAX_NESTING} levels deep.")
    return parameters | options if isinstance(parameters := options.get("parameters"), dict) else options


def _read_table(
    reader: Reader, content: Any, specs: Specs, table: NamedColumns | MatrixColumns, in_rows: bool
) -> Tensors | None:
    """Return the inputs of a request that goes by the table's columns, or None for another."""
    has_rows = isinstance(content, LISTS) and len(content) > 0
    first: Any = (content[0] if has_rows else None) if in_rows else content
    if not _names_inputs(first, specs):
        is_lone = has_rows and isinstance(table, NamedColumns) and len(specs) == 1
        return table.tensors({table.names[0]: reader.value(content)}, len(content)) if is_lone else None
    if isinstance(table, MatrixColumns) and list(first) == list(specs) != table.names:
        return None
    if in_rows:
        return table.tensors(by_column(reader.value(content)), len(content))
    columns = reader.value(content)
    lengths = {len(values) if type(values) is list else 0 for values in columns.values()}
    if len(lengths) != 1 or lengths == {0}:
        raise RequestError('"inputs" should hold a list for each column, all of the same length.')
    return table.tensors(columns, lengths.pop())


def _read_composites(
    reader: Reader, content: Any, specs: Specs, declared: composites.Composites, in_rows: bool
) -> Tensors:
    """Read sparse and ragged inputs, whole or as TF Serving takes them: each part under its own key."""
    first = content[0] if in_rows and isinstance(content, LISTS) and len(content) else content
    named = set(first) if isinstance(first, OBJECTS) else set()
    keys = composites.whole_keys(specs, declared)
    if named & (specs.keys() - set(keys)):
        return (_read_rows if in_rows else _read_columns)(reader, content, specs)
    given = reader.value(content)
    if in_rows and (type(given) is not list or not given):
        raise RequestError(f'"instances" should be a list of one or more rows and is {brief(given)}.')
    if len(keys) == 1 and keys[0] not in named:
        given = {keys[0]: given}
    elif in_rows and named:
        given = by_column(given)
    if type(given) is not dict or given.keys() != set(keys):
        raise RequestError(f"The request should name the inputs {keys}, or all their parts. {expected_inputs(specs)}")
    return composites.tensors_from_json(given, specs, declared, in_rows=in_rows)


def _read_rows(reader: Reader, instances: Any, specs: Specs) -> Tensors:
    if not isinstance(instances, LISTS) or not len(instances):
        found = "is empty" if isinstance(instances, LISTS) else f"is {brief(instances)}"
        raise RequestError(f'"instances" should be a list of one or more rows and {found}. {expected_inputs(specs)}')
    if not _names_inputs(instances[0], specs):
        spec = only_input(specs, "Send each instance as an object with those keys.")
        return {spec.key: reader.tensor(instances, spec)}
    rows = []
    for index, instance in enumerate(reader.items(instances)):
        if not isinstance(instance, OBJECTS):
            raise RequestError(f"Instance {index} should be an object, as the first is. {expected_inputs(specs)}")
        rows.append(reader.fields(instance))
        if rows[-1].keys() != specs.keys():
            check_keys(rows[-1], specs, f"instance {index}")
    return {key: reader.tensor([row[key] for row in rows], spec) for key, spec in specs.items()}


def _read_columns(reader: Reader, inputs: Any, specs: Specs) -> Tensors:
    if not _names_inputs(inputs, specs):
        spec = only_input(specs, 'Send "inputs" as an object with those keys.')
        return {spec.key: reader.tensor(inputs, spec)}
    columns = reader.fields(inputs)
    if not columns.keys() >= specs.keys():  # TF Serving passes over spare keys in this form.
        check_keys(columns, specs)
    return {key: reader.tensor(columns[key], spec) for key, spec in specs.items()}


def _names_inputs(node: Any, specs: Specs) -> bool:
    """Return whether this is an object of inputs, as opposed to a tensor, which {"b64": ...} may be."""
    return isinstance(node, OBJECTS) and (list(node) != ["b64"] or "b64" in specs)


def decompress(body: bytes, max_bytes: int) -> bytes:
    """Return what a gzipped or deflated body holds, and any other body as it is."""
    if body[:2] not in _COMPRESSED:
        return body
    inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
    try:
        content = inflater.decompress(body, max_bytes + 1)
    except zlib.error as error:
        raise RequestError(f"The body is not valid gzip: {error}.") from None
    if len(content) > max_bytes:
        raise RequestError(f"The body should be at most {max_bytes} bytes when decompressed.", 413)
    if not inflater.eof or inflater.unused_data:
        raise RequestError("The body should be one whole gzip stream.")
    return content


def encode_json(declared: composites.Composites, in_rows: bool, outputs: Tensors) -> Reply:
    """Return a reply in the row or the column form. `declared` are the signature's sparse and ragged outputs."""
    if declared:
        values = composites.tensors_to_json(outputs, declared, in_rows=in_rows)
        if in_rows:
            _check_rows({key: np.empty(len(values[key])) if key in declared else outputs[key] for key in values})
        return 200, JSON, _plain_json(_document(values, in_rows))
    if in_rows:
        _check_rows(outputs)
    body = json_with_tensors(lambda write: _document({key: write(one, key) for key, one in outputs.items()}, in_rows))
    return 200, JSON, body


def encode_rows(outputs: Tensors, parts: Sequence[slice]) -> list[Reply]:
    """Return a reply in the row form for each part of the outputs' rows."""
    rows = as_rows({key: _for_orjson(one, key) for key, one in outputs.items()})
    bodies = [orjson.dumps({"predictions": rows[part]}, option=orjson.OPT_SERIALIZE_NUMPY) for part in parts]
    if _may_be_misread(b"".join(bodies)):
        return [encode_json({}, True, take_rows(outputs, part)) for part in parts]
    return [(200, JSON, body) for body in bodies]


def json_with_tensors(document: Callable[[Callable[[Array, str], Any]], Any]) -> bytes:
    """Return a document as JSON. `document` makes it, given the function that writes a tensor with its key."""
    body = orjson.dumps(document(_for_orjson), option=orjson.OPT_SERIALIZE_NUMPY)
    return _plain_json(document(tensor_to_json)) if _may_be_misread(body) else body


def _may_be_misread(body: bytes) -> bool:
    return body.find(_NOT_FINITE) >= 0 or body.find(_MISREAD) >= 0


def _plain_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def as_rows(values: Mapping[str, Any]) -> Any:
    """Return columns as a list with an object for each row, or a lone column as it is."""
    if len(values) == 1:
        return next(iter(values.values()))
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def _document(values: Mapping[str, Any], in_rows: bool) -> dict[str, Any]:
    if in_rows:
        return {"predictions": as_rows(values)}
    return {"outputs": next(iter(values.values())) if len(values) == 1 else values}


def _for_orjson(tensor: Array, key: str) -> Any:
    if tensor.dtype.kind == "O" or not tensor.ndim or not tensor.size:
        return tensor_to_json(tensor, key)
    return np.ascontiguousarray(as_json_dtype(tensor))


def _check_rows(outputs: Tensors) -> None:
    leading = {value.shape[:1] for value in outputs.values()}
    if len(leading) > 1 or () in leading:
        shapes = ", ".join(f"{key!r} {list(value.shape)}" for key, value in outputs.items())
        raise RequestError(f'The outputs do not divide into rows ({shapes}). Send "inputs" instead of "instances".')
