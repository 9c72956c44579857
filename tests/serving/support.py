"""Raw HTTP and patient waiting, for the server's tests."""

import http.client
import json
import socket
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psutil

TIMEOUT = 120


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=TIMEOUT)


def post_bytes(body, path="/predict", headers=""):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: x\r\n{headers}Content-Length: {len(content)}\r\n\r\n".encode() + content


def send(url, body, path="/predict"):
    """Post without waiting. Give the connection to `receive`."""
    connection = connect(url)
    connection.sendall(post_bytes(body, path))
    return connection


def receive(connection):
    """The status and the JSON of one reply, after which the connection is closed."""
    with closing(connection), http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def post(url, body, path="/predict"):
    return receive(send(url, body, path))


def get(url, path):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=TIMEOUT)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


def metric(server, name):
    lines = get(server.url, "/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def logged(server, event, saying=""):
    """The entries for `event`, once there is one: the log comes by a pipe, and can be behind the replies."""
    return eventually(lambda: [e for e in list(server.logs) if e.get("event") == event and saying in e["message"]])


class Gate:
    """Holds a request inside the kernel for as long as a test wants."""

    def __init__(self, server, path, *, then=(), **options):
        self._path = path
        self.connection = send(server.url, {"instances": [f"!wait {path}", *then], **options})
        eventually(path.with_suffix(".reached").exists)

    def open(self):
        self._path.touch()
        return receive(self.connection)


def queued(server, bodies):
    """Send while a Gate holds the worker, and return the connections once all the requests are waiting."""
    connections = [send(server.url, body) for body in bodies]
    eventually(lambda: metric(server, "opship_queue_depth") == len(bodies))
    return connections


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
