"""Nodes' own past, from a real Prometheus that holds two clusters with pods of the same names."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest

from extender.model.node import INSTANCE_TYPE
from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.world import sized
from tools.prometheus import SCRAPE_SECONDS, Cgroup, Gauge, backfill, find_programs, prometheus

SCRAPES, GIB = 2 * 288, 2**30
# For 36 hours there were two more nodes. One is known to cAdvisor, and one to kube-state-metrics.
PILOT, UNSCRAPED = 432, range(480, 528)
CLUSTER = [
    *(sized(name, labels={"plimsoll/pool": name.lower(), INSTANCE_TYPE: "m"}) for name in ("M1", "M2")),
    *default_scheduled("web", "M1", "M2"),
]
for _number, _pod in enumerate(CLUSTER[2:]):
    _pod["metadata"]["name"] = f"web-a1-{_number}"


def using(labels, millicores, scrapes=SCRAPES, **more):
    return Cgroup(labels, 0, np.tile([[millicores], [GIB]], scrapes), **more)


def series(cluster, nodes, millicores):
    for number, node in enumerate(nodes):
        labels = {"cluster": cluster, "node": node}
        yield using(
            labels | {"namespace": "default", "pod": f"web-a1-{number}", "container": "app"}, millicores
        )
        yield using(labels | {"id": "/"}, millicores, missed=UNSCRAPED if node == "M2" else range(0))


@pytest.fixture(scope="module")
def served(require, tmp_path_factory):
    """Gives the flag for Prometheus, and when the pilot began."""
    require(find_programs)
    folder, start = tmp_path_factory.mktemp("prometheus"), int(time.time()) - (SCRAPES - 1) * SCRAPE_SECONDS
    cgroups = [*series("ours", ["M1", "M2"], 1000), *series("theirs", ["x1", "x2"], 7500)]
    cgroups += [
        using({"node": "old1", "id": "/"}, 7600, PILOT),
        using({"instance": "10.0.0.2:1", "id": "/"}, 3800, PILOT),
    ]
    gauges = [
        ("machine_cpu_cores", {"node": "old1", "plimsoll_pool": "m1"}, 8),
        ("machine_memory_bytes", {"node": "old1", "plimsoll_pool": "m1"}, 32 * GIB),
        ("kube_node_info", {"node": "old2", "internal_ip": "10.0.0.2"}, 1),
        ("kube_node_labels", {"node": "old2", "label_plimsoll_pool": "m2"}, 1),
        ("kube_node_status_allocatable", {"node": "old2", "resource": "cpu"}, 4),
        ("kube_node_status_allocatable", {"node": "old2", "resource": "memory"}, 16 * GIB),
    ]
    backfill(
        folder, cgroups, start, SCRAPES, gauges=[Gauge(m, labels, range(PILOT), v) for m, labels, v in gauges]
    )
    with prometheus(folder, []) as url:
        yield f"--prometheus-url={url}", datetime.fromtimestamp(start + PILOT * SCRAPE_SECONDS, UTC)


def test_nodes_that_have_gone_count_for_their_pools_and_other_clusters_do_not(tmp_path, served):
    report = answer(tmp_path, CLUSTER, "report", served[0], "--history=48h")
    assert [pool["hotNodeHours"]["before"] for pool in report["byPool"]] == pytest.approx([12, 12], abs=0.5)
    assert (report["peak"]["before"], report["peak"]["replayed"]) == pytest.approx((95, 12.5), abs=0.5)
    assert [pool["unknownNodeHours"] for pool in report["byPool"]] == pytest.approx([0, 4], abs=0.5)
    assert report["period"]["unattributedNodeHours"] == 0


def test_a_snapshot_gives_the_same_comparison(tmp_path, served):
    flags = [f"--compare-at={served[1].isoformat()}", "--price=m=1", "--price=m2=0.5"]
    snapshot = run(tmp_path, CLUSTER, "snapshot", served[0], "--history=48h").stdout
    for things, more in (CLUSTER, [served[0]]), (snapshot, []):
        comparison = answer(tmp_path, things, "report", *flags, *more)["comparison"]
        before, after = (
            [comparison[side][key] for key in ("hotNodeHoursADay", "meanNodes", "monthlyCost")]
            for side in ("before", "after")
        )
        assert before == pytest.approx([48, 4, 3.5 * 730], rel=0.03)
        assert after == pytest.approx([0, 2, 2 * 730], rel=0.03)


def test_a_store_whose_nodes_do_not_tell_the_cluster_names_the_flag(tmp_path, served):
    both = [sized("M1"), sized("M2") | {"metadata": {"name": "x1"}}]
    assert "--prometheus-selector" in run(tmp_path, both, "report", served[0], "--history=2h").stderr
