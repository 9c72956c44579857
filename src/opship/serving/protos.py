"""The protocol buffer messages of TF Serving, as far as the server reads or writes them.

Their own package would import TensorFlow into the front process. A message that is only passed on is `bytes` here.
"""

import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from opship.core import storage
from opship.core.errors import UsageError
from opship.serving.messages import RequestError

_FIELDS = {
    "Int64Value": "int64 value 1",
    "Any": "string type_url 1, bytes value 2",
    "ModelSpec": "string name 1, Int64Value version 2, string signature_name 3, string version_label 4",
    "Dim": "int64 size 1, string name 2",
    "TensorShape": "repeated Dim dim 2, bool unknown_rank 3",
    "Tensor": """int32 dtype 1, TensorShape tensor_shape 2, bytes tensor_content 4, repeated float float_val 5,
        repeated double double_val 6, repeated int32 int_val 7, repeated bytes string_val 8,
        repeated float scomplex_val 9, repeated int64 int64_val 10, repeated bool bool_val 11,
        repeated double dcomplex_val 12, repeated int32 half_val 13, repeated uint32 uint32_val 16,
        repeated uint64 uint64_val 17""",
    # A Tensor's packed floats are an array's bytes, so through this they move without a Python object each.
    "PackedFloats": "bytes float_val 5, bytes double_val 6, bytes scomplex_val 9, bytes dcomplex_val 12",
    # What all requests but MultiInference's begin with, and what all replies of a model hold.
    "AnyRequest": "ModelSpec model_spec 1",
    "AnyResponse": "bytes result 1, ModelSpec model_spec 2",
    "PredictRequest": "ModelSpec model_spec 1, map Tensor inputs 2, repeated string output_filter 3",
    "Named": "string key 1, Tensor value 2",
    "PredictResponse": "map Tensor outputs 1, ModelSpec model_spec 2",
    "Examples": "repeated bytes examples 1, bytes context 2",
    "Input": "Examples example_list 1, Examples example_list_with_context 2",
    "ExamplesRequest": "ModelSpec model_spec 1, Input input 2",
    "Class": "string label 1, float score 2",
    "Classifications": "repeated Class classes 1",
    "ClassificationResult": "repeated Classifications classifications 1",
    "Regression": "float value 1",
    "RegressionResult": "repeated Regression regressions 1",
    "InferenceTask": "ModelSpec model_spec 1, string method_name 2",
    "MultiInferenceRequest": "repeated InferenceTask tasks 1, Input input 2",
    "InferenceResult": "ModelSpec model_spec 1, bytes classification_result 2, bytes regression_result 3",
    "MultiInferenceResponse": "repeated InferenceResult results 1",
    "MetadataRequest": "ModelSpec model_spec 1, repeated string metadata_field 2",
    "MetadataResponse": "ModelSpec model_spec 1, map Any metadata 2",
    "TensorInfo": "string name 1, DataType dtype 2, TensorShape tensor_shape 3",
    "SignatureDef": "map TensorInfo inputs 1, map TensorInfo outputs 2, string method_name 3",
    "SignatureDefMap": "map SignatureDef signature_def 1",
    "Status": "int32 error_code 1, string error_message 2",
    "VersionStatus": "int64 version 1, int32 state 2, Status status 3",
    "StatusResponse": "repeated VersionStatus model_version_status 1",
    "Log": "bytes request 1",
    "PredictionLog": "Log classify_log 2, Log regress_log 3, Log multi_inference_log 4, Log predict_log 6",
    "Latest": "uint32 num_versions 1",
    "All": "",
    "Specific": "repeated int64 versions 1",
    "VersionPolicy": "Latest latest 100, All all 101, Specific specific 102",
    "LogCollector": "string type 1, string filename_prefix 2",
    "TaskSampling": "string dc 1, int32 task_index 2, double sampling_rate 3",
    "Sampling": "double sampling_rate 1, int32 attributes 2, repeated TaskSampling per_task_sampling_configs 3",
    "LoggingConfig": "LogCollector log_collector_config 1, Sampling sampling_config 2, Any custom_logging_config 3",
    "ModelConfig": """string name 1, string base_path 2, ModelType model_type 3, string model_platform 4,
        LoggingConfig logging_config 6, VersionPolicy model_version_policy 7, map int64 version_labels 8""",
    "ModelConfigList": "repeated ModelConfig config 1",
    "ModelServerConfig": "ModelConfigList model_config_list 1",
    "ReloadRequest": "ModelServerConfig config 1",
    "ReloadResponse": "Status status 1",
    "Prometheus": "bool enable 1, string path 2",
    "MonitoringConfig": "Prometheus prometheus_config 1",
    "SSLConfig": "bytes server_key 1, bytes server_cert 2, bytes custom_ca 3, bool client_verify 4",
}
DATA_TYPES = {
    # By TensorFlow's name for a dtype: its name and number as a DataType, and the field of a Tensor that holds it.
    "float32": ("DT_FLOAT", 1, "float_val"),
    "float64": ("DT_DOUBLE", 2, "double_val"),
    "int32": ("DT_INT32", 3, "int_val"),
    "uint8": ("DT_UINT8", 4, "int_val"),
    "int16": ("DT_INT16", 5, "int_val"),
    "int8": ("DT_INT8", 6, "int_val"),
    "string": ("DT_STRING", 7, "string_val"),
    "complex64": ("DT_COMPLEX64", 8, "scomplex_val"),
    "int64": ("DT_INT64", 9, "int64_val"),
    "bool": ("DT_BOOL", 10, "bool_val"),
    "bfloat16": ("DT_BFLOAT16", 14, "half_val"),
    "uint16": ("DT_UINT16", 17, "int_val"),
    "complex128": ("DT_COMPLEX128", 18, "dcomplex_val"),
    "float16": ("DT_HALF", 19, "half_val"),
    "uint32": ("DT_UINT32", 22, "uint32_val"),
    "uint64": ("DT_UINT64", 23, "uint64_val"),
}
_BYTES_WORTH_CUTTING, _MOST_FIELDS_TO_CUT = 2**16, 16
_VARINT, _BYTES = 0, 2
_FIELD_HEAD = re.compile(rb"[\x08-\x7f]([\x80-\xff]{0,4}[\x00-\x7f])")
"""A tag of one byte, and then a number or a size."""
_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(owner: Any, declaration: str) -> None:
    *modifier, kind, name, number = declaration.split()
    if modifier == ["map"]:
        entry = owner.nested_type.add(name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True})
        _add_field(entry, "string key 1")
        _add_field(entry, f"{kind} value 2")
        kind = entry.name
    typed = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
    owner.field.add(name=name, number=int(number), label=_Field.LABEL_REPEATED if modifier else None, **typed)


def declare_messages(messages: Mapping[str, str], **enums: Mapping[str, int]) -> SimpleNamespace:
    """Return a class for each message, whose fields are written as "[repeated|map] TYPE NAME NUMBER, ..."."""
    file = descriptor_pb2.FileDescriptorProto(name="serving.proto", syntax="proto3")
    for name, values in enums.items():
        file.enum_type.add(name=name, value=[{"name": key, "number": number} for key, number in values.items()])
    for name, fields in messages.items():
        owner = file.message_type.add(name=name)
        for declaration in filter(None, fields.split(",")):
            _add_field(owner, declaration)
    return SimpleNamespace(**message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


protos = declare_messages(
    _FIELDS,
    DataType={"DT_INVALID": 0} | {name: number for name, number, _ in DATA_TYPES.values()},
    ModelType={"MODEL_TYPE_UNSPECIFIED": 0, "TENSORFLOW": 1},
)


def parse(kind: Any, content: bytes) -> Any:
    try:
        return kind.FromString(content)
    except message.DecodeError:
        raise RequestError("The request is not a valid protocol buffer message of its kind.") from None


def cut_out(content: bytes | memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """Return a large message without the fields of this number, and views of those, which parsing would copy.

    Nothing is cut from one that is small, has many fields or is in any way unusual. The library judges those.
    """
    view, at = memoryview(content), 0
    others: list[memoryview] = []
    fields: list[memoryview] = []
    while len(view) >= _BYTES_WORTH_CUTTING and len(others) + len(fields) < _MOST_FIELDS_TO_CUT:
        if at == len(view):
            return b"".join(others), fields
        if not (head := _FIELD_HEAD.match(view, at)) or view[at] & 7 not in (_VARINT, _BYTES):
            break
        size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1])) if view[at] & 7 == _BYTES else 0
        if (end := head.end() + size) > len(view):
            break
        if view[at] == number << 3 | _BYTES:
            fields.append(view[head.end() : end])
        else:
            others.append(view[at:end])
        at = end
    return bytes(content), []


def read_text(location: str, kind: Any, *, secret: bool = False) -> Any:
    """Read one of TF Serving's config files, which hold a message as text. An error quotes no `secret` one."""
    try:
        return text_format.Parse(storage.read_bytes(location).decode("utf-8-sig"), kind())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        problem = f"{location} should be a {kind.DESCRIPTOR.name} in the text format of protocol buffers"
        raise UsageError(f"{problem}." if secret else f"{problem}: {error}") from None
