"""The routes of Vertex AI's container contract, TF Serving's REST API and KServe's v1 protocol."""

from collections.abc import Callable
from urllib.parse import parse_qs, unquote

from opship.serving import metrics
from opship.serving.messages import Reply, error_reply, json_reply
from opship.serving.protocols.http import HttpRequest
from opship.serving.settings import ServerSettings
from opship.serving.workers.pool import Pool

_VERSION = "1"
"""TF Serving numbers a model's versions, and a server holds one."""
_LOADING = error_reply(503, "The model is still loading.")

Route = Callable[[HttpRequest], Reply | None]


class Routes:
    def __init__(self, settings: ServerSettings, pool: Pool) -> None:
        self._settings = settings
        self._pool = pool
        name = settings.model_name
        gets: dict[str, Route] = {
            "/": lambda _: json_reply({"status": "alive"}),
            "/metrics": lambda _: metrics.report(),
            "/v1/models": lambda _: json_reply({"models": [name]}),
            "/health": self._status,
        }
        posts: dict[str, Route] = {"/predict": self._predict, settings.predict_route: self._predict}
        for model in (f"/v1/models/{name}", f"/v1/models/{name}/versions/{_VERSION}"):
            gets |= {model: self._status, f"{model}/metadata": self._metadata}
            posts[f"{model}:predict"] = self._predict
        gets[settings.health_route] = self._status
        by_method = {b"GET": gets, b"HEAD": gets, b"POST": posts}
        self._routes = {
            (method, path.encode()): route for method, routes in by_method.items() for path, route in routes.items()
        }

    def handle(self, request: HttpRequest) -> Reply | None:
        if route := self._routes.get((request.method, request.url)):
            return route(request)
        path = unquote(request.url.partition(b"?")[0])
        if route := self._routes.get((request.method, path.encode())):
            return route(request)
        if methods := [method.decode() for method, known in self._routes if known == path.encode()]:
            return error_reply(405, f"{path} takes {' or '.join(methods)}, not {request.method.decode()}.")
        routes = f"{self._settings.predict_route} or /v1/models/{self._settings.model_name}:predict"
        return error_reply(404, f"There is nothing at {path[:200]}. Post predictions to {routes}.")

    def _predict(self, request: HttpRequest) -> Reply | None:
        if self._pool.description is None:
            return _LOADING
        signature_name = ""
        if query := request.url.partition(b"?")[2]:
            signature_name = parse_qs(query.decode(errors="replace")).get("signature_name", [""])[0]
        return self._pool.submit(request, signature_name)

    def _status(self, _: HttpRequest) -> Reply:
        """TF Serving's clients read the first key, and KServe's the other two."""
        ready = self._pool.healthy
        version = {
            "version": _VERSION,
            "state": "AVAILABLE" if ready else "LOADING",
            "status": {"error_code": "OK", "error_message": ""},
        }
        status = {"model_version_status": [version], "name": self._settings.model_name, "ready": ready}
        return json_reply(status, 200 if ready else 503)

    def _metadata(self, _: HttpRequest) -> Reply:
        if self._pool.description is None:
            return _LOADING
        return json_reply(
            {
                "model_spec": {"name": self._settings.model_name, "signature_name": "", "version": _VERSION},
                "metadata": {"signature_def": {"signature_def": self._pool.description}},
            }
        )
