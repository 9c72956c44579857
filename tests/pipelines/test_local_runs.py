"""The bookkeeping of local runs, on folders laid out as kfp lays them."""

import os

import pytest

from opship.components.journal import Event
from opship.pipelines.local import Observer, runs
from opship.pipelines.local.tracker import Tracker


def finish_task(run, name="train"):
    task = run / "pipeline" / name
    (task / "model").mkdir(parents=True)
    (task / "model" / "weights").write_text("1234")
    (task / "executor_output.json").write_text("{}")
    return task


@pytest.fixture
def task(tmp_path):
    with runs.new_run(tmp_path) as run:
        return finish_task(run)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("12")])
def test_a_damaged_artifact_is_discarded(tmp_path, task, damage):
    (task / "model" / "weights").touch()
    assert not runs.discard_damaged(tmp_path)
    damage(task / "model" / "weights")
    assert runs.discard_damaged(tmp_path)
    assert not task.exists()


def test_damage_that_keeps_size_and_time_takes_a_thorough_look(tmp_path, task):
    weights = task / "model" / "weights"
    before = weights.stat()
    weights.write_text("4321")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not runs.discard_damaged(tmp_path)
    assert runs.discard_damaged(tmp_path, thorough=True)


def test_a_run_in_progress_is_neither_checked_nor_cleaned(tmp_path, task):
    with runs.new_run(tmp_path) as run:
        busy = finish_task(run)
        assert not runs.discard_damaged(tmp_path)
        assert runs.remove_old_runs(tmp_path, keep=0) == [task.parent.parent]
        assert busy.exists()


def test_an_interrupted_run_keeps_finished_tasks_and_nothing_half_written(tmp_path):
    with runs.new_run(tmp_path) as run:
        whole, half = finish_task(run), finish_task(run, "export-model")
        (half / "executor_output.json").unlink()
    assert (whole.exists(), half.exists()) == (True, False)


def test_after_a_kill_the_tasks_that_were_listed_stay_and_nothing_is_called_damaged(tmp_path, caplog):
    run = tmp_path / "runs" / "killed"
    whole = finish_task(run)
    runs.take_inventory(run)
    last = finish_task(run, "export-model")
    runs.discard_damaged(tmp_path)
    assert (whole.exists(), last.exists(), caplog.text) == (True, False, "")


def track(events, *, is_new):
    tracker = Tracker(["a", "b", "c"], Observer(), began=0, is_new=lambda: is_new)
    for time, (step, kind) in enumerate(events, 1):
        tracker.take(Event(step, kind, "why", time))
    return tracker


@pytest.mark.parametrize(("is_new", "state"), [(True, "cached"), (False, "skipped")])
def test_a_step_that_never_starts_was_cached_or_skipped(is_new, state):
    tracker = track([("a", "started"), ("a", "succeeded"), ("c", "started"), ("c", "succeeded")], is_new=is_new)
    assert [(step.state, step.seconds) for step in tracker.steps] == [("succeeded", 2), (state, 0), ("succeeded", 2)]


def test_a_retried_step_is_listed_once_and_a_crash_is_laid_on_the_step_that_was_running():
    tracker = track(
        [("a", "started"), ("a", "failed"), ("a", "started"), ("a", "succeeded"), ("b", "started")], is_new=True
    )
    tracker.fail(9)
    assert [(step.name, step.state) for step in tracker.steps] == [("a", "succeeded"), ("b", "failed")]
    assert tracker.cause == ""
