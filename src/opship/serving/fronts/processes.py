"""Fork the fronts, with the sockets that join them."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from typing import NoReturn

from opship.core.errors import OpshipError, as_opship_error
from opship.core.processes.child import describe_exit
from opship.serving.logs import event

log = logging.getLogger(__name__)

LEADER = 0


@dataclass(frozen=True)
class Seat:
    """One front's number, and its sockets by the numbers of the fronts at their other ends."""

    number: int = LEADER
    messages: dict[int, socket.socket] = field(default_factory=dict)
    """These join every two fronts."""
    descriptors: dict[int, socket.socket] = field(default_factory=dict)
    """These join the leader to each follower, and carry open sockets."""

    def close(self) -> None:
        for one in *self.messages.values(), *self.descriptors.values():
            one.close()


@contextmanager
def forked_fronts(count: int, follow: Callable[[Seat], None]) -> Iterator[Seat]:
    """Run `follow` in a process for each front but this one, and raise after the block if one of them failed.

    Enter it before any thread, event loop or connection exists. A follower must end when the leader's sockets close.
    """
    seats = [Seat(number) for number in range(count)]
    for one, other in combinations(seats, 2):
        one.messages[other.number], other.messages[one.number] = socket.socketpair()
        if one.number == LEADER:
            one.descriptors[other.number], other.descriptors[LEADER] = socket.socketpair(type=socket.SOCK_SEQPACKET)
    sys.stdout.flush()
    pids = [os.fork() or _become(seat, seats, follow) for seat in seats[1:]]
    for seat in seats[1:]:
        seat.close()
    try:
        yield seats[LEADER]
    finally:
        seats[LEADER].close()
        endings = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    if ending := next(filter(None, endings), 0):
        raise OpshipError(f"A front process {describe_exit(ending)}, and the server cannot go on without it.")


def _become(seat: Seat, seats: list[Seat], follow: Callable[[Seat], None]) -> NoReturn:
    status = 1
    try:
        for number in signal.SIGTERM, signal.SIGINT:  # They may be sent to every process, and the leader acts for all.
            signal.signal(number, signal.SIG_IGN)
        for other in seats:
            if other is not seat:
                other.close()
        follow(seat)
        status = 0
    except Exception as error:
        log.critical("%s", as_opship_error(error), exc_info=not isinstance(error, OpshipError), extra=event("fatal"))
    finally:
        os._exit(status)
