"""The one way in which every protocol finds a model and calls it, and the forms in which it offers its handlers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal, NamedTuple

import orjson

from opship.serving import metrics
from opship.serving.codecs import APIS
from opship.serving.messages import GRPC, Exchange, Reply, Request, RequestError
from opship.serving.request_log import RequestLog
from opship.serving.settings import ServerSettings
from opship.serving.versions.models import Models, Version
from opship.serving.versions.policy import ModelConfig

grpc_exchange: ContextVar[Exchange] = ContextVar("grpc_exchange")
"""That of the gRPC call that is being handled."""


class ModelSpec(NamedTuple):
    """What a request chooses. With nothing, that is the first model, its highest version and its default signature."""

    name: str | None = None
    number: int | None = None
    label: str = ""
    signature_name: str = ""


class Route(NamedTuple):
    """One HTTP route. Its handler returns a reply, or what `Dataplane.submit` does."""

    method: Literal["GET", "POST"]
    path: str
    """A regular expression. Its groups `name`, `number` and `label`, and the query string, make the ModelSpec."""
    handler: Callable[[ModelSpec, Request], Reply | None]


_Chunks = Sequence[bytes | bytearray]
GrpcMethods = Mapping[str, Callable[[bytes], Awaitable[bytes]]]


@dataclass(frozen=True)
class Service:
    """One gRPC service. Its methods take and return serialized messages."""

    name: str
    predictions: GrpcMethods = field(default_factory=dict)
    """The methods that call a model, which the metrics count."""
    queries: GrpcMethods = field(default_factory=dict)


@dataclass(frozen=True)
class Dataplane:
    """What a protocol may ask of the server. A RequestError from here, or from a handler, becomes the reply."""

    settings: ServerSettings
    models: Models
    reload: Callable[[list[ModelConfig]], Awaitable[None]] | None = None
    """The function that replaces the list of models, if clients may."""
    request_log: RequestLog = field(default_factory=lambda: RequestLog(""))
    scrape: Callable[[Request], Reply | None] = field(default=lambda _: metrics.report())
    """The function that answers a request for the whole server's metrics."""

    def find(self, spec: ModelSpec) -> Version:
        """Return the version that answers such a request."""
        return self.models.named(spec.name).find(spec.number, spec.label)

    def statuses(self, spec: ModelSpec) -> list[Version]:
        """Return the chosen versions in any state, the highest first."""
        return self.models.named(spec.name).statuses(spec.number, spec.label)

    def submit(self, decoder: str, spec: ModelSpec, request: Request) -> Reply | None:
        """Queue a request, to which a worker's reply then goes directly. Return the refusal if there is no room."""
        model = self.models.named(spec.name)
        request.asked = model.name, APIS.get(decoder, "Predict")
        self._assign(request.exchange, version := model.find(spec.number, spec.label), request.chunks)
        return version.pool.submit(request, decoder, spec.signature_name)

    def conclude(self, exchange: Exchange, route: bytes | None, body: _Chunks, status: int, reply: bytes) -> None:
        """Settle the version that a reply names, and log the request if it is a prediction, which has a `route`."""
        if exchange.version is None:
            version = self.models.only_version
            if route is None:
                exchange.version = str(version.number) if version else ""
            else:
                self._assign(exchange, version, body)
        if exchange.records is not None and route is not None:
            self.request_log.add(exchange, route, status, reply)

    def _assign(self, exchange: Exchange, version: Version | None, body: _Chunks) -> None:
        exchange.version = str(version.number) if version else ""
        if version and version.log.share:
            self.request_log.sample(exchange, version.log.share, body)

    @contextmanager
    def counting(self, spec: ModelSpec, api: str) -> Iterator[Version]:
        """Find the version for a gRPC call, and count the call for its model when the block ends."""
        model, started, code = self.models.named(spec.name), monotonic(), "CANCELLED"
        try:
            yield model.find(spec.number, spec.label)
            code = "OK"
        except RequestError as error:
            code = error.code
            raise
        finally:
            metrics.count_model_request(model.name, api, "GRPC", code, monotonic() - started)

    async def call(self, decoder: str, version: Version, message: bytes) -> bytes:
        """Return the reply to a gRPC message, or raise the RequestError that it met."""
        request = _AwaitedRequest(message, (version.model_name, APIS.get(decoder, "Predict")))
        if request.exchange.version is None:  # A MultiInference request makes several calls.
            self._assign(request.exchange, version, request.chunks)
        status, _, body = version.pool.submit(request, decoder) or await request.reply
        if status != 200:
            error = orjson.loads(body)
            raise RequestError(error["error"], status, error.get("code", ""))
        return body


class _AwaitedRequest:
    __slots__ = ("asked", "chunks", "exchange", "reply", "size")
    accept, json_length = GRPC, b""

    def __init__(self, body: bytes, asked: tuple[str, str] | None) -> None:
        self.asked, self.exchange = asked, grpc_exchange.get()
        self.chunks: list[bytes | bytearray] = [body]
        self.size = len(body)
        self.reply: asyncio.Future[Reply] = asyncio.Future()

    @property
    def abandoned(self) -> bool:
        """Whether gRPC has cancelled the handler, as it does when the caller leaves or its deadline passes."""
        return self.reply.cancelled()

    def answer(self, reply: Reply) -> None:
        if not self.reply.cancelled():
            self.reply.set_result(reply)
