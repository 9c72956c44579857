"""What surrounds a component's work while its task runs."""

import faulthandler
import logging
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opship.components.journal import Journal, JournalHandler
from opship.errors import as_opship_error

log = logging.getLogger("opship")


@contextmanager
def step(name: str) -> Iterator[Path]:
    """Log to the task's output, yield a scratch folder on local disk, and end a failure with its cause."""
    journal = Journal.of_this_run()
    _set_up_logging(name, journal)
    # Unwind when the task is cancelled, so that children are stopped and drafts removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with tempfile.TemporaryDirectory(prefix=f"opship-{name}-") as scratch:
            yield Path(scratch)
    except Exception as error:
        traceback.print_exc()
        cause = as_opship_error(error)
        log.error("%s failed: %s", name, cause)
        if journal:
            journal.write(name, "failed", str(cause))
        sys.exit(1)
    if journal:
        journal.write(name, "succeeded")


def location(artifact: Any) -> str:
    """Where `opship.storage` finds or puts a KFP artifact; empty for an optional one that was left out.

    Cloud Storage is reached through its client, because the /gcs mount drops modes and cannot rename folders.
    """
    if artifact is None:
        return ""
    return str(artifact.uri if artifact.uri.startswith("gs://") else artifact.path)


def _set_up_logging(name: str, journal: Journal | None) -> None:
    faulthandler.enable()
    output = logging.StreamHandler(sys.stdout)
    output.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.handlers, log.propagate = [output], False
    log.setLevel(logging.DEBUG)
    if journal:
        # kfp's local runner would crash on one byte of output that is not UTF-8, so it is given none.
        journal.log_of(name).parent.mkdir(exist_ok=True)
        with journal.log_of(name).open("ab") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        log.addHandler(JournalHandler(journal, name))
        journal.write(name, "started")
