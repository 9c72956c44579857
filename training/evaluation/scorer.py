"""Score one bundle on spooled rows, through the loader that the server uses. Runs in a process of its own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from opship.answers import Array, numpy_dtype
from opship.bare_tensorflow import allow_keras
from opship.bundle import Bundle, TensorInfo, main_signature, open_bundle, prefixed
from opship.bundle_loader import load_bundled_libraries
from opship.errors import OpshipError
from opship.loaders import load_model
from opship.training.data.chunk import CHUNK_BYTES
from opship.training.data.spool import FOLDS, Spool
from opship.training.data.table.spool import FOLD, MATRIX, TableRows, TableSpool, key_of
from opship.training.evaluation.results import Results, SliceResult
from opship.training.evaluation.tally import Block, ScoringPlan, Tally

_MOST_ROWS_AT_ONCE = 256
_MOST_ROWS_TALLIED_AT_ONCE = 16_384
MOST_SLICES = 1000


def score(bundle_path: str, rows_path: str, plan: dict[str, Any]) -> dict[str, Any]:
    """Return `Results` as JSON."""
    bundle, planned = open_bundle(Path(bundle_path)), ScoringPlan(**plan)
    load_bundled_libraries(bundle, may_import_packages=bool(planned.trainer))
    if planned.trainer:
        allow_keras()
    spool = TableSpool(Path(rows_path)) if TableSpool.is_in(Path(rows_path)) else Spool(Path(rows_path))
    empty = Tally.for_model(bundle.manifest.training, planned, len(spool))
    whole = empty()
    folds: dict[int, Tally] = defaultdict(empty)
    slices: dict[str, dict[bytes, Tally]] = defaultdict(lambda: defaultdict(empty))
    for block in _answered(bundle, spool):
        whole.add(block)
        for fold, part in block.by(block.rows.folds) if planned.with_folds else ():
            folds[fold].add(part)
        for column, values in block.rows.slices.items():
            for value, part in block.by(values):
                slices[column][value].add(part)
            if len(slices[column]) > MOST_SLICES:
                raise OpshipError(
                    f"The column {column!r} has over {MOST_SLICES:,} values, which is too many to slice by.",
                    fix="Take it out of `slices`, or slice by a coarser column.",
                )
    by_slice = {
        column: {
            value.decode(errors="replace"): SliceResult(rows=tally.rows, metrics=tally.metrics(is_part=True))
            for value, tally in tallies.items()
        }
        for column, tallies in slices.items()
    }
    without = [
        empty().joined(tally for other, tally in folds.items() if other != fold).metrics(is_part=True)
        for fold in (sorted(folds) if len(folds) > 1 else ())
    ]
    results = Results(
        rows=whole.rows, metrics=whole.metrics(), labels=whole.scores(), slices=by_slice, without_each_fold=without
    )
    return results.model_dump()


def _answered(bundle: Bundle, spool: Spool | TableSpool) -> Iterator[Block]:
    """The model gets a few rows at a time, and the tallies get many."""
    name, training = main_signature(bundle), bundle.manifest.training
    inputs = bundle.manifest.signatures[name].inputs
    columns = {one.input or column: column for column, one in ((training and training.columns) or {}).items()}
    checked = [
        prefixed(prefix, key) for prefix in (training.all_labels if training else ()) for key in ("scores", "value")
    ]
    waiting: list[Block] = []
    with closing(load_model(bundle)) as model:
        for rows in _in_order(spool, inputs):
            x = rows.x
            tensors = {
                key: _fitted(x[columns.get(key, key)], info)
                if isinstance(x, dict)
                else np.ascontiguousarray(x, numpy_dtype(info.dtype))
                for key, info in inputs.items()
            }
            answers = model.run(name, tensors)
            if not all(np.isfinite(answers[key]).all() for key in checked if key in answers):
                raise OpshipError("The model answers NaN or infinity for some rows.")
            if uneven := [key for key, value in answers.items() if value.shape[:1] != (len(rows),)]:
                raise OpshipError(
                    f"The model's output {uneven[0]!r} has no entry for each row, so it cannot be scored."
                )
            labels = {
                key: array
                for key, array in rows.arrays.items()
                if key != MATRIX and not key.startswith(key_of("x", ""))
            }
            waiting.append(Block(TableRows(labels), answers))
            size = sum(array.nbytes for array in answers.values())
            if len(waiting) * len(rows) >= _MOST_ROWS_TALLIED_AT_ONCE or len(waiting) * size >= CHUNK_BYTES:
                yield Block.joined(waiting)
                waiting = []
    if waiting:
        yield Block.joined(waiting)


def _in_order(spool: Spool | TableSpool, inputs: Mapping[str, TensorInfo]) -> Iterator[TableRows]:
    fixed = {info.shape[0] for info in inputs.values() if info.shape and info.shape[0]}
    if isinstance(spool, TableSpool):
        yield from spool.in_order(min(fixed, default=_MOST_ROWS_AT_ONCE))
        return
    done = 0
    for rows in spool.in_order(
        min(fixed, default=max(1, min(_MOST_ROWS_AT_ONCE, CHUNK_BYTES // math.prod(spool.shape))))
    ):
        folds = np.arange(done, done := done + len(rows.x)) % FOLDS
        yield TableRows({MATRIX: rows.x, key_of("codes", 0): rows.codes, key_of("values", 0): rows.values, FOLD: folds})


def _fitted(array: Array, info: TensorInfo) -> Array:
    """Another model's lists may be longer."""
    length = info.shape[1] if info.shape and len(info.shape) == array.ndim > 1 else None
    return np.ascontiguousarray(array[:, :length] if length else array, numpy_dtype(info.dtype))
