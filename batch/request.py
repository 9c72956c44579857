"""What a batch prediction is asked for, and what it reports."""

from pathlib import PurePosixPath
from typing import NamedTuple

from opship.errors import UsageError
from opship.parameters import Accelerator, BatchParameters, DestinationParameters, Table

SUFFIXES = (".jsonl", ".csv", ".parquet")


class BatchRequest(DestinationParameters, BatchParameters):
    trainer: str = ""
    encoding: str = ""
    serving_account: str = ""
    serving_accelerator: Accelerator = ""
    serving_accelerator_count: int = 1
    labels: Table = {}  # noqa: RUF012 - pydantic copies it
    encryption_key: str = ""


class BatchReport(NamedTuple):
    rows: int
    failed: int
    output: str
    version: str


def check_output(location: str) -> str:
    """Return its suffix."""
    if (suffix := PurePosixPath(location).suffix.lower()) not in SUFFIXES:
        raise UsageError(f"The output should be a file that ends in {', '.join(SUFFIXES)}, and is {location!r}.")
    return suffix
