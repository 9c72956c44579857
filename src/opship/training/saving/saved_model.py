"""A trained model as the SavedModel that `export_model` takes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opship.core.errors import OpshipError
from opship.core.formats.answers import ANY_SIGNATURE, Example, Tensors, write_examples
from opship.core.formats.bundle import ADAPTED_FILE, DEFAULT_SIGNATURE, EXAMPLES_FILE, LOSS_FUNCTION, WEIGHTS_FILE
from opship.core.formats.cells import spelled_array
from opship.core.formats.images import IMAGE_INPUT, IMAGE_SIGNATURE
from opship.data import FEATURES
from opship.kernels import without_large_resources
from opship.training.model_builder import BuiltModel
from opship.training.saving.generated_rows import SAMPLE_ROWS, generate_rows
from opship.training.saving.image_decoding import decode_images
from opship.training.saving.signatures import TracedSignature, default_inputs
from opship.training.state import layers_of, resources_of, tables_of, variables_of, write_adapted


def rows_to_record(
    built: BuiltModel, own: Mapping[str, TracedSignature], vocabularies: Mapping[str, Sequence[Any]]
) -> Tensors | None:
    """Generate rows that the model and its `own` signatures answer. `vocabularies` are by column."""
    inputs = built.feed.inputs

    def accepts(rows: Tensors) -> bool:
        try:
            outputs = built.model(inputs.arrange({key: tf.constant(one) for key, one in rows.items()}), training=False)
            for signature in (one for one in own.values() if one.takes(rows) and not one.changes_state):
                signature.answer(rows)
        except Exception:  # Not always an OpError: one whose message is no UTF-8 arrives as a RuntimeError.
            return False
        count = len(next(iter(rows.values())))
        arrays = [np.asarray(one, np.float64) for one in keras.tree.flatten(outputs) if one.dtype != tf.string]
        return all(one.shape[:1] == (count,) and np.isfinite(one).all() for one in arrays)

    columns = {inputs.schema.key_of(name): (name, one.spelling) for name, one in inputs.schema.columns.items()}
    words = {key: vocabularies.get(name, ()) for key, (name, _) in columns.items() if not inputs.schema.joined_as}
    rows = generate_rows(built.feed.training.sample(SAMPLE_ROWS).x, words, accepts)
    # A server respells their text, and must still give the recorded answers.
    return rows and {key: spelled_array(one, columns[key][1]) for key, one in rows.items()}


def save_model(
    built: BuiltModel,
    own: Mapping[str, TracedSignature],
    examples: Tensors,
    recorded: Tensors | None,
    folder: Path,
    *,
    loss: Callable[[Mapping[str, Any]], Any] | None = None,
    image_background: str | None = None,
    real_rows: Path | None = None,
) -> None:
    """Write the graph, the weights, and the answers that the model in memory gives for `recorded`.

    `examples` are real rows, which show what the model's outputs are. They are written only to `real_rows`, with their
    answers.
    A `loss` is saved for evaluation. It may move metrics and seeds, so it is no signature.
    With an `image_background`, even an empty one, it also gets a signature for encoded images.
    """
    model, answers = built.model, built.answering(examples)
    default = TracedSignature.of(answers, default_inputs(built), [])
    traced = {DEFAULT_SIGNATURE: default, **own}
    # Saving the Keras model itself would give a SavedModel that the graph loader cannot restore.
    root = tf.train.Checkpoint()
    root.serve = default.function
    signatures = {name: one.function for name, one in traced.items()}
    if image_background is not None:
        signatures[IMAGE_SIGNATURE] = _for_encoded_images(
            lambda features: answers({FEATURES: features}), default.inputs[FEATURES], on_white=bool(image_background)
        )
    functions = [one.concrete for one in traced.values()]
    if loss:
        setattr(root, LOSS_FUNCTION, tf.function(loss, input_signature=[default.inputs], autograph=False))
        functions.append(getattr(root, LOSS_FUNCTION).get_concrete_function())
    used = {id(variable): variable for one in functions for variable in _variables_in_order(one)}
    # In the model's order. A layer may also use variables of no layer, and a loss those of metrics.
    ordered = [used.pop(id(variable)) for variable in variables_of(model) if id(variable) in used]
    root.variables = [*ordered, *used.values()]
    root.trainable_variables = [variable for variable in root.variables if variable.trainable]
    root.resources = resources_of(model)
    if held := [resource for one in own.values() for resource in one.resources]:
        root.signature_resources = held  # Apart, because a warm start reads the model's by their places.
    with ExitStack() as stack:
        for table in tables_of([*root.resources, *held]):
            stack.enter_context(table.stored_in(folder))
        _save(root, signatures, folder)
    (folder / WEIGHTS_FILE).parent.mkdir(parents=True, exist_ok=True)
    write_adapted(layers_of(model), folder / ADAPTED_FILE)
    model.optimizer = None  # Its slots would triple the file, and a warm start does not want them.
    with without_large_resources():
        model.save_weights(folder / WEIGHTS_FILE)

    # A known answer is that of the first call after loading, so no earlier call may have moved the state.
    is_steady = not (own and any(one.changes_state for one in traced.values()))

    def examples_of(rows: Tensors, *, is_known: bool = True) -> dict[str, Example]:
        def known(signature: TracedSignature) -> Tensors:
            outputs = signature.answer(rows) if is_known else {}
            dense = {key: one for key, one in outputs.items() if isinstance(one, tf.Tensor)}
            return {key: np.asarray(one.numpy(), one.dtype.as_numpy_dtype) for key, one in dense.items()}

        encoded = {}
        if image_background is not None:
            files = [tf.io.encode_png(image.astype("uint8")).numpy() for image in rows[FEATURES]]
            encoded = {IMAGE_INPUT: np.array(files, object)}
        if not own:
            return {ANY_SIGNATURE: Example(rows | encoded, known(default))}
        return ({IMAGE_SIGNATURE: Example(encoded)} if encoded else {}) | {
            name: Example(rows, known(one) if is_steady or one is default else {})
            for name, one in traced.items()
            if one.takes(rows)
        }

    if real_rows:
        write_examples(real_rows, examples_of(examples))
    if recorded is not None:
        write_examples(folder / EXAMPLES_FILE, examples_of(recorded, is_known=not real_rows))


def _variables_in_order(function: Any) -> list[Any]:
    """Return a traced function's variables in the order of their first use, which is the same in every run."""
    places = {id(handle): place for place, handle in enumerate(function.captured_inputs)}
    return sorted(function.variables, key=lambda variable: places.get(id(variable.handle), len(places)))


def _for_encoded_images(serve: Callable[[Any], Any], features: Any, *, on_white: bool) -> Any:
    def serve_bytes(image_bytes: Any) -> Any:
        return serve(
            tf.cast(decode_images(image_bytes, features.shape[1:].as_list(), on_white=on_white), features.dtype)
        )

    return tf.function(serve_bytes, input_signature=[tf.TensorSpec([None], tf.string, IMAGE_INPUT)], autograph=False)


def _save(root: Any, signatures: Mapping[str, Any], folder: Path) -> None:
    try:
        tf.saved_model.save(root, str(folder), signatures=signatures)
    except AssertionError as error:
        if "untracked" not in str(error):
            raise
        raise OpshipError(
            "The model uses a resource that none of its layers holds, so its state cannot be saved.",
            fix="Keep each resource as an attribute of a layer (`self.table = ...`), not in a closure or a global.",
        ) from error
