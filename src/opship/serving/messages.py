"""What the front and the workers both know about a request and its reply."""

import random
import re
from binascii import hexlify
from typing import Any, Protocol

import orjson

JSON = "application/json"
NPY = "application/x-npy"
NPZ = "application/x-npz"
PROTOBUF = "application/x-protobuf"
GRPC = b"application/grpc"
"""What a gRPC request accepts. Only its errors have a `code`."""

# A full queue is UNAVAILABLE in TF Serving, and clients try that again.
_CODES = {200: "OK", 400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 413: "RESOURCE_EXHAUSTED"}
_CODES |= {408: "DEADLINE_EXCEEDED", 429: "UNAVAILABLE", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}

Reply = tuple[int, str, bytes]
"""Status, content type with any further header lines, and body. A plain tuple crosses processes quickly."""
Record = tuple[str, int, list[Any], int, bool]
"""A call for the request log: its `Layout`, rows, values and their size, and whether its body is worth keeping too."""
ID_HEADER, VERSION_HEADER = "x-request-id", "x-model-version"
_CLIENTS_ID = re.compile(rb"[!-~]{1,128}")


class Exchange:
    """What the headers of a request's reply, and the request log, will say of it."""

    def __init__(self) -> None:
        self.id = hexlify(random.getrandbits(128).to_bytes(16))
        self.version: str | None = None
        """The version that it was sent to: None until that is chosen, and empty if there is none."""
        self.records: list[Record] | None = None
        """Its calls of the model, if it is to be logged."""
        self.body: tuple[bytes | bytearray, ...] = ()

    def take_id(self, given: bytes) -> None:
        """Use the id that the client or a proxy gave, if it is fit for a header."""
        if _CLIENTS_ID.fullmatch(given):
            self.id = given


class Request(Protocol):
    """What the workers need of a request, whichever protocol brought it."""

    chunks: list[bytes | bytearray]
    """The body, which is let go when no worker will need it again."""
    size: int
    exchange: Exchange
    accept: bytes
    json_length: bytes
    """The header that says where JSON ends and binary tensors begin."""
    asked: tuple[str, str] | None
    """The model and the API that it asks for, once it is submitted, as TF Serving's metrics name them."""

    @property
    def abandoned(self) -> bool:
        """Whether its sender no longer waits for a reply."""

    def answer(self, reply: Reply) -> None: ...


class RequestError(Exception):
    """Why a request cannot be answered. Its words may quote it, so only its sender and the request log get them."""

    def __init__(self, message: str, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code or code_of(status)
        """gRPC's status code, which is given where the HTTP status does not settle it."""

    def reply(self, accept: bytes = b"") -> Reply:
        document = {"error": str(self).encode(errors="replace").decode()}
        return json_reply(document | {"code": self.code} if accept == GRPC else document, self.status)


def code_of(status: int) -> str:
    """Return the name of the gRPC status code that stands for an HTTP status."""
    return _CODES.get(status, "INTERNAL")


def json_reply(document: object, status: int = 200) -> Reply:
    return status, JSON, orjson.dumps(document)
