"""One machine of a CustomJob: `python -m opship.training.replica FOLDER`.

The step leaves the job in that gs:// folder, and the primary machine leaves the model there, or the error.
"""

import json
import logging
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from opship.core import storage
from opship.core.digests import value_digest
from opship.core.errors import OpshipError, as_opship_error
from opship.data import RUN_ROWS_VARIABLE, run_rows_location
from opship.training.distributed.cluster import LOST_PEER, RESTART_STATUS, on_this_machine
from opship.training.distributed.handover import remove_shards, shards_location
from opship.training.distributed.ports import check_ports
from opship.training.job import TrainingJob
from opship.training.launcher import run_workers

log = logging.getLogger("opship")
_HAS_LOST_PEER = re.compile(f"{LOST_PEER}|UnavailableError|ollective ops is aborted")
"""The last two are in the output of a user's script."""
_SECONDS_FOR_VERTEX = 30


def leave_job(job: TrainingJob, gpus: int, root: str) -> tuple[str, list[str]]:
    """Store the job under `root`, and return its folder and the command for each machine."""
    request = {"job": job.model_dump(mode="json"), "gpus": gpus, "rows": run_rows_location()}
    folder = storage.join(root, f"train-{value_digest(request)[:16]}")
    storage.write_bytes(storage.join(folder, "job.json"), json.dumps(request).encode())
    return folder, ["python3", "-m", __name__, folder]


def find_outcome(folder: str, failure: str, scratch: Path) -> str:
    """Locate the job's model, or raise its error. `failure` is Vertex AI's word, no more than an exit status."""
    remove_shards(shards_location(folder))  # The chief's machine may have been lost before it could.
    if not failure:
        return storage.join(folder, "model")
    errors = storage.join(folder, "errors")
    if storage.exists(errors):
        recorded = json.loads(min(storage.fetch_files(errors, scratch / "errors").files).read_bytes())
        storage.remove_folder(errors)
        raise OpshipError(recorded["error"], fix=f"{recorded['fix']}\n{failure}".strip())
    raise OpshipError(failure)


def run_replica(folder: str) -> int:
    """Do this machine's part of the job, and return the status to exit with."""
    request = json.loads(storage.read_bytes(storage.join(folder, "job.json")))
    job = TrainingJob(**request["job"])
    os.environ[RUN_ROWS_VARIABLE] = request["rows"]
    config = os.environ.get("TF_CONFIG", "")
    workers = on_this_machine(config, request["gpus"], is_script=bool(job.command or job.tune))
    # Named so that a cause comes before the lost peers that it leads to.
    own, lost = (storage.join(folder, "errors", f"{kind}-{workers[0].rank:04}.json") for kind in ("cause", "lost"))
    storage.remove(lost)
    try:
        check_ports(config, len(workers))
        with tempfile.TemporaryDirectory() as scratch:
            model = run_workers(job, workers, Path(scratch), folder)
            if workers[0].is_chief:
                storage.publish(model, storage.join(folder, "model"), last=job.last_file, reuse=job.reusable)
    except Exception as error:
        cause = as_opship_error(error)
        log.exception("%s", cause)
        has_lost_peer = workers[0].size > len(workers) and _HAS_LOST_PEER.search(cause.message)
        record = json.dumps({"error": cause.message, "fix": cause.fix}).encode()
        storage.write_bytes(lost if has_lost_peer else own, record)
        if not has_lost_peer:
            return 1
        time.sleep(_SECONDS_FOR_VERTEX)  # So that it acts first on the other machine's own end.
        return RESTART_STATUS
    return 0


if __name__ == "__main__":
    logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
    log.setLevel(logging.DEBUG)
    # A machine that is taken away gets this signal too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(RESTART_STATUS))
    sys.exit(run_replica(sys.argv[1]))
