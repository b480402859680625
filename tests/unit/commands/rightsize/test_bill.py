"""The size of a pool, its shape and its blockers. There are six nodes of 8 cores and 32Gi."""

import json
from dataclasses import fields

import numpy as np
import pytest

from extender.commands.rightsize.bill import confirming
from extender.commands.rightsize.bill.ranking import in_whole_parts, matters
from extender.commands.rightsize.bill.shapes import NodeType
from extender.commands.rightsize.rightsize import rightsize
from extender.commands.rightsize.settings import AdviceSettings
from extender.model.disruption.autoscalers import AutoscalerFlags
from extender.model.errors import BadInputError
from extender.model.node import HOSTNAME, ZONE
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.snapshot.from_files import read_snapshot
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import with_use
from tests.world import node, sized

SIX = [f"M{n}" for n in range(1, 7)]
GIB = 2**30
KARPENTER = {"karpenter.sh/nodepool": "apps", "karpenter.k8s.aws/instance-category": "m"}


def estimate(tmp_path, things, use=None, policy=None, **options):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps(with_use(things, **use or {})))
    snapshot = read_snapshot(path)
    return rightsize(Backtest(snapshot, policy or Policy(), UsageSettings()), snapshot, **options)[0]


def nodes(labels=None):
    return [sized(name, labels=labels or {}) for name in SIX]


def oversized(**settings):
    """It requests 36 of the 48 cores, and uses next to nothing."""
    return default_scheduled("big", *SIX * 3, cpu=2, memory="128Mi", **settings)


def apart(app, key=HOSTNAME):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    preferred = [{"weight": 100, "podAffinityTerm": term}]
    return {
        "required": {
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        },
        "preferred": {
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
        },
        "ScheduleAnyway": {
            "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
        },
    }


@pytest.mark.parametrize("how", apart("web"))
def test_enough_nodes_stay_to_keep_replicas_apart(tmp_path, how):
    web = default_scheduled("web", *SIX[:4], cpu="100m", memory="128Mi", **apart("web")[how])
    (pool,) = estimate(tmp_path, [*nodes(), *oversized(), *web]).by_pool
    assert (pool.before.nodes, pool.after.nodes, pool.limited_by) == (6, 4, "constraints")


def test_no_node_is_kept_for_a_preference_that_todays_nodes_cannot_meet(tmp_path):
    assert estimate(tmp_path, [*nodes(), *oversized(**apart("big")["preferred"])]).after.nodes == 1


def test_each_zone_keeps_a_node(tmp_path):
    zoned = [sized(name, labels={ZONE: "abc"[n % 3]}) for n, name in enumerate(SIX)]
    (pool,) = estimate(tmp_path, [*zoned, *oversized()]).by_pool
    assert (pool.after.nodes, pool.limited_by) == (3, "last node")


def test_nodes_are_added_for_pods_that_do_not_fit_together(tmp_path):
    after = estimate(
        tmp_path, [*nodes(), *default_scheduled("db", *SIX, cpu=7, memory="115Mi")], {"db": (3600, 100)}
    ).after
    # 6 × 4.14 cores would fill 4 nodes, but no node holds two such pods.
    assert (after.nodes, after.nodes_range.low) == (6, 4)


def test_nodes_are_added_until_none_is_over_the_ceiling(tmp_path):
    things = [*nodes(), *default_scheduled("db", *SIX, cpu=7, memory="115Mi")]
    (pool,) = estimate(tmp_path, things, {"db": (3450, 100)}).by_pool
    # Two pods would fit by their requests of 3.97 cores, and use 86% of a node.
    assert (pool.after.nodes, pool.limited_by) == (6, "usage")


@pytest.mark.parametrize(("ceiling", "needed"), [(0.85, 2), (0.5, 3)])
def test_a_lower_ceiling_needs_more_nodes(tmp_path, ceiling, needed):
    result = estimate(tmp_path, [*nodes(), *oversized()], {"big": (500, 100)}, Policy(ceiling=ceiling))
    assert result.after.nodes == needed


def test_pod_slots_count(tmp_path):
    few_slots = nodes()
    for small in few_slots:
        small["status"]["allocatable"]["pods"] = "7"
    assert estimate(tmp_path, [*few_slots, *oversized()]).after.nodes == 3


def test_daemon_sets_take_their_room_on_every_node(tmp_path):
    agents = default_scheduled("agent", *SIX, cpu=3, memory="115Mi", kind="DaemonSet")
    web = default_scheduled("web", *SIX * 2, cpu=1, memory="115Mi")
    result = estimate(tmp_path, [*nodes(), *agents, *web], settings=AdviceSettings(only="memory"))
    # 12 cores, on nodes that have 8 × 0.9 − 3 for them.
    assert (result.before.nodes, result.after.nodes, result.changes) == (3, 3, [])


def test_an_autoscaled_pool_is_sized_by_the_mean_of_its_last_day(tmp_path):
    use = {"big": ([1000] * 72 + [1000, 200] * 12, 100)}
    fixed, autoscaled = (
        estimate(
            tmp_path,
            [*nodes(labels), *default_scheduled("big", *SIX * 3, cpu="200m", memory="115Mi")],
            use,
            settings=AdviceSettings(only="memory"),
        )
        for labels in ({}, KARPENTER)
    )
    assert (fixed.after.nodes, autoscaled.after.nodes) == (4, (4 + 1) / 2)


def test_before_is_never_more_than_the_pool_had(tmp_path):
    full = [*nodes(), *default_scheduled("big", *SIX * 4, cpu=2, memory="128Mi")]
    result = estimate(tmp_path, full)
    assert (result.before.nodes, result.nodes_freed) == (6, 5)


def test_a_cut_gets_no_credit_for_the_nodes_of_a_peer_pool(tmp_path):
    apps = nodes({"plimsoll/pool": "apps"})
    heavy = node("H1", 64, "512Gi", labels={"plimsoll/pool": "heavy"})
    things = [
        *apps,
        heavy,
        *default_scheduled("web", *SIX, cpu=4.1, memory="115Mi"),
        *default_scheduled("idle", "H1", cpu=60, memory="115Mi"),
    ]
    result = estimate(tmp_path, things, {"web": (3560, 100)})
    assert [pool.nodes_freed for pool in result.by_pool] == [0, 0]
    assert not any(change.nodes_freed for change in result.changes)


def test_a_sample_of_the_nodes_gives_the_size_of_the_whole_pool(tmp_path, monkeypatch):
    monkeypatch.setattr(confirming, "_MOST_NODES_OF_CLUSTER", 3)
    monkeypatch.setattr(confirming, "_LEAST_NODES_OF_POOL", 3)
    things = [*nodes(), *default_scheduled("db", *SIX, cpu=7, memory="115Mi")]
    assert estimate(tmp_path, things, {"db": (3600, 100)}).after.nodes == 6


def full_of_memory(tmp_path, labels=None, more=(), **options):
    """The advice leaves 108Gi and next to no CPU, which take four nodes of 32Gi or two of 64Gi."""
    things = [*nodes(labels), *default_scheduled("cache", *SIX * 6, cpu=1, memory="3Gi"), *more]
    return estimate(tmp_path, things, {"cache": (50, 2600)}, **options)


def test_a_pool_that_memory_fills_is_given_more_memory_for_each_core(tmp_path):
    result = full_of_memory(tmp_path, prices={"unlabelled": 1})
    (pool,) = result.by_pool
    shape = pool.node_shape
    assert (pool.after.nodes, shape.memory_per_core, shape.nodes, shape.karpenter_requirement) == (
        4,
        8,
        2,
        None,
    )
    # A node of 8 cores and 64Gi costs 16/12 of one with 32Gi.
    assert (shape.cost_ratio, result.on_node_shapes.monthly_cost) == (0.444, pytest.approx(1946.67))


def test_under_karpenter_the_family_to_allow_is_named(tmp_path):
    requirement = full_of_memory(tmp_path, KARPENTER).by_pool[0].node_shape.karpenter_requirement
    assert (requirement.key, requirement.values) == ("karpenter.k8s.aws/instance-category", ["r"])


@pytest.mark.parametrize(("price", "name"), [(1.7, "roomy"), (1.9, None)])
def test_a_node_type_is_recommended_only_if_it_saves_a_tenth_more(tmp_path, price, name):
    types = [NodeType("roomy", 8, 64 * GIB, price), NodeType("too-small", 1, 2 * GIB, 0.001)]
    shape = full_of_memory(tmp_path, prices={"unlabelled": 1}, node_types=types).by_pool[0].node_shape
    assert (shape and shape.name) == name


def test_a_node_type_must_have_a_size_and_a_price():
    with pytest.raises(BadInputError, match="'free'"):
        NodeType("free", 8, GIB, 0)


SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}


def test_the_saving_is_given_with_what_blocks_it(tmp_path):
    things = [
        *nodes(),
        *oversized(),
        *default_scheduled("web", *SIX[:5], cpu="100m", memory="115Mi", **SCRATCH),
    ]
    result = estimate(tmp_path, things, prices={"unlabelled": 1})
    (blocker,) = result.blockers
    assert (result.nodes_freed, result.blocked_nodes, result.mostly_blocked) == (5, 4, True)
    assert (blocker.cause, blocker.workloads) == ("local_storage", ["default/Deployment/web"])
    assert (blocker.monthly_cost, blocker.flag) == (4 * 730, "--skip-nodes-with-local-storage=false")
    lifted = Policy(autoscaler_flags=AutoscalerFlags(skip_nodes_with_local_storage=False))
    assert estimate(tmp_path, things, policy=lifted).blockers == []


def test_a_pod_that_keeps_only_a_node_that_is_needed_is_no_blocker(tmp_path):
    things = [*nodes(), *oversized(), *default_scheduled("web", "M1", cpu="100m", memory="115Mi", **SCRATCH)]
    assert estimate(tmp_path, things).blockers == []


def test_freed_nodes_that_have_no_price_are_counted(tmp_path):
    pools = [sized(name, labels={"plimsoll/pool": "ab"[n // 3]}) for n, name in enumerate(SIX)]
    result = estimate(tmp_path, [*pools, *oversized()], prices={"a": 1})
    assert (result.nodes_freed, result.unpriced_nodes_freed, result.monthly_saving) == (4, 2, 2 * 730)
    assert result.by_pool[1].after.monthly_cost is None


def test_a_pool_with_no_pods_keeps_one_node(tmp_path):
    empty = [sized(name, labels={"plimsoll/pool": "empty"}) for name in ("L1", "L2")]
    assert estimate(tmp_path, [*nodes(), *empty, *oversized()], pool="empty").after.nodes == 1


def test_withheld_numbers_say_what_they_would_save(tmp_path):
    guaranteed = oversized()
    for pod in guaranteed:
        resources = pod["spec"]["containers"][0]["resources"]
        resources["limits"] = resources["requests"]
    result = estimate(tmp_path, [*nodes(), *guaranteed])
    assert (result.changes, result.nodes_freed) == ([], 0)
    assert sum(left.withheld.nodes for left in result.left if left.withheld) == pytest.approx(4, abs=0.01)


def test_only_the_cuts_that_together_are_next_to_nothing_are_dropped():
    assert matters(np.array([0.6, 98.8, 0, 0.6])).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("shares", "parts"), [([0.5, 0.3, 0.2], [2, 1, 0]), ([0, 0], [0, 0])])
def test_whole_nodes_are_shared_without_losing_any(shares, parts):
    assert in_whole_parts(3, shares) == parts


@pytest.mark.parametrize(
    ("size", "swing", "expected"), [(50, 3, True), (50, 2, False), (200, 5, False), (9, 1, True)]
)
def test_a_pool_is_autoscaled_if_its_size_swings_every_day(size, swing, expected):
    counts = np.tile([size] * 8 + [size - swing] * 8 + [size] * 8, 3)
    existed = np.arange(size)[:, None] < counts
    unused = dict.fromkeys(field.name for field in fields(MeasuredHistory))
    history = MeasuredHistory(**unused | {"existed": existed, "is_known": existed, "step_hours": 1})
    assert history.is_autoscaled(np.ones(size, bool)) == expected
