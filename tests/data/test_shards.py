import numpy as np
import pyarrow as pa
import pytest

from opship.data import chunk, spool
from opship.data.shards import Shard, Sharding
from opship.data.spool import Rows, write_spools
from tests.data.test_spool import ROWS, numbered


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(spool, "WINDOW_BYTES", 1 << 15)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 1 << 9)
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 1 << 16)


def dealt(folder, count, batch_size, seed=0):
    (rows,) = write_spools([folder / "whole"], [[numbered(0, count)]])
    sharding = Sharding.of(rows, batch_size, seed)
    return sharding, sharding.deal(rows)


def batches(sharding, shards, epoch=0, rank=0, size=1):
    """The numbers of the rows in each of a worker's shares."""
    found = []
    for rows, counts in sharding.read(shards, epoch, rank, size):
        assert list(map(int, rows.x["text"])) == rows.x["pair"][:, 0].tolist()
        found += [one.tolist() for one in np.split(rows.x["pair"][:, 0], len(counts))]
    return found


@pytest.mark.parametrize(
    ("count", "batch_size", "size"),
    [(3001, 100, 2), (3001, 100, 3), (3000, 17, 8), (3000, 256, 70), (700, 3, 5), (900, 1000, 7), (121, 17, 3)],
)
def test_workers_with_copies_of_their_own_shards_read_the_batches_of_one_worker(tmp_path, count, batch_size, size):
    sharding, shards = dealt(tmp_path, count, batch_size)
    alone = batches(sharding, shards, 1)
    assert sorted(row for batch in alone for row in batch) == list(range(count))
    assert list(map(len, alone)) == [min(batch_size, count - done) for done in range(0, count, batch_size)]
    for number, shard in shards.items():
        shard.write(tmp_path / str(number))
    shares = []
    for rank in range(size):
        own = {number: Shard.open(tmp_path / str(number)) for number in sharding.read_by(rank, size)}
        shares.append(batches(sharding, own, 1, rank, size))
    assert [[row for share in batch for row in share] for batch in zip(*shares, strict=True)] == alone


@pytest.mark.parametrize(("size", "most"), [(2, 1.01), (3, 1.04), (8, 1.03), (64, 1.03)])
def test_a_workers_shards_hold_little_more_than_its_share(tmp_path, size, most):
    sharding, shards = dealt(tmp_path, 6400, 128)
    for number, shard in shards.items():
        shard.write(tmp_path / str(number))
    held = [len(spool.Spool(tmp_path / str(number))) for number in shards]
    assert max(sum(held[at] for at in sharding.read_by(rank, size)) for rank in range(size)) <= most * 6400 / size


def test_rows_that_fit_one_window_keep_the_order_in_which_earlier_checkpoints_were_taken(tmp_path):
    sharding, shards = dealt(tmp_path, 150, 17, seed=3)
    expected = np.random.default_rng([3, 2]).spawn(2)[1].permutation(150)
    assert [row for batch in batches(sharding, shards, 2) for row in batch] == expected.tolist()


def test_a_file_sorted_by_label_gives_mixed_batches_that_follow_the_seed_and_the_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "WINDOW_BYTES", 1 << 20)
    sharding, shards = dealt(tmp_path, ROWS, 1000)
    before = pa.total_allocated_bytes()
    pieces = [(rows, pa.total_allocated_bytes() - before) for rows, _ in sharding.read(shards, 0)]
    assert max(held for _, held in pieces) < 1 << 20
    first = Rows.joined([rows for rows, _ in pieces]).take(slice(ROWS // 1000 * 1000))
    counts = np.array([np.bincount(batch, minlength=10) for batch in first.label(0)[0].reshape(-1, 1000)])
    assert 30 < counts.min() <= counts.max() < 190
    for other, epoch, common in ((sharding, 0, range(1000, 1001)), (sharding, 1, range(50))):
        rows = next(other.read(shards, epoch))[0].x["pair"][:1000, 0]
        assert len(np.intersect1d(rows, first.x["pair"][:1000, 0])) in common
    assert not np.array_equal(sharding._replace(seed=1).deal(shards[0].spool)[0].blocks, shards[0].blocks)
