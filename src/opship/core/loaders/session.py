"""Run a SavedModel as C++ servers do: restore it into a session once, then feed and fetch tensors.

TensorFlow is imported by the first load, not by this module.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from opship.core.errors import OpshipError, did_you_mean, tensorflow_cause
from opship.core.formats.answers import Array, Tensors, fits_shape, numpy_dtype
from opship.core.formats.bundle import Signature, TensorInfo
from opship.core.graphs.composites import declared_composites, dense_parts, flattened_inputs
from opship.core.loaders.tensorflow_private import make_callable
from opship.core.storage.locations import without_wildcards

_NOT_CALLS = ("__saved_model_init_op", "__saved_model_train_op")
_MOST_KEPT_FUNCTIONS = 32


class CallError(OpshipError):
    """An op's refusal of a call, or its failure in one."""

    def __init__(self, message: str, *, kind: str) -> None:
        super().__init__(message)
        self.kind = kind
        """TensorFlow's class for it, such as InvalidArgumentError."""


class GraphModel:
    """A loaded SavedModel, whose op libraries must be loaded first. Each instance has state of its own.

    `threads` caps what one op may use. TensorFlow keeps that pool for the process, so its first load decides.
    Several threads may call it at once.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        tags: Sequence[str] = ("serve",),
        threads: int | None = None,
        gpu: bool = False,
        check_shapes: bool = True,
    ) -> None:
        import tensorflow as tf

        if gpu:  # TF32 keeps ten bits of a float32, which the recorded answers would not pass.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        config = tf.compat.v1.ConfigProto(
            # Ops run on the calling thread: handing a small model to a pool takes longer than running it.
            inter_op_parallelism_threads=-1,
            intra_op_parallelism_threads=threads or 0,
            allow_soft_placement=True,
            device_count={"GPU": int(gpu)},
            gpu_options={"allow_growth": True},
        )
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            with without_tensorflow_advice():
                meta_graph = tf.compat.v1.saved_model.load(self._session, list(tags), without_wildcards(path))
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, KeyError) as error:
            self.close()
            raise OpshipError(f"TensorFlow cannot load the SavedModel at {path}: {tensorflow_cause(error)}") from error
        self.definitions = callable_definitions(meta_graph)
        """The SignatureDef messages, with sparse and ragged tensors as their parts."""
        self._calls = {name: _Call(self._session, meta_graph, name, check_shapes) for name in self.definitions}
        self.signatures = {name: call.signature for name, call in self._calls.items()}
        self.unsupported = {
            name: _not_arrays(_in_parts(found))
            for name, found in sorted(meta_graph.signature_def.items())
            if name not in (*_NOT_CALLS, *self._calls)
        }
        """Signatures left out, each with its tensors that are quantized, resources or variants."""
        self._has_object_graph = meta_graph.HasField("object_graph_def")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, signature_name: str, inputs: Mapping[str, Array], *outputs: str) -> Tensors:
        """Call a signature with arrays of the dtypes and shapes that it declares. A failing op is a CallError.

        If `outputs` are named, only those are computed.
        """
        if signature_name not in self._calls:
            raise OpshipError(
                f"The model has no signature {signature_name!r}.", fix=did_you_mean(signature_name, self._calls)
            )
        return self._calls[signature_name](inputs, outputs)

    def remade_resources(self) -> list[str]:
        """Return the ops of saved resources that a session makes anew on every run, losing what it restored.

        A ref-counting handle does that: the resource lives as long as the tensor, which only Python's loader keeps.
        """
        import tensorflow as tf

        with self._session.graph.as_default() as graph:
            # In a TensorFlow 2 model, the graph's own resources are those of the objects that were saved.
            makers = [op for op in graph.get_operations() if self._has_object_graph and op.type != "VarHandleOp"]
            handles = [tensor for op in makers for tensor in op.outputs if tensor.dtype == tf.resource]
            names = [tf.raw_ops.StringFormat(inputs=[handle]) for handle in handles]
        if not names:
            return []
        first, second = self._session.run(names), self._session.run(names)
        return sorted({handle.op.type for handle, a, b in zip(handles, first, second, strict=True) if a != b})

    def close(self) -> None:
        self._session.close()


class _Call:
    """One signature of a session. Its graph is pruned and optimised by the first call."""

    def __init__(self, session: Any, meta_graph: Any, name: str, check_shapes: bool) -> None:
        import tensorflow as tf

        definition = _in_parts(whole := meta_graph.signature_def[name])
        self.signature = Signature(
            inputs={key: _describe(session.graph, info) for key, info in sorted(definition.inputs.items())},
            outputs={key: _describe(session.graph, info) for key, info in sorted(definition.outputs.items())},
            composite_inputs=declared_composites(whole.inputs) or flattened_inputs(meta_graph, whole),
            composite_outputs=declared_composites(whole.outputs),
        )
        self._op_error = tf.errors.OpError
        self._inputs = [
            (key, _tensor_name(definition.inputs[key]), numpy_dtype(info.dtype), info.shape if check_shapes else None)
            for key, info in self.signature.inputs.items()
        ]
        outputs = [
            (key, _tensor_name(definition.outputs[key]), numpy_dtype(info.dtype))
            for key, info in self.signature.outputs.items()
        ]
        # A session refuses to feed a tensor twice, or to fetch one that it was fed.
        self._feeds = list(dict.fromkeys(name for _, name, _, _ in self._inputs))
        self._function = lru_cache(_MOST_KEPT_FUNCTIONS)(partial(make_callable, session, self._feeds))
        self._plan = lru_cache(_MOST_KEPT_FUNCTIONS)(partial(_plan, self._feeds, outputs))
        self._fitting: dict[str, tuple[int, ...]] = {}
        """The last shape of each input that was found to fit."""

    def __call__(self, inputs: Mapping[str, Array], wanted: tuple[str, ...]) -> Tensors:
        values = self._checked_feeds(inputs)
        fetches, outputs = self._plan(wanted)
        try:
            values += self._function(fetches)(*values) if fetches else ()
        except self._op_error as error:
            raise CallError(tensorflow_cause(error), kind=type(error).__name__) from error
        except UnicodeDecodeError as error:
            # The op's message quotes input that is not UTF-8, and TensorFlow fails on it, losing the error's class.
            message = error.object.decode(errors="backslashreplace")
            raise CallError(tensorflow_cause(message), kind="InvalidArgumentError") from error
        return {key: np.asarray(values[place], dtype) for key, place, dtype in outputs}

    def _checked_feeds(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Check the inputs and return them as they are fed. A kernel can abort on a rank that it does not expect."""
        if inputs.keys() != self.signature.inputs.keys():
            raise OpshipError(f"The inputs should be {list(self.signature.inputs)} and are {sorted(inputs)}.")
        values = {}
        for key, name, dtype, shape in self._inputs:
            values[name] = value = np.asarray(inputs[key], order="C")
            if value.dtype != dtype:
                raise OpshipError(f"Input {key!r} should be {self.signature.inputs[key].dtype} and is {value.dtype}.")
            if value.shape != self._fitting.get(key):
                if not fits_shape(value.shape, shape):
                    raise OpshipError(f"Input {key!r} should have shape {shape} and has {list(value.shape)}.")
                self._fitting[key] = value.shape
        return list(values.values())


def _plan(
    feeds: Sequence[str], outputs: Sequence[tuple[str, str, Any]], wanted: tuple[str, ...]
) -> tuple[tuple[str, ...], list[tuple[str, int, Any]]]:
    """Return the tensors to fetch, and the wanted outputs with their places among the fed and fetched tensors."""
    outputs = [output for output in outputs if not wanted or output[0] in wanted]
    fetches = tuple({name: None for _, name, _ in outputs if name not in feeds})
    return fetches, [(key, [*feeds, *fetches].index(name), dtype) for key, name, dtype in outputs]


def callable_definitions(meta_graph: Any) -> dict[str, Any]:
    """Return the SignatureDefs that take and give plain arrays, by name."""
    definitions = {name: _in_parts(found) for name, found in sorted(meta_graph.signature_def.items())}
    return {name: found for name, found in definitions.items() if name not in _NOT_CALLS and not _not_arrays(found)}


def _in_parts(definition: Any) -> Any:
    inputs, outputs = dense_parts(definition.inputs), dense_parts(definition.outputs)
    return type(definition)(
        inputs=inputs, outputs=outputs, method_name=definition.method_name, defaults=definition.defaults
    )


def _not_arrays(definition: Any) -> list[str]:
    """Return the keys of a signature's tensors that NumPy cannot hold."""
    import tensorflow as tf

    def is_array(info: Any) -> bool:
        dtype = tf.as_dtype(info.dtype or tf.float32).base_dtype
        return bool(info.name and dtype.is_numpy_compatible and not dtype.is_quantized)

    return sorted(key for key, info in (*definition.inputs.items(), *definition.outputs.items()) if not is_array(info))


def _tensor_name(info: Any) -> str:
    return str(info.name if ":" in info.name else f"{info.name}:0")


def _describe(graph: Any, info: Any) -> TensorInfo:
    """Return a tensor's dtype and shape. The graph decides, since a signature written by hand may get them wrong."""
    import tensorflow as tf

    tensor = graph.get_tensor_by_name(_tensor_name(info))
    shape = tensor.shape
    if info.HasField("tensor_shape") and shape.is_compatible_with(declared := tf.TensorShape(info.tensor_shape)):
        shape = shape.merge_with(declared)
    return TensorInfo(dtype=tensor.dtype.base_dtype.name, shape=None if shape.rank is None else shape.as_list())


@contextmanager
def without_tensorflow_advice() -> Iterator[None]:
    """Hide the warning that a TensorFlow 1 function is deprecated, which is no concern of our users."""
    logger = logging.getLogger("tensorflow")

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger.addFilter(is_error)
    try:
        yield
    finally:
        logger.removeFilter(is_error)
