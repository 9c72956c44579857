"""Two ways to read a JSON body: a quick one for well-formed requests, and a plain one that has the last word."""

import json
import math
import threading
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import simdjson

from opship.core.formats.answers import Array
from opship.serving.codecs.tensors import EXACT_IN_A_DOUBLE, MAX_NESTING, TensorSpec, tensor_from_json
from opship.serving.messages import RequestError

LISTS = (list, simdjson.Array)
OBJECTS = (dict, simdjson.Object)

_PROXIES = (simdjson.Array, simdjson.Object)
_MOST_QUICK_KEYS = 1000
_SHORT_LIST = 32
_BYTES_SCANNED_IN_A_JUMP = 2000
_JUMPS_TO_START_NUMPY = 8
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
# A parser keeps its buffers, which saves allocating them, so a rare huge body gets one of its own.
_LARGEST_FOR_THE_KEPT_PARSER = 4 * 2**20


class _Kept(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()


_kept = _Kept()


class UnsureError(Exception):
    """The quick reader cannot vouch for this body."""


DOUBTS = (UnsureError, RequestError, ValueError, TypeError, KeyError, RuntimeError)
"""The errors after which a body goes to the plain reader. simdjson reports with built-in ones."""


class PlainReader:
    """Python's own parser, which knows NaN, Infinity and integers of any size."""

    def __init__(self, body: bytes) -> None:
        try:
            self.root = json.loads(body.decode("utf-8-sig"), parse_float=_finite_float)
        except RecursionError:
            raise RequestError(f"The body is nested more than {MAX_NESTING} levels deep.") from None
        except ValueError as error:
            raise RequestError(f"The body is not valid JSON: {error}.") from None

    def fields(self, node: Any) -> dict[str, Any]:
        fields: dict[str, Any] = node
        return fields

    def items(self, node: Any) -> list[Any]:
        items: list[Any] = node
        return items

    def value(self, node: Any) -> Any:
        return node

    def tensor(self, node: Any, spec: TensorSpec) -> Array:
        return tensor_from_json(node, spec)


class QuickReader:
    """simdjson, which copies numbers into an array without making a Python object of each.

    Its copy flattens whatever lists it meets. So the lengths of the expected lists are checked, and `finish` makes
    sure that those were all: that they account for every "[" in the body.
    """

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.root = (_kept.parser if len(body) <= _LARGEST_FOR_THE_KEPT_PARSER else simdjson.Parser()).parse(body)
        self._lists = 0
        self._values: list[Any] = []
        """The values taken as Python objects. Their lists need counting only if some numbers were copied too."""
        self._has_copied = False

    def finish(self) -> None:
        if self._has_copied:
            lists = self._lists
            for value in self._values:
                lists += sum(type(item) is list for level in levels(value) for item in level)
            if _has_more_brackets(self._body, lists):
                raise UnsureError

    def fields(self, node: Any) -> dict[str, Any]:
        # Each look-up scans the object, and finds the first of a repeated key where Python keeps the last.
        if (size := len(node)) > _MOST_QUICK_KEYS or len(fields := {key: node[key] for key in node}) != size:
            raise UnsureError
        return fields

    def items(self, node: Any) -> list[Any]:
        self._lists += 1
        return list(node)

    def value(self, node: Any) -> Any:
        if type(node) is simdjson.Array:
            node = node.as_list()
        elif type(node) is simdjson.Object:
            node = node.as_dict()
        self._values.append(node)
        return node

    def tensor(self, node: Any, spec: TensorSpec) -> Array:
        if type(node) is list and node:
            return self._stack(node, spec)
        if type(node) is not simdjson.Array or not (spec.is_float or spec.is_integer):
            return tensor_from_json(self.value(node), spec)
        return self.numbers(node, spec)

    def numbers(self, node: Any, spec: TensorSpec) -> Array:
        """Return a list of the body as a tensor of floats or integers."""
        return spec.fitted(self._numbers(node, spec))

    def _stack(self, rows: list[Any], spec: TensorSpec) -> Array:
        """Return one input's values, gathered from instances that name their inputs."""
        if type(rows[0]) is not simdjson.Array or not (spec.is_float or spec.is_integer):
            return tensor_from_json([self.value(row) if type(row) in _PROXIES else row for row in rows], spec)
        arrays = [self._numbers(row, spec) for row in rows]
        if len({(array.shape, array.dtype) for array in arrays}) > 1:
            raise UnsureError
        return spec.fitted(np.array(arrays))

    def _numbers(self, node: Any, spec: TensorSpec) -> Array:
        shape: list[int] = []
        lists, size, first = 0, 1, node
        while type(first) is simdjson.Array:
            if not (length := len(first)) or len(shape) == MAX_NESTING - 1:
                raise UnsureError
            shape.append(length)
            lists += size
            size *= length
            first = first[0]
        if not shape:
            raise UnsureError
        numbers, self._has_copied = _copy_numbers(node, spec), True
        # With as many lists as dimensions, those that gave the shape are the only ones.
        if numbers.size != size or (lists > len(shape) and not self._is_regular(node, shape)):
            raise UnsureError
        self._lists += lists
        return numbers.reshape(shape)

    def _is_regular(self, node: Any, shape: list[int]) -> bool:
        if shape[-1] < _SHORT_LIST and not self._lists and not self._values:
            # An image has a list for each pixel, and comparing the punctuation is quicker than visiting them.
            body = bytes(self._body)
            text = body[body.find(b"[") : body.rfind(b"]") + 1]
            if text.translate(None, _ALL_BUT_STRUCTURE) == _punctuation(shape):
                return True
        level = [node]
        for size in shape[1:]:
            level = list(chain.from_iterable(level))
            if set(map(type, level)) != {simdjson.Array} or set(map(len, level)) != {size}:
                return False
        return True


def levels(value: Any) -> Iterator[list[Any]]:
    """Yield the lists and objects in a JSON value, a level at a time from the outside in."""
    level = [value]
    while level := [item for item in level if type(item) in (list, dict)]:
        yield level
        level = list(chain.from_iterable(item.values() if type(item) is dict else item for item in level))


def _finite_float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise RequestError(f"The number {text[:40]} is out of range.")
    return number


def _copy_numbers(node: Any, spec: TensorSpec) -> Array:
    if spec.is_integer:
        try:
            return np.frombuffer(node.as_buffer(of_type="i"), np.int64)
        except TypeError:
            doubles = np.frombuffer(node.as_buffer(of_type="d"), np.float64)
        if np.abs(doubles).max(initial=0) >= EXACT_IN_A_DOUBLE:
            raise UnsureError
        return doubles
    return np.frombuffer(node.as_buffer(of_type="d"), np.float64)


def _has_more_brackets(body: bytes, expected: int) -> bool:
    """Return whether a body has over `expected` "[". bytes.count would take half as long as parsing does."""
    if expected > _JUMPS_TO_START_NUMPY + len(body) // _BYTES_SCANNED_IN_A_JUMP:
        return int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))) > expected
    position = -1
    for _ in range(expected + 1):
        position = body.find(b"[", position + 1)
        if position < 0:
            return False
    return True


def _punctuation(shape: list[int]) -> bytes:
    text = b""
    for size in reversed(shape):
        text = b"[" + (text + b",") * (size - 1) + text + b"]"
    return text
