import gzip

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from opship import OpshipError
from opship.data import chunk
from opship.data.options import ReadOptions
from opship.data.readers import text
from tests.data.support import Read, read

CLEAN = "length,petal width,kind\n5.5,-1,café\n0.125,2000,rose\n7,3.25,café\n"
ROWS = Read(["length", "petal width"], [[5.5, -1], [0.125, 2000], [7, 3.25]], ["café", "rose", "café"])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN.encode(),
    "gzipped": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": GERMAN.encode(),
    "quoted decimal commas": CLEAN.replace("5.5", '"5,5"')
    .replace("0.125", '"0,125"')
    .replace("3.25", '"3,25"')
    .encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "no last line end": CLEAN.strip().encode(),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n").encode(),
    "title": f"Kind\nFlowers, measured in 2024,\n,,\n{CLEAN}".encode(),
    "separator line": f"sep=;\n{GERMAN}".encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "quotes after spaces": CLEAN.replace("rose", ' "rose"').encode(),
    "a name on two lines": CLEAN.replace("petal width", '"petal\nwidth"').encode(),
    "rows of several widths": CLEAN.replace("rose", "rose,,").encode(),
    "empty last column": CLEAN.replace("\n", ",\n").encode(),
    "separate accent": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1).encode(),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}").encode(),
    "exponent": CLEAN.replace("2000", "2E+03").encode(),
    "all at once": gzip.compress(f"Blumen;;\n\n{GERMAN};;\n".replace("\n", "\r\n").encode("utf-16")),
}


def read_table(tmp_path, content, label="kind"):
    path = tmp_path / "flowers.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read(path, label=label)


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_table_as_people_save_it_gives_the_rows_of_a_clean_one(tmp_path, form):
    assert read_table(tmp_path, AS_PEOPLE_SAVE_IT[form]) == ROWS


def test_files_may_differ_in_the_order_case_and_spacing_of_their_columns(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    (tmp_path / "b.tsv").write_text("KIND \t Petal  Width\tLength\nlily\t8\t9\n")
    assert read(tmp_path, label="Kind") == Read(ROWS.features, [*ROWS.x, [9, 8]], [*ROWS.labels, "lily"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,kind\n1,2,x\n\n3,,y\n", "flowers.csv, row 4, column 'b': expected a number, found an empty cell"),
        ("Title\n\na,b,kind\n1,n/a,x\n", "flowers.csv, row 4, column 'b': expected a number, found 'n/a'"),
        ("a,b,kind\nNaN,2,x\n", "row 2, column 'a': expected a number, found 'NaN'"),
        ("a,b,kind\n1_000,2,x\n", "row 2, column 'a': expected a number, found '1_000'"),
        ("a,b,kind\n1,1e39,x\n", "row 2, column 'b': expected a finite float32"),
        ("a,b,kind\n1,2,x\n1,2, \n", "row 3, column 'kind': expected a label, found an empty cell"),
        ("a,b,kind\n1,2\n", "row 2, column 'kind': the row ends before this column"),
        ("a,b,kind\n1,5,2,x\n", "row 2, column 4: found 'x' in a column with no name"),
        ('a,b,kind\n1,2,5"\n3,4,"y', "row 3: a quoted cell is not closed"),
        ('a,b,kind\n1,2,"x\n3,4,y\n', "row 2: a quoted cell is not closed"),
        ('a,b,kind\n1,2,"x\n3,4,y"\n', "row 2, column 'kind': expected a label, found .* spans lines"),
        ("a;b;kind\n1.200;2;x\n13.000;2;y\n", "row 2, column 'a': '1.200' is ambiguous"),
        ("a\tb\tkind\n1\t2,500\tx\n", "row 2, column 'b': '2,500' is ambiguous"),
        ("a;b;kind\n1,5;2;x\n1;2.500;y\n", "row 3, column 'b': '2.500' is ambiguous"),
        ('a,b,kind\n1.5,"2,500",x\n', "row 2, column 'b': '2,500' is ambiguous"),
        ("a,A ,kind\n1,2,x\n", "row 1: the columns 'a' and 'A' have the same name"),
        ("1,2,x\na,b,kind\n3,4,y\n", "row 1 looks like data, but stands above the header in row 2"),
        ("a,b,kinds\n1,2,x\n", "no column named 'kind'. Did you mean 'kinds'"),
        (
            "a,b,kind\n1,2,Müller\n".encode() + "3,4,Müller\n".encode("cp1252"),
            "row 3, column 'kind': .* one label in two encodings",
        ),
        (("a,kind\n" + "1,é\n" * 40_000).encode() + b"7,\xe9\n", "not all in one encoding: the line that starts b'7,"),
        ("a,b,kind\n", "has no rows"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read .*flowers.csv"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_file_row_and_column(tmp_path, content, message):
    with pytest.raises(OpshipError, match=message):
        read_table(tmp_path, content)


def test_rows_and_decimal_marks_are_followed_from_block_to_block(tmp_path, monkeypatch):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 200)
    lines = "a;kind\n" + "1,5;x\n\n" * 50
    assert len(read_table(tmp_path, lines).x) == 50
    with pytest.raises(OpshipError, match=r"row 102, column 'a': '2\.500' is ambiguous"):
        read_table(tmp_path, lines + "2.500;y\n")


@pytest.mark.parametrize("chunk_bytes", [1, 200, 1 << 20])
def test_a_quoted_cell_may_reach_into_the_next_block(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", chunk_bytes)
    lines = "a,kind\n" + '"1\n\n", "x, ""y"""\n2,5" pipe\n' * 9
    assert read_table(tmp_path, lines).labels == ['x, "y"', '5" pipe'] * 9
    with pytest.raises(OpshipError, match="row 38, column 'a'"):
        read_table(tmp_path, lines + "?,x\n")


def test_a_stray_quotation_mark_does_not_take_in_the_next_block(tmp_path, monkeypatch):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 1)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 10)
    (path := tmp_path / "rows.csv").write_text("a,label\n" + "0,x\n" * 48 + '1,"x\n' + "2,x\n" * 2000 + '3,5"\n')
    with pytest.raises(OpshipError, match="row 50: a quoted cell is not closed"):
        list(text.read_text(path, ReadOptions(encoding="utf-8")))


@pytest.mark.parametrize("characters", [1, 7, 16, 30, 1000])
def test_rows_and_their_numbers_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, characters):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 1)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 10)
    monkeypatch.setattr(text, "_CHARACTERS_AT_ONCE", characters)
    # An inch mark and an opening quotation mark are an even number.
    tail = '1,5" pipe\n2,"a\n3,b"\n\n4,é\r\n,\n' * 4
    (path := tmp_path / "rows.csv").write_bytes(("a,label\n" + "0,x\n" * 49 + tail + "5,z").encode())
    chunks = text.read_text(path, ReadOptions(encoding="utf-8"))
    found = [(one.place(at), cell) for one in chunks for at, cell in enumerate(one.table["label"].to_pylist())]
    cells = {51: '5" pipe', 52: "a\n3,b", 55: "é"}
    expected = [(row + 6 * turn, cell) for turn in range(4) for row, cell in cells.items()]
    assert found[49:] == [(f"{path}, row {row}", cell) for row, cell in [*expected, (75, "z")]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [20, 65_534, 65_535, 300_000])
@pytest.mark.parametrize("end", ["", "\n"])
def test_the_only_accent_may_stand_anywhere(tmp_path, encoding, offset, end):
    table = ("a,kind\n" + "1,x\n" * ((offset - 15) // 4) + "2,").ljust(offset - 3) + "café" + end
    assert read_table(tmp_path, table.encode(encoding)).labels[-1] == "café"


@settings(max_examples=60)
@given(
    labels=st.lists(st.sampled_from(["café", "Größe", "œuf", "“x”", "°C", "España", "a"]), min_size=1, max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
)
def test_labels_are_the_same_in_every_encoding(tmp_path_factory, labels, encoding):
    table = "a,kind\n" + "".join(f"1,{label}\n" for label in labels)
    assert read_table(tmp_path_factory.mktemp("table"), table.encode(encoding)).labels == labels


def test_a_later_cell_can_settle_that_a_point_marks_decimals(tmp_path):
    assert read_table(tmp_path, "a;kind\n1.250;x\n0.5;y\n").x == [[1.25], [0.5]]
    assert read_table(tmp_path, "a;b;kind\n1.250;0.5;x\n").x == [[1.25, 0.5]]


def test_labels_that_are_codes_keep_their_digits_and_whole_numbers_have_one_spelling(tmp_path):
    table = "a;label\n1;007\n2;7\n3;7,0\n4;9007199254740993\n"
    assert read_table(tmp_path, table, label="").labels == ["007", "7", "7", "9007199254740993"]


@settings(max_examples=40)
@given(
    numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1, max_size=6),
    label=st.text('ab,;" ', min_size=1, max_size=5).filter(str.strip),
    is_german=st.booleans(),
)
def test_a_block_gives_the_same_rows_whether_or_not_it_is_regular(tmp_path_factory, numbers, label, is_german):
    delimiter, mark = ";," if is_german else ",."
    quoted = '"' + label.replace('"', '""') + '"'
    table = f"a{delimiter}kind\n" + "".join(f"{str(n).replace('.', mark)}{delimiter}{quoted}\n" for n in numbers)
    expected = Read(["a"], np.float32(numbers)[:, None].tolist(), [label.strip()] * len(numbers))
    folder = tmp_path_factory.mktemp("table")
    assert read_table(folder, table) == read_table(folder, table + delimiter * 3) == expected
