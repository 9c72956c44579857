"""A real S3 server, SeaweedFS, on loopback, and a proxy before it that can spoil its replies."""

import http.client
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.fakes.programs import free_ports, program, running

KEY, SECRET = "a-key", "a-secret"


@contextmanager
def seaweedfs(folder, *buckets):
    """Yield the server's `url`, a boto3 `client`, and the `environment` with which other clients find it."""
    services = [f"{one}.port{kind}" for one in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    identity = {"name": "team", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    client = boto3.Session(KEY, SECRET).client("s3", endpoint_url=url, config=config)

    def is_ready():
        try:
            for bucket in set(buckets) - {one["Name"] for one in client.list_buckets()["Buckets"]}:
                client.create_bucket(Bucket=bucket)
        except (BotoCoreError, ClientError):
            return False
        return True

    with running(command, folder / "log", is_ready, cwd=folder):
        environment = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        yield SimpleNamespace(url=url, client=client, environment=environment)


@contextmanager
def proxy(url, spoil):
    """Yield the URL of a proxy that calls `spoil(request, reply)` before it sends each reply on."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            server = http.client.HTTPConnection(url.removeprefix("http://"))
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            server.request(self.command, self.path, self.body, self.headers)
            answer = server.getresponse()
            reply = SimpleNamespace(status=answer.status, headers=dict(answer.getheaders()), body=answer.read())
            server.close()
            reply.headers.pop("Transfer-Encoding", None)
            spoil(self, reply)
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(reply.body)

        protocol_version = "HTTP/1.1"
        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
