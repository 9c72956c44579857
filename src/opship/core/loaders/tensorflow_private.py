"""All that opship uses of TensorFlow and Keras beyond their public APIs. Check it when either is upgraded.

TensorFlow is imported by the first call, not by this module. `opship.kernels.Resource` also overrides the methods that
`TrackableResource` documents for its subclasses, whose names begin with an underscore.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, cast

_MESSAGE_MODULES = {
    "AssetFileDef": "protobuf.meta_graph_pb2",
    "CallableOptions": "protobuf.config_pb2",
    "CollectionDef": "protobuf.meta_graph_pb2",
    "SavedModel": "protobuf.saved_model_pb2",
    "TrackableObjectGraph": "protobuf.trackable_object_graph_pb2",
    "VariableDef": "framework.variable_pb2",
}


def message_class(name: str) -> Any:
    """Return a protocol buffer message of TensorFlow's that `tf` does not export."""
    return getattr(import_module(f"tensorflow.core.{_MESSAGE_MODULES[name]}"), name)


def is_registered(op_name: str) -> bool:
    """Return whether this process knows the op."""
    import tensorflow as tf

    try:
        from tensorflow.python.framework import op_def_registry
    except ImportError:  # The public list lacks only what tf.load_op_library added.
        return hasattr(tf.raw_ops, op_name)
    return op_def_registry.get(op_name) is not None


def make_callable(session: Any, feeds: Sequence[str], fetches: Sequence[str]) -> Callable[..., Sequence[Any]]:
    """Return the cheapest way to run `fetches`: a private method, or the public one if TensorFlow drops that."""
    try:
        function = session._make_callable_from_options(message_class("CallableOptions")(feed=feeds, fetch=fetches))
    except (AttributeError, ImportError, TypeError):
        function = session.make_callable(list(fetches), feed_list=list(feeds))
    return cast(Callable[..., Sequence[Any]], function)


def own_attributes(holder: object) -> dict[str, Any]:
    """Return a layer's or a module's attributes, without the lists in which TensorFlow tracks them again."""
    return {name: value for name, value in vars(holder).items() if not name.startswith("_self_")}


def is_saving_a_model() -> bool:
    """Return whether `tf.saved_model.save` is tracing its graph. It is done when it writes the variables."""
    from tensorflow.python.saved_model import save_context

    return bool(save_context.in_save_context())


@contextmanager
def replacing_outputs(replace: Callable[[Any], Sequence[Any] | None]) -> Iterator[None]:
    """Show `replace` each op that this thread adds to a graph. The op's caller gets any tensors that it returns."""
    import tensorflow as tf
    from tensorflow.python.framework import op_callbacks

    def callback(_type: str, _inputs: Any, _attributes: Any, outputs: Sequence[Any], **_: Any) -> Any:
        return replace(outputs[0].op) if outputs and tf.is_symbolic_tensor(outputs[0]) else None

    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)
