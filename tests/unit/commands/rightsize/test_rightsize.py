"""Which changes are listed, and what they free. There are six nodes of 8 cores and 32Gi."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.commands.rightsize.choosing import fewest_changes, most_cuts, nodes_worth_freeing
from tests.commands import answer, run
from tests.histories import stock
from tests.unit.commands.rightsize.clusters import hpa, with_use
from tests.world import EXAMPLES, ROOT, sized

SIX = [f"M{n}" for n in range(1, 7)]


def cluster(**use):
    """`big` requests 24 cores, `half` 12, and six small ones 0.6 each, of the 48 that there are."""
    small = [replica for n in range(6) for replica in stock(f"small{n}", SIX[n], cpu="600m", memory="256Mi")]
    pods = [
        *stock("big", *SIX * 2, cpu=2, memory="256Mi"),
        *stock("half", *SIX * 2, cpu=1, memory="256Mi"),
        *small,
    ]
    return with_use([*map(sized, SIX), *pods], **{"big": (500, 250), "half": (400, 250)} | use)


def listed(result):
    return [(change["workload"].rpartition("/")[2], change["nodesFreed"]) for change in result["changes"]]


def test_the_fewest_changes_come_in_order_with_what_each_adds(tmp_path):
    result = answer(tmp_path, cluster(), "rightsize", "--price=unlabelled=1")
    assert (listed(result)[:2], result["nodesFreed"]) == ([("big", 2), ("half", 1)], 4)
    assert (len(result["changes"]), result["otherWorkloads"]) == (6, 2)
    assert (result["monthlySaving"], result["changes"][0]["monthlySaving"]) == (4 * 730, 2 * 730)
    assert len(answer(tmp_path, cluster(), "rightsize", "--all")["changes"]) == 8


def test_the_first_lines_are_enough_for_a_manager(tmp_path):
    text = " ".join(run(tmp_path, cluster(), "rightsize", "--price=unlabelled=1").stdout.split())
    assert text.startswith(
        "Changing the requests of 6 workloads frees 4 of 6 nodes, worth 2,920 a month. "
        "Over the 2 days to 15 Jan 2027, the rest would have peaked between"
    )
    assert "such as a month's end, was not seen" in text


def test_nodes_are_kept_for_a_rise_that_the_first_half_did_not_show(tmp_path):
    result = answer(tmp_path, cluster(big=([500] * 92 + [1800] * 4, 250)), "rightsize")
    assert (result["nodesFreed"] < 2, result["byPool"][0]["limitedBy"]) == (True, "usage")


def test_one_that_uses_more_than_it_requests_is_always_listed(tmp_path):
    things = [*map(sized, SIX[:2]), *stock("web", *SIX[:2] * 4), *stock("idle", "M1", cpu="100m")]
    result = answer(tmp_path, with_use(things, web=(1900, 100), idle=(1, 1)), "rightsize")
    assert (result["nodesFreed"], result["byPool"][0]["moreNodesNeeded"]) == (0, 1)
    assert [change["workload"] for change in result["changes"] if change["raised"]] == [
        "default/Deployment/web"
    ]


def test_nodes_that_could_go_anyway_are_not_credited_to_a_change(tmp_path):
    result = answer(tmp_path, with_use([*map(sized, SIX), *stock("web", *SIX[:2])]), "rightsize")
    assert (result["nodesFreed"], result["spareNodes"], result["changes"]) == (0, 5, [])


def test_a_large_pod_is_cut_though_the_totals_had_room(tmp_path):
    pods = [
        *(replica for n in range(6) for replica in stock(f"app{n}", SIX[n], cpu=4.1)),
        *stock("tiny", "M1", cpu="200m"),
    ]
    result = answer(tmp_path, with_use([*map(sized, SIX), *pods]), "rightsize")
    assert (result["spareNodes"], result["nodesFreed"]) == (0, 5)
    assert "tiny" not in dict(listed(result))


def test_nothing_is_credited_to_requests_in_a_pool_that_use_fills(tmp_path):
    result = answer(tmp_path, (EXAMPLES / "week.json").read_text(), "rightsize")
    assert [(pool["name"], pool["nodesFreed"]) for pool in result["byPool"]] == [("apps", 0), ("data", 2)]
    assert [name for name, _ in listed(result)[:3]] == ["warehouse", "ledger", "reviews"]
    assert all(change["raised"] for change in result["changes"][2:])


def test_one_pod_that_spikes_does_not_hide_what_requests_keep(tmp_path):
    on_the_large = {"matchExpressions": [{"key": "large", "operator": "Exists"}]}
    prefers = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_the_large}]
    }
    things = [
        *map(sized, SIX),
        sized("L1", labels={"large": "yes"}),
        *stock("spiky", "L1", cpu="500m", affinity={"nodeAffinity": prefers}),
        *stock("big", *SIX * 7, cpu=1, memory="256Mi"),
    ]
    snapshot = with_use(things, spiky=([100] * 90 + [5000] + [100] * 5, 100))
    (pool,) = answer(tmp_path, snapshot, "report")["byPool"]
    assert (pool["spareNodes"], pool["unconfirmed"]) == (0, {"L1": "usage"})
    assert listed(answer(tmp_path, snapshot, "rightsize")) == [("big", 6)]


def test_a_namespace_and_a_pool(tmp_path):
    nodes = [sized(name, labels={"plimsoll/pool": "ab"[n // 3]}) for n, name in enumerate(SIX)]
    pods = [
        replica
        for pool, homes in [("a", SIX[:3]), ("b", SIX[3:])]
        for replica in stock(pool, *homes * 3, cpu=2, nodeSelector={"plimsoll/pool": pool})
    ]
    for replica in pods[9:]:
        replica["metadata"]["namespace"] = "shop"
    snapshot = with_use([*nodes, *pods])
    for flags, expected in ([], ["a", "b"]), (["--pool=a"], ["a"]), (["-n", "shop"], ["b"]):
        assert sorted(listed(answer(tmp_path, snapshot, "rightsize", *flags))) == [
            (app, 2) for app in expected
        ]
    assert "no pod in the namespace 'nope'" in run(tmp_path, snapshot, "rightsize", "-n", "nope").stderr


def test_report_gives_the_same_advice_and_points_to_the_command(tmp_path):
    report = answer(tmp_path, cluster(), "report")
    assert report["rightsizing"] == answer(tmp_path, cluster(), "rightsize")
    assert (report["byPool"][0]["moreWithRequestsNearUse"], report["byPool"][0]["oversized"][0]) == (
        4,
        "default/Deployment/big",
    )
    assert "plimsoll rightsize --snapshot" in run(tmp_path, cluster(), "report").stdout.splitlines()[-1]
    assert (
        "<td>default/big</td><td>2000m to 575m</td>"
        in run(tmp_path, cluster(), "report", "-o", "html").stdout
    )


@pytest.mark.parametrize(
    ("snapshot", "cause"),
    [
        ([sized("M1")], "needs a history of use: give --prometheus-url URL --history 7d"),
        (
            (ROOT / "tests/samples/snapshot-with-history.json").read_text(),
            "from before it had each container's use",
        ),
        ([sized("M1"), hpa({"resource": {"target": 7}})], "HorizontalPodAutoscaler"),
    ],
    ids=["no history", "an older one", "a broken HPA"],
)
def test_what_cannot_be_used_says_why(tmp_path, snapshot, cause):
    result = run(tmp_path, snapshot, "rightsize")
    assert (result.exit_code, cause in result.stderr) == (1, True)


@pytest.mark.parametrize("stored", [{}, {"lacksOomSource": True}], ids=["an older snapshot", "no source"])
def test_it_says_if_oom_kills_could_not_be_seen(tmp_path, stored):
    snapshot = cluster()
    snapshot["plimsoll"]["history"]["containers"] |= stored
    assert answer(tmp_path, snapshot, "rightsize")["lacksOomSource"] == bool(stored)
    assert ("kube-state-metrics" in run(tmp_path, snapshot, "rightsize").stdout) == bool(stored)


@pytest.mark.parametrize(("stored", "cause"), [("AAAA", "does not have 8 parts"), ("?", "base64")])
def test_a_damaged_history_of_containers_is_refused(tmp_path, stored, cause):
    snapshot = cluster()
    snapshot["plimsoll"]["history"]["containers"]["workloads"]["a"] = {"b": stored}
    assert cause in run(tmp_path, snapshot, "rightsize").stderr


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=8), st.floats(0, 1))
def test_the_changes_chosen_are_enough_and_none_is_needless(savings, share):
    savings = np.array(savings, float).T
    short = (share * savings.sum(axis=1)).round()
    chosen = fewest_changes(savings, short, np.zeros(savings.shape[1], bool))
    assert (savings @ chosen >= short).all()
    assert all((savings @ chosen - savings[:, change] < short).any() for change in np.flatnonzero(chosen))


@pytest.mark.parametrize(("sizes", "nodes"), [([1, 1] + [0.05] * 20, 2), ([0.05] * 60, 3)])
def test_a_last_node_is_dropped_only_if_it_takes_far_more_changes_than_the_others(sizes, nodes):
    shorts = [np.array([float(count)]) for count in (1, 2, 3)]
    assert nodes_worth_freeing(np.array([sizes]), shorts, np.zeros(len(sizes), bool), most=99) == nodes


@pytest.mark.parametrize(("workloads", "nodes"), [(240, 3), (200, 2), (60, 1)])
def test_a_quarter_of_the_workloads_are_cut_at_most_unless_the_first_node_takes_more(workloads, nodes):
    shorts = [np.array([float(count)]) for count in (1, 2, 3)]
    assert (
        nodes_worth_freeing(np.full((1, 60), 0.05), shorts, np.zeros(60, bool), most_cuts(workloads)) == nodes
    )


def test_cuts_that_only_make_up_for_a_raise_are_few_and_say_so(tmp_path):
    idle = [
        replica for n in range(30) for replica in stock(f"idle{n}", SIX[n % 2], cpu="150m", memory="100Mi")
    ]
    snapshot = with_use([*map(sized, SIX[:2]), *stock("web", *SIX[:2] * 4), *idle], web=(1500, 100))
    changes = answer(tmp_path, snapshot, "rightsize")["changes"]
    assert sorted(change["raised"] for change in changes) == [False] * 10 + [True]
    assert "The cuts make room for the raises." in run(tmp_path, snapshot, "rightsize").stdout
