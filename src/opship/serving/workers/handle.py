"""The front's handle on one worker process: what it was sent, what it answers, and when it counts as hung."""

import asyncio
import logging
import math
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from time import monotonic
from typing import Any, NamedTuple, cast

from opship.core.processes.child import describe_exit
from opship.serving import metrics
from opship.serving.logs import NativeOutput, event
from opship.serving.messages import Record, Reply, Request
from opship.serving.workers.channel import Assignment, Mailbox, pack, share_memory, take_messages
from opship.serving.workers.launcher import Launcher

log = logging.getLogger(__name__)

_IDLE_SECONDS_TO_SHRINK = 2.0


class Job(NamedTuple):
    request: Request
    decoder: str
    signature_name: str
    """The one that the URL gives, if it does."""
    alone: bool = False
    """Whether it was among several that a worker had when it was lost, so any of them may be the cause."""


@dataclass(eq=False)
class Slot:
    """One of the places in which a worker runs a call. Most workers have one."""

    worker: "Worker"
    number: int
    mailbox: Mailbox
    unanswered: dict[int, Job] = field(default_factory=dict)
    sent_jobs: int = 0
    sent_at: float = 0.0
    moved_at: float = 0.0
    """When it was last sent jobs, or answered some."""


class Worker(asyncio.Protocol):
    """One worker. It calls `on_idle` for each slot once the model is loaded, and whenever its jobs are answered."""

    _transport: asyncio.Transport
    _output: NativeOutput

    def __init__(self, assignment: Assignment, call_timeout: float, on_idle: Callable[[Slot], None]) -> None:
        self.description: dict[str, Any] | None = None
        """The signatures, as TF Serving describes them; None until the model is loaded and checked."""
        self.merges = False
        self.difference = ""
        """The output in which a request was found to get another answer alone than merged."""
        self.slots: list[Slot] = []
        self.ending = self._connected = False
        self.is_retrying = False
        """Whether it has a job that must be `alone`, and so takes no other."""
        self.gpu = assignment.gpu
        self._assignment = assignment
        self._call_timeout = call_timeout
        self._on_idle = on_idle
        self._check_deadline = math.inf
        self._hung: Slot | None = None
        self._failure = ""
        self._received = bytearray()
        self._ended = asyncio.Event()

    @property
    def unanswered(self) -> list[Job]:
        return [job for slot in self.slots for job in slot.unanswered.values()]

    @property
    def suspects(self) -> list[Job]:
        """The jobs that may have ended this worker."""
        return list(self._hung.unanswered.values()) if self._hung else self.unanswered

    async def live(self, launcher: Launcher) -> str:
        """Run the process until it ends, and return why it did."""
        with ExitStack() as stack:
            stack.callback(os.close, memory := share_memory(self._assignment))
            for number in range(self._assignment.slots):
                mailbox = stack.enter_context(closing(Mailbox(memory, self._assignment, number)))
                self.slots.append(Slot(self, number, mailbox))
            self._output, their_output = await NativeOutput.open()
            ours, theirs = socket.socketpair()
            with theirs, their_output:
                process = await launcher.fork(theirs.fileno(), memory, their_output.fileno())
            with process:
                await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=ours)
                await self._ended.wait()
                ending = describe_exit(await launcher.end(process))
            last_words = await self._output.last_words()
            busy = next((slot for slot in self.slots if slot.unanswered or self.description is None), None)
            doing = (busy.mailbox.read_note() or "starting") if busy else "idle"
            return self._failure or f"A worker {ending} while {doing}.{last_words}"

    def send(self, slot: Slot, jobs: Sequence[Job]) -> None:
        described, logged, chunks = [], [], []
        for place, job in enumerate(jobs):
            request, decoder, signature_name, _ = slot.unanswered[place] = job
            described.append((request.size, decoder, signature_name, request.accept))
            chunks += request.chunks
            if request.exchange.records is not None:
                logged.append(place)
        slot.sent_jobs, self.is_retrying = len(jobs), jobs[0].alone
        slot.sent_at = slot.moved_at = monotonic()
        self._output.forget()
        slot.mailbox.put(chunks)
        if len(jobs) == len(self.slots) == 1:  # Any that have company are kept, in case they have to be sent again.
            jobs[0].request.chunks.clear()
        self._transport.write(pack((slot.number, described, logged)))

    def end(self) -> None:
        self.ending = True
        if self._connected:
            self._transport.abort()

    def supervise(self, now: float) -> None:
        """End the worker if it hangs, and give back the memory that large requests left in its idle slots."""
        if self.ending:
            return
        overdue = [slot for slot in self.slots if slot.unanswered and now > slot.moved_at + self._call_timeout]
        if overdue or now > self._check_deadline:
            self._hung = min(overdue or self.slots, key=lambda slot: slot.moved_at)
            self._failure = (
                f"A worker hung while {self._hung.mailbox.read_note()}, and was killed: "
                f"it took longer than OPSHIP_CALL_TIMEOUT allows ({self._call_timeout:g} s)."
            )
            self.end()
            return
        for slot in self.slots:
            if not slot.unanswered and now > slot.moved_at + _IDLE_SECONDS_TO_SHRINK and slot.mailbox.shrink():
                self._transport.write(pack((slot.number, [], [])))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)  # uvloop then writes at once, and not when its turn ends.
        self._connected = True
        self._transport.write(pack(asdict(self._assignment)))
        if self.ending:
            asyncio.get_running_loop().call_soon(self.end)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ending = True
        self._ended.set()

    def data_received(self, data: bytes) -> None:
        self._received += data
        for message in take_messages(self._received):
            if self.ending:
                return
            match message:
                case "answers", number, answers, merged, seconds, examples, records:
                    self._pass_on(self.slots[number], answers, merged, seconds, examples, records)
                case "log", level, text:
                    log.log(level, "%s", text, extra=event("worker"))
                case ("checking",):
                    # A signature's first call also optimises its graph, while other workers load theirs.
                    self._check_deadline = monotonic() + 20 + 2 * self._call_timeout
                case "ready", description, merges:
                    self.description, self.merges, self._check_deadline = description, merges, math.inf
                    for slot in self.slots:
                        self._on_idle(slot)
                case "differs", output:
                    self.difference = output
                case "failed", reason:
                    self._failure = reason
                    self.end()

    def _pass_on(
        self,
        slot: Slot,
        answers: Sequence[tuple[int, Reply]],
        merged: int,
        seconds: float,
        examples: Sequence[int],
        records: Mapping[int, Record],
    ) -> None:
        if merged:
            metrics.batch_size.observe(merged)
        for count in examples:
            metrics.count_examples(self._assignment.model_name, count)
        slot.moved_at = monotonic()
        for index, reply in answers:
            request = slot.unanswered.pop(index).request
            if reply[0] == 200 and request.asked:
                metrics.count_run(request.asked, seconds)
            if index in records and request.exchange.records is not None:
                request.exchange.records.append(records[index])
            request.answer(reply)
        if not slot.unanswered:
            self.is_retrying = False
            self._on_idle(slot)
