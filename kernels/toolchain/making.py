"""The work behind a library that the cache does not have: compile, link, check, run the examples, pack."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from opship.kernels.toolchain import planning, registrations, selecting, verdict
from opship.kernels.toolchain.adopting import is_shared_object
from opship.kernels.toolchain.cache import Cache, Entry
from opship.kernels.toolchain.checking import Checker
from opship.kernels.toolchain.compiler import find_compiler
from opship.kernels.toolchain.compiling import compile_and_link
from opship.kernels.toolchain.cxx import Code
from opship.kernels.toolchain.elf import read_elf
from opship.kernels.toolchain.examples import ExampleRunner
from opship.kernels.toolchain.packing import pack
from opship.kernels.toolchain.sanitizers import sanitizer_environment
from opship.kernels.toolchain.sources import Sources, write_tree
from opship.library import GRADIENTS_FILE, SOURCES


def make_library(
    cache: Cache,
    key: str,
    sources: Sources,
    files: Mapping[str, Code],
    units: Sequence[planning.Unit],
    *,
    instrumented: bool,
) -> tuple[Entry, list[str]]:
    """Return the new cache entry, and the names of the units that had to be compiled."""
    with ExitStack() as stack:
        workspace = stack.enter_context(cache.workspace())
        # Both processes get ready while the compiler runs.
        checker = stack.enter_context(Checker(cache, sanitizer_environment() if instrumented else None))
        runner = None
        if sources.gradients or sources.settings.examples:
            runner = stack.enter_context(ExampleRunner(sources, workspace, instrumented=instrumented))

        write_tree({**sources.files, **files}, workspace / planning.TREE)
        flags = planning.link_flags(sources, instrumented=instrumented)
        linked = compile_and_link(cache, workspace, units, flags, sources.originals)
        folder = workspace / "entry" / "library"
        _write_companions(sources, folder)
        binary = linked.binary.rename(folder / "unchecked.so")

        findings, builtin_ops = checker.probe(binary)
        has_cuda = selecting.CUDA in sources.left_out.values()
        verdict.refuse_unloadable(findings, fix=_fix_for_undefined(has_cuda))
        gpu_only = registrations.ops_with_gpu_kernels(sources.files.values()) if has_cuda else set()
        verdict.refuse_bad_registrations(findings, builtin_ops, gpu_only=gpu_only)
        warnings = verdict.doubts(findings, keeping_state=registrations.ops_using_resources(files.values()))
        pack(
            binary,
            read_elf(binary),
            verdict.registered_ops(findings),
            name=sources.settings.name,
            compiler=find_compiler().description,
            recipe=sources.recipe,
            sanitized=instrumented,
        )
        notes = {"compiler": linked.warnings, "warnings": warnings, "examples": runner.run(folder) if runner else []}
        return cache.keep(key, folder.parent, notes=notes, outside=linked.outside), linked.compiled


def _write_companions(sources: Sources, folder: Path) -> None:
    write_tree(sources.files, folder / SOURCES)
    if sources.gradients:
        (folder / GRADIENTS_FILE).write_bytes(sources.gradients.content)
    for name in sources.settings.libraries:
        if name in sources.files and is_shared_object(carried := folder / SOURCES / name):
            shutil.copyfile(carried, folder / (read_elf(carried).soname or carried.name))


def _fix_for_undefined(has_cuda: bool) -> str:
    fix = "Add the file or the library (-l) that defines them. Not all of TensorFlow's C++ is exported to op libraries."
    return f"{fix} The CUDA sources were left out, so CPU kernels cannot call into them." if has_cuda else fix
