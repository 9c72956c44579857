"""Where the time of a local run goes, and what a second run costs."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.report import print_machine, print_table
from opship.components.journal import Journal


def timed_run(folder: str) -> tuple[dict[str, Any], float]:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "opship.cli", "run", "--json"], cwd=folder, capture_output=True, check=True
    )
    return json.loads(done.stdout), time.perf_counter() - started


def seconds_at_work(run: Path) -> dict[str, float]:
    times = {(event.step, event.kind): event.time for event in Journal(run).read_new()}
    return {step: end - times[step, "started"] for (step, kind), end in times.items() if kind == "succeeded"}


def main() -> None:
    with tempfile.TemporaryDirectory() as warm_up, tempfile.TemporaryDirectory() as folder:
        timed_run(warm_up)  # Fills the build cache, so that the first run below is as quick as one can be.
        first, first_seconds = timed_run(folder)
        second, second_seconds = timed_run(folder)
        work = seconds_at_work(Path(first["folder"]))
    assert (first["status"], second["status"]) == ("released", "unchanged")
    print_machine()
    print_table(
        "The sample's first run",
        ["Step", "Its work, s", "Orchestration, s"],
        [
            [step["name"], f"{work[step['name']]:.1f}", f"{step['seconds'] - work[step['name']]:.2f}"]
            for step in first["steps"]
        ],
    )
    print_table(
        "Whole runs",
        ["First, s", "Orchestration for each step, start-up included, s", "Second, s", "Second / first"],
        [
            [
                f"{first_seconds:.1f}",
                f"{(first_seconds - sum(work.values())) / len(work):.2f}",
                f"{second_seconds:.1f}",
                f"{second_seconds / first_seconds:.2f}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
