"""Load a model in a worker and reproduce its recorded answers, which also warms it up."""

import logging
from collections.abc import Callable
from pathlib import Path

from opship.answers import Example, find_mismatch, recorded_examples
from opship.bundle import Signature, open_bundle
from opship.bundle_loader import load_bundled_libraries
from opship.errors import OpshipError
from opship.serving.workers.channel import Assignment
from opship.session import CallError, GraphModel

log = logging.getLogger(__name__)


def load_checked(
    assignment: Assignment, note: Callable[[str], None], before_check: Callable[[], None]
) -> tuple[GraphModel, dict[str, Signature]]:
    """The model and the signatures to serve. `note` is told of each step that could crash."""
    if not assignment.digest:
        note("loading the SavedModel")
        return _load_plain(assignment)
    # Checked again, because a worker that replaces another may start days after the server did.
    bundle = open_bundle(Path(assignment.path), digest=assignment.digest)
    signatures = bundle.manifest.signatures
    note("loading the op libraries")
    load_bundled_libraries(bundle)

    def load() -> GraphModel:
        note("loading the SavedModel")
        return GraphModel(bundle.path, tags=bundle.manifest.tags, threads=assignment.threads)

    model, changed = load(), False
    for name, example in recorded_examples(bundle).items():
        signature = signatures[name]
        if (signature.changes_state or signature.random) == assignment.trial:
            if changed:
                model.close()
                model = load()
            note(f"reproducing the recorded answers of signature {name!r}")
            before_check()
            _check(model, name, signature, example)
            changed = signature.changes_state
    return model, {name: signature for name, signature in signatures.items() if name in model.signatures}


def _check(model: GraphModel, name: str, signature: Signature, example: Example) -> None:
    try:
        mismatch = find_mismatch(signature, example, model.run(name, example.inputs))
    except CallError as error:
        mismatch = f"the call failed: {error.message}"
    if mismatch:
        raise OpshipError(
            f"Signature {name!r} does not reproduce its recorded answers: {mismatch}.",
            fix="The model answers differently here than where it was exported. Look for a kernel that depends on "
            "the processor, on uninitialised memory or on state that the SavedModel does not hold.",
        )


def _load_plain(assignment: Assignment) -> tuple[GraphModel, dict[str, Signature]]:
    try:
        model = GraphModel(assignment.path, threads=assignment.threads)
    except OpshipError as error:
        if "Op type not registered" in error.message:
            error.message = error.message.partition(" in binary running")[0] + "."
            error.fix = "It needs a custom op. Make a bundle with `opship bundle SAVED_MODEL -o DIR --library DIR`."
        raise
    if model.unsupported:
        log.warning("These signatures are not served, because their tensors are not dense: %s", model.unsupported)
    if not model.signatures:
        raise OpshipError(
            f"The SavedModel at {assignment.path} has no signature to serve.",
            fix="Save it with tf.saved_model.save(..., signatures=...) or Keras's model.export().",
        )
    return model, model.signatures
