"""The Prometheus metrics, under opship's names and TF Serving's.

Each front counts in plain lists, since this is on the path of every request. A scrape adds up those of all the fronts.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from opship.serving.messages import Reply, code_of

Samples = dict[tuple[str, ...], list[float]]
"""By the labels' values: the count in each bucket, if it is a histogram, and last the sum."""
Snapshot = list[Samples]
_Asked = tuple[str, str]
"""A model's name and an API."""

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_THEIRS = ":tensorflow:serving:"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_SIZES = tuple(2**power for power in range(15))
_MICROSECONDS = tuple(10 * 1.8**power for power in range(33))
_MOST_NOTED = 512
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_metrics: list["_Metric"] = []


class _Metric:
    kind: str

    def __init__(self, name: str, meaning: str, labels: str = "", bounds: Sequence[float] = ()) -> None:
        self._name, self._meaning, self._labels, self._bounds = name, meaning, labels.split(), bounds
        self.combine: Callable[[Iterable[float]], float] = sum
        self.samples: Samples = defaultdict(lambda: [0] * (len(bounds) + 2 if bounds else 1))
        self._unlabelled = [] if labels else self.samples[()]
        _metrics.append(self)

    def read(self) -> Samples:
        return {labels: list(numbers) for labels, numbers in self.samples.items()}

    def lines(self, fronts: Sequence[Samples]) -> Iterator[str]:
        yield f"# HELP {self._name} {self._meaning}\n# TYPE {self._name} {self.kind}\n"
        for values in dict.fromkeys(values for samples in fronts for values in samples):
            *counts, total = map(self.combine, zip(*(one[values] for one in fronts if values in one), strict=True))
            labels = [f'{key}="{one.translate(_ESCAPES)}"' for key, one in zip(self._labels, values, strict=True)]
            if counts:
                # A query names a bound by its text, and TF Serving writes 1 where Prometheus's library writes 1.0.
                bounds = [f"{one:g}" if self._name.startswith(_THEIRS) else float(one) for one in self._bounds]
                for bound, count in zip([*bounds, "+Inf"], accumulate(counts), strict=True):
                    yield self._line("_bucket", [*labels, f'le="{bound}"'], count)
                yield self._line("_count", labels, sum(counts))
            yield self._line("_sum" if counts else "", labels, total)

    def _line(self, suffix: str, labels: Sequence[str], value: float) -> str:
        return f"{self._name}{suffix}{'{' + ','.join(labels) + '}' if labels else ''} {value}\n"


class _Counter(_Metric):
    kind = "counter"

    def inc(self, amount: int = 1) -> None:
        self._unlabelled[0] += amount


class _Histogram(_Metric):
    kind = "histogram"

    def observe(self, amount: float, labels: tuple[str, ...] = ()) -> None:
        numbers = self.samples[labels]
        numbers[bisect_left(self._bounds, amount)] += 1
        numbers[-1] += amount

    def observe_all(self, amounts: list[float], labels: tuple[str, ...] = (), unit: float = 1) -> None:
        numbers, counted = self.samples[labels], 0
        amounts.sort()
        for bucket, bound in enumerate([*self._bounds, math.inf]):
            within = bisect_right(amounts, bound / unit)
            numbers[bucket] += within - counted
            counted = within
        numbers[-1] += sum(amounts) * unit


class _Gauge(_Metric):
    kind = "gauge"
    function: Callable[[], float] = int

    def read(self) -> Samples:
        return {(): [int(self.function())]}


_requests = _Counter("opship_requests_total", "Prediction requests answered.").samples[()]
_errors = _Counter("opship_errors_total", "Prediction requests that failed, by HTTP status.", "code").samples
_latency = _Histogram("opship_request_duration_seconds", "From a request's first byte to its reply.", "", _SECONDS)
batch_size = _Histogram("opship_batch_size", "Requests in one call of the model.", "", _SIZES[:11])
queue_depth = _Gauge("opship_queue_depth", "Requests waiting for a worker.")
workers = _Gauge("opship_workers", "Workers that have loaded the model.")
merging = _Gauge("opship_merging", "1 while requests may be merged into one call.")
merging.combine = max
workers_lost = _Counter("opship_workers_lost_total", "Workers that crashed or hung.")
logged = _Counter("opship_logged_total", "Requests written to the request log.")
log_dropped = _Counter("opship_log_dropped_total", "Sampled requests that the request log lost.")

_request_count = _Counter(f"{_THEIRS}request_count", "Predictions.", "model_name status").samples
_request_latency = _Histogram(
    f"{_THEIRS}request_latency", "Microseconds to a good reply.", "model_name API entrypoint", _MICROSECONDS
)
_runtime_latency = _Histogram(
    f"{_THEIRS}runtime_latency", "Microseconds in TensorFlow.", "model_name API runtime", _MICROSECONDS
)
_example_counts = _Histogram(f"{_THEIRS}request_example_counts", "tf.Examples in a request.", "model", _SIZES)
_example_total = _Counter(f"{_THEIRS}request_example_count_total", "tf.Examples.", "model").samples

# A request only notes its seconds. Counting some hundreds at once takes a fraction of the time.
_replies: defaultdict[tuple[int, _Asked | None], list[float]] = defaultdict(list)
_runs: defaultdict[_Asked, list[float]] = defaultdict(list)


def count_request(status: int, seconds: float, asked_by_rest: _Asked | None = None) -> None:
    (noted := _replies[status, asked_by_rest]).append(seconds)
    if len(noted) == _MOST_NOTED:
        _count_noted()


def count_model_request(model: str, api: str, entrypoint: str, code: str, seconds: float) -> None:
    """Count a request as TF Serving does. `code` is the name of gRPC's status."""
    _request_count[model, code][0] += 1
    if code == "OK":
        _request_latency.observe(1e6 * seconds, (model, api, entrypoint))


def count_run(asked: _Asked, seconds: float) -> None:
    (noted := _runs[asked]).append(seconds)
    if len(noted) == _MOST_NOTED:
        _count_noted()


def _count_noted() -> None:
    while _replies:
        (status, asked), seconds = _replies.popitem()
        _requests[0] += len(seconds)
        _latency.observe_all(seconds)
        if status >= 400:
            _errors[(str(status),)][0] += len(seconds)
        if asked:
            _request_count[asked[0], code_of(status)][0] += len(seconds)
        if asked and status == 200:
            _request_latency.observe_all(seconds, (asked[0], asked[1].lower(), "REST"), 1e6)
    while _runs:
        asked, seconds = _runs.popitem()
        _runtime_latency.observe_all(seconds, (*asked, "TF1"), 1e6)


def count_examples(model: str, examples: int) -> None:
    _example_counts.observe(examples, (model,))
    _example_total[(model,)][0] += examples


def snapshot() -> Snapshot:
    """Return what this front has counted."""
    _count_noted()
    return [metric.read() for metric in _metrics]


def report(*snapshots: Snapshot) -> Reply:
    """Return the page of all these fronts' metrics, or with none, of this one's."""
    by_metric = zip(_metrics, *(snapshots or [snapshot()]), strict=True)
    return 200, _CONTENT_TYPE, "".join(line for metric, *fronts in by_metric for line in metric.lines(fronts)).encode()
