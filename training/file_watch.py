"""Notice when a trainer reads a file that no digest covers, so that editing it would not retrain."""

import importlib.util
import logging
import os
import site
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opship import layout
from opship.files import cache_folder
from opship.training.inputs import TrainerFiles
from opship.training.trainer_contents import IGNORE_FILE, is_within

log = logging.getLogger(__name__)

_SYSTEM = ("/dev", "/etc", "/lib", "/proc", "/sys", "/usr/lib", "/usr/local/lib", "/usr/share")
_MOST_NAMED = 5


@contextmanager
def watching_reads(trainer: TrainerFiles, covered: Sequence[str]) -> Iterator[None]:
    """`covered` are the job's other files, folders and globs. What native code opens is not seen."""
    opened: set[str] = set()
    began, is_watching = time.time(), True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and is_watching and isinstance(arguments[0], str) and not arguments[2] & os.O_WRONLY:
            opened.add(os.path.abspath(arguments[0]))  # noqa: PTH100 - it also takes out the `..`

    sys.addaudithook(note)  # A hook cannot be removed.
    try:
        yield
    finally:
        is_watching = False
    if strays := sorted(set(_uncounted(opened, trainer, covered, began))):
        log.warning(
            "The trainer read %s%s, which is not part of it: editing it does not retrain, and a remote run will not "
            "have it. Move or link it into %s, or if it is there, add `!NAME` to %s.",
            ", ".join(strays[:_MOST_NAMED]),
            f" and {len(strays) - _MOST_NAMED:,} more" if len(strays) > _MOST_NAMED else "",
            trainer.folder,
            IGNORE_FILE,
        )


def _uncounted(opened: Iterable[str], trainer: TrainerFiles, covered: Sequence[str], began: float) -> Iterator[str]:
    software = [sys.prefix, sys.base_prefix, site.getusersitepackages(), layout.CORE, *layout.folders().values()]
    keras_home = os.environ.get("KERAS_HOME") or Path.home() / ".keras"
    places = (*_SYSTEM, *software, cache_folder(), keras_home, *covered)
    known = [os.path.realpath(str(place)) for place in places if place]
    own = {os.path.realpath(Path(trainer.folder, name)) for name in trainer.contents.modules | trainer.contents.others}
    for name in opened:
        is_bytecode = name.endswith(f".{sys.implementation.cache_tag}.pyc") and "/__pycache__/" in name
        path = Path(importlib.util.source_from_cache(name) if is_bytecode else name)
        real = os.path.realpath(path)
        if real in own or "/site-packages/" in real or any(is_within(one, known) for one in (real, str(path))):
            continue
        # One that has changed since is the trainer's own scratch work.
        if path.is_file() and path.stat().st_mtime < began:
            yield str(path)
