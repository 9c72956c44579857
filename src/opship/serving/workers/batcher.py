"""Answer several requests with as few calls of the model as give each the answer that it would get alone."""

import logging
import random
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise, starmap
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np

from opship.core.formats.answers import NAN_SCORES, NAN_VALUE, Tensors, default_tolerances, find_difference, take_rows
from opship.core.formats.bundle import Signature
from opship.core.loaders.session import CallError
from opship.serving.codecs import PREDICT
from opship.serving.codecs.calls import Call, Decoder, Signatures, count_rows
from opship.serving.codecs.composites import check_parts
from opship.serving.codecs.images import find_bad_image
from opship.serving.codecs.instances import Instances, plan_instances
from opship.serving.codecs.predict import BINARY_ENCODERS, encode_rows
from opship.serving.codecs.records import record_of
from opship.serving.codecs.request_keys import check_counts
from opship.serving.messages import Record, Reply, RequestError
from opship.serving.workers.channel import DECODING, Submitted

log = logging.getLogger(__name__)

Run = Callable[..., Tensors]
"""A function of a signature's name and its inputs. Any further arguments name the only outputs that are needed."""

_CALLS_CHECKED_WHOLE = 8
_CALLS_BETWEEN_CHECKS = 64
MOST_MERGED_ROWS = 256
_SENDERS_FAULTS = ("InvalidArgumentError", "OutOfRangeError")

Answers = list[tuple[int, Reply]]
"""Replies, each with its request's place among those given."""
_Member = tuple[int, Call, int, bytes]
"""A request's place, its call, its number of rows, and its Accept header."""
_Usual = tuple[int, Any, int, Submitted]
"""The same for a usual request, with its rows for a call. The request is kept, in case they prove to be wrong."""
_Counted = TypeVar("_Counted", _Member, _Usual)
_decoder_named: Callable[[str], Decoder] = cache(resolve_name)


def refusing_nan_answers(run: Run) -> Run:
    """Make a call fail when it answers NaN. It is for a model from `train`, whose graph may predate its own check."""

    def checked(name: str, inputs: Tensors, *_: str) -> Tensors:
        outputs = run(name, inputs)  # All of them, since a label does not show that its scores were NaN.
        for key, array in outputs.items():
            if array.dtype.kind == "f" and np.count_nonzero(np.isnan(array)):
                raise CallError(NAN_SCORES if key.endswith("scores") else NAN_VALUE, kind="InvalidArgumentError")
        return outputs

    return checked


class SpotCheck:
    """A check that repeats merged requests alone: all those in the first few calls, and then one now and then."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._calls = 0

    def find_difference(self, name: str, merged: Tensors, outputs: Tensors, parts: Sequence[slice]) -> str | None:
        """Return an output in which a request's answer depended on the others. `parts` are the requests' rows."""
        self._calls += 1
        if self._calls > _CALLS_CHECKED_WHOLE:
            if self._calls % _CALLS_BETWEEN_CHECKS:
                return None
            parts = [random.choice(parts)]
        return next((key for part in parts if (key := self._difference(name, merged, outputs, part))), None)

    def _difference(self, name: str, merged: Tensors, outputs: Tensors, part: slice) -> str | None:
        answer = take_rows(outputs, part)
        try:
            alone = self._run(name, take_rows(merged, part), *outputs)
            key = _differing_output(alone, answer)
            if key is None or alone[key].shape != answer[key].shape:
                return key
            # A product is summed in another order at another batch size, and a rounding after it may flip. That is
            # the cause if the request gets the same answer in the same place among copies of itself.
            rows = np.arange(len(next(iter(merged.values()))))
            copies = take_rows(merged, part.start + (rows - part.start) % (part.stop - part.start))
            return _differing_output(take_rows(self._run(name, copies, *outputs), part), answer)
        except CallError:
            return next(iter(outputs))


def _differing_output(expected: Tensors, found: Tensors) -> str | None:
    tolerances = default_tolerances(expected)
    return next((key for key in expected if find_difference(expected[key], found[key], tolerances[key])), None)


def may_merge(signature: Signature) -> bool:
    batched = all(info.shape is None or info.shape[:1] == [None] for info in signature.inputs.values())
    steady = not signature.changes_state and not signature.has_composites
    return signature.rows_independent and steady and bool(signature.inputs) and batched


class Batcher:
    def __init__(
        self,
        run: Run,
        signatures: Signatures,
        max_body_bytes: int,
        note: Callable[[str], None],
        on_difference: Callable[[str], None],
    ) -> None:
        self._spot_check = SpotCheck(run)
        self._on_difference = on_difference
        self._run = run
        self._signatures = signatures
        self._instances = plan_instances(signatures)
        self.mergeable = {name for name, signature in signatures.described.items() if may_merge(signature)}
        self._max_body_bytes = max_body_bytes
        self._note = note
        self._running = {name: f"running signature {name!r}" for name in signatures.described}
        self.example_counts: list[int] = []
        """How many tf.Examples each of the requests had that had any, until a reader empties it."""
        self.records: dict[int, Record] = {}
        """Likewise, by place, the answered requests that are to be logged."""
        self._logged: Collection[int] = ()

    def answer(self, requests: Iterable[Submitted], logged: Collection[int] = ()) -> Iterator[tuple[Answers, int]]:
        """Yield the answers of each call of the model, with the number of requests in it. `logged` are places."""
        self._logged, instances = logged, self._instances
        usual: list[_Usual] = []
        others: list[tuple[int, Submitted]] = []
        for place, request in enumerate(requests):
            body, decoder, name, accept = request
            may_be_usual = decoder == PREDICT and not name and accept not in BINARY_ENCODERS
            if instances and may_be_usual and (rows := instances.read(body)) is not None:
                usual.append((place, rows, len(rows), request))
            else:
                others.append((place, request))
        if instances and usual:
            for batch in _batches(usual):
                yield from self._answer_usual(instances, batch)
        if others:
            yield from self._answer_any(others)

    def _answer_usual(self, instances: Instances, batch: Sequence[_Usual]) -> Iterator[tuple[Answers, int]]:
        places, requests, counts, _ = zip(*batch, strict=True)
        if not (inputs := instances.inputs(requests)):
            yield from self._answer_any([(place, request) for place, _, _, request in batch])
            return
        self._note(self._running[instances.name])
        if len(batch) == 1:
            yield [(places[0], self._answer_alone(places[0], instances.call(inputs), b""))], 1
            return
        parts = _parts(counts)
        if instances.name in self.mergeable and (outputs := self._run_merged(instances.name, inputs, parts)):
            for place, part in zip(places, parts, strict=True) if self._logged else ():
                if place in self._logged:
                    call = instances.call(take_rows(inputs, part))
                    self.records[place] = record_of(call, take_rows(outputs, part), self._signatures)
            yield list(zip(places, encode_rows(outputs, parts), strict=True)), len(batch)
        else:
            for place, part in zip(places, parts, strict=True):
                yield [(place, self._answer_alone(place, instances.call(take_rows(inputs, part)), b""))], 1

    def _answer_any(self, requests: Iterable[tuple[int, Submitted]]) -> Iterator[tuple[Answers, int]]:
        refused: Answers = []
        groups: dict[Hashable, list[_Member]] = {}
        self._note(DECODING)
        for place, (body, decoder, name, accept) in requests:
            try:
                call = _decoder_named(decoder)(body, self._signatures, name, accept, self._max_body_bytes)
                if declared := self._signatures.described[call.name].composite_inputs:
                    check_parts(call.inputs, declared)
                elif call.keys:
                    check_counts(call.keys, count_rows(call.inputs.values()))
                self._signatures.respell(call)
                self._signatures.complete_shapes(call)
            except RequestError as error:
                refused.append((place, error.reply(accept)))
                continue
            if call.examples:
                self.example_counts.append(call.examples)
            # Rows were shown to be independent only in the declared shapes.
            may_join = call.name in self.mergeable and not self._signatures.misfit(call)
            rows = count_rows(call.inputs.values()) if may_join else 0
            kind = (call.name, call.outputs, *[value.shape[1:] for value in call.inputs.values()]) if rows else place
            groups.setdefault(kind, []).append((place, call, rows, accept))
        if refused:
            yield refused, 0
        for group in groups.values():
            self._note(self._running[group[0][1].name])
            for batch in _batches(group):
                if len(batch) > 1 and self.mergeable and (answers := self._answer_together(batch)):
                    yield answers, len(batch)
                else:
                    for place, call, _, accept in batch:
                        yield [(place, self._answer_alone(place, call, accept))], 1

    def _answer_together(self, batch: Sequence[_Member]) -> Answers | None:
        first, parts = batch[0][1], _parts(rows for _, _, rows, _ in batch)
        merged = {key: np.concatenate([call.inputs[key] for _, call, _, _ in batch]) for key in first.inputs}
        if not (outputs := self._run_merged(first.name, merged, parts, *first.outputs)):
            return None
        return [
            (place, self._reply(place, call, accept, take_rows(outputs, part)))
            for (place, call, _, accept), part in zip(batch, parts, strict=True)
        ]

    def _run_merged(self, name: str, merged: Tensors, parts: Sequence[slice], *wanted: str) -> Tensors | None:
        """Make one call, or return None if it fails: each request is then run alone, and only the guilty ones fail."""
        try:
            outputs = self._run(name, merged, *wanted)
        except CallError:
            return None
        if count_rows(outputs.values()) != parts[-1].stop:
            return None
        if key := self._spot_check.find_difference(name, merged, outputs, parts):
            self.mergeable.clear()
            self._on_difference(f"Output {key!r} of signature {name!r}")
            return None
        return outputs

    def _answer_alone(self, place: int, call: Call, accept: bytes) -> Reply:
        try:
            return self._reply(place, call, accept, self._run(call.name, call.inputs, *call.outputs))
        except CallError as error:
            # TensorFlow's errors are named after gRPC's codes.
            code = re.sub(r"\B(?=[A-Z])", "_", error.kind.removesuffix("Error")).upper()
            if error.kind in _SENDERS_FAULTS:
                refused = find_bad_image(call, self._run, self._signatures) or f"inputs {list(call.inputs)}"
                refusal = f"The model refused {refused}: {error.message}"
                return RequestError(refusal + self._signatures.advice(call), 400, code).reply(accept)
            # An op's message may quote its input, so it goes to the sender and not to the log.
            log.error("Signature %r failed with %s. The reply has the op's message.", call.name, error.kind)
            return RequestError(f"The model failed with {error.kind}: {error.message}", 500, code).reply(accept)

    def _reply(self, place: int, call: Call, accept: bytes, outputs: Tensors) -> Reply:
        try:
            reply = call.encode(outputs)
        except RequestError as error:
            return error.reply(accept)
        if place in self._logged and not call.is_check:
            self.records[place] = record_of(call, outputs, self._signatures)
        return reply


def _parts(counts: Iterable[int]) -> list[slice]:
    return list(starmap(slice, pairwise(accumulate(counts, initial=0))))


def _batches(group: Sequence[_Counted]) -> Iterator[list[_Counted]]:
    batch: list[_Counted] = []
    rows = 0
    for member in group:
        if batch and rows + member[2] > MOST_MERGED_ROWS:
            yield batch
            batch, rows = [], 0
        batch.append(member)
        rows += member[2]
    yield batch
