"""The loopback guard of conftest.py. Every packet here goes to a listener that the test itself opened on loopback."""

import os
import runpy
import select
import socket
import sys
from urllib.parse import urlsplit

import pytest

from tests.support import GUARD, fresh_python

# Loopback, but not among the names that the guard exempts from gRPC's proxy, so it can play a distant host.
DISTANT = "127.0.0.2"


@pytest.fixture(scope="module")
def guard():
    return runpy.run_path(str(GUARD / "sitecustomize.py"))


@pytest.fixture
def listen():
    """Opens listeners that never answer. Each comes with its address as text."""
    opened = []

    def listen(host="127.0.0.1"):
        opened.append(socket.create_server((host, 0)))
        return opened[-1], f"{host}:{opened[-1].getsockname()[1]}"

    yield listen
    for listener in opened:
        listener.close()


def was_reached(listener):
    return bool(select.select([listener], [], [], 0)[0])


def test_the_check_passes_loopback_and_nothing_else(guard):
    for host in ("localhost", "127.0.0.1", b"127.0.0.1", DISTANT, "::1", "0.0.0.0", ""):
        guard["check_host"](host)
    for host in ("storage.googleapis.com", b"metadata.google.internal", "169.254.169.254", "10.0.0.1", "2001:db8::1"):
        with pytest.raises(guard["BeyondLoopbackError"]):
            guard["check_host"](host)


def test_the_check_is_hooked_into_this_process():
    # Only the event is raised; there is no socket.
    with pytest.raises(RuntimeError, match="loopback only"):
        sys.audit("socket.connect", None, ("192.0.2.1", 443))


def test_a_host_that_the_check_refuses_is_never_reached_from_a_child_process(listen):
    (near, near_address), (distant, distant_address) = listen(), listen(DISTANT)
    code = """
        import socket, sys
        import requests, sitecustomize

        def connect(address):
            host, port = address.split(":")
            socket.socket().connect((host, int(port)))

        near, distant = sys.argv[1:]
        host, port = distant.split(":")
        check = sitecustomize.check_host
        sitecustomize.check_host = lambda name: check("distant.invalid" if name == host else name)
        connect(near)
        for attempt in (
            lambda: connect(distant),
            lambda: socket.socket().connect_ex((host, int(port))),
            lambda: socket.getaddrinfo(host, port),
            lambda: requests.get(f"http://{distant}", timeout=5),
        ):
            try:
                attempt()
            except sitecustomize.BeyondLoopbackError:
                print("stopped")
    """
    assert fresh_python(code, near_address, distant_address).split() == ["stopped"] * 4
    assert was_reached(near)
    assert not was_reached(distant)


def test_grpc_reaches_only_the_proxy_unless_it_calls_this_machine(listen):
    assert urlsplit(os.environ["grpc_proxy"]).hostname == "127.0.0.1"  # noqa: SIM112
    (near, near_address), (distant, distant_address) = listen(), listen(DISTANT)
    code = """
        import socket, sys
        import os
        proxy = socket.create_server(("127.0.0.1", 0))
        os.environ["grpc_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        import grpc, select

        near, distant, near_listener = sys.argv[1:]
        channels = [grpc.insecure_channel(near), grpc.secure_channel(distant, grpc.ssl_channel_credentials())]
        connecting = [grpc.channel_ready_future(channel) for channel in channels]
        select.select([int(near_listener)], [], [], 120)
        proxy.settimeout(120)
        print(proxy.accept()[0].makefile().readline(), flush=True)
        os._exit(0)
    """
    asked = fresh_python(code, near_address, distant_address, near.fileno(), pass_fds=[near.fileno()])
    assert asked.startswith(f"CONNECT {distant_address} ")
    assert was_reached(near)
    assert not was_reached(distant)


def test_looking_for_credentials_finds_none_and_asks_no_metadata_server(listen):
    names = ("GCE_METADATA_HOST", "GCE_METADATA_IP")
    assert all(os.environ[name].startswith("127.0.0.1:") for name in names)
    metadata_server, address = listen()
    code = """
        import google.auth
        try:
            google.auth.default()
        except google.auth.exceptions.DefaultCredentialsError:
            print("none")
    """
    assert fresh_python(code, env=dict.fromkeys(names, address)) == "none\n"
    assert not was_reached(metadata_server)
