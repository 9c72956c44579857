"""Real worker processes on loopback, here and as a CustomJob."""

import json
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow as tf
from kfp import dsl

from opship import OpshipError
from opship.components import train
from opship.core.formats.library import write_library_set
from opship.kernels import build, builtin_library
from opship.training import TrainingJob, train_in_child
from opship.training.distributed.cluster import Worker, on_this_machine
from opship.training.distributed.scripts import refuse_different_resources, report_resources
from opship.training.history import History
from opship.training.launcher import run_workers
from tests.data.support import write_csv
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.jobs import Jobs
from tests.serving.support import eventually
from tests.support import ROOT
from tests.test_docs import blocks
from tests.training.projects import flowers

HERE = Path(__file__).parent
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Batches of 17 do not divide among two or three workers, and the last of the 120 rows is a batch alone."""
    folder = tmp_path_factory.mktemp("workers")
    write_library_set([build(HERE / "watched.cc"), builtin_library()], folder / "libraries")
    others = {"user": [f"u{n * n % 23}" for n in range(120)], "kind": ["x", "y", "z"] * 40}
    write_csv(folder / "rows.csv", flowers(rows=40) | others)
    (folder / "trainer").mkdir()
    (folder / "trainer" / "model.py").write_bytes((HERE / "stateful.py").read_bytes())
    return folder


def trained(folder, **settings):
    places = {"libraries": folder / "libraries", "trainer": folder / "trainer", "data": folder / "rows.csv"}
    job = {name: str(place) for name, place in places.items()} | {"epochs": 3, "batch_size": 17, "holdout": 0}
    return train_in_child(TrainingJob.checked(**job | settings), Path(tempfile.mkdtemp(dir=folder)))


def state(model):
    saved = tf.train.load_checkpoint(str(model / "variables" / "variables"))
    return {name: saved.get_tensor(name) for name in saved.get_variable_to_shape_map() if not name.startswith("_")}


def assert_alike(first, second, tolerance):
    ours, theirs = state(first), state(second)
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(value, theirs[name], rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(value, theirs[name], name)


@pytest.fixture(scope="module")
def unbroken(folder):
    return {workers: trained(folder, train_workers=workers) for workers in (1, 2)}


@slow
def test_several_workers_reach_the_weights_and_the_resource_state_of_one(folder, unbroken):
    assert_alike(unbroken[1], unbroken[2], 2e-5)
    assert_alike(unbroken[1], trained(folder, train_workers=3), 2e-5)
    assert History.read(unbroken[2]).epochs[-1] == pytest.approx(History.read(unbroken[1]).epochs[-1], rel=1e-4)


@slow
@pytest.mark.parametrize(("workers", "task"), [(2, '"type": "worker"'), (2, '"type": "chief"')])
def test_a_killed_worker_ends_the_run_and_the_retry_goes_on_within_the_epoch(
    folder, unbroken, tmp_path, monkeypatch, caplog, workers, task
):
    monkeypatch.setenv("FATAL_MARK", str(tmp_path / "mark"))
    monkeypatch.setenv("FATAL_TASK", task)
    caplog.set_level("INFO", "opship")
    settings = {"train_workers": workers, "checkpoint_root": str(tmp_path / "kept"), "checkpoint_seconds": 0}
    before = psutil.Process().children(recursive=True)
    with pytest.raises(OpshipError, match="crashed with SIGKILL while training, as worker"):
        trained(folder, **settings)
    assert time.time() - (tmp_path / "mark").stat().st_mtime < 60
    assert set(psutil.Process().children(recursive=True)) <= set(before)
    assert_alike(unbroken[workers], trained(folder, **settings), 0)
    assert any(f"Resuming after step {step} of epoch 2" in caplog.text for step in (3, 4, 5))


@slow
def test_one_worker_goes_on_within_an_epoch_too(folder, unbroken, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FATAL_MARK", str(tmp_path / "mark"))
    monkeypatch.setenv("FATAL_TASK", "alone")
    caplog.set_level("INFO", "opship")
    source = (HERE / "stateful.py").read_text().replace('["accuracy"])', '["accuracy"], steps_per_execution=3)')
    (tmp_path / "model.py").write_text(source)
    settings = {"trainer": str(tmp_path), "checkpoint_root": str(tmp_path / "kept"), "checkpoint_seconds": 0}
    with pytest.raises(OpshipError, match="SIGKILL"):
        trained(folder, **settings)
    assert_alike(unbroken[1], trained(folder, **settings), 0)
    assert "Resuming after step 3 of epoch 2" in caplog.text


@slow
def test_the_manuals_train_step_takes_its_negatives_from_the_whole_batch(folder, tmp_path):
    (tmp_path / "model.py").write_text(*blocks(ROOT / "docs/workers.md", "python"))
    pairs = {"user": [f"u{n % 23}" for n in range(120)], "film": [f"f{n % 7}" for n in range(120)]}
    data = write_csv(folder / "pairs.csv", pairs)
    settings = {"trainer": str(tmp_path), "data": str(data), "task": "unsupervised"}
    assert_alike(trained(folder, **settings), trained(folder, train_workers=2, **settings), 2e-5)


@slow
def test_a_write_that_cannot_be_shared_is_refused_by_name(folder, tmp_path):
    hidden = "tf.cond(rows[0, 0] > 0, self.steps.increment, self.steps.value)"
    (tmp_path / "model.py").write_text((HERE / "stateful.py").read_text().replace("self.steps.increment()", hidden))
    with pytest.raises(OpshipError, match="The op Opship>IncrementCounter may change state"):
        trained(folder, trainer=str(tmp_path), train_workers=2)


def test_a_script_runs_on_every_worker_with_tf_config(tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer" / "train.py").write_text(
        "import json, os, pathlib, sys, time\n"
        "task, seen = json.loads(os.environ['TF_CONFIG'])['task'], pathlib.Path(sys.argv[1])\n"
        "(seen / f\"{task['type']}-{task['index']}.seen\").touch()\n"
        "while len(list(seen.glob('*.seen'))) < 3: time.sleep(0.05)\n"
        "pathlib.Path(os.environ['AIP_MODEL_DIR'], 'saved_model.pb').write_text(task['type'])\n"
    )
    job = TrainingJob.checked(trainer=str(tmp_path / "trainer"), command=f"python train.py {tmp_path}", train_workers=3)
    assert (train_in_child(job, tmp_path / "scratch") / "saved_model.pb").read_text() == "chief"
    assert sorted(path.stem for path in tmp_path.glob("*.seen")) == ["chief-0", "worker-0", "worker-1"]


SHARDED_SCRIPT = """
import json, os, sys, psutil, tensorflow as tf
from opship.kernels import ops

strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank = int(strategy.cluster_resolver.task_type == "worker")
with open(f"{sys.argv[1]}/{rank}.listening", "w") as file:
    json.dump([one.laddr.ip for one in psutil.Process().net_connections() if one.status == "LISTEN"], file)
model = tf.Module()
model.table = ops.EmbeddingTable(2)
model.table.lookup([rank], insert=True)
tf.saved_model.save(model, os.environ["AIP_MODEL_DIR"])
strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), None)
"""


@slow
def test_a_scripts_workers_listen_on_loopback_and_may_not_end_with_different_resources(folder, tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer" / "train.py").write_text(SHARDED_SCRIPT)
    job = TrainingJob.checked(trainer=str(tmp_path / "trainer"), command=f"python train.py {tmp_path}", train_workers=2)
    with pytest.raises(OpshipError, match=r"resources differ between the chief and worker 1 \(table: keys"):
        train_in_child(job, tmp_path / "scratch")
    for rank in (0, 1):
        (address,) = json.loads((tmp_path / f"{rank}.listening").read_text())
        assert address.removeprefix("::ffff:") == "127.0.0.1"


def test_a_scripts_resources_are_compared_by_their_contents(tmp_path):
    def exported(name, keys):
        model = tf.Module()
        model.weight, model.table = (
            tf.Variable(len(name)),
            tf.lookup.experimental.MutableHashTable("string", "int64", 0),
        )
        model.table.insert(tf.constant(keys, tf.string), tf.constant(list(map(len, keys)), tf.int64))
        tf.saved_model.save(model, tmp_path / name / "1")
        return tmp_path / name

    def compare(chief, worker):
        report_resources(worker, str(tmp_path), 1)
        refuse_different_resources(chief / "1", str(tmp_path), 2)

    chief = exported("chief", ["a", "bb", "ccc"])
    compare(chief, exported("same", ["ccc", "bb", "a"]))
    compare(exported("no state", []), tmp_path / "nothing")
    with pytest.raises(OpshipError, match="resources differ"):
        compare(chief, exported("other", ["a", "bb"]))
    with pytest.raises(OpshipError, match="worker 1 exported none"):
        compare(chief, tmp_path / "nothing")


@pytest.mark.parametrize("primary", ["chief", "master"])
def test_each_gpu_of_each_machine_gets_a_worker(primary):
    cluster = {primary: ["a:2222"], "worker": ["b:2222"]}
    config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    workers = on_this_machine(config, 2, is_script=False)
    assert [(one.rank, one.size, one.environment["CUDA_VISIBLE_DEVICES"]) for one in workers] == [
        (2, 4, "0"),
        (3, 4, "1"),
    ]
    assert json.loads(workers[1].environment["TF_CONFIG"]) == {
        "cluster": {"chief": ["a:2222"], "worker": ["a:2223", "b:2222", "b:2223"]},
        "task": {"type": "worker", "index": 2},
    }


@slow
def test_a_gpu_that_was_paid_for_and_cannot_be_seen_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(OpshipError, match="pays for 1 GPU on each machine, and TensorFlow sees 0"):
        run_workers(TrainingJob(), [Worker(0, 1, gpus=1)], tmp_path)


@slow
def test_on_vertex_the_step_starts_one_job_which_survives_a_restart(folder, unbroken, monkeypatch):
    with FakeStorage("bucket") as storage, FakeVertex(storage) as fake:
        jobs = Jobs(fake, primary="master")
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        storage.put_folder("gs://bucket/trainer", folder / "trainer")
        storage.put_folder("gs://bucket/libraries", folder / "libraries")
        storage.put("gs://bucket/rows.csv", (folder / "rows.csv").read_bytes())
        fake.fail("lose reply", method="CreateCustomJob")

        left = []

        def preempt():
            eventually(lambda: storage.contents("gs://bucket/kept"))
            left.extend(name for name in storage.contents("gs://bucket/run") if "/shards/" in name)
            jobs.restart.set()

        threading.Thread(target=preempt, daemon=True).start()
        settings = {
            "trainer": "gs://bucket/trainer",
            "data": "gs://bucket/rows.csv",
            "checkpoint_root": "gs://bucket/kept",
        }
        settings |= {"epochs": 3, "batch_size": 17, "holdout": 0, "train_workers": 2, "train_spot": True}
        settings |= {"project": fake.project, "region": fake.region, "image": "tasks@sha256:1", "train_account": "a@b"}
        for attempt in ("first", "retry"):
            model = dsl.Model(uri=f"gs://bucket/run/{attempt}/model")
            train.python_func(dsl.Artifact(uri="gs://bucket/libraries"), "", "", model, **settings)
        (job,) = jobs.jobs.values()
        assert (job.job_spec.scheduling.strategy.name, job.job_spec.service_account) == ("SPOT", "a@b")
        assert not jobs.restart.is_set()
        assert not left  # They go as soon as every worker has its own.
        downloads = [name for kind, _, name in storage.requests if kind == "download"]
        shards = {int(name.split("/")[-2]) for name in downloads if "/shards/" in name}
        assert shards == set(range(8, 17))
        assert downloads.count("rows.csv") == 2  # By the chief, before and after the restart.
        assert not [name for name in storage.contents("gs://bucket/run") if "/shards/" in name]
        weights = "variables/variables.data-00000-of-00001"
        assert storage.contents(model.uri)[weights] == (unbroken[2] / weights).read_bytes()
