"""The two ways in which a SavedModel gets loaded, behind one interface."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opship.answers import Tensors
from opship.digests import folder_digests
from opship.errors import OpshipError, tensorflow_cause
from opship.session import CallError, GraphModel
from opship.tensorflow_private import message_class

GRAPH_LOADER = "the graph loader that servers use"
PYTHON_LOADER = "tf.saved_model.load"


class PythonModel:
    """What `tf.saved_model.load` returns, called as a GraphModel is."""

    def __init__(self, path: Path, *, tags: Sequence[str]) -> None:
        import tensorflow as tf

        try:
            self._loaded = tf.saved_model.load(str(path), tags=list(tags))
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, KeyError) as error:
            raise OpshipError(f"{PYTHON_LOADER} cannot load the SavedModel: {tensorflow_cause(error)}") from error

    def run(self, signature_name: str, inputs: Tensors) -> Tensors:
        import tensorflow as tf

        try:
            outputs = self._loaded.signatures[signature_name](**{k: tf.constant(v) for k, v in inputs.items()})
        except tf.errors.OpError as error:
            raise CallError(tensorflow_cause(error), kind=type(error).__name__) from error
        return {key: _as_array(value) for key, value in outputs.items()}

    def state(self) -> dict[str, str]:
        """Digests of all that a checkpoint of the model would hold."""
        import tensorflow as tf

        with tempfile.TemporaryDirectory() as folder:
            tf.train.Checkpoint(model=self._loaded).write(f"{folder}/state")
            return folder_digests(Path(folder))

    def close(self) -> None:
        self._loaded = None


Model = GraphModel | PythonModel
LOADERS: dict[str, type[Model]] = {GRAPH_LOADER: GraphModel, PYTHON_LOADER: PythonModel}


def read_meta_graph(path: Path, tags: Sequence[str] | None) -> Any:
    """The MetaGraphDef with `tags`; by default the only one, or the one for serving."""
    from google.protobuf import message, text_format

    saved_model = message_class("SavedModel")()
    try:
        if (path / "saved_model.pb").is_file():
            saved_model.ParseFromString((path / "saved_model.pb").read_bytes())
        else:
            text_format.Parse((path / "saved_model.pbtxt").read_bytes(), saved_model)
    except (message.DecodeError, text_format.ParseError) as error:
        raise OpshipError(f"The SavedModel's graph is damaged: {error}.", fix="Copy or save it again.") from error
    graphs = {frozenset(graph.meta_info_def.tags): graph for graph in saved_model.meta_graphs}
    wanted = next(iter(graphs)) if not tags and len(graphs) == 1 else frozenset(tags or ["serve"])
    if wanted not in graphs:
        raise OpshipError(
            f"The SavedModel has no graph tagged {sorted(wanted)}; its graphs are tagged {[sorted(t) for t in graphs]}."
        )
    return graphs[wanted]


def _as_array(tensor: Any) -> Any:
    return np.asarray(tensor.numpy(), dtype=tensor.dtype.as_numpy_dtype)
