"""From a SavedModel to a checked bundle.

`bundler` finds the op libraries that the model needs, has `assembler` record its answers in a child process, and writes
the manifest. `validation` serves a bundle and replays those answers, and `rebuild` compiles its ops again for another
TensorFlow. `tf1` also borrows the examples and the graph walk.
"""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.export.bundler import (
        bundle_from as bundle_from,
        fetch_libraries as fetch_libraries,
        make_bundle as make_bundle,
    )
    from opship.export.examples import fit_example as fit_example, generate_inputs as generate_inputs
    from opship.export.graph_ops import CALLBACK_OPS as CALLBACK_OPS
    from opship.export.identity import (
        are_packed_alike as are_packed_alike,
        are_same_model as are_same_model,
        have_same_state as have_same_state,
    )
    from opship.export.rebuild import rebuild_bundle as rebuild_bundle
    from opship.export.validation import validate_bundle as validate_bundle
else:
    __getattr__ = lazy_imports(__name__)
