"""Log a share of the requests. The front only queues them; a thread writes them, or drops them and says so."""

import logging
import math
import random
import secrets
import threading
import time
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import orjson

from opship.core import storage
from opship.core.errors import as_opship_error
from opship.core.formats.request_log import (
    LONGEST_SPAN,
    MOST_BODY_BYTES,
    FileName,
    Kind,
    Layout,
    LogFile,
    LoggedRequest,
    expire,
)
from opship.serving import metrics
from opship.serving.logs import event
from opship.serving.messages import Exchange

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 64 * 2**20
_BYTES_OF_A_REQUEST = 500
_SMALLEST_FILE_BYTES = 2**20
"""A smaller file is written again with the next rows, so that a quiet server leaves few files."""
_FULL_FILE_BYTES = 2 * 2**20
"""A file of this size is written at once. Larger ones would each take fresh pages, which cost more than copying."""
_SECONDS_BETWEEN_ROUNDS = 0.05
"""Short, since the front cannot run while a round's Python does."""
_SECONDS_BETWEEN_WRITES = {"folder": 2.0, "bucket": 30.0}
_SECONDS_BETWEEN_EXPIRIES = 3600.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_SECONDS_TO_CLOSE = 20.0
_LONGEST_TEXT = 1000
_REFUSED = ("", 1, (), 0, True)
_EPOCH = datetime.fromtimestamp(0, UTC)
_kind = lru_cache(maxsize=256)(Kind)


class _Series:
    """The files of one version and one schema, of which the last is still growing."""

    def __init__(self) -> None:
        self.file, self.name = LogFile(), FileName(_EPOCH, secrets.token_hex(6))
        self.unwritten, self.written_at = 0, -math.inf

    def next_file(self) -> None:
        self.file = LogFile(self.file.fields)


class RequestLog:
    def __init__(self, folder: str) -> None:
        self.days: float | None = None
        """How long files are kept, once that is known."""
        self._folder = folder
        self._seconds = _SECONDS_BETWEEN_WRITES["bucket" if storage.is_remote(folder) else "folder"]
        self._waiting: deque[LoggedRequest] = deque()
        self._queued_bytes = self._taken_bytes = 0
        """Each is changed by one thread alone."""
        self._series: dict[str | None, dict[object, _Series]] = {}
        """By version and by schema, the one that was used last at the end."""
        self._expired_at = self._warned_at = -math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        if folder:
            self._thread.start()

    def sample(self, exchange: Exchange, share: float, body: Sequence[bytes | bytearray]) -> None:
        """Decide whether to log a request, and if so hold on to its body."""
        if self._folder and random.random() < share:
            exchange.records, exchange.body = [], tuple(body) if sum(map(len, body)) <= MOST_BODY_BYTES else ()

    def add(self, exchange: Exchange, route: bytes, status: int, reply: bytes) -> None:
        """Queue a sampled request that has its reply. This never waits, and never raises."""
        records = (exchange.records or ()) if status == 200 else [_REFUSED]
        now, path = time.time_ns() // 1000, route.partition(b"?")[0][:_LONGEST_TEXT].decode(errors="replace") or None
        error = None if status == 200 else str(orjson.loads(reply).get("error"))[:_LONGEST_TEXT]
        for layout, rows, values, size, keeps_body in records:
            if self._queued_bytes - self._taken_bytes + size > MOST_WAITING_BYTES:
                self._drop(1, f"Over {MOST_WAITING_BYTES >> 20} MiB would be waiting to be written.")
                continue
            body = b"".join(exchange.body) if keeps_body else b""
            kind = _kind(exchange.version or None, path, status, error, layout, bool(body))
            self._waiting.append(LoggedRequest(kind, now, exchange.id, rows, body, values))
            self._queued_bytes += size + len(body) + _BYTES_OF_A_REQUEST

    def close(self) -> None:
        """Write all that is queued, unless that takes so long that the server would be killed."""
        self._closing.set()
        if self._folder:
            self._thread.join(_SECONDS_TO_CLOSE)
        if self._thread.is_alive() and (lost := len(self._waiting) + sum(one.unwritten for one in self._all_series())):
            self._warned_at = -math.inf
            self._drop(lost, f"{self._folder} did not take them before the server stopped.")

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last, queued = self._closing.wait(_SECONDS_BETWEEN_ROUNDS), self._queued_bytes
            for _, alike in groupby([self._waiting.popleft() for _ in range(len(self._waiting))], itemgetter(0)):
                self._append(list(alike))
            self._taken_bytes, now = queued, time.monotonic()
            for series in self._all_series():
                if is_last or now > series.written_at + self._seconds or series.file.size > _FULL_FILE_BYTES:
                    self._write(series)
            if self.days and now > self._expired_at + _SECONDS_BETWEEN_EXPIRIES:
                self._expired_at = now
                self._expire(self.days)

    def _all_series(self) -> list[_Series]:
        return [series for by_schema in list(self._series.values()) for series in list(by_schema.values())]

    def _append(self, requests: list[LoggedRequest]) -> None:
        series, first, last = self._series_for(requests[0].kind), _time_of(requests[0]), _time_of(requests[-1])
        # A file that is past its days must not be written back after it has been deleted.
        span = min(LONGEST_SPAN, timedelta(days=self.days or 1))
        if series.file.rows and not series.name.start <= first <= last <= series.name.start + span:
            self._write(series)
            series.next_file()
        if not series.file.rows:
            series.name = series.name._replace(start=first)
        series.unwritten += len(requests)
        try:
            series.file.add(requests)
        except Exception as error:
            self._give_up(series, error)

    def _series_for(self, kind: Kind) -> _Series:
        """Return where a request goes. A refused one joins answered ones, so that their files have the same columns."""
        by_schema = self._series.setdefault(kind.version, {})
        schema = Layout.parse(kind.layout).schema if kind.layout else next(reversed(by_schema), None)
        by_schema[schema] = series = by_schema.pop(schema, None) or by_schema.pop(None, None) or _Series()
        return series

    def _write(self, series: _Series) -> None:
        if not series.unwritten:
            return
        try:
            if not storage.is_remote(self._folder):
                Path(self._folder).mkdir(0o770, parents=True, exist_ok=True)  # It holds clients' data.
            storage.write_bytes(storage.join(self._folder, str(series.name)), series.file.content())
        except Exception as error:
            self._give_up(series, error)
        metrics.logged.inc(series.unwritten)
        series.unwritten, series.written_at = 0, time.monotonic()
        if series.file.size >= _SMALLEST_FILE_BYTES:
            series.next_file()

    def _give_up(self, series: _Series, error: Exception) -> None:
        """Drop the rows that are not written yet. The file stays as it was last written."""
        self._drop(series.unwritten, as_opship_error(error).message)
        series.unwritten = 0
        series.next_file()

    def _expire(self, days: float) -> None:
        try:
            expire(self._folder, days)
        except Exception as error:
            log.warning("Old request logs are not deleted. %s", as_opship_error(error), extra=event("log_not_expired"))

    def _drop(self, requests: int, cause: str) -> None:
        metrics.log_dropped.inc(requests)
        if (now := time.monotonic()) > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            text = "Requests are dropped from the log, %d of them now; opship_log_dropped_total counts all. %s"
            log.warning(text, requests, cause, extra=event("log_dropped", requests=requests))


def _time_of(request: LoggedRequest) -> datetime:
    return _EPOCH + timedelta(microseconds=request.time)
