"""What surrounds a component's work while its task runs."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opship.errors import as_opship_error


@contextmanager
def step(name: str) -> Iterator[Path]:
    """Log to the task's output, yield a scratch folder on local disk, and end a failure with its cause."""
    logging.basicConfig(level=logging.INFO)
    try:
        with tempfile.TemporaryDirectory(prefix=f"opship-{name}-") as scratch:
            yield Path(scratch)
    except Exception as error:
        logging.getLogger("opship").exception("%s failed: %s", name, as_opship_error(error))
        sys.exit(1)


def location(artifact: Any) -> str:
    """Where `opship.storage` finds or puts a KFP artifact; empty for an optional one that was left out.

    Cloud Storage is reached through its client, because the /gcs mount drops modes and cannot rename folders.
    """
    if artifact is None:
        return ""
    return str(artifact.uri if artifact.uri.startswith("gs://") else artifact.path)
