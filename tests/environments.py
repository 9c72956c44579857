"""New virtual environments, for tests of what users install."""

import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, STARTING_ENVIRONMENT

_UV = Path(sys.executable).with_name("uv")


def outside_the_guard(*command):
    """Only for installing packages, which takes the network."""
    subprocess.run([str(part) for part in command], check=True, env=STARTING_ENVIRONMENT)


def make_environment(folder, *requirements, pinned=True):
    """Return its bin folder. uv links files from its cache, so a second TensorFlow costs seconds and no space."""
    outside_the_guard(_UV, "venv", "--quiet", "--python", sys.executable, folder)
    pins = ["--constraint", ROOT / "constraints.txt"] if pinned else []
    outside_the_guard(_UV, "pip", "install", "--quiet", "--python", folder, *pins, *requirements)
    return folder / "bin"


def install_into(folder, *requirements):
    """A folder for PYTHONPATH, with those packages and none that they depend on."""
    outside_the_guard(
        _UV, "pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--target", folder, *requirements
    )
    return folder
