"""The usual request, a few JSON "instances" for the default signature and nothing else, read and answered in bulk.

NumPy takes as long to begin on one row as to finish a hundred, so the rows of many requests are converted together.
The checks are those of `predict.py`, which is left any request that is unusual or wrong, and words its refusal.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import simdjson

from opship.core.formats.answers import Tensors
from opship.serving.codecs.calls import Call, Signatures
from opship.serving.codecs.columns import NamedColumns, by_column
from opship.serving.codecs.json_readers import DOUBTS, QuickReader
from opship.serving.codecs.predict import encode_json

_MOST_BYTES = 64 * 2**10
"""A larger request gains nothing, and would lose much by being parsed twice."""
_HEAD_BYTES = 80
_encode = partial(encode_json, {}, True)


class Instances:
    """What is settled once for a signature: it takes either a table's columns or one tensor of numbers."""

    def __init__(self, signatures: Signatures, table: NamedColumns | None) -> None:
        self.name, specs = signatures.choose("")
        self._table, self._spec = table, next(iter(specs.values()))
        self._row_shapes = {key: tuple(spec.shape or ())[1:] for key, spec in specs.items()}

    def read(self, body: bytes) -> Any:
        """Return a request's rows, as a list or an array, or None if it is not the usual request."""
        if len(body) > _MOST_BYTES or body.find(b'"instances"', 0, _HEAD_BYTES) < 0:
            return None
        try:
            root: Any = (reader := QuickReader(body)).root
            node = root["instances"]
            is_bare = len(root) == 1 or (len(root) == 2 and root["signature_name"] == self.name)
            if not is_bare or type(node) is not simdjson.Array:
                return None
            if self._table:
                named = node.as_list()
                return named if named and type(named[0]) is dict else None
            rows = reader.numbers(node, self._spec)
            reader.finish()
        except DOUBTS:
            return None
        return rows if rows.shape[1:] == self._row_shapes[self._spec.key] else None

    def inputs(self, requests: Sequence[Any]) -> Tensors | None:
        """Return the inputs for the rows of all these requests, or None if any has a wrong one."""
        if not self._table:
            return {self._spec.key: np.concatenate(requests) if len(requests) > 1 else requests[0]}
        rows = list(chain.from_iterable(requests))
        try:
            inputs = self._table.respelled(self._table.tensors(by_column(rows), len(rows)))
        except DOUBTS:
            return None
        # A shape that is only tolerated has to be completed, or kept from other requests.
        return inputs if {key: one.shape[1:] for key, one in inputs.items()} == self._row_shapes else None

    def call(self, inputs: Tensors) -> Call:
        """Return the call of one request, as `predict.decode` makes it."""
        return Call(self.name, inputs, _encode, in_rows=True, by_columns=self._table is not None)


def plan_instances(signatures: Signatures) -> Instances | None:
    """Return the reader of a model's usual request, if any two such requests have rows of the same shape."""
    name = signatures.default
    signature, table = signatures.described.get(name), signatures.tables.get(name)
    if not signature or signature.has_composites or signatures.request_keys[name] or name in signatures.without_rows:
        return None
    specs = list(signatures.choose(name)[1].values())
    if not all(spec.shape and spec.shape[0] is None and all(spec.shape[1:]) for spec in specs):
        return None
    if isinstance(table, NamedColumns):
        return Instances(signatures, table)
    return Instances(signatures, None) if len(specs) == 1 and (specs[0].is_float or specs[0].is_integer) else None
