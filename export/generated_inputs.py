"""Made-up inputs for a signature, for when the user gives none."""

from collections.abc import Iterator, Mapping

import numpy as np

from opship.answers import Array, Tensors, is_inexact, numpy_dtype
from opship.bundle import TensorInfo

_ROWS = 8
# Each guess is a size for unknown dimensions and a shape for an unknown rank. Convolutions need the larger sizes.
_GUESSES: tuple[tuple[int, tuple[int, ...]], ...] = ((_ROWS, (_ROWS,)), (32, (_ROWS, _ROWS)), (1, ()), (224, (1, 1)))
_MOST_VALUES = 4_000_000


def generate_inputs(inputs: Mapping[str, TensorInfo]) -> Iterator[Tensors]:
    """Candidates to try in turn, the same on every call: varied values first, then the blandest there are."""
    tried = set()
    for varied in (True, False):
        for size, unranked in _GUESSES:
            shapes = {key: _shape(info, size, unranked) for key, info in inputs.items()}
            if (attempt := (varied, *shapes.values())) not in tried:
                tried.add(attempt)
                random = np.random.default_rng(0) if varied else None
                yield {key: _values(numpy_dtype(inputs[key].dtype), shape, random) for key, shape in shapes.items()}


def _shape(info: TensorInfo, size: int, unranked: tuple[int, ...]) -> tuple[int, ...]:
    if info.shape is None:
        return unranked
    shape = [size if known is None else known for known in info.shape]
    if info.shape and info.shape[0] is None:
        shape[0] = min(size, _ROWS) if np.prod(shape[1:]) * _ROWS <= _MOST_VALUES else 1
    return tuple(shape)


def _values(dtype: np.dtype[np.generic], shape: tuple[int, ...], random: np.random.Generator | None) -> Array:
    if dtype.kind == "O":
        # The empty string is also a valid serialized tf.Example.
        words = np.array([b"a", b"the cat", b"1", b"hello world"], dtype=object)
        return np.array(random.choice(words, shape) if random else np.full(shape, b"", object), dtype=object)
    if random is None:
        return np.ones(shape, dtype)
    if is_inexact(dtype):
        return np.asarray(random.uniform(0.05, 1, shape)).astype(dtype)
    # Integers are mostly indices, and 0 and 1 are the ones most likely to be in range.
    return np.asarray(random.integers(0, 256 if dtype == np.uint8 else 2, shape)).astype(dtype)
