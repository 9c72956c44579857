"""The sample's data: scikit-learn's copy of UCI's Optical Recognition of Handwritten Digits."""

from opship.parameters import SAMPLE
from opship.training.data.chunk import Chunk, counting_from


def read_digits() -> Chunk:
    from sklearn.datasets import load_digits  # Takes a second to import, which only the sample should pay.

    pixels, digits = load_digits(return_X_y=True)
    return Chunk(pixels, digits, counting_from(SAMPLE, 0))
