"""Usual requests that are read and answered in bulk get what each gets alone from the general decoder."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from opship.core.formats.bundle import ColumnType, Training
from opship.core.loaders.session import CallError
from opship.serving.codecs import PREDICT
from opship.serving.codecs.calls import Signatures
from opship.serving.codecs.instances import plan_instances
from opship.serving.workers.batcher import Batcher
from tests.serving.signatures import signature

NAME = "serving_default"
COLUMNS = {
    "buyer.age": ColumnType(dtype="float32", input="buyer_age"),
    "id": ColumnType(dtype="int64", gap=-1),
    "paid": ColumnType(dtype="bool"),
    "tags": ColumnType(dtype="string", shape=[2], padded=True, cut=False),
    "zip": ColumnType(dtype="string", spelling="dates"),
}
CELLS = {
    "buyer.age": [1, 2.5, None, "7", 1e39],
    "buyer_age": [3, None],
    "buyer": [{"age": 4}, {}, None],
    "id": [5, 2**53 + 1, 6.0, None, 2**70],
    "tags": [["a"], "b", [], ["a", "b", "c"]],
    "zip": ["10001.0", " x", "null", 7, 10**23 + 1, None, {"b64": "/w=="}, "refused"],
}
TABLE_ROWS = st.fixed_dictionaries(
    {"paid": st.sampled_from([True, False, "yes", 1])},
    optional={name: st.sampled_from(cells) for name, cells in CELLS.items()},
) | st.sampled_from([{"paid": True}, {"paid": False, "buyer.age": 1}, {"paid": True, "buyer_age": 2}])
NUMBER_ROWS = st.lists(st.sampled_from([1, 2, 3.0, 2**53 + 1, -1]), min_size=2, max_size=2)
ODD_ROWS = st.sampled_from([{}, {"typo": 1}, 1, [], [1], [[1], [2]], [1, 0.5], [1, 1e39], [1, float("nan")], [1, "2"]])
FORMS = [
    *['{"instances": %s}'] * 6,
    '{"signature_name": "serving_default", "instances": %s}',
    '{"instances": %s, "signature_name": "other"}',
    '{"instances": %s, "instances": []}',
    '{"instances": %s, "inputs": 1}',
    '{"instances": %s, "parameters": {"signature_name": "other"}}',
    '["instances", %s]',
    '{"instances\\u0000": %s, "signature_name": "instances"}',
]


def table_model(**traits):
    inputs = {one.input or name: (one.dtype, [None, *one.shape]) for name, one in COLUMNS.items()}
    return Signatures({NAME: signature(inputs, **traits)}, Training(task="regression", columns=COLUMNS))


def number_model(dtype, **traits):
    return Signatures({NAME: signature({"x": (dtype, [None, 2])}, **traits)})


def answer(signatures, bodies, name=""):
    """The replies and the log's records by place, and the size of each call. A name in the URL is never usual."""

    def echo(_, inputs, *_outputs):
        if b"refused" in inputs.get("zip", ()) or -1 in inputs.get("x", ()):
            raise CallError("No.", kind="InvalidArgumentError")
        return inputs

    batcher = Batcher(echo, signatures, 10_000, lambda _: None, pytest.fail)
    calls = list(batcher.answer([(body.encode(), PREDICT, name, b"") for body in bodies], range(len(bodies))))
    replies = sorted(pair for answers, _ in calls for pair in answers)
    assert [place for place, _ in replies] == list(range(len(bodies)))
    return [(reply, batcher.records.get(place)) for place, reply in replies], [size for _, size in calls]


def bodies_of(rows):
    instances = st.lists(rows, min_size=1, max_size=2) | st.lists(rows | ODD_ROWS, max_size=2)
    return st.lists(st.builds(lambda form, one: form % json.dumps(one), st.sampled_from(FORMS), instances), max_size=4)


@pytest.mark.parametrize(
    ("signatures", "rows"),
    [
        (table_model(rows_independent=True), TABLE_ROWS),
        (number_model("float32", rows_independent=True), NUMBER_ROWS),
        (number_model("int64", rows_independent=True), NUMBER_ROWS),
    ],
)
@settings(max_examples=150)
@given(st.data())
def test_replies_and_records_do_not_depend_on_the_company_or_the_decoder(signatures, rows, data):
    bodies = data.draw(bodies_of(rows))
    assert answer(signatures, bodies)[0] == [answer(signatures, [body], NAME)[0][0] for body in bodies]


def test_each_row_may_name_a_column_as_the_table_or_as_the_signature_does():
    rows = [{"paid": True, "buyer.age": 1}, {"paid": True, "buyer_age": 2}]
    bodies = [json.dumps({"instances": some}) for some in (rows[:1], rows[1:], rows)]
    answers, sizes = answer(table_model(rows_independent=True), bodies)
    ages = [[row["buyer_age"] for row in json.loads(reply[2])["predictions"]] for reply, _ in answers]
    assert (ages, sizes) == ([[1], [2], [1, 2]], [3])


@pytest.mark.parametrize(
    ("traits", "sizes"),
    [({"rows_independent": True}, [2]), ({}, [1, 1]), ({"rows_independent": True, "changes_state": True}, [1, 1])],
)
def test_usual_requests_share_a_call_only_if_they_may(traits, sizes):
    for model, row in (table_model(**traits), {"paid": True}), (number_model("int64", **traits), [1, 2]):
        bodies = [form % json.dumps([row]) for form in FORMS[5:7]]
        assert [len(plan_instances(model).read(body.encode())) for body in bodies] == [1, 1]
        assert answer(model, bodies)[1] == sizes


@pytest.mark.parametrize(("leeway", "cell", "shapes"), [("ones", 5, [(1, 1, 1)]), ("any", [[5, 6]], [(1, 1, 2)] * 2)])
def test_a_shape_that_is_only_tolerated_is_completed_or_run_alone(leeway, cell, shapes):
    training = Training(task="regression", columns={"x": ColumnType(dtype="float32", shape=[1, 1])})
    model = signature({"x": ("float32", [None, 1, 1])}, rows_independent=True)
    found = []

    def run(_, inputs, *_outputs):
        found.append(inputs["x"].shape)
        return inputs

    batcher = Batcher(run, Signatures({NAME: model}, training, leeway=leeway), 10_000, lambda _: None, pytest.fail)
    list(batcher.answer([(json.dumps({"instances": [{"x": cell}]}).encode(), PREDICT, "", b"")] * len(shapes)))
    assert found == shapes
