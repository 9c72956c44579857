"""How the chief's rows, and the way to make batches of them, reach a worker on another machine."""

import json

import numpy as np
import pytest

from opship import OpshipError
from opship.data import Rows, Sharding
from opship.data.spool import write_spools
from opship.training import TrainingJob, find_outcome, leave_job
from opship.training.batches import BatchEncoder
from opship.training.distributed.cluster import Worker
from opship.training.distributed.handover import Handover, shards_location
from opship.training.launcher import run_workers
from opship.training.objective import LabelEncoder
from tests.data.test_spool import numbered
from tests.fakes.storage import FakeStorage


@pytest.fixture
def bucket(monkeypatch):
    with FakeStorage("bucket") as fake:
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        yield fake


def shards(folder, first=0):
    (rows,) = write_spools([folder], [[numbered(first, first + 40)]])
    return Sharding(40, 8, 0, 4, 1).deal(rows)


def test_a_machine_downloads_each_shard_that_its_workers_want_once(bucket, tmp_path):
    digests = Handover("gs://bucket/shards", tmp_path / "chief").leave(shards(tmp_path / "rows"))
    for wanted in ([1, 2], [2]):
        fetched = Handover("gs://bucket/shards", tmp_path / "other").fetch(wanted, digests)
    assert fetched[2].spool.first(40).x["pair"][:, 0].tolist() == list(range(20, 30))
    downloads = [name for kind, _, name in bucket.requests if kind == "download" and name.endswith(".arrow")]
    assert sorted(downloads) == ["shards/1/rows.arrow", "shards/2/rows.arrow"]


def test_rows_that_are_not_the_chiefs_are_refused(bucket, tmp_path):
    handover = Handover("gs://bucket/shards", tmp_path / "downloads")
    digests = handover.leave(shards(tmp_path / "ours"))
    handover.leave(shards(tmp_path / "theirs", first=1))
    with pytest.raises(OpshipError, match="other rows in gs://bucket/shards/3 than the chief left"):
        handover.fetch([3], digests)


def test_the_step_removes_the_rows_of_a_chief_that_was_lost(bucket, tmp_path):
    folder, _ = leave_job(TrainingJob(), 0, "gs://bucket/run")
    Handover(shards_location(folder), tmp_path).leave(shards(tmp_path / "rows"))
    with pytest.raises(OpshipError, match="It failed"):
        find_outcome(folder, "It failed.", tmp_path)
    assert list(bucket.contents(folder)) == ["job.json"]


def test_the_chiefs_machine_removes_the_rows_when_its_worker_fails(bucket, tmp_path, monkeypatch):
    def fail(*_, **__):
        Handover(shards_location("gs://bucket/job"), tmp_path).leave(shards(tmp_path / "rows"))
        raise OpshipError("It crashed.")

    monkeypatch.setattr("opship.training.launcher.Child.call", fail)
    with pytest.raises(OpshipError, match="It crashed"):
        run_workers(TrainingJob(), [Worker(0, 2)], tmp_path, "gs://bucket/job")
    assert not bucket.contents("gs://bucket/job")


def test_another_worker_encodes_labels_and_weights_as_the_chief_does():
    encoders = {"kind": LabelEncoder(positions=[1, 0], one_hot=2), "mask": LabelEncoder([2], [], [7.0, 3.0], False)}
    ours = BatchEncoder(("a",), encoders, ("kind", "mask"), {"kind": 0, "mask": 1}, np.float32([0.1, 3]))
    theirs = BatchEncoder.rebuild(json.loads(json.dumps(ours.describe())))
    codes, values = {0: np.array([0, 1]), 1: np.zeros(2)}, {0: np.zeros((2, 1)), 1: np.array([[3.0, 7], [3, 3]])}
    x, y, weights = theirs(Rows.of(x={"a": np.array([5, 6])}, codes=codes, values=values, weight={"": np.ones(2, "f")}))
    np.testing.assert_equal((x, y), (([5, 6],), ([[0, 1], [1, 0]], [[1, 0], [1, 1]])))
    np.testing.assert_equal(weights, (np.float32([0.1, 3]), np.float32([[0.1], [3]])))
    assert (type(x), y[0].dtype, y[1].dtype, weights[0].dtype) == (tuple, np.float32, np.int32, np.float32)
