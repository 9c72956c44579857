"""An MLP 256-128-100 for Fashion-MNIST, with built-in ops on its pixels and an activation of its own."""

import gzip

import keras
import numpy as np

from opship.kernels import OpLayer
from opship.kernels.ops import layers

GARMENTS = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
SIDE = 28


def load_data(path):
    """Called for each file that the glob matches: the images, and the labels that are read with them."""
    if "-images-" not in path.name:
        return
    with (
        gzip.open(path) as images,
        gzip.open(path.with_name(path.name.replace("images-idx3", "labels-idx1"))) as labels,
    ):
        images.seek(16)  # Past the IDX headers.
        labels.seek(8)
        while numbers := labels.read(1000):
            pixels = np.frombuffer(images.read(len(numbers) * SIDE * SIDE), np.uint8)
            yield pixels.reshape(-1, SIDE, SIDE), [GARMENTS[number] for number in numbers]


class HardSwish(OpLayer):
    def __init__(self, ops):
        super().__init__()
        self.ops = ops

    def call(self, x):
        return self.ops.hard_swish(x)


def build_model(ops, spec, params):
    pixels = keras.Input(spec.shape, dtype=spec.dtype)
    x = layers.FakeQuantize(step=5)(pixels)  # 52 shades of grey are enough.
    x = layers.Centering()(keras.layers.Flatten()(x / 255))  # The mean image lives in a C++ resource.
    for units in (256, 128, 100):
        x = HardSwish(ops)(keras.layers.Dense(units)(x))
    model = keras.Model(pixels, keras.layers.Dense(spec.outputs)(x))
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(params["learning_rate"], params["decay_steps"])),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model
