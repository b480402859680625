"""A store that holds several clusters."""

import pytest

from extender.clients.metrics.labels import historical_node_name, other_clusters, own_cluster_selector
from extender.model.errors import PlimsollError

ALIASES = {"a.internal": "a.internal", "10.0.0.1": "a.internal", "b": "b"}
OURS = {"node": "a.internal", "instance": "10.0.0.1:10250"}


@pytest.mark.parametrize(
    ("series", "matchers"),
    [
        ([OURS, {"instance": "b"}], ""),
        ([{"instance": "unheard-of"}], ""),
        (
            [OURS | {"cluster": "prod"}, {"node": "x", "instance": "10.0.0.1:1", "cluster": "a.b"}],
            r'cluster!~"a\\.b"',
        ),
        ([OURS, {"node": "x"}, {"instance": 'y"}'}], r'node!~"x",instance!~"y\"\\}"'),
    ],
    ids=["one cluster", "labels that match no node", "by its label", "by its nodes"],
)
def test_other_clusters_are_left_out(series, matchers):
    assert own_cluster_selector(series, series, ALIASES) == matchers


def test_many_other_clusters_are_left_out_by_naming_this_one():
    series = [OURS | {"cluster": "prod"}, *({"node": "x", "cluster": f"test-{n}"} for n in range(500))]
    assert own_cluster_selector(series, series, ALIASES) == 'cluster=~"|prod"'


def test_too_many_other_nodes_for_a_query_are_told_by_their_series():
    series = [OURS, {"instance": "y"}, *({"node": f"x-{number}"} for number in range(500))]
    others = other_clusters(series, series, ALIASES)
    assert others.short_selector() == 'instance!~"y"'
    assert [labels for labels in series if not others.has(labels)] == [OURS]


def test_a_node_that_has_gone_is_not_taken_for_another_clusters():
    assert own_cluster_selector([OURS, {"node": "x"}], [OURS], ALIASES) == ""


@pytest.mark.parametrize("node", ["b", "unheard-of"])
def test_where_the_nodes_do_not_tell_it_names_the_flag(node):
    series = [{"node": node, "cluster": name} for name in ("prod", "test")]
    with pytest.raises(PlimsollError, match="--prometheus-selector 'cluster=\"prod\"'"):
        own_cluster_selector(series, series, ALIASES)


@pytest.mark.parametrize(
    ("stated", "name"), [("a", "a.internal"), ("10.0.0.1", "a.internal"), ("old", "old")]
)
def test_a_node_keeps_its_own_name_though_another_has_its_address_now(stated, name):
    assert historical_node_name({"node": stated, "instance": "10.0.0.1:10250"}, ALIASES) == name
