"""Cloud Monitoring's series for deployed models: a point a minute, visible late, and no series without points."""

import bisect
import re
from datetime import UTC, datetime

from google.cloud import monitoring_v3

from tests.fakes.vertex.api import as_plain_json, require

DELAY_SECONDS = 360
_PREFIX = "aiplatform.googleapis.com/prediction/online/"
_BUCKETS = {"num_finite_buckets": 64, "growth_factor": 1.4, "scale": 1}
_BOUNDS = [1.4**n for n in range(65)]


class Monitoring:
    def __init__(self, fake):
        self._fake = fake
        self.minutes = {}
        """By version id, what each minute brings: a list of (status, latency in ms, requests)."""
        fake.route_other("GET", f"/v3/projects/{fake.project}/timeSeries", "ListTimeSeries", self._list)

    def _list(self, request):
        terms = dict(
            re.fullmatch(r'([\w.]+)="([^"]+)"', term).groups() for term in request.query["filter"].split(" AND ")
        )
        start, end = (
            datetime.fromisoformat(request.query[f"interval.{key}Time"]).timestamp() for key in ("start", "end")
        )
        require(start <= end, "The start time must not be after the end time.")
        metric = terms.pop("metric.type").removeprefix(_PREFIX)
        visible = range(int(start // 60 + 1) * 60, int(min(end, self._fake.clock.now() - DELAY_SECONDS)) + 1, 60)
        found = [
            {
                "metric": {"type": _PREFIX + metric, "labels": labels},
                "points": [{"interval": {"end_time": datetime.fromtimestamp(t, UTC)}, "value": value} for t in visible],
            }
            for endpoint in self._fake.endpoints.by_id.values()
            for model in endpoint.deployed_models
            for own, value in _values(metric, self.minutes.get(model.model_version_id, ()))
            if visible and (labels := own | {"deployed_model_id": model.id})
            if all(labels.get(key.removeprefix("metric.labels.")) == wanted for key, wanted in terms.items())
        ]
        page, token = request.page(found, 1)
        return as_plain_json(monitoring_v3.ListTimeSeriesResponse(time_series=page, next_page_token=token))


def _values(metric, minute):
    require(metric in ("response_count", "prediction_latencies"), f"Cannot find the metric {metric}.", "NOT_FOUND")
    if metric == "response_count":
        for code in {status for status, _, _ in minute}:
            yield {"response_code": str(code)}, {"int64_value": sum(n for status, _, n in minute if status == code)}
    elif minute:
        for kind, share in (("total", 1), ("model", 0.9), ("overhead", 0.1)):
            counts = [0] * 66
            for _, latency, requests in minute:
                counts[bisect.bisect_right(_BOUNDS, latency * share)] += requests
            distribution = {
                "count": sum(counts),
                "bucket_options": {"exponential_buckets": _BUCKETS},
                "bucket_counts": counts,
            }
            yield {"latency_type": kind}, {"distribution_value": distribution}
