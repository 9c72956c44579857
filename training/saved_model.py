"""A trained model as the SavedModel that `export_model` takes, and the way back for a warm start."""

import logging
import warnings
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from opship.answers import Array, Example, write_example
from opship.bundle import DEFAULT_SIGNATURE, EXAMPLES_FILE, WEIGHTS_FILE, Bundle
from opship.errors import OpshipError, tensorflow_cause
from opship.locations import without_wildcards
from opship.training.objective import Loss, answer, single_output
from opship.training.state import resources_of, variables_of
from opship.training.task import Task

log = logging.getLogger(__name__)


def save_model(model: keras.Model, task: Task, loss: Loss, examples: Array, folder: Path) -> None:
    """Write the graph, the weights, and the answers that the model in memory gives for `examples`."""
    are_logits = bool(task.classes) and loss.takes_logits(single_output(model(examples, training=False)).numpy())

    def serve(features: Any) -> dict[str, Any]:
        return answer(single_output(model(features, training=False)), task, are_logits=are_logits)

    features = tf.TensorSpec([None, *examples.shape[1:]], tf.as_dtype(examples.dtype), name="features")
    # Saving the Keras model itself would give a SavedModel that the graph loader cannot restore.
    root = tf.train.Checkpoint()
    root.serve = tf.function(serve, input_signature=[features], autograph=False)
    used = {id(variable): variable for variable in root.serve.get_concrete_function().variables}
    # In the model's order, since the function's changes from run to run. A layer may also use variables of no layer.
    ordered = [used.pop(id(variable)) for variable in variables_of(model) if id(variable) in used]
    root.variables = [*ordered, *used.values()]
    root.trainable_variables = [variable for variable in root.variables if variable.trainable]
    root.resources = resources_of(model)
    _save(root, folder)
    (folder / WEIGHTS_FILE).parent.mkdir(parents=True, exist_ok=True)
    model.optimizer = None  # Its slots would triple the file, and a warm start does not want them.
    model.save_weights(folder / WEIGHTS_FILE)
    outputs = {name: tensor.numpy() for name, tensor in root.serve(examples).items()}
    write_example(folder / EXAMPLES_FILE, Example({"features": examples}, outputs))


def _save(root: Any, folder: Path) -> None:
    try:
        tf.saved_model.save(root, str(folder), signatures={DEFAULT_SIGNATURE: root.serve})
    except AssertionError as error:
        if "untracked" not in str(error):
            raise
        raise OpshipError(
            "The model uses a resource that none of its layers holds, so its state cannot be saved.",
            fix="Keep each resource as an attribute of a layer (`self.table = ...`), not in a closure or a global.",
        ) from error


def warm_start(model: keras.Model, live: Bundle, *, has_new_classes: bool) -> None:
    """Give `model` the live model's weights and resource state. With new classes, layers that grew start afresh."""
    optimizer = getattr(model, "optimizer", None)
    try:
        with warnings.catch_warnings(record=True) as skipped:
            warnings.simplefilter("always", UserWarning)
            model.load_weights(live.path / WEIGHTS_FILE, skip_mismatch=has_new_classes, objects_to_skip=[optimizer])
        # The weights file holds a resource's state only if its layer puts it there; the SavedModel always does.
        resources = tf.train.Checkpoint(resources=resources_of(model))
        restored = resources.read(f"{without_wildcards(live.path)}/variables/variables")
        restored.expect_partial().assert_existing_objects_matched()
    except (ValueError, KeyError, AssertionError, OSError, tf.errors.OpError) as error:
        raise OpshipError(
            f"Cannot warm-start: the live model's weights do not fit the new model. {tensorflow_cause(error):.400}",
            fix="Set warm_start=false for the first run after a change to the architecture.",
        ) from error
    afresh = " Layers whose shapes changed with the new classes start afresh." if has_new_classes and skipped else ""
    log.info("Starting from the live model's weights and resource state.%s", afresh)
