"""The models that a server holds, as requests find them."""

from dataclasses import dataclass, field

from opship.core.errors import did_you_mean
from opship.core.formats.request_log import LogSettings
from opship.serving.local_model import LocalModel
from opship.serving.messages import RequestError
from opship.serving.versions.policy import Source, State
from opship.serving.workers.pool import Pool


@dataclass(eq=False)
class Version:
    model_name: str
    source: Source
    pool: Pool
    log: LogSettings
    state: State = "LOADING"
    error: str = ""
    failures: int = 0
    local: LocalModel | None = None

    @property
    def number(self) -> int:
        return self.source.number

    @property
    def reported_state(self) -> State:
        if self.state == "AVAILABLE" and not self.pool.healthy:
            return "LOADING"
        return "END" if self.state == "FAILED" else self.state


@dataclass
class Model:
    name: str
    versions: dict[Source, Version] = field(default_factory=dict)
    available: dict[int, Version] = field(default_factory=dict)
    """The versions that answer, by number, the highest first."""
    labels: dict[str, int] = field(default_factory=dict)

    @property
    def healthy(self) -> bool:
        return any(version.pool.healthy for version in self.available.values())

    def find(self, number: int | None = None, label: str = "") -> Version:
        """Return the version that answers a request. One that names none goes to the highest."""
        number = self._number(number, label)
        if number is None and self.available:
            return next(iter(self.available.values()))
        if number in self.available:
            return self.available[number]
        if number is None or any(one.state == "LOADING" for one in self.statuses(number)):
            failed = self.versions and all(one.state != "LOADING" for one in self.versions.values())
            raise RequestError(
                "No version of the model is available." if failed else "The model is still loading.", 503
            )
        raise self._no_version(number)

    def statuses(self, number: int | None = None, label: str = "") -> list[Version]:
        """Return the chosen versions in any state, the highest first."""
        number = self._number(number, label)
        found = [one for one in self.versions.values() if number in (None, one.number)]
        if number is not None and not found:
            raise self._no_version(number)
        return sorted(found, key=lambda version: version.source, reverse=True)

    def _number(self, number: int | None, label: str) -> int | None:
        if label and label not in self.labels:
            advice = did_you_mean(label[:100], self.labels)
            raise RequestError(f"Model {self.name!r} has no version label {label[:100]!r}. {advice}".rstrip())
        return self.labels[label] if label else number

    def _no_version(self, number: int) -> RequestError:
        return RequestError(f"Model {self.name!r} has no version {number}. It serves {list(self.available)}.", 404)


@dataclass(eq=False)
class Models:
    by_name: dict[str, Model]
    may_be_empty: bool = False
    """Whether to be healthy with no model, as a server is that waits to be given some."""
    started: bool = False
    """Whether every model that was there at the start has been loaded."""

    @property
    def healthy(self) -> bool:
        models = self.by_name.values()
        return self.started and (any(model.healthy for model in models) if models else self.may_be_empty)

    @property
    def only_version(self) -> Version | None:
        """The version that answers by default, if there is one model."""
        models = list(self.by_name.values())
        return next(iter(models[0].available.values()), None) if len(models) == 1 else None

    def named(self, name: str | None) -> Model:
        """Return the model of this name. None, from a route that names no model, means the first."""
        if name in self.by_name:
            return self.by_name[name]
        # A model that was given no name is "model" in TF Serving's image, and "default" to its binary.
        if name is None or (name == "default" and list(self.by_name) == ["model"]):
            if not self.by_name:
                raise RequestError("There is no model to serve at present.", 503)
            return next(iter(self.by_name.values()))
        raise RequestError(f"There is no model {name[:100]!r}. {did_you_mean(name[:100], self.by_name)}".rstrip(), 404)
