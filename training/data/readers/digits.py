"""The sample's data: scikit-learn's copy of UCI's Optical Recognition of Handwritten Digits."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from opship.parameters import SAMPLE
from opship.training.data.chunk import Chunk, counting_from

_FILE = "sklearn/datasets/data/digits.csv.gz"


def read_digits() -> Chunk:
    """From the file if it is still in its private place, because importing scikit-learn takes over a second."""
    path = Path(str(distribution("scikit-learn").locate_file(_FILE)))
    if path.is_file():
        table = np.loadtxt(path, delimiter=",")
        pixels, digits = table[:, :-1], table[:, -1].astype(int)
    else:
        from sklearn.datasets import load_digits

        pixels, digits = load_digits(return_X_y=True)
    return Chunk(pixels, digits, counting_from(SAMPLE, 0))
