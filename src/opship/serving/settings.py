"""How a server is set up: by Vertex AI's AIP_ variables, those of TF Serving's image and opship's own, and by flags."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypeVar

from opship.core.errors import UsageError
from opship.core.formats.request_log import MOST_DAYS, USUAL_DAYS, LogSettings, version_deployed_as
from opship.core.storage.locations import join

log = logging.getLogger(__name__)

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
MOST_FRONTS = 16
SWITCH = {"1": True, "true": True, "0": False, "false": False}
GRPC_MESSAGE_BYTES, GRPC_STREAMS = "grpc.max_receive_message_length", "grpc.max_concurrent_streams"
GRPC_SECONDS = {
    "grpc.max_connection_age_ms": "age",
    "grpc.max_connection_age_grace_ms": "grace",
    "grpc.max_connection_idle_ms": "idle",
    "grpc.keepalive_time_ms": "silence",
    "grpc.keepalive_timeout_ms": "ping",
}
"""The other channel arguments that are honoured, with their names in `http2.Limits`."""
_IN_TF_SERVINGS_PLACE = {
    "port": 8501,
    "grpc_port": 8500,
    "rest_timeout": 30.0,
    "max_body_bytes": 128 * 2**20,
}
_LEAST_SECONDS_TO_HANG = 600.0
"""The call timeout in TF Serving's place, which never gives up on a call."""
_IMAGE_BASE_PATH = "/models"
_MODELS = ("location", "base_path", "config_file")


def _variable(name: str, default: T, least: float = 0) -> T:
    """Declare a setting that the environment may give, with the least value if it is a number."""
    return field(default=default, metadata={"variable": name, "least": least})


@dataclass(frozen=True)
class ServerSettings:
    location: str = _variable("AIP_STORAGE_URI", "")
    digest: str = _variable("OPSHIP_BUNDLE_DIGEST", "")
    host: str = LOOPBACK
    port: int | None = _variable("AIP_HTTP_PORT", 8080)
    """The HTTP port. Like `grpc_port`, it is 0 for any free one and None for none."""
    health_route: str = _variable("AIP_HEALTH_ROUTE", "/health")
    predict_route: str = _variable("AIP_PREDICT_ROUTE", "/predict")
    model_name: str = _variable("OPSHIP_MODEL_NAME", "model")
    workers: int = _variable("OPSHIP_WORKERS", 0, least=1)
    """The number of workers. 0 leaves it to `plan_capacity`, as it does for `threads`."""
    threads: int = _variable("OPSHIP_THREADS", 0, least=1)
    fronts: int = _variable("OPSHIP_FRONTS", 0, least=1)
    """The number of front processes. 0 leaves it to `count_fronts`."""
    share: float = 1.0
    """The part of the server's limits that one of several fronts has."""
    max_body_bytes: int = _variable("OPSHIP_MAX_BODY_BYTES", 16 * 2**20, least=1)
    max_queue: int = _variable("OPSHIP_MAX_QUEUE", 1024, least=1)
    call_timeout: float = _variable("OPSHIP_CALL_TIMEOUT", 30.0, least=0.1)
    client_timeout: float = _variable("OPSHIP_CLIENT_TIMEOUT", 10.0, least=0.1)
    merge_requests: bool = _variable("OPSHIP_MERGE_REQUESTS", True)
    accelerator: str = _variable("AIP_ACCELERATOR_TYPE", "")
    """The kind of GPU that the machine should have."""
    version: int = _variable("OPSHIP_MODEL_VERSION", 1, least=1)
    """The number of the version at `location`."""
    log_folder: str = _variable("OPSHIP_REQUEST_LOG", "")
    log_share: float = _variable("OPSHIP_REQUEST_LOGGING", 0.0)
    log_days: float = _variable("OPSHIP_REQUEST_LOG_DAYS", USUAL_DAYS)
    request_keys: str = _variable("OPSHIP_REQUEST_KEYS", "")
    calls_at_once: int = 0
    """The calls that a plain SavedModel's one worker runs together. 0 leaves it to the number of cores."""
    rest_timeout: float = 0.0
    """The seconds after which an HTTP call gets a 504, while the model goes on. 0 waits for ever."""
    cors: bool = False
    monitoring_config_file: str = ""
    grpc_port: int | None = None
    grpc_is_optional: bool = False
    """Whether nobody asked for gRPC's port, so that HTTP may be served alone if it is taken."""
    grpc_socket: str = ""
    grpc_options: tuple[tuple[str, int | str], ...] = ()
    ssl_config_file: str = ""
    tensor_content: bool = False
    """Whether gRPC's Predict answers with bytes, in place of the typed fields."""
    reloadable: bool = False
    """Whether a gRPC client may replace the list of models."""
    base_path: str = ""
    """A folder of numbered versions, in place of `location`."""
    config_file: str = ""
    """A file that lists several models, in place of either."""
    poll_seconds: float = 1.0
    """The time between looks for a new version. 0 looks once, as it does for `config_poll_seconds`."""
    config_poll_seconds: float = 0.0
    load_retries: int = 5
    retry_seconds: float = 60.0
    tags: tuple[str, ...] = ()
    """The tags of the graph to load. With none, those that a bundle names, or `serve`."""
    warmup: bool = True
    warmup_rounds: int = 1
    batching: bool = False
    """Whether to merge a plain SavedModel's requests too."""

    @property
    def stands_in_for_tf_serving(self) -> bool:
        return bool(self.base_path or self.config_file)

    @property
    def log(self) -> LogSettings:
        return LogSettings(self.log_share, tuple(filter(None, self.request_keys.split(","))), self.log_days)

    @property
    def max_held_bytes(self) -> int:
        """The most that bodies may take while they arrive, and again while they wait for a worker."""
        return int(max(2, 8 * self.share) * self.max_body_bytes)

    @classmethod
    def read(cls, environment: Mapping[str, str], **chosen: Any) -> Self:
        """Return settings from variables, unless `chosen` has a value. Vertex leaves a variable empty to mean unset."""
        given = {one.name: _parse(one, text) for key, one in _BY_VARIABLE.items() if (text := environment.get(key))}
        if version := version_deployed_as(environment.get("AIP_DEPLOYED_MODEL_ID", "")):
            given.setdefault("version", int(version))
        chosen = {name: value for name, value in chosen.items() if value is not None}
        chosen = _with_model(chosen, environment)
        stands_in = bool(chosen.get("base_path") or chosen.get("config_file"))
        usual = _IN_TF_SERVINGS_PLACE | {"model_name": environment.get("MODEL_NAME") or "model"} if stands_in else {}
        chosen = _with_ports(chosen, stands_in=stands_in)
        is_unasked = stands_in and not chosen.keys() & {"grpc_port", "ssl_config_file"}
        values: dict[str, Any] = usual | given | chosen | {"grpc_is_optional": is_unasked}
        if stands_in or values.get("rest_timeout"):
            values.setdefault("call_timeout", max(_LEAST_SECONDS_TO_HANG, 2 * values["rest_timeout"]))
        if values.get("port") and values["port"] == values.get("grpc_port"):
            log.warning("HTTP is not served, because gRPC has its port, %d.", values["port"])
            values["port"] = None
        return cls(**values)

    def __post_init__(self) -> None:
        for port in self.port or 0, self.grpc_port or 0:
            if not 0 <= port <= 65535:
                raise UsageError(f"The port should be from 0 to 65535 and is {port}.")
        if self.fronts > MOST_FRONTS:
            raise UsageError(f"OPSHIP_FRONTS should be at most {MOST_FRONTS} and is {self.fronts}.")
        has_grpc = self.grpc_port is not None or bool(self.grpc_socket)
        if self.port is None and not has_grpc:
            raise UsageError("The server would have no port: 0 turns TF Serving's --port and --rest_api_port off.")
        if self.ssl_config_file and not has_grpc:
            raise UsageError(
                "--ssl_config_file is for gRPC, which has no port.", fix="For HTTPS, put a proxy in front."
            )
        if self.log_share > 1 or not 0 < self.log_days <= MOST_DAYS:
            raise UsageError(
                f"OPSHIP_REQUEST_LOGGING should be at most 1 and OPSHIP_REQUEST_LOG_DAYS from above 0 to {MOST_DAYS}, "
                f"and they are {self.log_share:g} and {self.log_days:g}."
            )
        if self.log_share and (not self.log_folder or self.config_file or self.reloadable):
            raise UsageError("OPSHIP_REQUEST_LOGGING needs a folder in OPSHIP_REQUEST_LOG, and a server of one model.")
        if self.reloadable and not self.stands_in_for_tf_serving:
            raise UsageError("--enable_config_reload needs --model_config_file or --model_base_path.")


_BY_VARIABLE = {one.metadata["variable"]: one for one in fields(ServerSettings) if one.metadata}
VARIABLES = ("MODEL_NAME", "MODEL_BASE_PATH", *_BY_VARIABLE)


def names_a_model(environment: Mapping[str, str], chosen: Mapping[str, Any]) -> bool:
    return bool(any(map(chosen.get, _MODELS)) or environment.get("AIP_STORAGE_URI") or _base_path(environment))


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _with_ports(chosen: dict[str, Any], *, stands_in: bool) -> dict[str, Any]:
    """Give each port its protocol. Among TF Serving's flags --port is gRPC's, and 0 is off, unless --grpc-port is."""
    ports = dict(chosen)
    rest = ports.pop("rest_api_port", None)
    if "port" in ports and "grpc_port" not in ports and (stands_in or rest is not None):
        ports["grpc_port"] = ports.pop("port") or None
    if rest is not None and "port" in ports:
        raise UsageError("--grpc-port and --rest_api_port give both ports.", fix="Leave --port out.")
    return ports if rest is None else ports | {"port": rest or None}


def _with_model(chosen: dict[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """Add the folder that TF Serving's variables name, unless an argument or AIP_STORAGE_URI names a model."""
    if not names_a_model(environment, chosen):
        raise UsageError(
            f"There is no model to serve: AIP_STORAGE_URI is empty, and {_image_folder(environment)} is not a folder.",
            fix="Set it to a bundle or a SavedModel, or pass --model_base_path. On Vertex AI, upload the model with "
            "an artifactUri.",
        )
    if chosen.get("location") and (chosen.get("base_path") or chosen.get("config_file")):
        raise UsageError("Name a bundle, or pass --model_base_path or --model_config_file, and not both.")
    if not any(map(chosen.get, _MODELS)) and not environment.get("AIP_STORAGE_URI"):
        chosen = chosen | {"base_path": _base_path(environment)}
    return chosen | {"location": ""} if chosen.get("base_path") or chosen.get("config_file") else chosen


def _base_path(environment: Mapping[str, str]) -> str:
    """Return the folder that TF Serving's variables name. Under the image's own base path, it must be there."""
    folder, base = _image_folder(environment), environment.get("MODEL_BASE_PATH") or _IMAGE_BASE_PATH
    return folder if base != _IMAGE_BASE_PATH or Path(folder).is_dir() else ""


def _image_folder(environment: Mapping[str, str]) -> str:
    return join(environment.get("MODEL_BASE_PATH") or _IMAGE_BASE_PATH, environment.get("MODEL_NAME") or "model")


def _parse(setting: Field[Any], text: str) -> object:
    variable, least = setting.metadata["variable"], setting.metadata["least"]
    kind: type = type(setting.default)
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in SWITCH:
            raise UsageError(f"{variable} should be 1, 0, true or false and is {text!r}.")
        return SWITCH[text.lower()]
    with suppress(ValueError):
        if least <= (number := (int if kind is int else float)(text)) < math.inf:
            return number
    raise UsageError(f"{variable} should be a {'whole ' * (kind is int)}number of at least {least} and is {text!r}.")
