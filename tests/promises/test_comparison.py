"""The comparison notices each kind of break, and lets additions pass."""

import pytest

from tests.promises.comparison import document_breaks, surface_breaks
from tests.promises.released.surface import argument, arguments_of, members


def function(source):
    return {"f": {"kind": "function", "arguments": list(arguments_of(eval(f"lambda {source}: None")))}}


def taking(*arguments):
    return {"f": {"kind": "component", "arguments": list(arguments)}}


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ("a, b=1, *, c=2, **rest", "d is gone"),
        ("a, b=1, *, c=2, d=3", "variadic keyword is gone"),
        ("z, b=1, *, c=2, d=3, **rest", "a is gone"),
        ("b=1, a=0, *, c=2, d=3, **rest", "the order was"),
        ("a, b=1, *, d=3, c=2, **rest", "the order was"),
        ("a, new=0, b=1, *, c=2, d=3, **rest", "the order was"),
        ("a, b=5, *, c=2, d=3, **rest", "the default of b was 1 and is 5"),
        ("a, b=True, *, c=2, d=3, **rest", "the default of b was 1 and is True"),
        ("a, b, *, c=2, d=3, **rest", "the default of b was 1 and is none"),
        ("a, *, b=1, c=2, d=3, **rest", "the kind of b"),
        ("a, /, b=1, *, c=2, d=3, **rest", "the kind of a"),
        ("a, b=1, *, c=2, d=3, new, **rest", "new is new and required"),
    ],
)
def test_a_change_that_stops_a_call_is_a_break(changed, complaint):
    assert complaint in surface_breaks(function("a, b=1, *, c=2, d=3, **rest"), function(changed))[0]


@pytest.mark.parametrize(
    "grown", ["a, b=1, *, c=2", "a, b=1, new=0, *, c=2", "a, b=1, *, new=0, c=2, **rest", "a=0, b=1, c=2"]
)
def test_additions_pass(grown):
    assert surface_breaks(function("a, b=1, *, c=2"), function(grown) | {"g": {"kind": "function"}}) == []


def test_a_name_may_not_go_or_become_another_kind_of_thing():
    assert surface_breaks(function("a"), {}) == ["f is gone"]
    assert surface_breaks(function("a"), {"f": {"kind": "attribute"}}) == ["f was function and is attribute"]


def test_methods_properties_and_attributes_may_move_to_a_base_but_not_go():
    def initialise(self):
        self.size = 1

    body = {"__module__": "opship", "__init__": initialise, "read": lambda self: 0, "full": property()}
    whole = type("Whole", (), body)
    released = dict(members("C", whole))
    assert surface_breaks(released, dict(members("C", type("Heir", (whole,), {})))) == []
    breaks = surface_breaks(released, dict(members("C", type("Empty", (), {}))))
    assert sorted(breaks) == ["C.full is gone", "C.read is gone", "C.size is gone"]


def test_inputs_keep_their_types_and_their_order_among_themselves():
    a, b, new = (argument(name, "input", False, type="String") for name in ("a", "b", "new"))
    assert surface_breaks(taking(a, b), taking(a, new, b)) == []
    assert surface_breaks(taking(a, b), taking(b, a)) == ["f: the order was a, b and is b, a"]
    assert surface_breaks(taking(a), taking(a | {"type": "Float"})) == ["f: the type of a was String and is Float"]


def test_flags_have_no_order():
    a, b = (argument(name, "flag", False) for name in ("-a", "-b"))
    first = argument("argument 1", "positional-only", True)
    assert surface_breaks(taking(first, a, b), taking(b, a, first)) == []


def test_a_document_may_gain_keys_but_not_lose_one_or_change_its_type():
    released = {"live": None, "versions": [{"id": "1", "score": 1}]}
    assert document_breaks(released, {"live": "2", "versions": [{"id": "2", "score": 0.5, "new": 1}], "new": 1}) == []
    assert document_breaks(released, {"versions": [{"id": 1}]}) == [
        "$.live is gone",
        "$.versions[].score is gone",
        "$.versions[].id was string and is number",
    ]
