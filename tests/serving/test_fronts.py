"""A server of several fronts. It hands connections to each in turn, so two that follow each other reach two fronts."""

import asyncio
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
import requests
from pyarrow import parquet
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest

from opship.core.errors import OpshipError, UsageError
from opship.serving import running_server
from opship.serving.fronts.mesh import Mesh, to_plain
from opship.serving.fronts.plan import count_feeders, count_fronts, followers_bytes, share_out
from opship.serving.fronts.processes import Seat
from opship.serving.fronts.shared_pool import SharedPool
from opship.serving.messages import Exchange
from opship.serving.settings import ServerSettings
from opship.serving.workers.capacity import Capacity
from tests.bundles import scaling_bundle
from tests.fakes.storage import FakeStorage
from tests.serving.clients import GRPC, arrays, predict_request, refusal, stubs
from tests.serving.models import bundle, with_other_recording
from tests.serving.support import (
    TIMEOUT,
    Gate,
    connect,
    eventually,
    get,
    is_running,
    logged,
    metric,
    post,
    post_bytes,
    receive,
    send,
)
from tests.serving.test_lifecycle import refuses_connections
from tests.serving.test_versions import QUICKLY, answer, states, under_load

REFUSED = 'opship_errors_total{code="429"}'
TWO = {"OPSHIP_FRONTS": "2", "OPSHIP_WORKERS": "2", "OPSHIP_CALL_TIMEOUT": "600"}


def test_a_machine_gets_a_front_for_every_three_workers():
    assert [count_fronts(ServerSettings(), cores, 2**40) for cores in (1, 2, 5, 6, 32, 200)] == [1, 1, 1, 2, 10, 16]
    assert [count_fronts(ServerSettings(workers=workers), 32, 2**40) for workers in (1, 8, 99)] == [1, 2, 10]
    assert [count_fronts(ServerSettings(), 64, gigabytes << 30) for gigabytes in (0, 1, 4)] == [1, 1, 4]
    assert [count_feeders(ServerSettings(), 8, workers) for workers in (1, 5, 9, 32)] == [1, 1, 3, 8]
    assert [count_feeders(ServerSettings(fronts=3), 3, workers) for workers in (1, 2, 32)] == [1, 2, 3]
    with pytest.raises(UsageError, match="OPSHIP_FRONTS should be at most 16"):
        ServerSettings.read({"OPSHIP_FRONTS": "17"}, location="a")


def test_the_shares_are_the_planned_workers_on_the_planned_gpus():
    shares = share_out(Capacity(5, 1, False, gpus=["a", "b", "c", "d"]), 2)
    assert [(share.workers, share.gpus) for share in shares] == [(3, ["a", "c", "a"]), (2, ["b", "d"])]
    assert [(share.workers, share.gpus) for share in share_out(Capacity(2, 1, False), 2)] == [(1, [])] * 2


def test_the_fronts_room_for_bodies_and_for_the_log_counts_as_their_memory():
    large, logging = ServerSettings(max_body_bytes=128 << 20), ServerSettings(log_folder="log")
    # Up to four fronts divide the room for 8 bodies. Each further one adds 2, for HTTP, for gRPC and in the queue.
    assert [followers_bytes(large, fronts) >> 20 for fronts in (1, 3, 4, 5)] == [0, 200, 300, 400 + 6 * 128]
    assert followers_bytes(logging, 3) >> 20 == 2 * (100 + 64)
    assert [count_fronts(settings, 64, 16 << 30) for settings in (ServerSettings(), logging, large)] == [10, 8, 5]


@pytest.fixture
def joined(monkeypatch):
    """Run a coroutine with one version's pools in two fronts. They expect no wait, and have no workers yet."""
    monkeypatch.setattr(SharedPool, "seconds_to_wait", 0.0)

    async def join(test):
        pools, meshes = [], []
        for number, end in enumerate(socket.socketpair()):
            mesh = Mesh(Seat(number, {1 - number: end}), lambda name, n=number: getattr(pools[n], f"on_{name[1]}"))
            await mesh.open()
            meshes.append(mesh)
            pools.append(SharedPool(ServerSettings(max_queue=12), "model", None, None, (), mesh=mesh, key=0))

        async def catch_up():
            await meshes[0].ask_all((0, "describe"), {})

        await meshes[0].ask_all((0, "plan"), to_plain(list[Capacity], [Capacity(1, 1, False)] * 2))
        await test(*pools, catch_up)
        for mesh in meshes:
            await mesh.close()

    return lambda test: asyncio.run(join(test))


def test_a_burst_at_one_front_has_the_whole_servers_queue(joined):
    async def burst(first, second, catch_up):
        replies = []
        for _ in range(13):
            facts = {"chunks": [b"a"], "size": 1, "accept": b"", "asked": None, "exchange": Exchange()}
            assert first.submit(SimpleNamespace(answer=replies.append, **facts), "predict") is None
        await catch_up()
        assert (first.queue_depth, second.queue_depth, [reply[0] for reply in replies]) == (6, 6, [429])

    joined(burst)


def test_a_request_that_another_front_has_no_room_for_waits_at_its_own(joined, monkeypatch):
    async def pass_on(first, second, catch_up):
        replies = []
        facts = {"size": 1, "accept": b"", "asked": None, "exchange": Exchange(), "answer": replies.append}
        for _ in range(6):
            second.submit(SimpleNamespace(chunks=[b"a"], **facts), "predict")
        monkeypatch.setattr(first, "_is_behind", lambda _: True)
        first.submit(request := SimpleNamespace(chunks=[b"b"], **facts), "predict")
        assert first.queue_depth == 0
        await catch_up()
        assert (first.queue_depth, second.queue_depth, request.chunks, replies) == (1, 6, [b"b"], [])

    joined(pass_on)


def test_a_difference_reaches_the_other_fronts_before_their_next_round(joined):
    async def differ(first, second, catch_up):
        first.merges = second.merges = True
        first._stop_merging("y")
        await catch_up()
        assert (first.merges, second.merges) == (False, False)

    joined(differ)


def test_a_version_that_refuses_every_request_is_not_healthy(joined):
    async def release(first, _, catch_up):
        await catch_up()
        assert first.healthy
        await first.on_release()  # As when another front's share can no longer be loaded.
        assert not first.healthy

    joined(release)


def listing(folder, *names):
    configs = [{"name": name, "base_path": str(folder / name)} for name in names]
    return ReloadConfigRequest(config={"model_config_list": {"config": configs}})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, kind in ("model", "stateless"), ("counter", "stateful"):
        shutil.copytree(bundle(kind).path, folder / name / "1")
    with_other_recording(scaling_bundle(), folder / "wrong/1", "serving_default", y=0.0)
    (folder / "config").write_text(str(listing(folder, "model", "counter").config))
    return folder


@pytest.fixture(scope="module")
def server(forked, models):
    flags = [GRPC, f"--model_config_file={models}/config", "--enable_config_reload"]
    limits = {"OPSHIP_MAX_QUEUE": "12", "OPSHIP_MAX_BODY_BYTES": "10000"}
    with running_server("", flags=flags, environment=forked | TWO | limits) as running:
        yield running


@pytest.fixture
def clients(server):
    """A gRPC connection to each front."""
    with ExitStack() as stack:
        both = [stack.enter_context(stubs(server.grpc_address)) for _ in range(2)]
        for client in both:
            client.Predict(predict_request(commands=["connect"]))
        yield both


def test_each_front_has_connections_and_the_metrics_and_workers_are_the_whole_servers(server, clients):
    leader, port = psutil.Process(server.process.pid), int(server.grpc_address.rpartition(":")[2])
    for front in leader, *leader.children():
        held = [one.status for one in front.net_connections() if one.laddr.port == port]
        assert sorted(held) == ["ESTABLISHED", "LISTEN"][: 1 + (front == leader)]
    before = metric(server, "opship_requests_total")
    replies = [requests.post(f"{server.url}/predict", json={"instances": [str(n)]}) for n in range(6)]
    assert [reply.json()["predictions"] for reply in replies] == [[str(n)] for n in range(6)]
    assert len({reply.headers["X-Request-Id"] for reply in replies}) == 6
    assert [metric(server, "opship_requests_total") - before for _ in range(2)] == [6, 6]
    assert [metric(server, "opship_workers") for _ in range(2)] == [3, 3]
    with pytest.raises(OpshipError, match="Address already in use"), running_server(".", flags=[f"--grpc-port={port}"]):
        pass


def test_a_model_that_changes_state_has_one_state_whichever_front_is_asked(server):
    def add(_):
        return post(server.url, {"signature_name": "add", "inputs": {}}, "/v1/models/counter:predict")[1]["outputs"]

    with ThreadPoolExecutor(4) as threads:
        assert sorted(reply["count"] for reply in threads.map(add, range(40))) == list(range(11, 51))
    for path in "/v1/models/counter/metadata", "/v2/models/counter/ready", "/health":
        assert get(server.url, path) == (200, get(server.url, path)[1])


def test_one_connection_reaches_the_workers_of_every_front(clients, tmp_path):
    for number, client in enumerate(clients):
        gates, calls = [tmp_path / f"{number}{name}" for name in "ab"], []
        for gate in gates:
            time.sleep(0.3)  # Fronts report a few times a second how busy they are.
            calls.append(client.Predict.future(predict_request(commands=[f"!wait {gate}"]), TIMEOUT))
            eventually(gate.with_suffix(".reached").exists)
        for gate in gates:
            gate.touch()
        assert [call.code().name for call in calls] == ["OK", "OK"]


def test_a_request_that_was_passed_on_may_be_refused_or_abandoned(server, tmp_path):
    with ExitStack() as stack:
        path, held = "/v1/models/counter:predict", tmp_path / "gate"
        first = send(server.url, {"signature_name": "obey", "instances": [f"!wait {held}"]}, path)
        eventually(held.with_suffix(".reached").exists)
        for _ in range(12):
            stack.enter_context(send(server.url, {"signature_name": "read", "inputs": {}}, path))
        eventually(lambda: metric(server, "opship_queue_depth") == 12)
        assert [post(server.url, {}, path)[0] for _ in range(2)] == [429, 429]
    eventually(lambda: metric(server, "opship_queue_depth") == 0)
    held.touch()
    assert receive(first)[0] == 200


@pytest.mark.parametrize(("size", "fitting"), [(1, 12), (9900, 8)])
def test_the_fronts_queues_together_hold_what_one_would(server, tmp_path, size, fitting):
    gates = [Gate(server, tmp_path / name) for name in "ab"]
    refused = metric(server, REFUSED)
    waiting = [send(server.url, {"instances": ["a" * size]}) for _ in range(30)]
    eventually(lambda: metric(server, "opship_queue_depth") + metric(server, REFUSED) == refused + 30)
    assert [gate.open()[0] for gate in gates] == [200, 200]
    assert sorted(receive(connection)[0] for connection in waiting) == [200] * fitting + [429] * (30 - fitting)


def test_a_crash_fails_its_own_request_in_any_front(clients):
    for client in clients:
        for spec in {}, {"model": "counter", "signature": "obey"}:
            assert "SIGSEGV" in refusal(client.Predict, predict_request(commands=["!crash"], **spec))
            assert arrays(client.Predict(predict_request(commands=["a"], **spec), TIMEOUT)) == {"echo": [b"a"]}


def test_a_reload_through_any_front_holds_for_all(server, clients, models):
    def statuses(name):
        return [get(server.url, f"/v2/models/{name}/ready")[0] for _ in range(2)]

    for client in clients:
        failure = refusal(client.HandleReloadConfigRequest, listing(models, "model", "wrong"))
        assert ("does not reproduce its recorded answers" in failure, statuses("wrong")) == (True, [503, 503])
        assert statuses("counter") == [404, 404]
        assert refusal(client.HandleReloadConfigRequest, listing(models, "absent")).startswith("UNKNOWN: The base path")
    client.HandleReloadConfigRequest(listing(models, "model", "counter"))
    assert (statuses("counter"), statuses("wrong")) == ([200, 200], [404, 404])
    eventually(lambda: metric(server, "opship_workers") == 3)


def test_merging_stops_in_every_front_when_one_finds_it_wrong(server, clients, models, tmp_path):
    clients[0].HandleReloadConfigRequest(listing(models, "model"))
    eventually(lambda: metric(server, "opship_workers") == 2)
    gates, waiting = [Gate(server, tmp_path / name) for name in "ab"], []
    for text in "!peek", "a", "b", "c", "d", "e":  # So many that the first has company, wherever they go.
        waiting.append(send(server.url, {"instances": [text]}))
        eventually(lambda: metric(server, "opship_queue_depth") == len(waiting))
    assert metric(server, "opship_merging") == 1
    assert [gate.open()[0] for gate in gates] == [200, 200]
    assert [receive(connection)[1]["predictions"][0] for connection in waiting] == ["!peek", *"abcde"]
    eventually(lambda: metric(server, "opship_merging") == 0)
    assert len(logged(server, "merging_stopped")) == 1


def test_no_request_fails_through_swaps_and_each_version_is_downloaded_once(forked):
    first, second = scaling_bundle(2.0), scaling_bundle(3.0)
    with FakeStorage("bucket") as storage:
        storage.put_folder("gs://bucket/base/1", first.path)
        flags, environment = ["--model_base_path=gs://bucket/base", *QUICKLY], forked | storage.environment | TWO
        with running_server("", flags=flags, environment=environment) as server, under_load(server) as answers:
            storage.put_folder("gs://bucket/base/2", second.path)
            eventually(lambda: states(server) == states(server) == {2: "AVAILABLE", 1: "END"})
            assert [answer(server, "/v1/models/model/versions/1:predict") for _ in range(2)] == [404, 404]
            eventually(lambda: metric(server, "opship_workers") == 2)
    assert [(one[0], one[-1], set(one)) for one in answers] == [(2, 3, {2, 3})] * 4
    fetched = [name for kind, _, name in storage.requests if kind == "download" and name.endswith("saved_model.pb")]
    assert fetched == ["base/1/saved_model.pb", "base/2/saved_model.pb"]


def test_sigterm_answers_and_logs_the_accepted_requests_of_every_front(forked, tmp_path):
    logging = {"OPSHIP_REQUEST_LOGGING": "1", "OPSHIP_REQUEST_LOG": str(tmp_path / "log")}
    with running_server(bundle("stateless").path, flags=[GRPC], environment=forked | TWO | logging) as server:
        gates, request = [Gate(server, tmp_path / name) for name in "ab"], post_bytes({"instances": ["late"]})
        with stubs(server.grpc_address) as first, stubs(server.grpc_address) as second:
            # One front has most of them, and so passes some on.
            calls = [one.Predict.future(predict_request(commands=["rpc"]), TIMEOUT) for one in [first] + [second] * 9]
            eventually(lambda: metric(server, "opship_queue_depth") == 10)
            for connection in (half_sent := [connect(server.url) for _ in range(2)]):
                connection.sendall(request[:-3])
            get(server.url, "/health")
            for front in (fronts := [leader := psutil.Process(server.process.pid), *leader.children()]):
                front.terminate()
            eventually(lambda: refuses_connections(server.url))
            for connection in half_sent:
                connection.sendall(request[-3:])
            assert [gate.open()[0] for gate in gates] + [receive(one)[0] for one in half_sent] == [200] * 4
            assert [call.code().name for call in calls] == ["OK"] * 10
            assert (server.process.wait(TIMEOUT), any(map(is_running, fronts))) == (0, False)
    rows = [row for file in (tmp_path / "log").rglob("*.parquet") for row in parquet.read_table(file).to_pylist()]
    assert sorted(row["inputs"]["commands"][:4] for row in rows) == ["!wai"] * 2 + ["late"] * 2 + ["rpc"] * 10


@pytest.mark.parametrize("victim", [0, 2])
def test_a_front_that_is_killed_takes_the_whole_server_along(forked, tmp_path, victim):
    before, three = set(psutil.Process().children(recursive=True)), {"OPSHIP_FRONTS": "3"}
    with running_server(bundle("stateless").path, environment=forked | TWO | three) as server, ExitStack() as stack:
        family = set(psutil.Process().children(recursive=True)) - before
        for name in "ab":
            stack.enter_context(Gate(server, tmp_path / name).connection)
        [leader := psutil.Process(server.process.pid), *leader.children()][victim].kill()
        assert server.process.wait(TIMEOUT) == (1 if victim else -9)
        eventually(lambda: not any(map(is_running, family)))
    assert len(family) == 6
    assert not victim or logged(server, "fatal", "A front process crashed with SIGKILL")
