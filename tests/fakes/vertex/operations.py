"""Long-running operations: they take time, carry on when their client is gone, and can fail."""

from collections.abc import Callable
from dataclasses import dataclass

from google.longrunning import operations_pb2
from google.protobuf import empty_pb2
from google.rpc import code_pb2

from tests.fakes.vertex.api import ApiError, require


@dataclass
class _Running:
    name: str
    resource: str
    due: float
    finish: Callable


class Operations:
    def __init__(self, fake):
        self._fake = fake
        self._all, self.running = {}, []
        self._failures = {}
        fake.route("GET", r"((?:.+/)?operations/\d+)", "GetOperation", self._get)

    def start(self, method, resource, finish):
        """`finish` does the work when the time has come, and returns the response or raises an ApiError."""
        name = f"{resource}/operations/{len(self._all) + 1}"
        self._all[name] = operations_pb2.Operation(name=name)
        due = self._fake.clock.now() + self._fake.operation_seconds.get(method, 0)
        self.running.append(_Running(name, resource, due, self._failures.pop(method, finish)))
        return self._all[name]

    def fail_next(self, method, message, status="FAILED_PRECONDITION"):
        """The next operation of `method` starts well, changes nothing, and ends with this error."""
        self._failures[method] = lambda: require(False, message, status)

    def is_busy(self, resource):
        return any(running.resource == resource for running in self.running)

    def settle(self):
        for running in sorted(self.running, key=lambda running: running.due):
            if running.due <= self._fake.clock.now():
                self.running.remove(running)
                self._finish(self._all[running.name], running.finish)

    def _finish(self, operation, finish):
        try:
            response = finish()
            operation.response.Pack(empty_pb2.Empty() if response is None else type(response).pb(response))
        except ApiError as error:
            operation.error.code, operation.error.message = code_pb2.Code.Value(error.status), error.message
        operation.done = True

    def _get(self, request):
        name = f"{self._fake.parent}/{request.groups[0]}"
        require(name in self._all, f"Operation {name} is not found.", "NOT_FOUND")
        return self._all[name]
