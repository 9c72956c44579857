"""Load a bundle into this process."""

import os
from typing import Any

from opship import storage
from opship.bundle import Bundle, open_bundle
from opship.library_loader import load_library


def load(path: str | os.PathLike[str]) -> Any:
    """Check a bundle, load its op libraries, and return what `tf.saved_model.load` returns.

    A bundle holds native code, so loading one is running it.
    """
    bundle = open_bundle(storage.fetch_for_process(os.fspath(path)))
    load_bundled_libraries(bundle, gradients=True)
    import tensorflow as tf

    return tf.saved_model.load(str(bundle.path), tags=bundle.manifest.tags)


def load_bundled_libraries(bundle: Bundle, *, gradients: bool = False) -> None:
    """Register the bundle's ops. No Python from the bundle runs unless `gradients` is set."""
    for path in bundle.library_paths:
        load_library(path, gradients=gradients)
