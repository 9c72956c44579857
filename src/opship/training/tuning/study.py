"""A tuning's finished trials and its best model, in a folder that a retry and the other machines can read.

Each trial's files have one writer, so the folder needs no lock and may be in a bucket.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opship.core import storage
from opship.core.formats.bundle import Training
from opship.training.history import History, Trial


class Study:
    """The stored trials of one job."""

    def __init__(self, location: str, reuse: Sequence[str] = ()) -> None:
        self._location, self._reuse = location, reuse
        self._trials: dict[str, Trial] = {}

    @property
    def trials(self) -> list[Trial]:
        """Those that are known to be finished, by number."""
        return sorted(self._trials.values(), key=lambda one: one.number)

    @property
    def ranking(self) -> list[Trial]:
        """The complete ones, best first."""
        return sorted((one for one in self.trials if one.state == "complete"), key=lambda one: one.loss)

    def refresh(self) -> None:
        """Read the trials that an earlier attempt or another machine has finished."""
        folder = storage.join(self._location, "trials")
        for name in storage.sizes(folder).keys() - self._trials.keys() if storage.exists(folder) else ():
            with suppress(storage.MissingError):  # The chief may be discarding them.
                self._trials[name] = Trial.model_validate_json(storage.read_bytes(storage.join(folder, name)))

    def is_best(self, trial: Trial) -> bool:
        return trial.state == "complete" and all(trial.loss < one.loss for one in self.ranking[:1])

    def add(self, trial: Trial, model: Path | None = None) -> None:
        """Store a finished trial. A `model` takes the place of the best one so far."""
        beaten, name = self.ranking if model else [], f"{trial.number}.json"
        if model:
            storage.publish(model, self._model_of(trial), last=Training.FILE, reuse=self._reuse, link=True)
        storage.write_bytes(storage.join(self._location, "trials", name), trial.model_dump_json().encode())
        self._trials[name] = trial
        for one in (one for one in beaten if one.loss == beaten[0].loss):
            storage.remove_folder(self._model_of(one))

    def fetch_winner(self, scratch: Path) -> Path:
        """Return a copy of the best trial's model, which records the winner and all the trials."""
        # Of trials that tie, only the first to end has stored its model.
        tied = [one for one in self.ranking if one.loss == self.ranking[0].loss]
        winner = next((one for one in tied if storage.exists(self._model_of(one))), tied[0])
        stored = storage.fetch(self._model_of(winner), scratch / "winner")
        storage.publish(stored, folder := scratch / "model", reuse=[str(stored)])
        History.read(folder).model_copy(update={"trials": self.trials, "winner": winner.number}).write(folder)
        Training.read(folder).model_copy(update={"winner": winner.params}).write(folder)
        return folder

    def discard(self) -> None:
        storage.remove_folder(self._location)

    def _model_of(self, trial: Trial) -> str:
        return storage.join(self._location, "models", str(trial.number))
