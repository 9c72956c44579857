"""How far a job has come, kept where a retry will look for it."""

import json
import logging
import shutil
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np

from opship.core import storage
from opship.core.loaders.stored_tables import table_files
from opship.core.storage.files import link_or_copy
from opship.training.callbacks import Callbacks
from opship.training.history import Logs
from opship.training.state import read_state, tables_of, write_state

log = logging.getLogger(__name__)
_HISTORY, _STEP, _METRICS, _CALLBACKS = "history.json", "step", "metrics.npz", "callbacks"


class Checkpoints:
    """A job's checkpoint: one file that is replaced whole, so a kill leaves the old one or the new.

    After a warm start from the bundle at `start`, it leaves out what a large table still shares with that bundle.
    """

    def __init__(
        self, model: keras.Model, location: str, scratch: Path, seconds: float, start: Path | None = None
    ) -> None:
        self._seconds, self._due = seconds, time.monotonic() + seconds
        self._model = model
        self._location = location
        self._folder, self._archive = scratch / "checkpoint", scratch / "checkpoint.zip"
        self._restored = scratch / "restored"
        """It stays, since a table that was read from it goes on sharing its files."""
        self._shared = {file.relative_to(start): file for file in table_files(start)} if start else {}
        self._tables = tables_of(model) if self._shared else []

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def restore(self, callbacks: Callbacks) -> tuple[list[Logs], int]:
        """Put the model back as an earlier attempt left it. Return the epochs that it finished, and the steps since."""
        try:
            with zipfile.ZipFile(storage.fetch(self._location, self._folder.with_name("earlier"))) as archive:
                archive.extractall(self._restored)
        except storage.MissingError:
            return [], 0
        except zipfile.BadZipFile as error:
            log.warning("The checkpoint %s is damaged (%s): starting from the first epoch.", self._location, error)
            return [], 0
        if callbacks.given:
            callbacks.read(self._restored / _CALLBACKS)
        for name, file in self._shared.items():
            link_or_copy(file, self._restored / name)
        for table in self._tables:
            table.locate(self._restored)
        read_state(self._model, self._restored)
        epochs: list[Logs] = json.loads((self._restored / _HISTORY).read_text())
        step = int((self._restored / _STEP).read_text()) if (self._restored / _STEP).exists() else 0
        place = f"step {step:,} of epoch {len(epochs) + 1}" if step else f"epoch {len(epochs)}"
        log.info("Resuming after %s, from the checkpoint of an earlier attempt.", place)
        return epochs, step

    def restore_metrics(self) -> None:
        """Give the metrics their totals of the interrupted epoch. They exist only once a step has been traced."""
        with np.load(self._restored / _METRICS) as totals:
            if len(totals) == len(variables := self._model.metrics_variables):
                for variable, total in zip(variables, totals.values(), strict=True):
                    variable.assign(total)

    def save(self, epochs: list[Logs], step: int, callbacks: Callbacks) -> None:
        """Store the state of the model and its callbacks, the finished epochs' logs, and the steps taken since."""
        shutil.rmtree(self._folder, ignore_errors=True)
        if callbacks.given:
            callbacks.write(self._folder / _CALLBACKS)
        with ExitStack() as stack:
            for table in self._tables:
                stack.enter_context(table.stored_in(self._folder))
            write_state(self._model, self._folder)
        if step:
            np.savez(self._folder / _METRICS, *(variable.numpy() for variable in self._model.metrics_variables))
        with zipfile.ZipFile(self._archive, "w") as archive:
            archive.writestr(_HISTORY, json.dumps(epochs))
            archive.writestr(_STEP, str(step))
            for path in self._folder.rglob("*"):
                if (name := path.relative_to(self._folder)) not in self._shared:
                    archive.write(path, name)
        storage.publish(self._archive, self._location)
        self._due = time.monotonic() + self._seconds

    def discard(self) -> None:
        storage.remove(self._location)
