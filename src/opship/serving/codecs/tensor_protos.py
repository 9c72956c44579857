"""gRPC's Predict, whose tensors are TensorProto messages."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from opship.core.formats.answers import Array, Tensors
from opship.core.formats.bundle import TensorInfo
from opship.serving.codecs.calls import Call, Signatures, check_keys
from opship.serving.codecs.tensors import MAX_NESTING, TensorSpec
from opship.serving.messages import PROTOBUF, Reply, RequestError
from opship.serving.protos import DATA_TYPES, cut_out, parse, protos

_NAMES = {number: name for name, (_, number, _) in DATA_TYPES.items()}
_PACKED = frozenset(protos.PackedFloats.DESCRIPTOR.fields_by_name)
_INPUTS, _VALUE, _CONTENT = 2, 2, 4  # The fields on the way from a request to an input's tensor_content.
_Content = bytes | memoryview
_STRING_BYTES = 24  # What TensorFlow takes for an empty string.


def decode(body: bytes, signatures: Signatures, _name: str, _accept: bytes, max_bytes: int) -> Call:
    request, given = _parse_request(body)
    name, specs = signatures.choose(request.model_spec.signature_name)
    defaults = signatures.defaults[name]
    keys = {key: _read_key(*given[key], key, max_bytes) for key in signatures.request_keys[name] if key in given}
    check_keys([*(key for key in given if key not in keys), *defaults.keys() & specs.keys()], specs)
    if wanted := tuple(request.output_filter):
        outputs = signatures.described[name].outputs
        if len(set(wanted) & outputs.keys()) != len(wanted):
            raise RequestError(f"output_filter should name outputs among {list(outputs)}, once each.")
    inputs = {
        key: _read(*given[key], spec, max_bytes) if key in given else defaults[key] for key, spec in specs.items()
    }
    return Call(name, inputs, partial(_encode, name, wanted, signatures.tensor_content), outputs=wanted, keys=keys)


def _parse_request(body: bytes) -> tuple[Any, dict[str, tuple[Any, _Content]]]:
    """Return a request, and each input's tensor and tensor_content. A large one of those stays where it is."""
    rest, entries = cut_out(body, _INPUTS)
    request = parse(protos.PredictRequest, rest)
    given = {key: (tensor, tensor.tensor_content) for key, tensor in request.inputs.items()}
    for entry in entries:
        rest, values = cut_out(entry, _VALUE)
        named = parse(protos.Named, rest if len(values) == 1 else bytes(entry))
        tensor, contents = named.value, list[memoryview]()
        if len(values) == 1:
            rest, contents = cut_out(values[0], _CONTENT)
            tensor = parse(protos.Tensor, rest)
        given[named.key] = tensor, contents[-1] if contents else tensor.tensor_content
    return request, given


def _read_key(tensor: Any, content: _Content, key: str, max_bytes: int) -> Array:
    """Read one of the `request_keys`, which may be of any type."""
    dtype = next((name for name, (_, number, _) in DATA_TYPES.items() if number == tensor.dtype), "string")
    return _read(tensor, content, TensorSpec("The key", key, TensorInfo(dtype=dtype, shape=None)), max_bytes)


def _encode(name: str, wanted: tuple[str, ...], as_content: bool, outputs: Tensors) -> Reply:
    """Return the outputs in the typed fields unless `as_content`, as TF Serving does: clients read `float_val`."""
    response = protos.PredictResponse()
    response.model_spec.signature_name = name
    for key in wanted or outputs:
        array, tensor = outputs[key], response.outputs[key]
        tensor.dtype, field = _number_and_field(array.dtype)
        tensor.tensor_shape.SetInParent()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        if as_content:
            tensor.tensor_content = _joined_strings(array) if field == "string_val" else array.tobytes()
        elif field in _PACKED:
            tensor.MergeFromString(protos.PackedFloats(**{field: array.tobytes()}).SerializeToString())
        else:
            getattr(tensor, field).extend((array.view(np.uint16) if field == "half_val" else array).ravel().tolist())
    return 200, PROTOBUF, response.SerializeToString()


def _joined_strings(array: Array) -> bytes:
    """Return strings as `_split_strings` reads them."""
    lengths = bytearray()
    for length in map(len, array.flat):
        shifts = range(0, max(length.bit_length(), 1), 7)
        lengths += bytes(length >> shift & 0x7F | (0x80 if shift < shifts[-1] else 0) for shift in shifts)
    return b"".join([lengths, *array.flat])


def _read(tensor: Any, content: _Content, spec: TensorSpec, max_bytes: int) -> Array:
    number, field = _number_and_field(spec.dtype)
    if tensor.dtype != number:
        raise spec.error(f"it is {_NAMES.get(tensor.dtype, f'of DataType {tensor.dtype}')}")
    shape = tuple([dim.size for dim in tensor.tensor_shape.dim[: MAX_NESTING + 1]])
    if tensor.tensor_shape.unknown_rank or len(shape) > MAX_NESTING or min(shape, default=0) < 0:
        raise spec.error("its tensor_shape is unknown, negative or too deep")
    spec.check_shape(shape)
    if math.prod([size or 1 for size in shape]) > max_bytes:
        raise _too_large(spec, max_bytes)
    count = math.prod(shape)
    if not content:
        return _padded(_typed_values(tensor, field, spec), count, spec, max_bytes).reshape(shape)
    if field == "string_val":
        return _split_strings(bytes(content), count, spec).reshape(shape)
    if len(content) != count * spec.dtype.itemsize:
        raise spec.error(f"its {len(content)} bytes of tensor_content do not make shape {list(shape)}")
    # A kernel may take for granted that a bool is 0 or 1.
    values = np.frombuffer(content, np.uint8) != 0 if field == "bool_val" else np.frombuffer(content, spec.dtype)
    return values.reshape(shape)


def _typed_values(tensor: Any, field: str, spec: TensorSpec) -> Array:
    if field in _PACKED:
        content = getattr(protos.PackedFloats.FromString(tensor.SerializeToString()), field)
        if len(content) % spec.dtype.itemsize:
            raise spec.error("its numbers are not in real and imaginary pairs")
        return np.frombuffer(content, spec.dtype)
    values = getattr(tensor, field)[:]
    if field == "half_val":
        return np.array(values, np.int32).astype(np.uint16).view(spec.dtype)
    return spec.narrow(np.array(values, np.int32)) if field == "int_val" else np.array(values, spec.dtype)


def _padded(values: Array, count: int, spec: TensorSpec, max_bytes: int) -> Array:
    """Repeat the last value for all that are left out. A message's size does not limit how many those are."""
    if (missing := count - len(values)) == 0:
        return values
    if missing < 0:
        raise spec.error(f"it has {len(values)} values for a shape of {count}")
    is_text = spec.dtype == object
    last = values[-1:] if len(values) else np.full(1, b"" if is_text else 0, spec.dtype)
    if missing * (len(last[0]) + _STRING_BYTES if is_text else spec.dtype.itemsize) > max_bytes:
        raise _too_large(spec, max_bytes)
    return np.concatenate([values, last.repeat(missing)])


def _split_strings(content: bytes, count: int, spec: TensorSpec) -> Array:
    """Read strings as C++ clients write them: every length as a varint, and then every string."""
    lengths: list[int] = []
    start = length = shift = 0
    while len(lengths) < count and start < len(content) and shift < 64:
        length, shift = length | (content[start] & 0x7F) << shift, shift + 7
        if content[start] < 0x80:
            lengths.append(length)
            length = shift = 0
        start += 1
    if len(lengths) < count or start + sum(lengths) != len(content):
        raise spec.error(f"its tensor_content does not hold {count} strings")
    return np.array([content[start : (start := start + length)] for length in lengths], object)


@cache
def _number_and_field(dtype: np.dtype[Any]) -> tuple[int, str]:
    return DATA_TYPES["string" if dtype.kind == "O" else dtype.name][1:]


def _too_large(spec: TensorSpec, max_bytes: int) -> RequestError:
    return RequestError(f"Input {spec.key!r} should take at most {max_bytes} bytes in its whole shape.", 413)
