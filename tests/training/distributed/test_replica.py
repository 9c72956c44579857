"""What a machine of a CustomJob does about the other machines."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from opship import OpshipError
from opship.training import TrainingJob, find_outcome, leave_job, replica
from opship.training.distributed import ports
from opship.training.distributed.cluster import LOST_PEER
from tests.fakes.vertex.jobs import two_free_ports


def config(port, role):
    cluster = {"chief": [f"127.0.0.1:{port}"], "worker": ["127.0.0.1:1"]}
    return json.dumps({"cluster": cluster, "task": {"type": role, "index": 0}})


def test_only_a_lost_peer_asks_for_a_restart_and_it_never_hides_the_cause(tmp_path, monkeypatch):
    folder, _ = leave_job(TrainingJob(), 0, str(tmp_path))
    monkeypatch.setattr(replica, "_SECONDS_FOR_VERTEX", 0)

    def status(role, message):
        def fail(*_):
            raise OpshipError(message)

        monkeypatch.setenv("TF_CONFIG", config(2, role))
        monkeypatch.setattr(replica, "run_workers", fail)
        return replica.run_replica(folder)

    assert status("chief", "The script ended: tensorflow.errors.UnavailableError: Socket closed") == 134
    assert (status("chief", LOST_PEER), status("worker", "No such layer.")) == (134, 1)
    with pytest.raises(OpshipError, match="No such layer"):
        find_outcome(folder, "It failed.", tmp_path / "scratch")


def test_ports_that_are_open_pass_on_every_machine():
    port = two_free_ports()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda role: ports.check_ports(config(port, role), 2), ["worker", "chief"]))


def test_a_port_that_is_closed_ends_the_job(monkeypatch):
    monkeypatch.setattr(ports, "_SECONDS_FOR_A_PORT", 0)
    with (
        socket.create_server(("127.0.0.1", port := two_free_ports())),
        pytest.raises(OpshipError, match=f"not {port + 1}"),
    ):
        ports.check_ports(config(port, "worker"), 2)
