"""The two models that are served, with random weights: speed does not depend on training."""

from pathlib import Path

from opship.bundle import Bundle, open_bundle
from opship.child import call_in_child
from opship.export.bundler import make_bundle

SHAPES = {"dense": (784,), "convolutional": (28, 28, 1)}


def bundle_of(name: str, folder: Path) -> Bundle:
    """Made once and kept in `folder`."""
    if not (folder / name).exists():
        saved = folder / f"{name}-saved"
        call_in_child(f"{__name__}:save", {"name": name, "path": saved}, doing="saving the model")
        make_bundle(saved, folder / name)
    return open_bundle(folder / name)


def save(name: str, path: str) -> None:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    if name == "dense":
        hidden = [layers.Dense(128, "relu")]
    else:
        hidden = [
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
        ]
    keras.Sequential([keras.Input(SHAPES[name], name="x"), *hidden, layers.Dense(10, "softmax")]).export(path)
