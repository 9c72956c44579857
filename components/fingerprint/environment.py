"""A digest of the software that steps run on, so that new code never gets an old result from the cache."""

import sys
from pathlib import Path

import opship
from opship import components, images, kernels
from opship.files import file_digest, value_digest
from opship.kernels.toolchain import compiler_identity

_CODE_SUFFIXES = (".py", ".cc", ".h", ".html", ".jinja")


def environment_digest() -> str:
    return value_digest([_own_code(), _installed(), compiler_identity(), sys.version_info[:2]])


def _own_code() -> dict[str, str]:
    """The command line and the pipeline definitions are left out: they do not run inside a step."""
    files = {path.name: path for path in Path(opship.__path__[0]).glob("*.py")}
    for package in (components, images, kernels):
        folder = Path(package.__path__[0])
        files |= {f"{package.__name__}/{path.relative_to(folder)}": path for path in folder.rglob("*")}
    return {name: file_digest(path) for name, path in files.items() if path.suffix in _CODE_SUFFIXES}


def _installed() -> list[str]:
    """Every distribution's name and version, which its folder's name holds: reading their metadata is far slower."""
    return sorted({path.name.lower() for folder in sys.path for path in Path(folder).glob("*.dist-info")})
