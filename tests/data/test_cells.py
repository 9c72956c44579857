"""A cell's kind and number, whatever stands beside it."""

import numpy as np
import pyarrow as pa
import pytest

from opship.data.options import ReadOptions
from opship.data.readers.load_data import read_custom
from opship.data.table.cells import Kind, read_cells

CELLS = {
    Kind.WHOLE: {"0": 0, "-0": 0, "-12": -12, "+7": 7, "\N{NO-BREAK SPACE}5": 5, "1" + "0" * 18: 1e18},
    Kind.FRACTION: {"0.125": 0.125, "-1.5": -1.5, "1234.567": 1234.567, "1.": 1, "-.5": -0.5, "1.5e-07": 1.5e-7},
    Kind.GROUPED: {"1.234": 1.234, "-999.000": -999},
    Kind.CODE: {"007": 7, "-01": -1, "1e5": 1e5, "9" * 19: np.nan},
    Kind.WORD: dict.fromkeys(["-", ".", "--1", "1-2", "1.2.3", "1.5e", "1.5x", "0x1", "inf", "1/2", "1:2"], np.nan),
    Kind.EMPTY: dict.fromkeys(["", " "], np.nan),
}


@pytest.mark.parametrize("beside", [[], ["-2.5"], ["", "-3"], ["word"]])
@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_is_read_by_itself(kind, beside):
    for cell, number in CELLS[kind].items():
        cells = read_cells(pa.array(["-left.out", *beside, cell, *beside])[1:], ".?")
        np.testing.assert_equal((cell, cells.kinds[len(beside)], cells.numbers[len(beside)] + 0), (cell, kind, number))


def test_rows_outlast_the_array_that_a_load_data_fills_again(tmp_path):
    def load_data(_):
        x = np.empty(1)
        for x[0] in range(3):
            yield {"x": x}, x

    chunks = list(read_custom(load_data, tmp_path, ReadOptions()))
    assert [chunk.table.to_pylist() for chunk in chunks] == [[{"x": n, "label": n}] for n in range(3)]
