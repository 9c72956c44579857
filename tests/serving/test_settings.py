import pytest

from opship.core.errors import UsageError
from opship.serving.settings import ServerSettings
from opship.serving.workers.capacity import Capacity, plan_capacity, usable_gpus

GIB = 2**30


def test_variables_are_read_and_arguments_win_and_the_host_is_loopback_even_on_vertex():
    vertex = {"AIP_STORAGE_URI": "gs://b/m", "AIP_HTTP_PORT": "81", "AIP_HEALTH_ROUTE": "", "AIP_MODEL_NAME": "123"}
    assert ServerSettings.read(vertex, host=None) == ServerSettings(
        "gs://b/m", host="127.0.0.1", port=81, model_name="model"
    )
    assert ServerSettings.read(vertex, port=0, host="::").port == 0
    assert ServerSettings().max_body_bytes > 10 * 2**20


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AIP_STORAGE_URI", "", "AIP_STORAGE_URI is empty"),
        ("AIP_HTTP_PORT", "70000", "from 0 to 65535"),
        ("OPSHIP_WORKERS", "1.5", "OPSHIP_WORKERS should be a whole number of at least 1 and is '1.5'"),
        ("OPSHIP_CALL_TIMEOUT", "nan", "OPSHIP_CALL_TIMEOUT should be a number"),
    ],
)
def test_a_wrong_variable_is_named(variable, value, message):
    with pytest.raises(UsageError, match=message):
        ServerSettings.read({"AIP_STORAGE_URI": "here", variable: value})


def test_every_core_is_used_by_a_worker_or_by_the_threads_of_fewer_workers():
    machine = {"cores": 16, "memory": 16 * GIB}
    assert plan_capacity(**machine, model_bytes=1000, one_copy=False) == Capacity(16, 4, spare=True)
    assert plan_capacity(**machine, model_bytes=2 * GIB, one_copy=False) == Capacity(2, 8, spare=False)
    assert plan_capacity(**machine, model_bytes=1000, mapped_bytes=9 * GIB, one_copy=False).workers == 16
    assert plan_capacity(**machine, model_bytes=1000, mapped_bytes=15 * GIB, one_copy=False).workers == 5
    assert plan_capacity(**machine, model_bytes=9 * GIB, one_copy=False) == Capacity(1, 16, spare=False)
    assert plan_capacity(**machine, model_bytes=1000, one_copy=True, workers=4) == Capacity(1, 16, spare=False)
    assert plan_capacity(**machine, model_bytes=1000, one_copy=False, workers=3, threads=1) == Capacity(
        3, 1, spare=True
    )


def test_gpus_are_used_unasked_where_cuda_is_installed_and_idle_ones_are_told_of(caplog):
    assert usable_gpus(["0", "1"], "", has_cuda=True) == ["0", "1"]
    assert usable_gpus(["0"], "NVIDIA_L4", has_cuda=False) == ["0"]
    assert (usable_gpus([], "", has_cuda=True), caplog.messages) == ([], [])
    assert usable_gpus(["0"], "", has_cuda=False) == usable_gpus([], "NVIDIA_L4", has_cuda=True) == []
    assert ["--gpu" in caplog.messages[0], "NVIDIA_L4" in caplog.messages[1]] == [True, True]
