import msgspec
import pytest

from extender.model import api
from extender.model.constraints.selectors import term_matches
from extender.model.constraints.tolerations import tolerated
from extender.model.node import Node

NODE = Node("n1", {}, {"disk": "ssd", "generation": "5"}, ())


@pytest.mark.parametrize(
    ("key", "operator", "values", "matches"),
    [
        ("disk", "In", ["ssd", "nvme"], True), ("gone", "In", ["ssd"], False),
        ("disk", "NotIn", ["ssd"], False), ("gone", "NotIn", ["ssd"], True),
        ("disk", "Exists", None, True), ("disk", "DoesNotExist", None, False),
        ("generation", "Gt", ["4"], True), ("generation", "Gt", ["5"], False),
        ("generation", "Lt", ["10"], True),
        ("disk", "Gt", ["4"], False), ("generation", "Gt", [], False), ("disk", "Resembles", ["ssd"], False),
    ],
)  # fmt: skip
def test_operators(key, operator, values, matches):
    term = api.NodeSelectorTerm(match_expressions=[api.Requirement(key, operator, values)])
    assert term_matches(term, NODE) is matches


def test_a_field_matches_the_name_and_an_empty_term_nothing():
    assert term_matches(
        api.NodeSelectorTerm(match_fields=[api.Requirement("metadata.name", "In", ["n1"])]), NODE
    )
    assert not term_matches(api.NodeSelectorTerm(), NODE)


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "value": "v"}, True),
        ({"key": "k", "operator": "Exists", "effect": "PreferNoSchedule"}, True),
        ({"key": "k", "value": "other"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_tolerations(toleration, tolerates):
    taint = api.Taint("k", "v", "PreferNoSchedule")
    assert tolerated(taint, [msgspec.convert(toleration, api.Toleration)]) is tolerates


@pytest.mark.parametrize(
    ("operator", "bound", "value", "expected"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "950", "950", False),
        ("Lt", "10", "9", True),
        ("Lt", "0", "-1", True),
        ("Lt", "10", "09", False),
        ("Gt", "1", "many", False),
    ],
)
def test_a_toleration_may_compare_numbers(operator, bound, value, expected):
    taint = api.Taint("sla", value, "NoSchedule")
    assert tolerated(taint, [api.Toleration("sla", operator, bound)]) is expected
