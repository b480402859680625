"""`--compare-at` on two pools, of which `general` lost a node at noon. M and S are sizes of node."""

import numpy as np
import pytest
from numpy import nan

from extender.model.node import INSTANCE_TYPE
from extender.snapshot.history.nodes.node_recording import NodeMetadataSample
from tests.commands import answer, run
from tests.histories import default_scheduled, with_history
from tests.unit.commands.report.test_measured import NOON, M
from tests.world import sized

FLAGS = "report", f"--compare-at={NOON}", "--price=general=1", "--price=other=2"
POOL = "plimsoll/pool"


def cluster(other, types=(), **facts):
    labels = [{POOL: "general"}, {POOL: "other"}]
    for each, instance_type in zip(labels, types, strict=False):
        each[INSTANCE_TYPE] = instance_type
    things = [
        sized("M1", labels=labels[0]),
        sized(other, labels=labels[1]),
        *default_scheduled("web", "M1", other),
    ]
    gone = {"gone": [1000] * 13 + [nan] * 11}
    sighting = NodeMetadataSample("gone", np.arange(12), **facts)
    return with_history(things, lambda _: [1000] * 24, nodes=gone, sightings=[sighting])


def nodes_and_hourly_cost(folder, things, *flags):
    comparison = answer(folder, things, *FLAGS, *flags)["comparison"]
    sides = comparison["before"], comparison["after"]
    return [(side["meanNodes"], side["monthlyCost"] and side["monthlyCost"] / 730) for side in sides]


@pytest.mark.parametrize(
    "things",
    [
        cluster("S1", capacity=M),
        cluster("M2", ["m5", "m6"], capacity=M, labels={INSTANCE_TYPE: "m5"}),
        cluster("M2", capacity=M, labels={POOL: "general"}),
    ],
    ids=["size", "type", "label"],
)
def test_a_deleted_node_counts_for_the_only_pool_that_it_fits(tmp_path, things):
    assert nodes_and_hourly_cost(tmp_path, things) == [(3, 4), (2, 3)]
    assert nodes_and_hourly_cost(tmp_path, things, "--pool=general") == [(2, 2), (1, 1)]
    assert nodes_and_hourly_cost(tmp_path, things, "--pool=other") == [(1, 2), (1, 2)]


@pytest.mark.parametrize(
    "things",
    [
        cluster("M2", capacity=M),
        cluster("S1"),
        cluster("S1", ["m5", "s5"], capacity=M, labels={INSTANCE_TYPE: "m4"}),
    ],
    ids=["two pools of its size", "no size", "a type that no pool has"],
)
def test_no_figure_is_given_that_would_leave_out_a_deleted_node(tmp_path, things):
    assert nodes_and_hourly_cost(tmp_path, things) == [(3, None), (2, None)]
    assert nodes_and_hourly_cost(tmp_path, things, "--pool=general") == [(None, None)] * 2
    assert "No cost is given, because 12 node-hours" in run(tmp_path, things, *FLAGS).stdout
    of_pool = run(tmp_path, things, *FLAGS, "--pool=general").stdout
    assert ("pool of 12 node-hours" in of_pool, "Mean nodes" in of_pool) == (True, False)


def test_a_price_by_type_needs_no_pool(tmp_path):
    things = cluster("M2", ["m5", "m5"], capacity=M)
    assert nodes_and_hourly_cost(tmp_path, things, "--price=m5=1") == [(3, 3), (2, 2)]


def test_a_pool_that_has_gone_leaves_only_the_whole_clusters_cost_in_doubt(tmp_path):
    things = cluster("S1", capacity=M, labels={POOL: "old"})
    assert nodes_and_hourly_cost(tmp_path, things) == [(3, None), (2, None)]
    assert nodes_and_hourly_cost(tmp_path, things, "--pool=general") == [(1, 1), (1, 1)]
