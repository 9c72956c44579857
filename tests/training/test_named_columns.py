"""Models on named columns, from the file to the server."""

import json

import numpy as np
import pytest
from sklearn import metrics as reference

from opship import OpshipError
from opship.evaluation.evaluator import EvaluationRequest, evaluate
from opship.evaluation.report import render_report
from opship.serving import running_server
from tests.serving.support import post
from tests.training.projects import IMPORTS, Workshop, flowers, trainer_source
from tests.training.tables import NAMED, customers, write_rows

pytestmark = pytest.mark.slow
INFER = "/v2/models/model/infer"
TAKEN = ["id", "plan", "Age (years)", "active", "pages"]
SETTINGS = {"label_columns": ["churned", "spend"], "params": {"unused": ["note", "day"]}, "split": "time:day"}
# Both leave what they saw beside the trainer's data.
WITNESSES = """
def fit(model, epochs, params):
    for epoch in epochs:
        model.fit(epoch.batches, verbose=0)
    np.save(params["seen"], np.concatenate([model(x)["spend"][:, 0] for x, _ in epoch.batches]))

def score(labels, answers):
    if len(labels["spend"]) == 80:
        np.savez(SCORED, **answers)
    return {"worst": np.abs(labels["spend"] - answers["spend_value"]).max()}
"""


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("named")) as opened:
        yield opened


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("customers")


@pytest.fixture(scope="module")
def live(workshop, folder):
    settings = SETTINGS | {"params": SETTINGS["params"] | {"seen": str(folder / "trained.npy")}}
    source = NAMED + WITNESSES.replace("SCORED", repr(str(folder / "scored.npz")))
    return workshop.train(source, write_rows(folder / "rows.jsonl", customers()), epochs=5, **settings)


@pytest.fixture(scope="module")
def bundle(workshop, live):
    return workshop.bundle(live)


@pytest.fixture(scope="module")
def server(bundle):
    with running_server(bundle.path, environment={"OPSHIP_WORKERS": "1"}) as running:
        yield running


def schema(trained):
    return json.dumps(trained.training.model_dump() | trained.history.model_dump(include={"profile"}))


def instances(rows):
    return [{name: row[name] for name in TAKEN if name in row} for row in rows]


def test_any_row_gets_the_same_answer_from_the_model_from_evaluation_and_over_http(live, bundle, server, folder):
    rows, job = customers(), live.job
    request = EvaluationRequest(
        bundle=str(bundle.path),
        trainer=job.trainer,
        eval_data=job.data,
        metric="worst",
        higher_is_better=False,
        thresholds={"churned_auc": 0.95, "spend_rmse": 1e-6},
        positive_label="No",
    )
    result = evaluate(request, folder / "evaluation")
    together = post(server.url, {"instances": instances(rows)})[1]["predictions"]
    alone = [post(server.url, {"instances": [one]})[1]["predictions"][0] for one in instances(rows[:50])]
    served, scored = {key: np.array([one[key] for one in together]) for key in alone[0]}, np.load(folder / "scored.npz")

    assert set(served) == set(scored) == {"churned_scores", "churned_label", "spend_value"}
    assert result.left_out == 320
    assert served["churned_label"][320:].tolist() == scored["churned_label"].tolist()
    for key in ("churned_scores", "spend_value"):
        np.testing.assert_allclose(served[key][320:], scored[key], atol=1e-5)
        np.testing.assert_allclose([one[key] for one in alone], served[key][:50], atol=1e-5)
    np.testing.assert_allclose(
        np.sort(np.load(folder / "trained.npy")), np.sort(served["spend_value"][:320]), atol=1e-5
    )

    stayed, found = [row["churned"] == "no" for row in rows[320:]], result.candidate.metrics
    assert found["churned_auc"] == pytest.approx(reference.roc_auc_score(stayed, served["churned_scores"][320:, 0]))
    assert found["churned_recall"] == reference.recall_score(stayed, served["churned_label"][320:] == "no")
    assert found["churned_accuracy"] > 0.97, "It cannot be learnt from rounded ids."
    assert not result.verdict.approved
    assert result.verdict.reason.startswith("spend_rmse 0.")


def test_null_an_absent_key_and_empty_text_are_one_gap_and_text_is_read_as_in_a_file(server):
    row = {"id": 7, "active": True}
    forms = [row, row | {"plan": None, "Age (years)": None, "pages": None}, row | {"plan": "", "pages": []}]
    texts = [row | {"plan": "pro"}, {"id": "7", "active": "Yes", "plan": " pro ", "Age (years)": "n/a"}]
    replies = [post(server.url, {"instances": [one]})[1]["predictions"][0] for one in forms + texts]
    first, second, third, clean, written = replies
    assert first == second == third != clean == written
    by_column = post(server.url, {"inputs": {"id": [7], "active": [True]}})[1]["outputs"]
    assert by_column["spend_value"] == pytest.approx([first["spend_value"]], abs=1e-5)


def test_the_open_inference_protocol_takes_the_columns_by_name_with_their_gaps(server):
    rows = [{"id": 2**60 + 1, "active": True, "plan": "équipe"}, {"id": 8, "active": False, "Age (years)": 31}]
    inputs = [
        {"name": "id", "datatype": "INT64", "shape": [2], "data": [2**60 + 1, 8]},
        {"name": "active", "datatype": "BOOL", "shape": [2, 1], "data": [True, False]},
        {"name": "plan", "datatype": "BYTES", "shape": [2], "data": ["équipe", None]},
        {"name": "Age (years)", "datatype": "FP64", "shape": [2], "data": [None, 31]},
    ]
    (found,) = post(server.url, {"inputs": inputs, "outputs": [{"name": "spend_value"}]}, INFER)[1]["outputs"]
    assert found["data"] == [one["spend_value"] for one in post(server.url, {"instances": rows})[1]["predictions"]]
    assert "Did you mean 'plan'?" in post(server.url, {"inputs": [inputs[2] | {"name": "plann"}]}, INFER)[1]["error"]
    uneven = [inputs[0], inputs[1] | {"shape": [1], "data": [True]}]
    assert "all with the same rows" in post(server.url, {"inputs": uneven}, INFER)[1]["error"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"active": True}, "Column 'id' is missing or null, and its type, int64, cannot hold a gap."),
        ({"id": 1, "active": True, "plann": "pro"}, "takes no column 'plann'. Did you mean 'plan'?"),
        ({"id": 1, "active": True, "pages": ["home"] * 4}, "'pages' should be a list of at most 3"),
        ({"id": 1, "active": True, "Age (years)": "yes"}, "it holds 'yes'"),
        ({"id": 1.5, "active": True}, "'id'"),
        ({"id": 1, "active": True, "plan": ["a"]}, "'plan'"),
        ({"id": 1, "active": True, "pages": [["a"]]}, "'pages'"),
    ],
)
def test_a_row_that_the_model_cannot_take_is_refused_by_its_column(server, row, message):
    status, reply = post(server.url, {"instances": [row]})
    assert status == 400
    assert message in reply["error"]


def test_a_successor_keeps_the_cutoff_and_is_compared_on_each_slice(workshop, live, bundle, tmp_path):
    rows = customers(800)
    for row in rows[:320]:
        row["churned"] = "no" if row.get("plan") == "free" else row["churned"]
    data = write_rows(tmp_path / "rows.jsonl", rows)
    trained = workshop.train(NAMED, data, params=SETTINGS["params"], live=schema(live), epochs=5)
    write_rows(tmp_path / "rows.jsonl", customers(800))
    request = EvaluationRequest(
        bundle=str(workshop.bundle(trained).path),
        live_bundle=str(bundle.path),
        data=data,
        tolerance=0.5,
        slices=["plan"],
        slice_tolerance="0.2",
        endpoint="customers",
    )
    result = evaluate(request, tmp_path / "evaluation")
    assert result.candidate.rows == 800 - trained.history.training_rows <= 480
    assert not result.verdict.approved
    assert "rows with plan 'free' is worse than the live model's" in result.verdict.reason
    report = render_report(result)
    assert all(text in report for text in ("équipe", "Age (years)", "customers", f"{result.date:%Y-%m-%d}", "95%"))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"Age (years)": None}, {"max_drift": "0.5"}, r"'Age \(years\)' by 0.9.*is empty"),
        ({"Age (years)": 480}, {"max_drift": "0.5"}, r"'Age \(years\)' by 1.00: was .*median 4\d.*is median 480"),
        ({"id": "a7"}, {}, "column 'id': expected a number, found 'a7'"),
        ({}, {"params": {"unused": ["note", "day", "plan"]}}, "cannot take the live model's place: it lacks 'plan'"),
        ({}, {"eval_data": __file__}, "test_named_columns.py"),
    ],
)
def test_what_would_break_the_live_model_stops_before_training(workshop, live, tmp_path, change, settings, message):
    data = write_rows(tmp_path / "rows.jsonl", [row | change for row in customers()])
    source = NAMED + "def fit(model, epochs, params):\n    raise SystemError('It trained.')"
    with pytest.raises(OpshipError, match=message):
        workshop.train(source, data, live=schema(live), **SETTINGS | settings)


def test_a_warm_start_adds_new_values_after_the_live_vocabulary(workshop, live, bundle, tmp_path):
    rows = [row | {"plan": "new" if row["day"] % 2 else "pro"} for row in customers(seed=1)]
    source = NAMED.replace("    joined =", "    print(spec.columns['plan'].vocabulary)\n    joined =")
    data = write_rows(tmp_path / "rows.jsonl", rows)
    trained = workshop.train(source, data, warm_start_bundle=str(bundle.path), epochs=1, **SETTINGS)
    assert "équipe" in trained.log
    assert "', 'new']" in trained.log


def test_weights_decide_between_rows_that_disagree_and_a_matrix_takes_rows_by_name(workshop):
    columns = flowers(["lily", "rose"])
    columns = {name: np.tile(column, 2) for name, column in columns.items()}
    columns |= {"label": np.repeat(["lily", "rose", "rose", "lily"], 60), "w": np.repeat([0.1, 1], 120)}
    trained = workshop.train(trainer_source(), columns | {"note": ["-"] * 240}, weight="w", ignore=["note"], epochs=4)
    with running_server(workshop.bundle(trained).path, environment={"OPSHIP_WORKERS": "1"}) as running:
        replies = [post(running.url, {"instances": [row]}) for row in ([4, 0], {"b": 0, "a": 4}, {"features": [4, 0]})]
        assert "Column 'b' is missing" in post(running.url, {"instances": [{"a": 4}]})[1]["error"]
    assert replies[0] == replies[1] == replies[2]
    assert replies[0][1]["predictions"][0]["label"] == "rose"


def test_load_data_gives_named_features_to_a_subclassed_model(workshop):
    source = """
class Towers(keras.Model):
    def __init__(self, users):
        super().__init__()
        self.lookup = keras.layers.StringLookup(vocabulary=users)
        self.users, self.items = keras.layers.Embedding(len(users) + 1, 4), keras.layers.Embedding(5, 4)

    def call(self, x):
        return tf.reduce_sum(self.users(self.lookup(x["user"])) * self.items(x["item"][:, 0]), 1, keepdims=True)

def load_data(path):
    n = np.arange(100)
    return {"user": [f"u{one}" for one in n % 20], "item": np.stack([n % 5, n], 1)}, n / 100

def build_model(ops, spec, params):
    model = Towers(spec.columns["user"].vocabulary)
    model.compile("adam", "mse")
    return model
"""
    trained = workshop.train(IMPORTS + source, {"unread": [1]}, epochs=1)
    taken = {name: (one.dtype, one.shape) for name, one in trained.training.columns.items()}
    assert taken == {"user": ("string", []), "item": ("int64", [2])}
    assert trained.example.outputs["value"].shape == trained.example.inputs["user"].shape


def test_the_recorded_rows_are_not_real_and_still_exercise_the_model(live):
    example, real = live.example, customers()
    assert not set(example.inputs["id"].tolist()) & {row["id"] for row in real}
    assert {row["plan"].encode() for row in real if row.get("plan")} < set(example.inputs["plan"])
    assert len(set(example.outputs["spend_value"][:16].ravel())) > 12
