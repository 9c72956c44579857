"""The server's command line: its own few flags, and all of TF Serving's, each honoured, ignored aloud or refused."""

import argparse
import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from opship import __version__
from opship.core.errors import UsageError, did_you_mean
from opship.serving.settings import GRPC_MESSAGE_BYTES, GRPC_SECONDS, GRPC_STREAMS, LOOPBACK, SWITCH

log = logging.getLogger(__name__)

_LARGEST_IN_GRPC = 2**31 - 1
_NO_TIMER = "requests are merged whenever they wait together, with no timer or padding"
_NO_THREADS = "event loops take all requests"
_OWN_PROCESSES = "each version loads and ends in processes of its own"
_ALWAYS_XLA = "XLA is always there for a model that asks for it"
# The flags that only tune what this server does not have. A name that ends in ? is a switch's.
_IGNORED = {
    "batching_parameters_file": _NO_TIMER,
    "enable_per_model_batching_parameters?": _NO_TIMER,
    "rest_api_num_threads": _NO_THREADS,
    "grpc_max_threads": _NO_THREADS,
    "thread_pool_factory_config_file": "ops run on the thread of their call",
    "num_load_threads": _OWN_PROCESSES,
    "num_unload_threads": _OWN_PROCESSES,
    "flush_filesystem_caches?": "TensorFlow reads only local files here",
    "remove_unused_fields_from_bundle_metagraph?": "the MetaGraphDef is not kept",
    "per_process_gpu_memory_fraction": "a worker takes a GPU's memory only as it needs it",
    "num_tflite_pools": "TensorFlow Lite models are not served",
    "num_tflite_interpreters_per_pool": "TensorFlow Lite models are not served",
    "xla_cpu_compilation_enabled?": _ALWAYS_XLA,
    "xla_gpu_compilation_enabled?": _ALWAYS_XLA,
    "skip_initialize_tpu?": "TPUs are not used",
    "enable_profiler?": "there is no profiler service",
    "enable_grpc_healthcheck_service?": "the health service is always on",
    "allow_version_labels_for_unavailable_models?": "such labels are always allowed",
}
# The flags that would change safety or answers. They are refused unless they are false or empty.
_REFUSED = {
    "use_alts_credentials?": "Use --ssl_config_file, or put a proxy in front.",
    "platform_config_file": "Give its threads, batching and tags as flags.",
    "tensorflow_session_config_file": "Give its threads as --tensorflow_intra_op_parallelism.",
    "mixed_precision": "Save the model in the precision that it should run in.",
    "prefer_tflite_model?": "Leave it out, and the SavedModel is served.",
    "enable_signature_method_name_check?": "Leave it out, and a signature is judged by its tensors.",
}


def flag_parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program, description="Serve a bundle or a SavedModel.", allow_abbrev=False, exit_on_error=False
    )
    switch: dict[str, Any] = {"type": _switch, "nargs": "?", "const": True, "metavar": "true|false"}
    add = parser.add_argument
    add("location", nargs="?", help="a model, or a folder of numbered versions (default: AIP_STORAGE_URI)")
    add("--host", help=f"the address to listen on; :: for all (default: {LOOPBACK})")
    add("--port", type=int, help="for HTTP (default: AIP_HTTP_PORT, or 8080); among TF Serving's flags, for gRPC")
    add("--grpc-port", "--grpc_port", type=int, help="for gRPC; 0 for any free one")
    add("--enable_config_reload", dest="reloadable", help="let gRPC clients choose the models to load", **switch)
    add = parser.add_argument_group("TF Serving's flags").add_argument
    add("--model_base_path", dest="base_path")
    add("--model_name")
    add("--model_config_file", dest="config_file")
    add("--model_config_file_poll_wait_seconds", dest="config_poll_seconds", type=_amount)
    add("--file_system_poll_wait_seconds", dest="poll_seconds", type=_amount)
    add("--max_num_load_retries", dest="load_retries", type=lambda text: int(_amount(text)))
    add("--load_retry_interval_micros", dest="retry_seconds", type=lambda text: _amount(text) / 1e6)
    add("--saved_model_tags", dest="tags", type=lambda text: tuple(filter(None, text.split(","))))
    add("--enable_model_warmup", dest="warmup", **switch)
    add("--num_request_iterations_for_warmup", dest="warmup_rounds", type=_count)
    add("--enable_batching", dest="batching", **switch)
    add("--tensorflow_intra_op_parallelism", dest="threads", type=_count)
    add("--tensorflow_inter_op_parallelism", dest="calls_at_once", type=_count)
    add("--tensorflow_session_parallelism", dest="parallelism", type=_count)
    add("--rest_api_port", type=int)
    add("--rest_api_timeout_in_ms", dest="rest_timeout", type=lambda text: _amount(text) / 1e3)
    add("--rest_api_enable_cors_support", dest="cors", **switch)
    add("--monitoring_config_file")
    add("--grpc_socket_path", dest="grpc_socket")
    add("--grpc_channel_arguments", dest="grpc_options", type=_channel_arguments)
    add("--ssl_config_file")
    add("--enable_serialization_as_tensor_content", dest="tensor_content", **switch)
    add("--version", **switch)
    for title, names in ("have no effect", _IGNORED), ("are refused unless false or empty", _REFUSED):
        add = parser.add_argument_group(f"TF Serving's flags that {title}").add_argument
        for name in names:
            add(f"--{name.rstrip('?')}", dest=name, **(switch if name.endswith("?") else {}))
    return parser


def read_flags(parser: argparse.ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    """Return what the flags choose, as arguments for `ServerSettings.read`."""
    chosen = _parse(parser, words)
    if chosen.pop("version", False):
        print(f"opship's model server: {__version__}", flush=True)
        parser.exit()
    for name, fix in _REFUSED.items():
        if chosen.pop(name, None):
            raise UsageError(f"opship's server cannot honour --{name.rstrip('?')}.", fix=fix)
    for name, reason in _IGNORED.items():
        if chosen.pop(name, None) is not None:
            log.info("--%s has no effect: %s.", name.rstrip("?"), reason)
    if (both := chosen.pop("parallelism", None)) and not chosen.keys() & {"threads", "calls_at_once"}:
        chosen |= {"threads": both, "calls_at_once": both}
    if chosen.get("batching") is False:
        chosen["merge_requests"] = False
    return chosen | _from_channel_arguments(dict(chosen.get("grpc_options", ())))


def _from_channel_arguments(given: Mapping[str, int | str]) -> dict[str, int]:
    """Check gRPC's channel arguments, and return the setting that they give. The gRPC port reads the others."""
    chosen = {}
    for name, value in given.items():
        if name == GRPC_MESSAGE_BYTES and isinstance(value, int):
            chosen["max_body_bytes"] = min(value, _LARGEST_IN_GRPC) if value > 0 else _LARGEST_IN_GRPC
        elif name not in (GRPC_MESSAGE_BYTES, GRPC_STREAMS, *GRPC_SECONDS):
            log.info("%s in --grpc_channel_arguments has no effect: it tunes gRPC's own library.", name)
        elif not isinstance(value, int) or not 0 <= value <= _LARGEST_IN_GRPC:
            raise UsageError(f"{name} should be a whole number from 0 to {_LARGEST_IN_GRPC} and is {value!r}.")
    return chosen


def _parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    try:
        given, unknown = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise UsageError(f"Wrong {error}.") from error
    if flag := next((word.partition("=")[0] for word in unknown if word.startswith("-")), None):
        known = re.findall(r"--[\w-]+", parser.format_usage())
        raise UsageError(f"The server has no flag {flag}.", fix=did_you_mean(flag, known))
    if unknown:
        raise UsageError(f"Expected one model and found {unknown[0]!r} as well.", fix="Use --model_config_file.")
    return {name: value for name, value in vars(given).items() if value is not None}


def _switch(text: str) -> bool:
    if text.lower() not in SWITCH:
        raise argparse.ArgumentTypeError(f"expected true or false, found {text!r}")
    return SWITCH[text.lower()]


def _amount(text: str) -> float:
    """Parse a number. TF Serving takes a negative one, like 0, for never."""
    try:
        if math.isfinite(number := float(text)):
            return max(number, 0.0)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number, found {text!r}")


def _count(text: str) -> int | None:
    """Parse a count, of which 0 leaves the choice to the server."""
    return int(_amount(text)) or None


def _channel_arguments(text: str) -> tuple[tuple[str, int | str], ...]:
    parts = [part.partition("=") for part in text.split(",") if part]
    if not all(sign for _, sign, _ in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE,..., found {text!r}")
    return tuple((name, int(value) if re.fullmatch(r"-?[0-9]+", value) else value) for name, _, value in parts)
