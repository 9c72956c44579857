"""Move large embedding tables from a SavedModel's variables to its assets, where a server's workers share them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opship.core.formats.bundle import WEIGHTS_FILE
from opship.core.loaders.library_loader import loaded_ops_for
from opship.core.loaders.stored_tables import ASSET_CHILD, store_table
from opship.core.loaders.tensorflow_private import message_class
from opship.core.storage.locations import without_wildcards

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def move_large_tables(saved_model: Path) -> None:
    """Change the SavedModel in place. Its op libraries must be loaded, and its graph stays as it is."""
    import tensorflow as tf

    ops, variables = loaded_ops_for("Opship>StoreEmbeddings"), saved_model / "variables"
    # `train` has stored the tables that its warm start can locate.
    if not ops or (saved_model / WEIGHTS_FILE).exists() or not (variables / "variables.index").is_file():
        return
    folder = without_wildcards(saved_model)
    prefix = f"{folder}/variables/variables"
    reader = tf.train.load_checkpoint(prefix)
    dtypes, shapes = reader.get_variable_to_dtype_map(), reader.get_variable_to_shape_map()

    def read(key: str) -> Any:
        return tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=[key], shape_and_slices=[""], dtypes=[dtypes[key]])[0]

    replaced: dict[str, Any] = {}
    for keys in _tables(reader.get_tensor(_OBJECT_GRAPH) if _OBJECT_GRAPH in dtypes else b""):
        if shapes[keys["keys"]]:  # Otherwise it is stored already.
            stored = _store(ops, {name: read(key) for name, key in keys.items()}, saved_model)
            replaced |= {key: stored[name] for name, key in keys.items() if stored}
    if not replaced:
        return
    names = sorted(dtypes)
    tensors = [replaced[name] if name in replaced else read(name) for name in names]
    tf.raw_ops.SaveV2(
        prefix=f"{folder}/variables.new/variables",
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=tensors,
    )
    for path in variables.glob("variables.*"):
        path.unlink()
    for path in (saved_model / "variables.new").iterdir():
        path.rename(variables / path.name)
    (saved_model / "variables.new").rmdir()
    (saved_model / "fingerprint.pb").unlink(missing_ok=True)  # It is that of the old variables.


def _tables(object_graph: bytes) -> Iterator[dict[str, str]]:
    """Yield the checkpoint's key for each part of the state, for each table whose graph can locate its files."""
    for node in message_class("TrackableObjectGraph").FromString(object_graph).nodes:
        keys = {one.checkpoint_key.rpartition("/")[2]: one.checkpoint_key for one in node.attributes}
        if {"keys", "values"} <= keys.keys() and any(child.local_name == ASSET_CHILD for child in node.children):
            yield keys


def _store(ops: Any, state: Mapping[str, Any], saved_model: Path) -> dict[str, Any] | None:
    # No count is cut down to this `min_count`. A model that was loaded and saved again has only keys and values.
    handle = ops.opship_embedding_table_handle(dim=state["values"].shape[1], min_count=2**63 - 1)
    ops.opship_embedding_table_import(handle, **{"slots": [], "last_used": [], "counts": [], "clocks": [], **state})
    return store_table(ops, handle, saved_model)
