"""Turn the journal of a run into the state of each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from opship.components import Event

State = Literal["succeeded", "cached", "skipped", "failed"]


@dataclass(frozen=True)
class Step:
    name: str
    state: State
    seconds: float = 0.0
    """With the time that it took to start the step's process."""


class Observer:
    """Is told what a run does, as it happens. This one does not mind."""

    def started(self, step: str) -> None: ...

    def said(self, step: str, text: str, *, warning: bool) -> None: ...

    def ended(self, step: Step) -> None: ...


class Tracker:
    """`order` lists the steps as they run. One that never starts was cached, unless there was nothing new to make."""

    def __init__(self, order: Sequence[str], observer: Observer, *, began: float, is_new: Callable[[], bool]) -> None:
        self.steps: list[Step] = []
        self.cause = ""
        """What the step that failed last said."""
        self._waiting, self._observer, self._is_new = list(order), observer, is_new
        self._last_end = began
        self._running = ""

    def take(self, event: Event) -> None:
        if event.kind == "started":
            self._start(event.step)
        elif event.kind == "succeeded":
            self._end("succeeded", event.time)
        elif event.kind == "failed":
            self.cause = event.text
        else:
            self._observer.said(event.step, event.text, warning=event.kind == "warning")

    def fail(self, now: float) -> Step:
        """The run has failed: in the step that was running, or else in the start of the next."""
        self._running = self._running or (self._waiting or [self.steps[-1].name])[0]
        self._end("failed", now)
        return self.steps[-1]

    def _start(self, step: str) -> None:
        if step == self._running:
            self._observer.said(step, f"Trying again. {self.cause}".strip(), warning=True)
        self._running, self.cause = step, ""
        while step in self._waiting and (passed := self._waiting.pop(0)) != step:
            self._report(Step(passed, "cached" if self._is_new() else "skipped"))
        self._observer.started(step)

    def _end(self, state: State, now: float) -> None:
        self._report(Step(self._running, state, round(now - self._last_end, 2)))
        self._running, self._last_end = "", now

    def _report(self, step: Step) -> None:
        self.steps.append(step)
        self._observer.ended(step)
