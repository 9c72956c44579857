"""The last finished epoch of a job, kept where a retry will look for it."""

import json
import logging
import shutil
import zipfile
from pathlib import Path

import keras

from opship import storage
from opship.locations import without_wildcards
from opship.training.history import Logs
from opship.training.state import training_state

log = logging.getLogger(__name__)
_HISTORY = "history.json"


class Checkpoints:
    """One file, replaced whole after each epoch: a kill leaves the old one or the new, on disk and in a bucket."""

    def __init__(self, model: keras.Model, location: str, scratch: Path) -> None:
        self._state = training_state(model)
        self._location = location
        self._folder, self._archive = scratch / "checkpoint", scratch / "checkpoint.zip"

    def restore(self) -> list[Logs]:
        """Put the model back as an earlier attempt left it, and return the epochs that it finished."""
        try:
            with zipfile.ZipFile(storage.fetch(self._location, self._folder.with_name("earlier"))) as archive:
                archive.extractall(self._folder)
        except storage.MissingError:
            return []
        except zipfile.BadZipFile as error:
            log.warning("The checkpoint %s is damaged (%s): starting from the first epoch.", self._location, error)
            return []
        restored = self._state.read(f"{without_wildcards(self._folder)}/state")
        restored.assert_existing_objects_matched().expect_partial()
        epochs: list[Logs] = json.loads((self._folder / _HISTORY).read_text())
        log.info("Resuming after epoch %d, from the checkpoint of an earlier attempt.", len(epochs))
        return epochs

    def save(self, epochs: list[Logs]) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._state.write(str(self._folder / "state"))
        with zipfile.ZipFile(self._archive, "w") as archive:
            archive.writestr(_HISTORY, json.dumps(epochs))
            for path in self._folder.iterdir():
                archive.write(path, path.name)
        storage.publish(self._archive, self._location)

    def discard(self) -> None:
        storage.remove(self._location)
