"""A worker process: load the model, then answer what the front sends until it hangs up."""

import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from opship.core.errors import as_opship_error
from opship.core.formats.answers import Tensors
from opship.core.formats.bundle import Signature, TensorInfo
from opship.core.processes.allocator import keep_freed_memory, return_freed_memory
from opship.core.processes.child import forward_logs
from opship.core.processes.python import die_with_parent
from opship.serving.codecs.calls import Signatures
from opship.serving.protos import DATA_TYPES
from opship.serving.workers.batcher import Batcher, Run, refusing_nan_answers
from opship.serving.workers.channel import Assignment, Mailbox, pack, read_messages
from opship.serving.workers.model_loader import load_checked, warm_up

_Send = Callable[..., None]


class _Slot:
    """One of the places in which this worker runs a call, with its mailbox and what its metrics will be told."""

    def __init__(self, mailbox: Mailbox, run: Run, signatures: Signatures, max_body_bytes: int, send: _Send) -> None:
        self._mailbox, self._run, self._send = mailbox, run, send
        self._seconds = 0.0
        self.batcher = Batcher(self._timed, signatures, max_body_bytes, mailbox.write_note, partial(send, "differs"))

    def answer(self, number: int, jobs: list[Any], logged: list[int]) -> None:
        self.batcher.example_counts.clear()
        self._seconds = 0.0
        for answers, merged in self.batcher.answer(self._mailbox.take(jobs), set(logged) if logged else ()):
            # The front may give the slot to another thread as soon as it has the last answer.
            seconds, examples, records = self._seconds, self.batcher.example_counts, self.batcher.records
            self._seconds, self.batcher.example_counts, self.batcher.records = 0.0, [], {}
            self._send("answers", number, answers, merged, seconds, examples, records)

    def _timed(self, name: str, inputs: Tensors, *outputs: str) -> Tensors:
        started = perf_counter()
        try:
            return self._run(name, inputs, *outputs)
        finally:
            self._seconds += perf_counter() - started


def work(channel_descriptor: int, memory: int) -> None:
    channel, sending, reading = socket.socket(fileno=channel_descriptor), threading.RLock(), threading.Lock()
    channel.set_inheritable(False)
    messages = read_messages(os.fdopen(channel_descriptor, "rb", closefd=False))

    def send(*message: object) -> None:
        with sending:
            channel.sendall(pack(message))

    forward_logs(lambda _, level, text: send("log", level, text))
    assignment = Assignment(**next(messages))
    mailboxes = [Mailbox(memory, assignment, number) for number in range(assignment.slots)]
    try:
        model, signatures = load_checked(assignment, mailboxes[0].write_note, lambda: send("checking"))
        run = refusing_nan_answers(model.run) if signatures.training else model.run
        slots = [_Slot(mailbox, run, signatures, assignment.max_body_bytes, send) for mailbox in mailboxes]
        warm_up(assignment, slots[0].batcher, signatures, lambda: send("checking"))
    except Exception as error:
        send("failed", str(as_opship_error(error)))
        return
    description = {name: _metadata(one, model.definitions[name]) for name, one in signatures.described.items()}
    send("ready", description, bool(slots[0].batcher.mergeable))
    keep_freed_memory(megabytes=8)

    def take_turns() -> None:
        """Answer on the thread that read the message, which saves waking another."""
        while True:
            with reading:
                number, jobs, logged = next(messages, (None, [], []))
            if number is None:
                return
            if jobs:
                slots[number].answer(number, jobs, logged)
            else:
                return_freed_memory()

    for _ in slots[1:]:
        threading.Thread(target=_run_and_exit, args=[take_turns]).start()
    take_turns()


def _run_and_exit(function: Callable[[], None]) -> None:
    try:
        function()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)  # Tearing TensorFlow down takes most of a second and nothing needs it.


def _metadata(signature: Signature, definition: Any) -> dict[str, Any]:
    """Describe a signature as TF Serving's /metadata route does."""
    return {
        "inputs": {key: _tensor_metadata(one, definition.inputs[key].name) for key, one in signature.inputs.items()},
        "outputs": {key: _tensor_metadata(one, definition.outputs[key].name) for key, one in signature.outputs.items()},
        "method_name": definition.method_name,
    }


def _tensor_metadata(info: TensorInfo, name: str) -> dict[str, Any]:
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in info.shape or []]
    shape = {"dim": sizes, "unknown_rank": info.shape is None}
    return {"dtype": DATA_TYPES[info.dtype][0], "tensor_shape": shape, "name": name}


if __name__ == "__main__":
    die_with_parent()
    _run_and_exit(partial(work, *map(int, sys.argv[1:])))
