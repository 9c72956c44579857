"""TF Serving's REST API, and KServe's v1 protocol and Vertex AI's container contract, which take the same bodies."""

import re
from functools import partial

from opship.serving import codecs
from opship.serving.messages import Reply, Request, json_reply
from opship.serving.protocols.dataplane import Dataplane, ModelSpec, Route
from opship.serving.protos import protos, read_text

_MODEL = r"/v1/models/(?P<name>.+?)(?:/versions/(?P<number>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
_DECODERS = {":predict": codecs.PREDICT, ":classify": codecs.CLASSIFY, ":regress": codecs.REGRESS}
_NO_METHOD = "".join(f"(?<!{method})" for method in _DECODERS)


def routes(dataplane: Dataplane) -> list[Route]:
    settings, submit = dataplane.settings, dataplane.submit
    scraped = ["/metrics", "/monitoring/prometheus/metrics"]
    if settings.monitoring_config_file:
        config = read_text(settings.monitoring_config_file, protos.MonitoringConfig)
        scraped += filter(None, [config.prometheus_config.path])
    return [
        Route("GET", f"/health|{re.escape(settings.health_route)}", partial(_health, dataplane)),
        Route("GET", "/", lambda *_: json_reply({"status": "alive"})),
        Route("GET", "|".join(map(re.escape, scraped)), lambda _, request: dataplane.scrape(request)),
        Route("GET", "/v1/models", lambda *_: json_reply({"models": list(dataplane.models.by_name)})),
        Route("GET", f"{_MODEL}/metadata", partial(_metadata, dataplane)),
        Route("GET", _MODEL + _NO_METHOD, partial(_status, dataplane)),
        Route("POST", f"/predict|{re.escape(settings.predict_route)}", partial(submit, codecs.PREDICT)),
        *(Route("POST", _MODEL + method, partial(submit, decoder)) for method, decoder in _DECODERS.items()),
    ]


def _health(dataplane: Dataplane, spec: ModelSpec, _: Request) -> Reply:
    """Report a model's health or, if none is named, the server's. KServe's clients read `name` and `ready`."""
    if dataplane.models.healthy and not spec.name and not dataplane.models.by_name:
        return json_reply({"model_version_status": [], "ready": True})
    model = dataplane.models.named(spec.name)
    ready = model.healthy if spec.name else dataplane.models.healthy
    return json_reply(_versions(dataplane, spec) | {"name": model.name, "ready": ready}, 200 if ready else 503)


def _status(dataplane: Dataplane, spec: ModelSpec, request: Request) -> Reply:
    """Answer the route that TF Serving and KServe share. The one wants a 200 and no other keys, whatever the states."""
    if dataplane.settings.stands_in_for_tf_serving:
        return json_reply(_versions(dataplane, spec))
    return _health(dataplane, spec, request)


def _versions(dataplane: Dataplane, spec: ModelSpec) -> dict[str, object]:
    statuses = [
        {
            "version": str(version.number),
            "state": version.reported_state,
            "status": {"error_code": "UNKNOWN" if version.error else "OK", "error_message": version.error},
        }
        for version in dataplane.statuses(spec)
    ]
    return {"model_version_status": statuses}


def _metadata(dataplane: Dataplane, spec: ModelSpec, _: Request) -> Reply:
    version = dataplane.find(spec)
    found = {"name": version.model_name, "signature_name": "", "version": str(version.number)}
    return json_reply({"model_spec": found, "metadata": {"signature_def": {"signature_def": version.pool.description}}})
