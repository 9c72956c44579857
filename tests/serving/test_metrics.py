"""The page of metrics, as Prometheus's own parser reads it."""

import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families

from opship.serving import metrics


def samples(page):
    families = text_string_to_metric_families(page.decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_a_histogram_counts_as_prometheus_library_does():
    registry, before = prometheus_client.CollectorRegistry(), samples(metrics.report()[2])
    theirs = prometheus_client.Histogram("opship_batch_size", "", buckets=[2**n for n in range(11)], registry=registry)
    for size in 1, 1, 2, 3, 1024, 1025:
        theirs.observe(size)
        metrics.batch_size.observe(size)
    expected, after = samples(prometheus_client.generate_latest(registry)), samples(metrics.report()[2])
    del expected["opship_batch_size_created",]
    assert {key: after[key] - before[key] for key in expected} == expected


def test_times_that_are_counted_in_bulk_fall_into_the_buckets_of_prometheus_library():
    name = "opship_request_duration_seconds"
    registry, before = prometheus_client.CollectorRegistry(), samples(metrics.report()[2])
    bounds = [float(key[1]) for key in before if key[0] == f"{name}_bucket"]
    theirs = prometheus_client.Histogram(name, "", buckets=bounds, registry=registry)
    for seconds in [31, 0.001, 0.0011, 0, 30, 0.25] * 200:
        theirs.observe(seconds)
        metrics.count_request(200, seconds)
    expected, after = samples(prometheus_client.generate_latest(registry)), samples(metrics.report()[2])
    del expected[f"{name}_created",]
    assert {key: after[key] - before[key] for key in expected} == pytest.approx(expected)


def test_the_fronts_counts_add_up_whichever_labels_each_has_seen(monkeypatch):
    monkeypatch.setattr(metrics.merging, "function", lambda: True)
    for _ in range(3):
        metrics.count_run(('a "model"\n', "Predict"), 0.5)
    other = metrics.snapshot()
    metrics.count_run(("another", "Predict"), 1)
    page, name = samples(metrics.report(other, metrics.snapshot())[2]), ":tensorflow:serving:runtime_latency"
    assert [page[name + end, 'a "model"\n', "Predict", "TF1"] for end in ("_count", "_sum")] == [6, 3e6]
    assert (page[f"{name}_count", "another", "Predict", "TF1"], page["opship_merging",]) == (1, 1)
