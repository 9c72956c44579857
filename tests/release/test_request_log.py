"""Reading a target's logged requests: from files, here or in a bucket, and from Vertex AI's table."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from google.api_core import exceptions

from opship.core import storage
from opship.core.errors import OpshipError, UsageError
from opship.core.formats import request_log
from opship.core.formats.request_log import LogSettings
from opship.platforms.vertex.clients import Vertex
from opship.project import load_project
from opship.release import deploy, logged_bodies, logged_tensors
from tests.fakes.bigquery import FakeBigQuery
from tests.release.logs import logged_rows, write_log
from tests.release.toys import FIRST_ROW, NAME, local_target, release, serving, vertex_target

START = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
BOTH_ROWS = {"instances": [[1.0, 2.0], [3.0, 4.0]]}


def at(minute, start=START):
    return start + timedelta(minutes=minute)


def exchange(minute, start=START):
    return at(minute, start), {"instances": [[minute, 0], [minute, 1]]}, {"predictions": [[0, 0], [1, 1]]}


def minutes(rows):
    return [row["inputs"]["x"][0] for row in rows if row["row"] == 0]


@pytest.fixture(params=["folder", "bucket"])
def files(request, tmp_path):
    target = local_target(tmp_path)
    if request.param == "bucket":
        request.getfixturevalue("fake")
        target.server.log_folder = "gs://a-bucket/releases/logs/digits"
    return target


@pytest.fixture
def bigquery(fake, monkeypatch):
    with FakeBigQuery(fake.project) as bigquery:
        for name, value in bigquery.environment.items():
            monkeypatch.setenv(name, value)
        fake.endpoints.log_tables = bigquery.tables
        yield bigquery


def test_the_files_of_two_replicas_are_read_from_a_time_on_or_by_the_latest_and_no_others_are_opened(files, bundles):
    assert logged_rows(files) == logged_rows(files, latest=5) == []
    written = {"a": [[0, 10], [20, 40], [45, 50]], "b": [[5, 15, 55], [300]]}
    first, *_ = [
        write_log(files, bundles[1].manifest, list(map(exchange, times)), series=series)
        for series, parts in written.items()
        for times in parts
    ]
    assert minutes(logged_rows(files)) == [0, 5, 10, 15, 20, 40, 45, 50, 55, 300]
    storage.write_bytes(first, b"PAR1")
    assert minutes(logged_rows(files, since=at(40))) == [40, 45, 50, 55, 300]
    assert minutes(latest := logged_rows(files, latest=3)) == [50, 55, 300]
    assert [row["row"] for row in latest] == [0, 1] * 3
    assert minutes(logged_rows(files, since=at(51), latest=3)) == [55, 300]
    with pytest.raises(OpshipError, match=r"233000.000000-a\.parquet is damaged"):
        logged_rows(files)


def test_files_expire_when_their_first_request_does_and_other_files_stay(files, bundles):
    now = datetime.now(UTC)
    for age in 10 * 1440, 2 * 1440 + 1, 2 * 1440 - 1, 0:
        write_log(files, bundles[1].manifest, [exchange(-age, now)])
    storage.write_bytes(notes := f"{files.server.log_folder}/notes/old.txt", b"Mine")
    request_log.expire(files.server.log_folder, 2)
    assert (minutes(logged_rows(files)), storage.exists(notes)) == ([1 - 2 * 1440, 0], True)


def test_a_newer_format_is_refused(tmp_path, bundles, monkeypatch):
    monkeypatch.setattr(request_log, "FORMAT_VERSION", 2)
    write_log(target := local_target(tmp_path), bundles[1].manifest, [exchange(0)])
    with pytest.raises(OpshipError, match="has format 2"):
        logged_rows(target)


def test_answered_requests_give_their_tensors_and_bodies_again(tmp_path, bundles):
    refused = at(0), {"instances": [[1]]}, {"error": "Too short."}
    write_log(target := local_target(tmp_path), bundles[1].manifest, [refused, exchange(1), exchange(2)])
    [batch] = target.logged_requests()
    assert logged_tensors(batch[1:], "outputs")["y"].tolist() == [[0, 0], [1, 1]] * 2
    bodies = [(len(rows), json.loads(body)) for rows, body in logged_bodies(batch)]
    assert bodies == [(2, {"inputs": {"x": [[n, 0], [n, 1]]}}) for n in (1, 2)]


def test_vertex_ais_table_is_read_with_the_same_columns_and_knows_a_version_that_is_gone(
    fake, bigquery, bundles, tmp_path
):
    target, settings = vertex_target(fake), serving(request_logging=1, request_logging_table="bq://a-project.d.t")
    assert logged_rows(target) == []
    release(target, bundles[1], settings)
    target.predict(BOTH_ROWS)
    release(target, bundles[2], settings)
    release(other := vertex_target(fake, endpoint=f"more-{NAME}"), bundles[3], settings)
    other.predict(FIRST_ROW)
    halfway, vertex = datetime.now(UTC), Vertex(fake.project, fake.region)
    predict, name = vertex.client("Prediction").predict, f"{vertex.parent}/endpoints/{NAME}"
    predict(endpoint=name, **BOTH_ROWS)
    predict(endpoint=name, **FIRST_ROW)
    with pytest.raises(exceptions.BadRequest):
        predict(endpoint=name, instances=[[1, 2, 3]])

    rows = logged_rows(target)
    assert [(row["version"], row["row"], row["inputs"].get("x"), row["outputs"].get("y")) for row in rows[:-1]] == [
        ("1", 0, [1, 2], [1, 2]),
        ("1", 1, [3, 4], [3, 4]),
        ("2", 0, [1, 2], [2, 4]),
        ("2", 1, [3, 4], [6, 8]),
        ("2", 0, [1, 2], [2, 4]),
    ]
    assert (rows[-1]["status"], json.loads(rows[-1]["body"])) == (400, {"instances": [[1, 2, 3]]})
    assert "it has shape [1, 3]" in rows[-1]["error"]
    assert [row["time"] for row in logged_rows(target, since=halfway)] == [row["time"] for row in rows[2:]]
    assert [row["request_id"] for row in logged_rows(target, latest=2)] == [row["request_id"] for row in rows[-2:]]
    write_log(local := local_target(tmp_path), bundles[1].manifest, [exchange(0)])
    assert next(local.logged_requests()).schema == next(other.logged_requests()).schema


def test_vertex_ais_likely_layouts_are_read_and_others_refused_and_a_rollout_hides_no_request(fake, bigquery, bundles):
    target, name = vertex_target(fake), "a-project.d.t"
    release(target, bundles[1], settings := serving(request_logging=1, request_logging_table=f"bq://{name}"))
    target.predict(BOTH_ROWS)
    row = bigquery.tables[name].to_pylist()[-1]
    release(target, bundles[2], settings)
    assert [one["version"] for one in logged_rows(target, latest=1)] == ["1", "1"]

    def read(sent, answered, **choice):
        changed = row | {"request_payload": sent, "response_payload": answered}
        bigquery.tables[name] = pa.Table.from_pylist([changed] * 10, bigquery.tables[name].schema)
        rows = logged_rows(target, **choice)
        return [(one["inputs"]["x"], one["outputs"]["y"]) for one in rows if one["status"] == 200]

    request, reply = json.dumps(BOTH_ROWS), json.dumps({"predictions": [[5, 6], [7, 8]], "deployedModelId": "1"})
    for layout in (
        lambda text: [text],
        lambda text: [text[:20], text[20:]],
        lambda text: [json.dumps(text)],
        lambda text: [base64.b64encode(text.encode()).decode()],
    ):
        assert read(layout(request), layout(reply)) == [([1, 2], [5, 6]), ([3, 4], [7, 8])] * 10
    for unknown in (
        ([request], []),
        ([], []),
        (["values { number_value: 1 }"], []),
        ([f"b{request!r}"], [f"b{reply!r}"]),
    ):
        with pytest.raises(OpshipError, match="None of the 10 requests"):
            read(*unknown)
        assert read(*unknown, latest=500) == []


def run(target, scratch, bundle=None, **parameters):
    """End a run, which has made this bundle or no new one."""
    offered = {"bundle": str(bundle.path), "bundle_digest": bundle.digest} if bundle else {}
    return deploy(target, serving(**parameters), scratch, **offered)[0]


def test_a_local_run_sets_what_servers_log_and_expires_files_and_a_projects_settings_hold_until_then(tmp_path, bundles):
    (tmp_path / "opship.toml").write_text(f'[pipeline]\nendpoint = "{NAME}"\nrequest_logging = 0.5\n')
    target, server = local_target(tmp_path / ".opship/releases"), load_project(start=tmp_path).target().server
    run(target, tmp_path, bundles[1], request_keys=["order"])
    assert server.log_settings() == LogSettings(0.5, ("order",), 30)
    for days in 3, 1:
        write_log(target, bundles[1].manifest, [exchange(-1440 * days, datetime.now(UTC))])
    assert run(target, tmp_path, request_log_days=2).status == "unchanged"
    assert (server.log_settings(), minutes(logged_rows(target))) == (LogSettings(0, (), 2), [-1440])


def test_a_key_that_the_model_takes_is_refused(target, bundles, tmp_path):
    run(target, tmp_path, bundles[1])
    for bundle in None, bundles[2]:
        with pytest.raises(UsageError, match="request_keys has 'x', which the model takes"):
            run(target, tmp_path, bundle, request_keys=["x"])


@pytest.mark.parametrize(
    "parameters",
    [{"request_logging": "nan"}, {"request_log_days": 0}, {"request_keys": ["a,b"]}, {"request_keys": ["instances"]}],
)
def test_settings_that_cannot_work_are_refused(parameters):
    with pytest.raises(UsageError, match=next(iter(parameters))):
        LogSettings.of(serving(**parameters))


def test_the_local_target_names_the_settings_that_it_does_not_use(tmp_path, caplog):
    load_project(["request_logging=1", "approval=manual"], start=tmp_path).arguments("train-and-deploy", remote=False)
    assert caplog.messages == []
    load_project(["canary_minutes=5", "max_replicas=3"], start=tmp_path).arguments("train-and-deploy", remote=False)
    assert caplog.messages == ["The local target leaves these settings unused: max_replicas, canary_minutes."]


def test_on_vertex_ai_new_keys_make_a_version_of_the_same_model_but_not_of_a_withdrawn_one(fake, bundles, tmp_path):
    target = vertex_target(fake)
    run(target, tmp_path, bundles[1])
    run(target, tmp_path, bundles[2])
    target.rollback()
    assert run(target, tmp_path, bundles[2], request_keys=["order"]).status == "rejected"
    reports = [run(target, tmp_path, request_keys=keys) for keys in (["shop", "order"], ["order", "shop"])]
    assert [(report.status, report.version) for report in reports] == [("released", "3"), ("unchanged", "3")]
    variables = {one.name: one.value for one in fake.models.resolve(f"{NAME}@3").container_spec.env}
    assert variables == {"OPSHIP_BUNDLE_DIGEST": bundles[1].digest, "OPSHIP_REQUEST_KEYS": "order,shop"}


def test_on_vertex_ai_a_rollback_keeps_the_keys_that_clients_send(fake, bundles, tmp_path):
    def rolled_back(to=""):
        done = target.rollback(to)
        assert done.to.id == target.live().id
        return done.to.id, done.to.digest, done.to.request_keys, done.withdraws and done.withdraws.id

    target = vertex_target(fake)
    run(target, tmp_path, bundles[1])
    run(target, tmp_path, bundles[2], request_keys=["order"])
    assert rolled_back() == ("3", bundles[1].digest, ("order",), "2")
    assert fake.models.resolve(f"{NAME}@3").container_spec.env[-1].value == "order"
    assert rolled_back("1") == ("3", bundles[1].digest, ("order",), None)
    with pytest.raises(OpshipError, match="no earlier version"):
        target.rollback()
    assert target.plan_pruning(keep=1).versions == []
    assert run(target, tmp_path, bundles[2], request_keys=["order"]).status == "rejected"
    assert rolled_back("2") == ("2", bundles[2].digest, ("order",), None)
    assert rolled_back() == ("3", bundles[1].digest, ("order",), "2")


def test_rows_in_bigquery_expire_only_when_the_days_are_set(fake, bigquery, bundles, tmp_path):
    target, name = vertex_target(fake), "a-project.d.t"
    run(target, tmp_path, bundles[1], request_logging=1, request_logging_table=f"bq://{name}")
    target.predict(FIRST_ROW)
    old = [[datetime.now(UTC) - timedelta(days=40)] * len(table := bigquery.tables[name])]
    bigquery.tables[name] = table.set_column(2, table.schema.field(2), old)
    target.predict(FIRST_ROW)
    run(target, tmp_path)
    assert len(logged_rows(target)) == 2
    run(target, tmp_path, request_log_days=30)
    assert len(logged_rows(target)) == 1
    bigquery.partitioning[name] = {"type": "DAY", "field": "logging_time"}
    run(target, tmp_path, request_log_days=7)
    assert bigquery.partitioning[name]["expirationMs"] == "604800000"
    bigquery.tables[name] = 403
    with pytest.raises(OpshipError, match="Version 1 is live, but old logs were not expired"):
        run(target, tmp_path, request_log_days=7)
