"""TF Serving's flags, variables and config files."""

import pytest

from opship.core.errors import UsageError
from opship.serving import ServerSettings, flag_parser, read_flags
from opship.serving.versions.policy import ModelConfig
from opship.serving.versions.watcher import read_config_file


def settings(line="", **variables):
    return ServerSettings.read(variables, **read_flags(flag_parser("serve"), line.split()))


# All that model_servers/main.cc declares, at values that ask for nothing which opship lacks.
EVERY_FLAG = """
    --port=82 --grpc_socket_path=/s --rest_api_port=81 --rest_api_num_threads=8 --rest_api_timeout_in_ms=1500
    --rest_api_enable_cors_support --enable_batching=true --allow_version_labels_for_unavailable_models
    --batching_parameters_file=/b --enable_per_model_batching_parameters=true --model_config_file=
    --model_config_file_poll_wait_seconds=7 --model_name=n --model_base_path=/m --num_load_threads=2
    --num_unload_threads=2 --max_num_load_retries=1 --load_retry_interval_micros=2000000
    --file_system_poll_wait_seconds=-1 --flush_filesystem_caches=false --tensorflow_session_parallelism=0
    --tensorflow_session_config_file= --tensorflow_intra_op_parallelism=3 --tensorflow_inter_op_parallelism=2
    --use_alts_credentials=false --ssl_config_file=/ssl --platform_config_file= --per_process_gpu_memory_fraction=0.5
    --saved_model_tags=serve,gpu --grpc_channel_arguments=grpc.max_connection_age_ms=2000,grpc.lb=a --grpc_max_threads=9
    --enable_model_warmup=false --num_request_iterations_for_warmup=4 --version=false --monitoring_config_file=/p
    --remove_unused_fields_from_bundle_metagraph --prefer_tflite_model=false --num_tflite_pools=1
    --num_tflite_interpreters_per_pool=1 --enable_signature_method_name_check=false --xla_cpu_compilation_enabled
    --xla_gpu_compilation_enabled=true --enable_profiler=false --thread_pool_factory_config_file=/t --mixed_precision=
    --skip_initialize_tpu --enable_grpc_healthcheck_service --enable_serialization_as_tensor_content"""


def test_all_of_tf_servings_flags_are_taken_and_each_that_does_nothing_gets_a_line(caplog):
    caplog.set_level("INFO")
    assert len(EVERY_FLAG.split()) == 48
    assert settings(EVERY_FLAG, AIP_STORAGE_URI="other") == ServerSettings(
        base_path="/m",
        model_name="n",
        port=81,
        grpc_port=82,
        grpc_socket="/s",
        grpc_options=(("grpc.max_connection_age_ms", 2000), ("grpc.lb", "a")),
        ssl_config_file="/ssl",
        monitoring_config_file="/p",
        cors=True,
        batching=True,
        warmup=False,
        warmup_rounds=4,
        poll_seconds=0,
        config_poll_seconds=7,
        load_retries=1,
        retry_seconds=2,
        rest_timeout=1.5,
        call_timeout=600,
        max_body_bytes=2**27,
        threads=3,
        calls_at_once=2,
        tags=("serve", "gpu"),
        tensor_content=True,
    )
    named = [message.split()[0] for message in caplog.messages]
    assert len(named) == len(set(named))
    assert {"--num_load_threads", "--batching_parameters_file", "--per_process_gpu_memory_fraction"} < set(named)
    assert not settings("bundle --enable_batching=false").merge_requests
    both = settings("--model_base_path /m --tensorflow_session_parallelism=5")
    assert (both.threads, both.calls_at_once) == (5, 5)


def test_the_images_variables_give_a_base_path_unless_a_model_is_named():
    variables = {"MODEL_NAME": "digits", "MODEL_BASE_PATH": "gs://b/all/"}
    assert settings(**variables) == settings("--model_base_path=gs://b/all/digits --model_name=digits")
    assert settings("--model_base_path=/m", **variables).model_name == "digits"
    assert settings(AIP_STORAGE_URI="m", **variables) == settings("m", **variables) == ServerSettings("m")
    with pytest.raises(UsageError, match="AIP_STORAGE_URI is empty, and /models/absent is not"):
        settings(MODEL_NAME="absent", MODEL_BASE_PATH="/models")


@pytest.mark.parametrize(
    ("line", "http", "grpc"),
    [
        ("", 8501, 8500),
        ("--port=9000", 8501, 9000),
        ("--port=8500 --rest_api_port=0", None, 8500),
        ("--port=0 --rest_api_port=81", 81, None),
        ("--port=8501", None, 8501),
        ("--model_config_file=c --rest_api_port=0 --rest_api_port=81 --port=82", 81, 82),
        ("--port=81 --grpc-port=82", 81, 82),
        ("bundle --port=9000", 9000, None),
        ("bundle --port=0 --enable_batching", 0, None),
        ("bundle --port=82 --rest_api_port=81", 81, 82),
    ],
)
def test_port_is_grpcs_among_tf_servings_flags_and_https_for_a_bundle(line, http, grpc):
    found = settings(line, MODEL_BASE_PATH="/all")
    assert (found.port, found.grpc_port) == (http, grpc)


def test_a_rest_timeout_is_never_the_limit_for_a_hang():
    assert (settings("m").rest_timeout, settings("m").call_timeout) == (0, 30)
    assert (settings("--model_base_path=/m").rest_timeout, settings("--model_base_path=/m").call_timeout) == (30, 600)
    assert settings("m --rest_api_timeout_in_ms=900000").call_timeout == 1800
    assert settings("m --rest_api_timeout_in_ms=100", OPSHIP_CALL_TIMEOUT="5").call_timeout == 5


def test_grpcs_own_argument_sets_the_limit_on_messages():
    assert settings("m --grpc_channel_arguments=grpc.max_receive_message_length=99").max_body_bytes == 99
    assert settings("m --grpc_channel_arguments=grpc.max_receive_message_length=-1").max_body_bytes == 2**31 - 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m --use_alts_credentials", "cannot honour --use_alts_credentials"),
        ("m --mixed_precision=bfloat16", "cannot honour --mixed_precision"),
        ("m --platform_config_file=p", "cannot honour --platform_config_file"),
        ("m --tensorflow_session_config_file=p", "cannot honour --tensorflow_session_config_file"),
        ("m --prefer_tflite_model=true", "cannot honour --prefer_tflite_model"),
        ("m --enable_signature_method_name_check", "cannot honour --enable_signature_method_name_check"),
        ("m --ssl_config_file=s", "--ssl_config_file is for gRPC"),
        ("m --enable_config_reload", "--enable_config_reload needs"),
        ("m --ssl_confg_file=s", r"(?s)no flag --ssl_confg_file.*--ssl_config_file"),
        ("m --enable_batching=perhaps", "--enable_batching: expected true or false"),
        ("m --file_system_poll_wait_seconds=nan", "expected a number"),
        ("m --grpc_channel_arguments=a", "expected NAME=VALUE"),
        ("m --grpc_channel_arguments=grpc.max_connection_age_ms=1h", "should be a whole number"),
        ("m --grpc-port=70000", "from 0 to 65535"),
        ("m --port=1 --grpc-port=2 --rest_api_port=3", "Leave --port out"),
        ("--model_base_path=/m --port=0 --rest_api_port=0", "no port"),
        ("m --model_base_path=/m", "not both"),
        ("a b", "Expected one model"),
    ],
)
def test_a_wrong_flag_is_refused_by_name(line, message):
    with pytest.raises(UsageError, match=message):
        settings(line)


def read(tmp_path, text):
    (tmp_path / "config").write_text(text, "utf-8-sig", newline="\r\n")
    return read_config_file(str(tmp_path / "config"))


def test_the_version_policies_of_a_config_file(tmp_path):
    text = """model_config_list: {
        config: { name: "a", base_path: "/a", model_version_policy: { all: {} } },
        config: { name: "b", base_path: "/b", model_version_policy { latest { num_versions: 2 } } },
    }"""
    assert read(tmp_path, text) == [ModelConfig("a", "/a", latest=None), ModelConfig("b", "/b", latest=2)]


def test_a_logging_config_is_read_and_said_to_log_nothing(tmp_path, caplog):
    logging = 'log_collector_config { type: "f" filename_prefix: "/l" } sampling_config { sampling_rate: 0.1 }'
    text = f'model_config_list {{ config {{ name: "logged" base_path: "/a" logging_config {{ {logging} }} }} }}'
    assert read(tmp_path, text) == read(tmp_path, text) == [ModelConfig("logged", "/a")]
    assert ["logging_config" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('name: "a"', "a name and a base_path"),
        ('name: "a" base_path: "/a" loging_config {}', 'no field named "loging_config"'),
        ('name: "a" base_path: "/a" model_platform: "torch"', "should be 'tensorflow'"),
        ('name: "a" base_path: "/a" } config { name: "a" base_path: "/b"', "lists 'a' again"),
    ],
)
def test_a_wrong_config_is_explained(tmp_path, config, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, f"model_config_list {{ config {{ {config} }} }}")
