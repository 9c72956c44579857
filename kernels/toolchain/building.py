"""Build an op library, or find that the cache has it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import opship
from opship.errors import UsageError
from opship.files import check_replaceable, value_digest
from opship.kernels.toolchain import diagnostics, planning, selecting
from opship.kernels.toolchain.adapting import Adaptation, Adapted, adapt
from opship.kernels.toolchain.cache import Cache, Entry, open_cache
from opship.kernels.toolchain.delivering import deliver
from opship.kernels.toolchain.locating import read_sources
from opship.kernels.toolchain.registrations import without_gpu_kernels
from opship.kernels.toolchain.settings import SETTINGS_FILE, Settings
from opship.kernels.toolchain.sources import Sources
from opship.library import Library, LibraryManifest, open_library

log = logging.getLogger(__name__)
StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Build:
    library: Library
    compiled: list[str] = field(default_factory=list)
    """The files that had to be compiled this time."""
    adaptations: list[Adaptation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    """What each one showed."""


def build(
    src: StrPath,
    destination: StrPath | None = None,
    *,
    name: str | None = None,
    include_dirs: Sequence[StrPath] = (),
    defines: Sequence[str] = (),
    flags: Sequence[str] = (),
    libraries: Sequence[StrPath] = (),
    excludes: Sequence[str] = (),
    sanitize: bool = False,
) -> Library:
    """Compile and check the ops in a file, a folder, an archive or a gs:// prefix.

    The options add to those in a kernels.toml beside the sources. With `sanitize`, that file's examples also run
    under ASan and UBSan. With no `destination`, the library returned is the one in the build cache.
    """
    lists = dict(include_dirs=include_dirs, defines=defines, flags=flags, libraries=libraries, excludes=excludes)  # noqa: C408
    options = {
        key: items if isinstance(items, str) else [os.fspath(item) for item in items] for key, items in lists.items()
    }
    sources = read_sources(os.fspath(src), Settings.parse({"name": name, **options}, "the build's options"))
    return build_sources(sources, Path(destination) if destination else None, sanitize=sanitize).library


def build_instrumented(src: StrPath, *, name: str | None = None) -> Library:
    """A build with ASan and UBSan compiled in, for tests of your own that run under `sanitizer_environment()`."""
    sources = read_sources(os.fspath(src), Settings.parse({"name": name}, "the build's options"))
    with open_cache() as cache:
        entry, _ = _find_or_make(cache, sources, adapt(sources), instrumented=True)
        return open_library(entry.path / "library")


def build_sources(sources: Sources, destination: Path | None = None, *, sanitize: bool = False) -> Build:
    if destination:
        check_replaceable(destination, LibraryManifest.FILE)
    if sanitize and not sources.settings.examples:
        raise UsageError(
            "There is nothing to run under the sanitizers: the sources have no examples.",
            fix=f"Add an [[examples]] table to {SETTINGS_FILE} beside them.",
        )
    adapted = adapt(sources)
    _announce(sources, adapted.adaptations)
    with open_cache() as cache:
        entry, compiled = _find_or_make(cache, sources, adapted, instrumented=False)
        if sanitize:
            _find_or_make(cache, sources, adapted, instrumented=True)
        examples = entry.notes["examples"] + ["ASan and UBSan found nothing in the examples."] * sanitize
        for sentence in examples:
            log.info("%s", sentence)
        from_compiler = diagnostics.explain("\n".join(entry.notes["compiler"]), sources.originals)
        warnings = [*([from_compiler] if from_compiler else []), *entry.notes["warnings"]]
        for warning in warnings:
            log.warning("%s", warning)
        library = open_library(entry.path / "library")
        library = deliver(cache, library, destination)
    return Build(library, [sources.origins[name] for name in compiled], adapted.adaptations, warnings, examples)


def _announce(sources: Sources, adaptations: Sequence[Adaptation]) -> None:
    for name, reason in sources.left_out.items():
        why = "it is CUDA, and only CPU kernels are built" if reason == selecting.CUDA else reason
        log.info("Left out %s: %s.", name, why)
    for adaptation in adaptations:
        log.info("%s", adaptation)


def _find_or_make(cache: Cache, sources: Sources, adapted: Adapted, *, instrumented: bool) -> tuple[Entry, list[str]]:
    files = without_gpu_kernels({name: adapted.files[name] for reach in sources.reach.values() for name in reach})
    units = planning.plan_units(sources, files, instrumented=instrumented)
    inputs = [
        opship.__version__,
        LibraryManifest.NEWEST_FORMAT,
        [unit.key for unit in units],
        sources.recipe.model_dump(),
    ]
    key = f"library-{value_digest(inputs)[:32]}"
    if entry := cache.find(key):
        return entry, []
    with cache.lock(key):
        if entry := cache.find(key):
            return entry, []
        from opship.kernels.toolchain.making import make_library

        return make_library(cache, key, sources, files, units, instrumented=instrumented)
