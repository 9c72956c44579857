"""Embedding tables that a SavedModel holds as files among its assets, which every process that loads it maps."""

import os
from pathlib import Path
from typing import Any

from opship.core.storage.files import link_or_copy

ASSET_FILE = "opship-embeddings.txt"
"""The one asset that a graph declares for its tables. They find their files beside it."""
ASSET_CHILD = "opship_embeddings"
"""A table's name for that asset, by which it is known among a SavedModel's objects."""


def store_table(ops: Any, handle: Any, saved_model: Path) -> dict[str, Any] | None:
    """Write a table's files, and return the state that stands for them. A small table gets neither.

    The files that it shares with the bundle that it was warm-started from become hard links.
    """
    import tensorflow as tf

    assets = saved_model / "assets"
    listing, clocks, shared = ops.opship_store_embeddings(handle, os.fsencode(assets))
    if not listing:
        return None
    for source in (Path(os.fsdecode(path)) for path in shared.numpy()):
        if not (assets / source.name).exists():  # Tables with the same rows have the same files.
            link_or_copy(source, assets / source.name)
    floats, integers = tf.zeros([0]), tf.zeros([0], tf.int64)
    empty = {"values": floats, "slots": floats, "last_used": integers, "counts": integers}
    return {"keys": listing, **empty, "clocks": clocks}


def table_files(saved_model: Path) -> list[Path]:
    """Return the files of all the model's stored tables."""
    return list(saved_model.glob("assets/embeddings-*"))


def mapped_bytes(saved_model: Path) -> int:
    """Return the most memory that the model's stored tables take, in all processes together."""
    return sum(file.stat().st_size for file in table_files(saved_model) if file.suffix in (".rows", ".index"))
