import csv
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import csv as arrow_csv, parquet

from opship import OpshipError
from opship.batch import BatchRequest, local, predict_batch, writers
from opship.core import progress
from opship.core.loaders.session import GraphModel
from opship.data import chunk
from opship.export.bundler import make_bundle
from opship.project import load_project
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.jobs import Jobs
from tests.release.toys import NAME, RELEASE_ROOT, release, vertex_target
from tests.support import opship
from tests.training.projects import IMPORTS, Workshop, flowers, trainer_source

# Its scores are NaN for an age of 13, which only the model can know.
NAMED = """
def build_model(ops, spec, params):
    inputs = spec.inputs()
    plan = keras.layers.StringLookup(vocabulary=["pro", "free"], output_mode="one_hot")(inputs["plan"])
    age = keras.ops.cast(inputs["Age (years)"], "float32")[:, None] - 13
    joined = keras.layers.concatenate([plan, age / age * age / 50])
    model = keras.Model(inputs, keras.layers.Dense(2, "softmax")(joined))
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model

def signatures(model, spec):
    return {"length": tf.function(lambda plan: {"letters": tf.strings.length(plan)})}
"""
ROWS = "Customers\n\nid;AGE (years);plan\n" + "".join(f"{n:03};{20 + n};{'pro' * (n % 2)}\n" for n in range(150))
BAD = (
    ROWS.replace("003;23", "003;many")
    .replace("050;70;", "050")
    .replace("060;80", "060;13")
    .replace("070;90", "=070;yes")
)


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("batch")) as opened:
        yield opened


def exported(trained):
    return make_bundle(trained.folder, trained.folder.with_name("bundle"))


@pytest.fixture(scope="module")
def named(workshop):
    columns = {"plan": ["pro", "free"] * 20, "Age (years)": range(20, 60), "label": ["stay", "go"] * 20}
    return exported(workshop.train(IMPORTS + NAMED, columns, epochs=1))


@pytest.fixture(scope="module")
def matrix(workshop):
    return workshop.bundle(workshop.train(trainer_source(), flowers()))


def predict(folder, data, output="answers.jsonl", **settings):
    request = {"target": "local", "batch_data": str(folder / data), "batch_output": str(folder / output)} | settings
    report = predict_batch(BatchRequest.checked(**request), Path(tempfile.mkdtemp(dir=folder)))
    return (
        [json.loads(line) for line in Path(report.output).read_text().splitlines()] if output.endswith("l") else report
    )


def test_bad_rows_are_reported_with_their_places_and_the_others_get_the_models_answers(named, tmp_path):
    (tmp_path / "rows.csv").write_text(BAD)
    rows = predict(tmp_path, "rows.csv", batch_bundle=str(named.path), batch_keys=["id"])
    errors = {n: row["error"].partition("rows.csv, ")[2] for n, row in enumerate(rows) if "error" in row}
    assert list(errors) == [3, 50, 60, 70]
    assert errors[3] == "row 7, column 'Age (years)': expected a number, found 'many'."
    assert [errors[n][:6] for n in (50, 60, 70)] == ["row 54", "row 64", "row 74"]
    assert [row["id"].lstrip("=") for row in rows] == [f"{n:03}" for n in range(150)]
    good = np.array([n for n in range(150) if n not in errors])
    with GraphModel(named.path) as model:
        inputs = {"Age_years_": 20 + good, "plan": np.array([b"pro" * (n % 2) for n in good], object)}
        np.testing.assert_allclose(
            [rows[n]["scores"] for n in good], model.run("serving_default", inputs)["scores"], atol=1e-6
        )


def test_csv_and_parquet_hold_the_same_and_a_spreadsheet_runs_no_key(named, tmp_path):
    (tmp_path / "rows.csv").write_text(BAD)
    settings = {"batch_bundle": str(named.path), "batch_keys": ["id"]}
    lines, *reports = (predict(tmp_path, "rows.csv", f"out.{kind}", **settings) for kind in ("jsonl", "csv", "parquet"))
    assert [(report.rows, report.failed) for report in reports] == [(150, 4)] * 2
    table, cells = (
        parquet.read_table(tmp_path / "out.parquet"),
        list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines())),
    )
    assert table["label"].to_pylist() == [row.get("label") for row in lines] == [row["label"] or None for row in cells]
    assert table["scores"][1].as_py() == pytest.approx([float(cells[1][f"scores[{n}]"]) for n in (0, 1)])
    assert (cells[70]["id"], table["id"][70].as_py(), cells[70]["error"]) == ("'=070", "=070", lines[70]["error"])


def test_a_model_on_a_matrix_reads_each_format_with_no_label(matrix, tmp_path):
    (tmp_path / "rows.tsv").write_text("B\tnote\tA\n0\tx\t4\n4\ty\t0\n")
    (tmp_path / "rows.jsonl").write_text('{"a": 4, "b": 0}\n{"a": 0, "b": 4.0}\n{"a": 1\n{"a": [1, 2], "b": 2}\n')
    parquet.write_table(pa.table({"a": [4, 0], "b": [0, 4]}), tmp_path / "rows.parquet")
    np.savez(tmp_path / "rows.npz", x=[[4, 0], [0, 4]])
    found = {
        kind: predict(tmp_path, f"rows.{kind}", batch_bundle=str(matrix.path))
        for kind in ("tsv", "jsonl", "parquet", "npz")
    }
    assert {(rows[0]["label"], rows[1]["label"]) for rows in found.values()} == {("lily", "rose")}
    assert ["line 3 is not valid JSON" in found["jsonl"][2]["error"], "line 4" in found["jsonl"][3]["error"]] == [
        True
    ] * 2


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_many_rows_keep_their_order_and_later_cells_are_checked_as_the_first(matrix, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(local, "_MOST_VALUES_AT_ONCE", 128)
    monkeypatch.setattr(writers, "_BYTES_OF_CSV_AT_ONCE", 10_000)
    x = np.random.default_rng(0).uniform(-4, 4, (9000, 2)).round(2)
    cells = [list(map(str, row)) for row in x.tolist()]
    bad = {1000: "nan", 2000: "inf", 3000: "", 4000: "yes", 5000: "9" * 20, 6000: "1e39", 6001: "1-2"}
    for row, cell in (bad | {7000: " +1.5 ", 8000: '"1,5"'}).items():
        cells[row][0], x[row, 0] = cell, 1.5
    (tmp_path / "rows.csv").write_text("id,a,b\n" + "".join(f"k{n},{a},{b}\n" for n, (a, b) in enumerate(cells)))
    report = predict(tmp_path, "rows.csv", f"out.{kind}", batch_bundle=str(matrix.path), batch_keys=["id"])
    found = (arrow_csv.read_csv if kind == "csv" else parquet.read_table)(report.output).to_pylist()
    assert [row["id"] for row in found] == [f"k{n}" for n in range(len(x))]
    errors = {n: row["error"].partition("rows.csv, ")[2][:20] for n, row in enumerate(found) if row["error"]}
    assert errors == {n: f"row {n + 2}, column 'a'" for n in bad}
    with GraphModel(matrix.path) as model:
        expected = model.run("serving_default", {"features": np.delete(x, list(bad), 0).astype(np.float32)})
    scores = [row.get("scores[0]") if kind == "csv" else row["scores"][0] for row in found if not row["error"]]
    np.testing.assert_allclose(scores, expected["scores"][:, 0], atol=1e-6)


@pytest.mark.parametrize(("first", "last"), [("900", "1.234"), ("0.5", '"1,234"'), ("1.234", "900")])
def test_a_doubtful_mark_is_refused_however_far_down_it_shows(matrix, tmp_path, monkeypatch, first, last):
    monkeypatch.setattr(chunk, "CHUNK_BYTES", 1000)
    (tmp_path / "rows.csv").write_text("a,b\n" + f"{first},0.5\n" * 200 + f"{last},0.5\n")
    with pytest.raises(OpshipError, match=r"column 'a': '1.234' is ambiguous"):
        predict(tmp_path, "rows.csv", batch_bundle=str(matrix.path))
    assert not (tmp_path / "answers.jsonl").exists()


def test_images_need_no_class_folders_and_are_known_by_their_files(workshop, tmp_path):
    for name, shade in {"seen/dark/1": 0, "seen/dark/2": 9, "seen/light/1": 250, "new/a": 0, "new/c": 255}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4 + 3 * name.startswith("new"), 4), shade).save(tmp_path / f"{name}.png")
    (tmp_path / "new/b.png").write_text("broken")
    bundle = workshop.bundle(workshop.train(trainer_source("keras.layers.Flatten()"), tmp_path / "seen", holdout=0))
    rows = predict(tmp_path, "new", batch_bundle=str(bundle.path))
    assert [(row["file"], "error" in row) for row in rows] == [("a.png", False), ("b.png", True), ("c.png", False)]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("a,c\n1,2\n", {}, "has no column 'b', which the model needs"),
        ("a,b\n1,2\n", {"batch_keys": ["id"]}, "has no column 'id', which `batch_keys` needs"),
        ("a,b\n", {}, "has no rows"),
        ("a,b\n" + "x,y\n" * 1200, {}, "Each of the first 1,000 rows failed"),
        ("a,b\n1,2\n", {"output": "rows.csv"}, "is the data"),
        ("a,b\n1,2\n", {"output": "answers.txt"}, "ends in"),
    ],
)
def test_what_cannot_be_predicted_is_refused_and_loses_nothing(matrix, tmp_path, rows, settings, message):
    (tmp_path / "rows.csv").write_text(rows)
    (tmp_path / "answers.jsonl").write_text("earlier")
    with pytest.raises(OpshipError, match=message):
        predict(tmp_path, "rows.csv", batch_bundle=str(matrix.path), **settings)
    assert ((tmp_path / "answers.jsonl").read_text(), (tmp_path / "rows.csv").read_text()) == ("earlier", rows)


def test_a_header_cell_is_defused_as_any_other(matrix, tmp_path):
    (tmp_path / "rows.csv").write_text("=1+1,@id,a,b\n=2+2,x,4,0\n")
    for output in ("out.csv", "out.parquet"):
        predict(tmp_path, "rows.csv", output, batch_bundle=str(matrix.path), batch_keys=["=1+1", "@id"])
    header, row = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header[:2], row[:2]) == (["'=1+1", "'@id"], ["'=2+2", "x"])
    assert parquet.read_schema(tmp_path / "out.parquet").names[:2] == ["=1+1", "@id"]


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("a,b\n4,0\n"),
        lambda path: path.write_text(path.read_text() + "1,1\n"),
        lambda path: path.write_text(path.read_text().replace("4", "5")),
        Path.unlink,
    ],
)
def test_an_input_that_changes_while_it_is_read_gives_no_output(matrix, tmp_path, monkeypatch, change):
    (tmp_path / "new").mkdir()
    for name in "12":
        (tmp_path / "new" / f"{name}.csv").write_text("a,b\n4,0\n0,4\n")

    @contextmanager
    def once_reading_has_begun(title, _):
        if title.startswith("Predicting"):
            change(tmp_path / "new" / "2.csv")
        yield lambda _: None

    monkeypatch.setattr(progress, "_display", once_reading_has_begun)
    with pytest.raises(OpshipError, match=r"2\.csv changed while it was being read"):
        predict(tmp_path, "new", batch_bundle=str(matrix.path))
    assert not (tmp_path / "answers.jsonl").exists()


def test_neither_a_match_of_the_pattern_nor_the_bundle_is_written_over(matrix, tmp_path):
    (tmp_path / "b.csv").write_text("a,b\n4,0\n")
    for output, what in (("b.csv", "the data to predict"), (f"{matrix.path}/assets/words.csv", "the bundle")):
        with pytest.raises(OpshipError, match=f"is {what}"):
            predict(tmp_path, "*.csv", output, batch_bundle=str(matrix.path))
    assert (tmp_path / "b.csv").read_text() == "a,b\n4,0\n"


@pytest.mark.parametrize("output", ["data/rows.csv", "./x/../held.csv", "gs://b/live/new.csv", "other.csv"])
def test_the_projects_data_is_no_place_for_answers(tmp_path, output):
    (tmp_path / "opship.toml").write_text(
        '[pipeline]\ndata = "data"\neval_data = "held.csv"\n[endpoints.production]\ndata = "gs://b/live/*.csv"\n'
    )

    def arguments(to):
        project = load_project(["data=other.csv", "batch_data=new.csv", f"batch_output={to}"], start=tmp_path)
        return project.arguments("batch-predict", remote=False)

    assert arguments("answers.csv")["batch_output"] == str(tmp_path / "answers.csv")
    with pytest.raises(OpshipError, match="is the project's data"):
        arguments(output)


def test_the_commands_exit_status_says_that_rows_failed(named, tmp_path):
    (tmp_path / "rows.csv").write_text(BAD)
    done = opship(
        "batch-predict", "rows.csv", "-o", "out.csv", "--bundle", named.path, "--json", cwd=tmp_path, status=1
    )
    assert json.loads(done.stdout) == {"rows": 150, "failed": 4, "output": str(tmp_path / "out.csv"), "version": ""}


@pytest.mark.slow
@pytest.mark.parametrize("guide", [True, False])
def test_a_job_on_vertex_gives_the_same_output_and_is_judged_by_its_counts(named, tmp_path, monkeypatch, guide):
    (tmp_path / "rows.csv").write_text(BAD)
    expected = predict(tmp_path, "rows.csv", batch_bundle=str(named.path), batch_keys=["id"])
    with FakeStorage("a-bucket") as storage, FakeVertex(storage) as fake:
        jobs = Jobs(fake, guide=guide)
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        release(vertex_target(fake), named)
        settings = {"target": "vertex", "endpoint": NAME, "release_root": RELEASE_ROOT, "batch_keys": ["id"]}
        settings |= {"project": fake.project, "region": fake.region}
        found = predict(tmp_path, "rows.csv", **settings)
        assert [job.manual_batch_tuning_parameters.batch_size for job in jobs.jobs.values()] == [64, 1]
        for ours, theirs in zip(expected, found, strict=True):
            assert ours.pop("scores", []) == pytest.approx(theirs.pop("scores", []), abs=1e-6)
            assert ours.pop("error", "").split(": ")[0] == theirs.pop("error", "").split(": ")[0]
            assert ours == theirs
        if guide:
            jobs.rows_to_lose = 1
            (tmp_path / "rows.csv").write_text(ROWS)
            with pytest.raises(OpshipError, match="counts 150 answers and 0 failures, and its files hold 149"):
                predict(tmp_path, "rows.csv", **settings)
        else:
            (tmp_path / "plans.csv").write_text("id,plan\na,pro\nb,free\n")
            found = predict(tmp_path, "plans.csv", batch_signature="length", **settings)
            assert (found, len(jobs.jobs)) == ([{"id": "a", "letters": 3}, {"id": "b", "letters": 4}], 3)
