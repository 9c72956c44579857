"""A table of customers, and a model that takes its columns by name."""

import json

import numpy as np

from tests.training.projects import IMPORTS

NAMED = (
    IMPORTS
    + """
from keras import layers

def encode(x, column):
    if column.dtype == "string":
        return layers.StringLookup(vocabulary=column.vocabulary, output_mode="count" if column.shape else "one_hot")(x)
    if column.mean > 2**53:
        x = layers.Lambda(lambda ids: ids % 2, output_shape=())(x)
    else:
        x = (keras.ops.cast(x, "float32") - column.mean) / column.std
    return layers.Reshape([-1])(keras.ops.nan_to_num(keras.ops.cast(x, "float32")))

def build_model(ops, spec, params):
    inputs = {name: x for name, x in spec.inputs().items() if name not in params.get("unused", ["note"])}
    joined = layers.concatenate([encode(x, spec.columns[name]) for name, x in inputs.items()])
    hidden = layers.Dense(16, "relu")(joined)
    heads = {name: layers.Dense(one.outputs, "softmax" if one.classes else None) for name, one in spec.labels.items()}
    outputs = {name: head(hidden) for name, head in heads.items()}
    losses = {name: "sparse_categorical_crossentropy" if one.classes else "mse" for name, one in spec.labels.items()}
    if len(outputs) == 1:
        (outputs,), (losses,) = outputs.values(), losses.values()
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.Adam(params.get("rate", 0.03)), losses)
    return model
"""
)


def customers(count=400, seed=0):
    """Those with an odd id or the free plan churn. Some keys are absent, and some values null."""
    random = np.random.default_rng(seed)
    rows = []
    for day in range(count):
        row = {
            "id": 2**60 + int(random.integers(1000)),
            "day": day,
            "plan": random.choice(["free", "pro", "équipe", "", None]),
            "Age (years)": round(random.normal(40, 10), 1) if random.random() > 0.1 else None,
            "active": bool(random.integers(2)),
            "pages": random.choice(["home", "help", "007"], random.integers(4)).tolist(),
            "note": f"note {day}",
        }
        row["churned"] = "yes" if row["id"] % 2 or row["plan"] == "free" else "no"
        row["spend"] = 2.5 * row["active"] + 0.5 * len(row["pages"])
        rows.append({name: value for name, value in row.items() if value is not None or day % 2})
    return rows


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
