"""What `build_kernels` reads, and the digest that it is cached by."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opship.errors import UsageError
from opship.files import file_digest, value_digest
from opship.kernels.toolchain.adopting import is_shared_object
from opship.kernels.toolchain.locating import local_copy, pack_sources, read_local_sources
from opship.kernels.toolchain.settings import Settings
from opship.kernels.toolchain.sources import Sources

Kernels = Sources | Path
"""Sources to compile, or a bare shared object."""


def parse_options(options: str) -> Settings:
    """The settings of kernels.toml, as JSON text."""
    try:
        fields = json.loads(options or "{}")
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise UsageError(
            f"The kernels' options should be a JSON object, and are {options!r}.",
            fix='Write them as {"include_dirs": ["third_party"], "defines": ["FAST=1"]}.',
        )
    return Settings.parse(fields, "the kernels' options")


@contextmanager
def open_kernels(location: str, options: str) -> Iterator[Kernels]:
    settings = parse_options(options)
    with local_copy(location) as (source, shown_as):
        yield source if is_shared_object(source) else read_local_sources(source, settings, shown_as)


def content_digest(kernels: Kernels) -> str:
    return file_digest(kernels) if isinstance(kernels, Path) else value_digest(kernels.recipe.model_dump())


def kernels_digest(location: str, options: str = "{}") -> str:
    """Of the settings and of each file that the build reads, wherever they are kept. Empty for no location."""
    if not location:
        return ""
    with open_kernels(location, options) as kernels:
        return content_digest(kernels)


def pack_kernels(location: str, options: str, into: Path) -> Path:
    """Write a file or folder under `into` that builds the same with no options, ready to upload."""
    into.mkdir(parents=True, exist_ok=True)
    with open_kernels(location, options) as kernels:
        if isinstance(kernels, Path):
            return shutil.copyfile(kernels, into / kernels.name)
        pack_sources(kernels, into / "kernels")
        return into / "kernels"
