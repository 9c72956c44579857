"""Answer blocks of rows in this process, on every core and in their order."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby, islice

import numpy as np

from opship.batch.blocks import Block, isolating
from opship.core.errors import OpshipError
from opship.core.formats.answers import Tensors, take_rows
from opship.core.formats.bundle import Bundle, Signature, TensorInfo
from opship.core.loaders.models import load_model
from opship.core.processes.allocator import keep_freed_memory
from opship.core.processes.machine import usable_cores
from opship.core.processes.threads import map_in_threads
from opship.serving import refusing_nan_answers

_MOST_ROWS_AT_ONCE, _MOST_ROWS_OF_FLOATS = 1024, 4096
_MOST_VALUES_AT_ONCE = 1 << 18
_MOST_CALLS_IN_A_TASK = 8


def rows_at_once(signature: Signature) -> int:
    """Return how many rows a call gets. Where rows may change each other's answers, each goes alone."""
    if not signature.rows_independent:
        return 1
    most = _MOST_ROWS_AT_ONCE
    # A text or an id may become any number of values inside a model.
    if all(info.dtype.startswith("float") for info in signature.inputs.values()):
        most = max(most, min(_MOST_ROWS_OF_FLOATS, _rows_that_fit(signature.outputs)))
    return max(1, min(most, _rows_that_fit(signature.inputs)))


def _rows_that_fit(tensors: Mapping[str, TensorInfo]) -> int:
    sizes = (math.prod(size or 1 for size in (info.shape or [])[1:]) for info in tensors.values())
    return _MOST_VALUES_AT_ONCE // max(sum(sizes), 1)


def answer_here(blocks: Iterable[Block], bundle: Bundle, name: str) -> Iterator[Block]:
    """Yield the blocks with a signature's answers, from threads that share the model. Its ops must be loaded."""
    signature = bundle.manifest.signatures[name]
    threads, step = 1 if signature.changes_state else usable_cores(), rows_at_once(signature)
    calls = max(1, min(_MOST_CALLS_IN_A_TASK, _rows_that_fit(signature.outputs) // step))
    tasks = (part for block in blocks for part in block.parts(calls * step))
    first = list(islice(tasks, 2 * threads))
    # When there are rows for every core, an op that spreads itself over them only loses time. TensorFlow's other
    # loader refuses the setting once anything has run.
    fills_the_cores = threads > 1 and len(first) == 2 * threads and bundle.manifest.loader == "graph"
    with closing(load_model(bundle, threads=1 if fills_the_cores else None)) as model:
        run = refusing_nan_answers(model.run) if bundle.manifest.training else model.run

        keep_memory = cache(partial(keep_freed_memory, megabytes=32))

        def call(block: Block, start: int, stop: int) -> Tensors:
            answers = run(name, take_rows(block.tensors, slice(start, stop)))
            keep_memory()
            if uneven := [key for key, value in answers.items() if value.shape[:1] != (stop - start,)]:
                raise OpshipError(f"The model's output {uneven[0]!r} has no entry for each row.")
            return answers

        def answer(block: Block) -> list[Block]:
            if block.error:
                return [block]
            answered = (isolating(part, partial(call, part), with_place=True) for part in block.parts(step))
            return list(_joined(block, chain.from_iterable(answered)))

        for answered in map_in_threads(answer, chain(first, tasks), threads):
            yield from answered


def _joined(block: Block, parts: Iterable[Block]) -> Iterator[Block]:
    """Yield a block's answered parts with neighbours of one shape joined, since each costs the writer its time."""
    start = 0
    for _, group in groupby(parts, lambda part: {key: value.shape[1:] for key, value in part.tensors.items()}):
        alike = list(group)
        stop = start + sum(part.count for part in alike)
        if alike[0].error or len(alike) == 1:
            yield from alike
        else:
            tensors = {key: np.concatenate([part.tensors[key] for part in alike]) for key in alike[0].tensors}
            yield replace(block.part(start, stop), tensors=tensors)
        start = stop
