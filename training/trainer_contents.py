"""Which of the files in a trainer's folder are part of the trainer. Nothing here reads a file."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from opship.bundle import BundleManifest
from opship.library import LibraryManifest
from opship.locations import matches

IGNORE_FILE = ".opshipignore"
MOST_FILE_BYTES = 100 * 2**20
MOST_BYTES = 2**30
MOST_FILES = 10_000

_NEVER = "tests/ test/ test_*.py *_test.py conftest.py /kernels/gradients.py **/bin/*.py site-packages/ node_modules/"
_UNLESS_MODULES = (
    "/data/ /datasets/ /kernels/ kernels.toml *.cc *.cpp *.cxx *.cu *.h *.hpp "
    "opship.toml opship-images.json *-and-deploy.yaml "
    "/build/ /dist/ *.egg-info/ /logs/ /mlruns/ /wandb/ *.log nohup.out *.tfevents.* *.md *.ipynb *~ *.bak *.pyc"
)
# A folder with one of these is an environment, or something that opship made.
_MARKERS = ("pyvenv.cfg", "conda-meta/history", BundleManifest.FILE, LibraryManifest.FILE)


class Contents(NamedTuple):
    modules: frozenset[str]
    """The entry, and what it could import. They do not depend on where the data is."""
    others: frozenset[str]
    has_too_many: bool
    """There are more other files than the limits allow, so none of them is taken."""


def choose_contents(sizes: Mapping[str, int], entry: str, ignored: Sequence[str], data: Sequence[str]) -> Contents:
    """`ignored` are the ignore file's lines. `data` are files, folders or globs, relative to the trainer's folder."""
    marked = tuple(name.removesuffix(marker) for name in sizes for marker in _MARKERS if name.endswith(f"/{marker}"))
    names = [name for name in sizes if not name.startswith(marked)]
    for_modules = GitIgnoreSpec.from_lines([*_NEVER.split(), *ignored])
    for_others = GitIgnoreSpec.from_lines([*_NEVER.split(), *_UNLESS_MODULES.split(), *ignored])
    modules = {entry} | {name for name in names if _is_importable(name) and not for_modules.match_file(name)}
    others = {
        name
        for name in names
        if not (name == entry or _is_importable(name) or is_within(name, data) or for_others.match_file(name))
        and sizes[name] <= MOST_FILE_BYTES
    }
    has_too_many = len(others) > MOST_FILES or sum(sizes[name] for name in others) > MOST_BYTES
    return Contents(frozenset(modules), frozenset(() if has_too_many else others), has_too_many)


def is_within(name: str, places: Sequence[str]) -> bool:
    return any(
        place == "." or f"{name}/".startswith(f"{place}/") or matches(name, place)
        for place in map(posixpath.normpath, places)
    )


def _is_importable(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix == ".py" and all(part.isidentifier() for part in path.with_suffix("").parts)
