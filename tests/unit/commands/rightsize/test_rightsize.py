"""Which changes are listed, and what they free. There are six nodes of 8 cores and 32Gi."""

import pytest

from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import hpa, with_use
from tests.world import EXAMPLES, ROOT, sized

SIX = [f"M{n}" for n in range(1, 7)]


def cluster(**use):
    """`big` requests 24 cores, `half` 12, and six small ones 0.6 each, of the 48 that there are."""
    small = [
        replica
        for n in range(6)
        for replica in default_scheduled(f"small{n}", SIX[n], cpu="600m", memory="256Mi")
    ]
    pods = [
        *default_scheduled("big", *SIX * 2, cpu=2, memory="256Mi"),
        *default_scheduled("half", *SIX * 2, cpu=1, memory="256Mi"),
        *small,
    ]
    return with_use([*map(sized, SIX), *pods], **{"big": (500, 250), "half": (400, 250)} | use)


def listed(result):
    return [(change["workload"].rpartition("/")[2], change["nodesFreed"]) for change in result["changes"]]


def test_the_cuts_are_ranked_by_their_share_of_the_saving(tmp_path):
    result = answer(tmp_path, cluster(), "rightsize", "--price=unlabelled=1")
    assert [result[key]["nodes"] for key in ("now", "before", "after")] == [6, 6, 2]
    assert [result[key]["monthlyCost"] for key in ("now", "after")] == [6 * 730, 2 * 730]
    assert (result["nodesFreed"], result["monthlySaving"], result["after"]["costRatio"]) == (
        4,
        4 * 730,
        0.333,
    )
    big, half, *_ = changes = result["changes"]
    # Of the 26.5 cores that are released, `big` gives 17.1 and `half` 6.5.
    assert (big["shareOfSaving"], half["shareOfSaving"]) == pytest.approx((64.6, 24.5), abs=0.1)
    assert sum(change["nodesFreed"] for change in changes) == 4
    assert sum(change["monthlySaving"] for change in changes) == pytest.approx(4 * 730, abs=0.1)


def test_a_cut_that_saves_next_to_nothing_is_listed_only_with_all(tmp_path):
    things = [
        *map(sized, SIX),
        *default_scheduled("big", *SIX * 3, cpu=2, memory="128Mi"),
        *default_scheduled("tiny", "M1", cpu="300m"),
    ]
    result = answer(tmp_path, with_use(things), "rightsize")
    assert (listed(result), result["otherWorkloads"]) == ([("big", 5)], 1)
    changes = answer(tmp_path, with_use(things), "rightsize", "--all")["changes"]
    assert [change["needed"] for change in changes] == [True, False]


def test_a_pool_that_is_not_autoscaled_is_sized_for_its_busiest_hour(tmp_path):
    (pool,) = answer(tmp_path, cluster(big=([500] * 20 + [1800] + [500] * 75, 250)), "rightsize")["byPool"]
    # 27 cores are used in that hour, and a node has 8 × 0.74 for them.
    assert (pool["after"]["nodes"], pool["limitedBy"], pool["autoscaled"]) == (5, "usage", False)


def test_totals_by_namespace(tmp_path):
    shop = default_scheduled("shop", *SIX, cpu=4, memory="115Mi")
    for replica in shop:
        replica["metadata"]["namespace"] = "shop"
    snapshot = with_use([*map(sized, SIX), *shop, *default_scheduled("web", *SIX, cpu=2, memory="115Mi")])
    first, second = answer(tmp_path, snapshot, "rightsize")["byNamespace"]
    assert (first["namespace"], first["cpu"]) == ("shop", {"from": 24000, "to": 690})
    assert (first["shareOfSaving"], second["shareOfSaving"]) == pytest.approx((67.3, 32.7), abs=0.1)


def test_on_the_example_week_an_unchanged_pool_has_the_peak_that_report_gives(tmp_path):
    report = answer(tmp_path, (EXAMPLES / "week.json").read_text(), "report")
    apps, data = report["rightsizing"]["byPool"]
    assert (apps["nodesFreed"], apps["workloads"], data["nodesFreed"]) == (0, [], 2)
    assert apps["heat"]["peak"] == report["byPool"][0]["peak"]["after"]


def test_one_that_uses_more_than_it_requests_is_always_listed(tmp_path):
    things = [
        *map(sized, SIX[:2]),
        *default_scheduled("web", *SIX[:2] * 4),
        *default_scheduled("idle", "M1", cpu="100m"),
    ]
    result = answer(tmp_path, with_use(things, web=(1900, 100), idle=(1, 1)), "rightsize")
    assert (result["nodesFreed"], result["byPool"][0]["moreNodesNeeded"]) == (0, 1)
    assert [change["workload"] for change in result["changes"] if change["raised"]] == [
        "default/Deployment/web"
    ]


def test_nodes_that_could_go_anyway_are_not_credited_to_a_change(tmp_path):
    result = answer(tmp_path, with_use([*map(sized, SIX), *default_scheduled("web", *SIX[:2])]), "rightsize")
    assert (result["nodesFreed"], result["spareNodes"], result["changes"]) == (0, 5, [])


def test_a_large_pod_is_cut_though_the_totals_had_room(tmp_path):
    pods = [
        *(replica for n in range(6) for replica in default_scheduled(f"app{n}", SIX[n], cpu=4.1)),
        *default_scheduled("tiny", "M1", cpu="200m"),
    ]
    result = answer(tmp_path, with_use([*map(sized, SIX), *pods]), "rightsize")
    assert (result["spareNodes"], result["nodesFreed"]) == (0, 5)
    assert "tiny" not in dict(listed(result))


def test_one_pod_that_spikes_does_not_hide_what_requests_keep(tmp_path):
    on_the_large = {"matchExpressions": [{"key": "large", "operator": "Exists"}]}
    prefers = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_the_large}]
    }
    things = [
        *map(sized, SIX),
        sized("L1", labels={"large": "yes"}),
        *default_scheduled("spiky", "L1", cpu="500m", affinity={"nodeAffinity": prefers}),
        *default_scheduled("big", *SIX * 7, cpu=1, memory="256Mi"),
    ]
    snapshot = with_use(things, spiky=([100] * 90 + [5000] + [100] * 5, 100))
    (pool,) = answer(tmp_path, snapshot, "report")["byPool"]
    assert (pool["spareNodes"], pool["unconfirmed"]) == (0, {"L1": "usage"})
    # With `spiky`, 9.2 cores are used in the busiest hour, which takes two nodes of the mean size.
    result = answer(tmp_path, snapshot, "rightsize")
    assert (result["after"]["nodes"], listed(result)[0][0]) == (2, "big")


def test_a_namespace_and_a_pool(tmp_path):
    nodes = [sized(name, labels={"plimsoll/pool": "ab"[n // 3]}) for n, name in enumerate(SIX)]
    pods = [
        replica
        for pool, homes in [("a", SIX[:3]), ("b", SIX[3:])]
        for replica in default_scheduled(pool, *homes * 3, cpu=2, nodeSelector={"plimsoll/pool": pool})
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
