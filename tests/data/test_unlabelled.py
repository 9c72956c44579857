"""Rows to predict have their decimal marks settled by all that settles them in training."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from opship import OpshipError
from opship.core.formats.bundle import TensorInfo
from opship.data import Interface, ReadOptions, fetch_source, read_unlabelled, unlabelled

DTYPES = {"a": "float64", "b": "float64", "note": "string"}
MODEL = Interface(None, {name: TensorInfo(dtype=dtype, shape=[None]) for name, dtype in DTYPES.items()})


def column_a(folder, rows, typed=None):
    """Its values in a text table, and in a Parquet file of one row after it."""
    (folder / "1.tsv").write_text("".join(f"{row}\n" for row in ["a b note id", *rows]).replace(" ", "\t"))
    if typed:
        parquet.write_table(pa.table({"a": [typed], "b": [1], "note": ["x"], "id": ["k"]}), folder / "2.parquet")
    runs = read_unlabelled(fetch_source(str(folder), folder / ".copy"), ReadOptions(), MODEL, ["id"])
    return [value for run in runs for value in run.tensors(0, run.count)["a"].tolist()]


@pytest.mark.parametrize(
    ("rows", "typed", "expected"),
    [
        (["1,234 1 2,5 k"], None, [1.234]),
        (["1,234 1 x 2,5"], None, [1.234]),
        (["1.234 1 x k", "900 1 x k"], 0.5, [1.234, 900, 0.5]),
    ],
)
def test_text_a_key_or_a_typed_file_may_settle_a_mark(tmp_path, rows, typed, expected):
    assert column_a(tmp_path, rows, typed) == expected


@pytest.mark.parametrize(
    ("rows", "typed"), [(["1,234 2,5 0.5 k"], None), (["1,234 2,5 x 0.5"], None), (["1.234 1 x k"], 900)]
)
def test_text_a_key_or_a_typed_file_may_put_a_mark_in_doubt(tmp_path, rows, typed):
    with pytest.raises(OpshipError, match=r"row 2, column 'a': '1.234' is ambiguous"):
        column_a(tmp_path, rows, typed)


def test_typed_text_is_taken_for_a_number_unless_its_comma_may_separate_thousands(tmp_path):
    assert column_a(tmp_path, ["1 1 x k"], "1,5") == [1, 1.5]
    with pytest.raises(OpshipError, match=r"row 1, column 'a': expected a number whose comma .* found '1,234'"):
        column_a(tmp_path, ["1 1 x k"], "1,234")


@pytest.mark.parametrize("other", ["2.345", "NA", "0.5"])
def test_rows_that_leave_no_doubt_are_read_once(tmp_path, monkeypatch, other):
    read, readings = unlabelled.read_source, []
    monkeypatch.setattr(unlabelled, "read_source", lambda *given: readings.append(given) or read(*given))
    assert column_a(tmp_path, ["1.234 1 x k", f"{other} 1 x k"])[0] == 1.234
    assert len(readings) == 1
