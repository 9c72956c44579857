"""Every worker makes every change to a resource, so that their copies stay the same.

The kit says which methods write. While a shared step is traced, a call of one first gathers the other workers' inputs.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

from opship.errors import OpshipError
from opship.graph_defs import op_nodes
from opship.kernels import adding_up
from opship.library import Op
from opship.library_loader import Ops, loaded_libraries, loaded_library_for
from opship.training.distributed.peers import Peers

_SCOPE = "on_every_worker"
_TABLE_WRITES = ("LookupTableInsert", "LookupTableRemove", "LookupTableImport")
_ALONE = "Or set train_workers=1."
_tracing: ContextVar["_Trace | None"] = ContextVar("tracing", default=None)


def intercept_writes(ops: Ops) -> None:
    """In each library's own wrappers, and in `ops`, which has copies of them."""
    for library, own in loaded_libraries():
        for op in (op for op in library.manifest.ops if op.access == "write"):
            plain = op.name.replace(">", "").replace("_", "").lower()
            for name, wrapper in list(vars(own).items()):
                if name.islower() and name.replace("_", "") == plain:
                    setattr(own, name, _intercepted(op, wrapper))
                    if ops is not own and name in vars(ops):
                        setattr(ops, name, getattr(own, name))


@contextmanager
def sharing_writes(peers: Peers, batch: Sequence[Any]) -> Iterator[None]:
    """`batch` are the tensors that differ between the workers."""
    trace = _Trace(peers, batch)
    tokens = _tracing.set(trace), adding_up.set(trace.add_up)
    try:
        yield
    finally:
        _tracing.reset(tokens[0])
        adding_up.reset(tokens[1])


def refuse_unshared_writes(graph: Any) -> None:
    for node in op_nodes(graph.as_graph_def()):
        library = loaded_library_for(node.op)
        op = next((op for op in library.manifest.ops if op.name == node.op), None) if library else None
        if op and op.access == "write" and _SCOPE not in node.name:
            fix = "Call it as an attribute of `ops`, and not inside a branch, a loop or a tf.function of its own."
        elif node.op.startswith(_TABLE_WRITES) or _may_keep_state(node.op, op, graph):
            fix = "Only a resource on opship's kit says which of its ops write. Rebuild or rewrite it with the kit."
        else:
            continue
        raise OpshipError(
            f"The op {node.op} may change state, which would come to differ between the workers.", fix=f"{fix} {_ALONE}"
        )


def _may_keep_state(name: str, op: Op | None, graph: Any) -> bool:
    """A package's ops are known only by not being TensorFlow's."""
    if op:
        return op.stateful and not op.access
    try:
        return not hasattr(tf.raw_ops, name) and bool(graph.op_def_for_type(name).is_stateful)
    except tf.errors.NotFoundError:
        return False


def _intercepted(op: Op, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(wrapper)
    inputs = list(signature.parameters)[1 : len(op.inputs)]

    @functools.wraps(wrapper)
    def call(*positional: Any, **named: Any) -> Any:
        trace = _tracing.get()
        # An exchange in a branch that only some workers take would never end.
        if trace is None or tf.compat.v1.get_default_graph() is not trace.graph:
            return wrapper(*positional, **named)
        given = signature.bind(*positional, **named).arguments
        with tf.name_scope(_SCOPE):
            return trace.write(lambda values: wrapper(**given | values), {name: given[name] for name in inputs})

    return call


class _Trace:
    def __init__(self, peers: Peers, batch: Sequence[Any]) -> None:
        self.graph = tf.compat.v1.get_default_graph()
        self._peers, self._batch = peers, {tensor.op for tensor in batch}
        self._common: set[Any] = set()

    def add_up(self, tensors: Sequence[Any]) -> list[Any]:
        if tf.compat.v1.get_default_graph() is not self.graph:
            return list(tensors)  # The write that follows is refused.
        sums = self._peers.add_up([tf.stop_gradient(tensor) for tensor in tensors])
        self._common.update(tensor.op for tensor in sums)
        return sums

    def write(self, call: Callable[[dict[str, Any]], Any], inputs: dict[str, Any]) -> Any:
        flat = tf.nest.flatten(inputs)
        places = [place for place, one in enumerate(flat) if tf.is_symbolic_tensor(one) and self._is_own(one)]

        def call_with(tensors: Sequence[Any]) -> Any:
            replaced = dict(enumerate(flat)) | dict(zip(places, tensors, strict=True))
            return call(tf.nest.pack_sequence_as(inputs, list(replaced.values())))

        if not places:  # The same call on every worker, as one worker would make it once.
            return call(inputs)
        shares = self._peers.collect([flat[place] for place in places])
        if not all(flat[place].shape.rank and flat[place].shape[0] is None for place in places):
            # Summaries of each share, such as maxima, go in one after another.
            return [call_with(share) for share in shares][-1]
        outputs = call_with([tf.concat(parts, 0) for parts in zip(*shares, strict=True)])
        ends = tf.cumsum([0, *(tf.shape(share[0])[0] for share in shares)])
        return tf.nest.map_structure(lambda output: self._own_rows(output, ends), outputs)

    def _own_rows(self, output: Any, ends: Any) -> Any:
        """An output with a row for each row of the input is cut to this worker's. Any other tells of the state."""
        if not tf.is_tensor(output) or isinstance(output, tf.Operation) or _has_a_known_length(output):
            return output
        has_rows = tf.equal(tf.concat([tf.shape(output), [-1]], 0)[0], ends[-1])
        rank = self._peers.rank
        return tf.cond(has_rows, lambda: output[ends[rank] : ends[rank + 1]], lambda: output)

    def _is_own(self, tensor: Any) -> bool:
        queue, seen = [tensor.op], {tensor.op}
        for op in queue:
            if op in self._batch:
                return True
            sources = set() if op in self._common else {one.op for one in op.inputs} - seen
            seen |= sources
            queue += sources
        return False


def _has_a_known_length(tensor: Any) -> bool:
    return tensor.shape.rank == 0 or (bool(tensor.shape.rank) and tensor.shape[0] is not None)
