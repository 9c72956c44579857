"""Score one bundle on spooled rows, through the loader that the server uses. Runs in a process of its own."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from opship.answers import numpy_dtype
from opship.bundle import DEFAULT_SIGNATURE, open_bundle
from opship.bundle_loader import load_bundled_libraries
from opship.errors import OpshipError
from opship.loaders import load_model
from opship.training.data.chunk import rows_per_chunk
from opship.training.data.spool import Spool
from opship.training.evaluation.metrics import ClassificationTotals, RegressionTotals

_MOST_ROWS_AT_ONCE = 256


def score(bundle_path: str, rows_path: str, vocabulary: list[str]) -> dict[str, Any]:
    """Return `Scores` as JSON. `vocabulary` spells the rows' labels."""
    bundle, spool = open_bundle(Path(bundle_path)), Spool(Path(rows_path))
    assert bundle.manifest.training
    classes = [str(label) for label in bundle.manifest.training.classes or ()]
    totals = ClassificationTotals(classes, vocabulary) if classes else RegressionTotals(len(spool))
    dtype = numpy_dtype(bundle.manifest.signatures[DEFAULT_SIGNATURE].inputs["features"].dtype)
    load_bundled_libraries(bundle)
    with closing(load_model(bundle)) as model:
        for rows in spool.in_order(min(_MOST_ROWS_AT_ONCE, rows_per_chunk(int(np.prod(spool.shape))))):
            features = np.ascontiguousarray(rows.x, dtype)
            outputs = model.run(DEFAULT_SIGNATURE, {"features": features})
            if not np.isfinite(outputs["scores" if classes else "value"]).all():
                raise OpshipError("The model answers NaN or infinity for some rows.")
            totals.add(rows.codes if classes else rows.values, outputs)
    return totals.scores().model_dump()
