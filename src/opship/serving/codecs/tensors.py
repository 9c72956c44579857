"""One tensor to and from JSON values, and the checks that keep any number from changing on its way in."""

import base64
import json
import math
import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import numpy as np

from opship.core.formats.answers import Array, fits_shape, is_inexact, map_items, numpy_dtype
from opship.core.formats.bundle import TensorInfo
from opship.serving.messages import RequestError

MAX_NESTING = 32
EXACT_IN_A_DOUBLE = 2**53
NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
"""The quoted spellings, for senders that must write strict JSON."""
_FLOAT32 = np.dtype(np.float32)
_ITEM_TYPES: dict[str, set[type]] = {"O": {str}, "b": {bool}}
_DECIMAL = re.compile(r"-?[0-9]{1,20}")

Leeway = Literal["none", "ones", "any"]
"""How a shape may differ from the declared one: not at all, by leaving out sizes of 1 at its end, or in any way."""


class TensorSpec:
    """What one input or output must be."""

    def __init__(self, role: str, key: str, info: TensorInfo, leeway: Leeway = "none") -> None:
        self.key, self.leeway = key, leeway
        self.dtype = numpy_dtype(info.dtype)
        self.shape = info.shape
        self.is_complex = self.dtype.kind == "c"
        self.is_float = is_inexact(self.dtype) and not self.is_complex
        self.is_integer = self.dtype.kind in "iu"
        self.item_types = _ITEM_TYPES.get(self.dtype.kind, {int, float})
        """The types of the JSON values that it holds as they are."""
        sizes = ", ".join("?" if size is None else str(size) for size in info.shape or [])
        self.expected = f"{info.dtype} " + ("of any shape" if info.shape is None else f"with shape [{sizes}]")
        self.advice = ""
        """What follows each error."""
        self._subject = f"{role} {key!r}"
        self._last_shape: tuple[int, ...] | None = None

    def error(self, problem: str) -> RequestError:
        return RequestError(f"{self._subject} should be {self.expected}, but {problem}.{self.advice}")

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._last_shape and self.leeway != "any":
            left_out = (self.shape or [])[len(shape) :] if self.leeway == "ones" else []
            if not fits_shape(shape + (1,) * left_out.count(1), self.shape):
                raise self.error(f"it has shape {list(shape)}")
        self._last_shape = shape

    def fitted(self, numbers: Array) -> Array:
        """Return `numbers` in this dtype, if they have this shape."""
        self.check_shape(numbers.shape)
        return self.narrow(numbers)

    def narrow(self, numbers: Array) -> Array:
        """Return `numbers` in this dtype. Floats are rounded; nothing is truncated, wrapped or overflowed."""
        if numbers.dtype == self.dtype:
            return numbers
        if self.is_integer:
            self._check_whole(numbers)
            return numbers.astype(self.dtype)
        if self.dtype == _FLOAT32 and (rounded := _round_to_float32(numbers)) is not None:
            return rounded
        with np.errstate(all="ignore"):
            narrowed = numbers.astype(self.dtype)
        if np.count_nonzero(infinite := np.isinf(narrowed)) and (lost := numbers[infinite & ~np.isinf(numbers)]).size:
            raise self.error(f"{lost[0]} is out of range")
        return narrowed

    def _check_whole(self, numbers: Array) -> None:
        if numbers.dtype.kind == "f" and (fractions := numbers[np.trunc(numbers) != numbers]).size:
            raise self.error(f"{fractions[0]} is not a whole number")
        if numbers.size:
            self.check_range(numbers.min().item(), numbers.max().item())

    def check_range(self, *extremes: float) -> None:
        limits = np.iinfo(self.dtype)
        for number in extremes:
            if not limits.min <= number <= limits.max:
                raise self.error(f"{brief(number)} is out of range")


def tensor_from_json(value: Any, spec: TensorSpec) -> Array:
    shape, items = flatten(value, spec)
    if spec.is_complex and items:
        if shape[-1:] != (2,):
            raise spec.error("its numbers are not [real, imaginary] pairs")
        shape = shape[:-1]
    if not items and spec.shape:
        # JSON cannot show the sizes that follow an empty dimension.
        shape += tuple(size or 0 for size in spec.shape[len(shape) :])
    spec.check_shape(shape)
    return _convert(items, spec).reshape(shape)


def tensor_to_json(tensor: Array, key: str = "", *, portable: bool = False) -> Any:
    """Return plain Python values. With `portable`, those that a double or strict JSON cannot hold become strings."""
    tensor = as_json_dtype(tensor)
    if tensor.dtype.kind == "O":
        if tensor.ndim == 1 and not key.endswith("_bytes"):
            with suppress(UnicodeDecodeError):
                return list(map(bytes.decode, tensor.tolist()))
        return map_items(_as_base64 if key.endswith("_bytes") else _as_text, tensor).tolist()
    if portable and tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
        return map_items(lambda number: number if math.isfinite(number) else json.dumps(number), tensor).tolist()
    if portable and tensor.dtype.kind in "iu" and tensor.dtype.itemsize == 8:
        return map_items(lambda number: number if abs(number) < EXACT_IN_A_DOUBLE else str(number), tensor).tolist()
    return tensor.tolist()


def as_json_dtype(tensor: Array) -> Array:
    """Return complex numbers as [real, imaginary] pairs, and 16-bit floats widened."""
    if tensor.dtype.kind == "c":
        return np.stack([tensor.real, tensor.imag], axis=-1)
    return tensor.astype(np.float32) if tensor.dtype.itemsize == 2 and is_inexact(tensor.dtype) else tensor


def brief(value: object) -> str:
    """Return a value as its sender would recognise it, short enough for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return json.dumps(value) if value is None or isinstance(value, bool | float) else reprlib.repr(value)


@np.errstate(over="raise")
def _round_to_float32(numbers: Array) -> Array | None:
    """Round, or return None on overflow. The processor's flag reports that at no cost, unlike for bfloat16."""
    try:
        return numbers.astype(_FLOAT32)
    except FloatingPointError:
        return None


def flatten(value: Any, spec: TensorSpec) -> tuple[tuple[int, ...], list[Any]]:
    """Return the shape of nested lists, and their items in order."""
    shape: list[int] = []
    items = [value]
    while items and type(items[0]) is list:
        if len(shape) == MAX_NESTING:
            raise spec.error(f"it is nested more than {MAX_NESTING} levels deep")
        size = len(items[0])
        for item in items:
            if type(item) is not list or len(item) != size:
                found = f"one of {len(item)}" if type(item) is list else brief(item)
                raise spec.error(f"it is ragged: at depth {len(shape)}, a list of {size} stands beside {found}")
        shape.append(size)
        items = list(chain.from_iterable(items))
    return tuple(shape), items


def _convert(items: list[Any], spec: TensorSpec) -> Array:
    types = set(map(type, items))
    if list in types:
        raise spec.error("it is ragged: a list stands beside a single value")
    if spec.dtype.kind == "O":
        if types == {str}:
            with suppress(UnicodeError):
                return np.array(list(map(str.encode, items)), dtype=object)
        return np.array([_bytes(item, spec) for item in items], dtype=object)
    if spec.dtype.kind == "b":
        if types - {bool}:
            raise spec.error(f"it holds {brief(next(item for item in items if type(item) is not bool))}")
        return np.array(items, dtype=bool)
    if spec.is_integer:
        integers = items if types <= {int} else [_integer(item, spec) for item in items]
        spec.check_range(min(integers, default=0), max(integers, default=0))
        return np.array(integers, dtype=spec.dtype)
    doubles = _doubles(items if types <= {int, float} else [_real(item, spec) for item in items], spec)
    return spec.narrow(doubles.view(np.complex128) if spec.is_complex else doubles)


def _doubles(numbers: Sequence[float], spec: TensorSpec) -> Array:
    try:
        return np.array(numbers, dtype=np.float64)
    except OverflowError:
        raise spec.error(f"{brief(max(numbers, key=abs))} is out of range") from None


def _real(item: Any, spec: TensorSpec) -> float:
    if type(item) in (int, float):
        number: float = item
        return number
    if type(item) is str and item in NOT_FINITE:
        return NOT_FINITE[item]
    raise spec.error(f"it holds {brief(item)}")


def _integer(item: Any, spec: TensorSpec) -> int:
    if type(item) is float and not item.is_integer():
        raise spec.error(f"{brief(item)} is not a whole number")
    if type(item) in (int, float) or (type(item) is str and spec.dtype.itemsize == 8 and _DECIMAL.fullmatch(item)):
        return int(item)
    raise spec.error(f"it holds {brief(item)}")


def _bytes(item: Any, spec: TensorSpec) -> bytes:
    try:
        if type(item) is str:
            return item.encode()
        if type(item) is dict and list(item) == ["b64"] and type(item["b64"]) is str:
            # TF Serving takes either alphabet, with or without padding. `base64` and MIME encoders break lines.
            text = "".join(item["b64"].split()).rstrip("=")
            return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    except ValueError:
        raise spec.error(f"it holds invalid {'Unicode' if type(item) is str else 'base64'}") from None
    raise spec.error(f'it holds {brief(item)} where a string or {{"b64": "..."}} belongs')


def _as_base64(content: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(content).decode()}


def _as_text(content: bytes) -> str | dict[str, str]:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return _as_base64(content)
