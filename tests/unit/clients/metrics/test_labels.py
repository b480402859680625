"""A store that holds several clusters."""

import pytest

from extender.clients.metrics.labels import historical_node_name, own_cluster_selector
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
