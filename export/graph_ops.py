"""Which ops a graph uses. These functions read protos and run nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opship.errors import OpshipError
from opship.library import Library

CALLBACK_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_RANDOM_OPS = ("Random", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial", "SampleDistorted")
_WRITING_OPS = (
    "Assign",
    "Apply",
    "CountUpTo",
    "LookupTableImport",
    "LookupTableInsert",
    "LookupTableRemove",
    "ResourceApply",
    "ResourceCountUpTo",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
    "RngReadAndSkip",
)
# With one of these, a write may never run, or may go to scratch space that lasts one call.
_DOUBTFUL_OPS = frozenset({"If", "StatelessIf", "Case", "StatelessCase", "Switch", "RefSwitch", "TemporaryVariable"})


@dataclass(frozen=True)
class Reach:
    """The ops that one signature can run."""

    ops: frozenset[str]

    @property
    def may_be_random(self) -> bool:
        return any(op.startswith(_RANDOM_OPS) for op in self.ops)

    @property
    def may_write(self) -> bool:
        return any(op.startswith(_WRITING_OPS) for op in self.ops)

    @property
    def always_writes(self) -> bool:
        return self.may_write and not self.ops & _DOUBTFUL_OPS


def walk_nodes(graph_def: Any) -> Iterator[Any]:
    """Every node of a graph and of its function library, but for the calls of those functions."""
    functions = {function.signature.name for function in graph_def.library.function}
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        yield from (node for node in nodes if node.op not in functions)


def reach_of(graph_def: Any, outputs: Iterable[str], inputs: Iterable[str]) -> Reach:
    """Follow the tensors named `outputs` back to `inputs`, and into every function on the way."""
    nodes = {node.name: node for node in graph_def.node}
    functions = {function.signature.name: function for function in graph_def.library.function}
    for tensor in inputs:
        nodes.pop(_node_name(tensor), None)
    ops: set[str] = set()
    waiting = [_node_name(tensor) for tensor in outputs]
    found = []
    while waiting:
        if (node := nodes.pop(waiting.pop(), None)) is not None:
            found.append(node)
            waiting.extend(map(_node_name, node.input))
    while found:
        node = found.pop()
        ops.add(node.op)
        for name in _called_functions(node):
            if (function := functions.pop(name, None)) is not None:
                found.extend(function.node_def)
    return Reach(frozenset(ops))


def refuse_callbacks(nodes: Iterable[Any]) -> None:
    if node := next((node for node in nodes if node.op in CALLBACK_OPS), None):
        raise OpshipError(
            f"Node {node.name!r} is a Python callback ({node.op}), and its code is not in the SavedModel.",
            fix="Replace tf.py_function or tf.numpy_function with TensorFlow ops or a custom op.",
        )


def choose_libraries(unknown: dict[str, str], libraries: Sequence[Library]) -> list[tuple[Library, list[str]]]:
    """The libraries that supply `unknown`, which maps each op that TensorFlow lacks to a node that uses it."""
    chosen: dict[str, tuple[Library, list[str]]] = {}
    for op, node in sorted(unknown.items()):
        suppliers = list({library.digest: library for library in libraries if op in library.op_names}.values())
        if not suppliers:
            offered = sorted(name for library in libraries for name in library.op_names)
            raise OpshipError(
                f"Node {node!r} uses the op {op!r}, which neither TensorFlow nor a given library supplies"
                + (f" (the libraries have {', '.join(offered)})." if offered else "."),
                fix="Build its source with `opship build SRC -o DIR`, then pass `--library DIR`.",
            )
        if len(suppliers) > 1:
            raise OpshipError(
                f"Both {suppliers[0].path} and {suppliers[1].path} supply the op {op!r}.", fix="Give only one of them."
            )
        chosen.setdefault(suppliers[0].digest, (suppliers[0], []))[1].append(op)
    return list(chosen.values())


def _node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def _called_functions(node: Any) -> Iterator[str]:
    yield node.op
    for attribute in node.attr.values():
        kind = attribute.WhichOneof("value")
        if kind == "func":
            yield attribute.func.name
        elif kind == "list":
            yield from (function.name for function in attribute.list.func)
