"""Which rows are held out. The rule is part of the bundle format: changing it would leak rows between versions."""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from opship.answers import Array
from opship.errors import OpshipError

_METHOD = "sha256-of-features"


def describe_split(holdout: float) -> dict[str, JsonValue]:
    return {"method": _METHOD, "holdout": holdout}


def holdout_of(split: Mapping[str, JsonValue]) -> float:
    """The share of rows that a recorded rule holds out."""
    holdout = split.get("holdout")
    if split.get("method") != _METHOD or not isinstance(holdout, int | float):
        raise OpshipError(
            f"A model's split rule should be {_METHOD!r} with a share, and is {dict(split)}.",
            fix="Upgrade opship, or set baseline=none to leave the live model out.",
        )
    return float(holdout)


def is_held_out(x: Array, holdout: float) -> NDArray[np.bool_]:
    """Each row's side, from its features alone. A smaller share holds out a subset of a larger one's rows.

    The label has no say, so that a corrected label moves nothing and equal features never end up on both sides.
    """
    if not 0 < holdout < 1:
        return np.full(len(x), holdout >= 1)
    rows = x.reshape(len(x), -1)
    if x.dtype == object:
        contents = [b"\0".join(row) for row in rows]
    else:
        # As float32, and with -0.0 made 0.0, so that a row's side does not depend on its file format.
        numbers = np.ascontiguousarray(rows.astype(np.float32) + np.float32(0), "<f4")
        contents = numbers.view(f"V{numbers[0].nbytes}")[:, 0].tolist()
    digests = b"".join([hashlib.sha256(content).digest()[:4] for content in contents])
    return np.frombuffer(digests, ">u4") < holdout * 2**32
