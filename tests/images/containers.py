"""Podman, a base image and a registry on a machine that has no Docker engine and can pull no image."""

import os
import platform
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import STARTING_ENVIRONMENT, run

PACKAGES = ("podman", "runc", "mmdebstrap", "docker-registry")
BASE = "localhost/opship-test-base:bookworm"
# Kept between runs, so that layers are reused. Podman wants a short path for its sockets.
HOME = Path(tempfile.gettempdir()) / "opship-containers"


def require_tools():
    if platform.machine() != "x86_64" or os.geteuid() != 0:
        pytest.skip("The container tests run as root on x86-64.")
    if not all(map(shutil.which, PACKAGES)):
        pytest.fail(f"The container tests need: apt-get install --no-install-recommends {' '.join(PACKAGES)}")


def podman_environment(registry):
    """Settings of the tests' own, so that the machine's images and settings are left alone."""
    HOME.mkdir(exist_ok=True)
    settings = {
        # crun refuses hybrid cgroups, and the default limits may be above this machine's.
        "CONTAINERS_CONF": """
            [containers]
            netns = "host"
            default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            compression_format = "zstd"
            tmp_dir = "{HOME}/tmp"
        """,
        "CONTAINERS_STORAGE_CONF": """
            [storage]
            driver = "overlay"
            graphroot = "{HOME}/storage"
            runroot = "{HOME}/run"
        """,
        "CONTAINERS_REGISTRIES_CONF": """
            [[registry]]
            location = "{registry}"
            insecure = true
        """,
    }
    for name, text in settings.items():
        (HOME / name).write_text(text.format(HOME=HOME, registry=registry))
    return {name: str(HOME / name) for name in settings}


def make_base(environment):
    """A stand-in for python:3.11-slim-bookworm that trusts the certificates that this machine trusts."""
    if run(["podman", "images", "--quiet", BASE], env=environment).stdout:
        return
    trusted = (
        os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = ["mmdebstrap", "--variant=apt", "--include=python3-venv,passwd", "bookworm", f"{folder}/base.tar"]
        command += [
            f"--customize-hook=upload {trusted} /etc/trusted.crt",
            '--aptopt=Acquire::Check-Valid-Until "false"',
        ]
        subprocess.run(command, env=STARTING_ENVIRONMENT, check=True)
        changes = ["--change=ENV=PIP_CERT=/etc/trusted.crt", "--change=ENV=PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
        run(["podman", "import", *changes, f"{folder}/base.tar", BASE], env=environment)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def background(command, environment, *, is_ready):
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            deadline = time.monotonic() + 600
            while not is_ready():
                assert process.poll() is None, f"{command} has ended."
                assert time.monotonic() < deadline, f"{command} never became ready."
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()


@contextmanager
def running_registry():
    """Yields the host and port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yml").write_text(
            "version: 0.1\n"
            "log: {level: error, accesslog: {disabled: true}}\n"
            f"storage: {{filesystem: {{rootdirectory: {folder}}}}}\n"
            f"http: {{addr: '127.0.0.1:{port}'}}\n"
        )
        with background(["docker-registry", "serve", f"{folder}/config.yml"], {}, is_ready=lambda: is_listening(port)):
            yield f"127.0.0.1:{port}"


@contextmanager
def docker_api(environment):
    """Podman answering as a Docker engine. Yields the value for DOCKER_HOST."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "docker.sock")
        with background(
            ["podman", "system", "service", "--time=0", f"unix://{path}"], environment, is_ready=path.exists
        ):
            yield f"unix://{path}"
