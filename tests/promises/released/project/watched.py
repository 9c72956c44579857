"""A trainer that writes down all its state as each epoch begins, and fails in the epoch FAIL_IN_EPOCH."""

import json
import os
from pathlib import Path

import model as example
import tensorflow as tf

build_model = example.build_model


def fit(model, epochs, params):
    states = {}
    for epoch in epochs:
        states[epoch.number] = {
            "weights": [variable.numpy().tolist() for variable in model.variables],
            "optimizer": [variable.numpy().tolist() for variable in model.optimizer.variables],
            "resource": model.layers[0].peak.export_state()["peak"].numpy().tolist(),
        }
        Path(os.environ["STATES_FILE"]).write_text(json.dumps(states))
        if os.environ.get("FAIL_IN_EPOCH") == str(epoch.number):
            raise RuntimeError("Interrupted on purpose")
        for x, y in epoch.batches:
            with tf.GradientTape() as tape:
                loss = model.compute_loss(x, y, model(x, training=True))
            model.optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            epoch.report(loss=loss)
