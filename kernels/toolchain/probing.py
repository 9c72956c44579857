"""Runs in a child process: load a binary beside TensorFlow's framework library and see what it registers.

It imports little, because its start-up is part of every build.
"""

import ctypes
import os
from collections import Counter
from typing import TypedDict


class Findings(TypedDict):
    records: list[list[str]]
    """As probe.cc reports them, with the kernels that were there before taken out."""
    unresolved: list[str]


def probe(binary: str, probe_library: str, framework: str) -> Findings:
    # Loading the framework first is what lets a library find it by name.
    ctypes.CDLL(framework)
    function = ctypes.CDLL(probe_library).opship_probe
    function.restype = ctypes.c_char_p
    report = function(os.fsencode(binary)).decode(errors="replace")
    records = Counter(tuple(record.split("\x1f")) for record in report.split("\x1e") if record)
    records -= Counter(("kernel", *record[1:]) for record in records.elements() if record[0] == "kernel_before")
    lacks_symbol = any(record[0] == "unloadable" and "undefined symbol" in record[1] for record in records)
    return {
        "records": [list(record) for record in records.elements() if record[0] != "kernel_before"],
        "unresolved": _unresolved(binary) if lacks_symbol else [],
    }


def _unresolved(binary: str) -> list[str]:
    """The dynamic loader stops at the first one, and the author wants them all."""
    from pathlib import Path

    from opship.kernels.toolchain.elf import read_elf

    elf = read_elf(Path(binary))
    carried = [Path(binary).with_name(name) for name in elf.needed]
    suppliers = [ctypes.CDLL(None), *(ctypes.CDLL(str(path) if path.exists() else path.name) for path in carried)]
    return [symbol for symbol in elf.undefined if not any(_has(supplier, symbol) for supplier in suppliers)]


def _has(library: ctypes.CDLL, symbol: str) -> bool:
    try:
        library[symbol]
    except AttributeError:
        return False
    return True
