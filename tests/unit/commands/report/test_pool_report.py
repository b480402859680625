"""`report`'s two questions: fewer hot nodes, and fewer nodes. An M node has 8 cores and 32Gi."""

import json
import re

import numpy as np
import pytest

from extender.commands.demo.sandbox.objects import node
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.node import INSTANCE_TYPE
from extender.model.pod_names import WorkloadsByPodName
from extender.simulation.backtest.rollouts import NotRolled
from tests.commands import answer, measured, run
from tests.histories import default_scheduled as service
from tests.histories import with_history
from tests.unit.commands.report.test_output import rows_of
from tests.world import pod, record_of, replica, running, sized
from tools.testbed import requiring

FOUR = [f"M{n}" for n in range(1, 5)]
CLAIMING = {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}


def text_of(folder, things, *flags):
    return " ".join(run(folder, things, "report", *flags).stdout.split())


def table_rows(folder, things, *flags):
    return rows_of(run(folder, things, "report", *flags).stdout)


def only_pool(folder, things, *flags):
    (pool,) = answer(folder, things, "report", *flags)["byPool"]
    return pool


class TestVerdicts:
    def test_koordinator_1430_one_pool_is_worthwhile_though_another_is_idle(self, tmp_path):
        busy = [sized(name, labels={"pool": "busy"}) for name in FOUR]
        idle = [sized(f"Midle{n}", labels={"pool": "idle"}) for n in range(12)]
        pods = service("web", *["M1", "M2"] * 9, *["M3", "M4"] * 3, nodeSelector={"pool": "busy"})
        cluster = measured([*busy, *idle, *pods], lambda _: ("800m", "1Gi"))
        report = answer(tmp_path, cluster, "report")
        assert report["worthwhile"]
        assert [(pool["name"], pool["nodes"], pool["verdict"]) for pool in report["byPool"]] == [
            ("busy", 4, "worthwhile"),
            ("idle", 12, "little to gain"),
        ]
        assert ["busy", "worthwhile", "4", "1", "2 -> 0", "90% -> 70%"] in table_rows(tmp_path, cluster)
        assert len(answer(tmp_path, cluster, "report", "--pool=idle")["nodes"]) == 12

    def test_where_most_of_the_load_is_not_modelled_it_cannot_tell_and_lists_the_workloads(self, tmp_path):
        pods = [*service("db", *["M1"] * 5, **CLAIMING), *service("spark", "M1", schedulerName="volcano")]
        cluster = measured([sized("M1"), sized("M2"), *pods, *service("agent", "M1", "M2", kind="DaemonSet")])
        report = answer(tmp_path, cluster, "report")
        assert (report["verdict"], report["worthwhile"]) == ("cannot tell", False)
        assert [(entry["workload"], entry["pods"], entry["reason"]) for entry in report["unmodelled"]] == [
            ("default/Deployment/db", 5, f"{NotEvictable.UNCHECKED_CONSTRAINT}: volume claims"),
            ("default/Deployment/spark", 1, NotRolled.OTHER_SCHEDULER),
        ]
        assert text_of(tmp_path, cluster).startswith("Cannot tell")
        assert ["default/spark", "1", "12%", NotRolled.OTHER_SCHEDULER] in table_rows(tmp_path, cluster, "-v")

    def test_a_pool_with_no_samples_cannot_be_told_and_is_no_room(self, tmp_path):
        linux = [sized(name, labels={"plimsoll/pool": "linux"}) for name in FOUR[:3]]
        windows = [sized(name, labels={"plimsoll/pool": "windows"}) for name in ("Mw1", "Mw2")]
        theirs = service("iis", "Mw1", "Mw2", nodeSelector={"plimsoll/pool": "windows"})
        cluster = [*measured([*linux, *service("web", *FOUR[:3] * 4)]), *windows, *theirs]
        report = answer(tmp_path, cluster, "report")
        assert [(pool["verdict"], pool["spareNodes"], pool["limitedBy"]) for pool in report["byPool"]] == [
            ("little to gain", 1, "usage"),
            ("cannot tell", 0, "unknown"),
        ]
        assert report["byPool"][1]["peak"]["after"] == report["byPool"][1]["peak"]["before"]
        assert ["windows", "cannot tell", "2", "0", "unknown", "unknown"] in table_rows(tmp_path, cluster)

    def test_a_placement_that_makes_a_node_hot_is_not_worthwhile_though_it_is_more_level(self, tmp_path):
        pods = [*service("a", *["M1"] * 3, "M2"), *service("b", "M1", "M1", "M3", "M4", "M4")]
        cores = iter(["1", "1", "4", "1", "300m", "300m", "300m", "300m", "4"])
        pool = only_pool(tmp_path, measured([*map(sized, FOUR), *pods], lambda _: (next(cores), "1Gi")))
        assert (pool["peak"]["before"] < 85 < pool["peak"]["after"], pool["verdict"]) == (
            True,
            "little to gain",
        )
        assert (pool["spareNodes"], pool["limitedBy"]) == (0, "usage")

    @pytest.mark.parametrize("flags", [[], ["--scheduler-name=gke.io/optimize-utilization-scheduler"]])
    def test_gkes_scheduler_is_stock(self, tmp_path, flags):
        pods = service("web", *["M1"] * 4, schedulerName="gke.io/optimize-utilization-scheduler")
        report = answer(tmp_path, measured([sized("M1"), sized("M2"), *pods]), "report", *flags)
        assert (report["verdict"], report["unmodelled"], report["onPlimsoll"]) == ("worthwhile", [], 0)

    @pytest.mark.parametrize(
        ("homes", "heat", "command"),
        [
            (["M1"] * 8, "1 node is hot", "rebalance"),
            (["M1", "M2"], "no node is hot", "report"),
        ],
    )
    def test_where_plimsoll_places_the_load_already_it_says_how_that_goes(
        self, tmp_path, homes, heat, command
    ):
        pods = service("web", *homes, schedulerName="plimsoll")
        text = text_of(tmp_path, measured([sized("M1"), sized("M2"), *pods]))
        assert ("100% of the load" in text, heat in text) == (True, True)
        assert (f": plimsoll {command} " in text, "install" in text) == (True, False)

    def test_a_verdict_never_rests_on_stand_ins_for_absent_requests(self, tmp_path):
        asking = service("web", "M1", "M2", cpu=4, memory="16Gi")
        cluster = [sized("M1"), sized("M2"), *asking, *service("free", *["M1"] * 30, cpu=None, memory=None)]
        report = answer(tmp_path, cluster, "report")
        assert (report["before"]["cpu"], report["worthwhile"]) == ({"sd": 0, "max": 50}, False)
        assert "Requests cannot show which nodes run hot" in text_of(tmp_path, cluster)

    def test_packing_is_judged_by_the_nodes_that_it_frees_with_its_higher_peak(self, tmp_path):
        pods = [replica for n in range(8) for replica in service(f"app{n}", FOUR[n % 4])]
        cluster = measured([*map(sized, FOUR), *pods])
        pool = only_pool(tmp_path, cluster, "--strategy=pack")
        assert (pool["verdict"], pool["emptyNodes"]["before"], pool["peak"]["before"]) == (
            "worthwhile",
            0,
            25,
        )
        assert (pool["emptyNodes"]["after"] >= 1, pool["peak"]["after"] >= 50) == (True, True)
        assert "higher peak" in text_of(tmp_path, cluster, "--strategy=pack")

    def test_a_small_gain_on_nodes_that_are_all_cool_is_little(self, tmp_path):
        homes = ["M1"] * 12 + ["M2"] * 9
        pods = [service(f"app{n}", home, cpu="100m", memory="100Mi")[0] for n, home in enumerate(homes)]
        cluster = measured([sized("M1"), sized("M2"), *pods], lambda _: ("400m", "1Gi"))
        assert only_pool(tmp_path, cluster)["verdict"] == "little to gain"
        assert only_pool(tmp_path, cluster, "--ceiling=58%")["verdict"] == "worthwhile"

    @pytest.mark.parametrize(
        ("flags", "ending"),
        [
            ([], "--set mode=observe"),
            (["--ceiling=70%"], "--set ceiling=70"),
            (["--usage=requests"], "--history 7d"),
        ],
    )
    def test_it_ends_with_the_next_command(self, tmp_path, flags, ending):
        cluster = measured([sized("M1"), sized("M2"), *service("web", *["M1"] * 4)])
        assert run(tmp_path, cluster, "report", *flags).stdout.splitlines()[-1].endswith(ending)

    def test_a_password_in_prometheuss_address_is_not_passed_round(self, tmp_path):
        page = run(
            tmp_path, [sized("M1")], "report", "-o", "html", "--prometheus-url=http://a:hunter2@127.0.0.1:1"
        ).stdout
        assert ("hunter2" in page, "--prometheus-url http://SECRET@127.0.0.1:1 --history 7d" in page) == (
            False,
            True,
        )


class TestSpareNodes:
    def cluster(self, requests, use, **settings):
        return measured(
            [*map(sized, FOUR), *service("web", *FOUR * 4, cpu=requests, memory="1Gi", **settings)],
            lambda _: (use, "1Gi"),
        )

    def test_limited_by_requests_any_scheduler_could_free_them_and_more_would_go_if_resized(self, tmp_path):
        cluster = self.cluster("900m", "200m")
        pool = only_pool(tmp_path, cluster, "--price=unlabelled=0.5")
        assert (pool["spareNodes"], pool["limitedBy"], pool["monthlySaving"]) == (2, "requests", 730)
        assert (pool["moreWithRequestsNearUse"], pool["oversized"]) == (1, ["default/Deployment/web"])
        assert "any scheduler" in text_of(tmp_path, cluster, "--verbose")

    def test_an_instance_types_price_comes_before_its_pools_and_there_is_a_total(self, tmp_path):
        nodes = [
            sized(f"{size}{pool}{n}", labels={"plimsoll/pool": pool, INSTANCE_TYPE: size})
            for pool, sizes in [("a", "SLL"), ("b", "MM"), ("c", "MM")]
            for n, size in enumerate(sizes)
        ]
        prices = ["--price=a=1", "--price=L=4", "--price=b=2"]
        report = answer(tmp_path, nodes, "report", *prices)
        assert [pool["monthlySaving"] for pool in report["byPool"]] == [730 * 5, 730 * 2, None]
        assert (report["spareNodes"], report["unpricedSpareNodes"]) == (4, 1)
        (bill,) = (
            line for line in run(tmp_path, nodes, "report", *prices).stdout.splitlines() if "a month" in line
        )
        assert re.findall(r"\d[\d,]*", bill) == [f"{730 * 13:,}", "2", "3", f"{730 * 7:,}"]

    def test_limited_by_usage(self, tmp_path):
        pool = only_pool(tmp_path, self.cluster("100m", "1"))
        assert (pool["spareNodes"], pool["limitedBy"], pool["withoutSpareNodes"]["peak"]) == (1, "usage", 75)
        assert (pool["recommendedStrategy"], pool["monthlySaving"]) == ("shrink", None)

    def test_limited_by_constraints(self, tmp_path):
        apart = service("web", *FOUR[:3], affinity=requiring("podAntiAffinity", "web"), kind="StatefulSet")
        pool = only_pool(tmp_path, measured([*map(sized, FOUR), *apart]))
        assert (pool["spareNodes"], pool["limitedBy"]) == (1, "constraints")

    def test_a_node_with_a_pod_that_nothing_would_replace_stays(self, tmp_path):
        cluster = measured([*map(sized, FOUR), *(running(pod("100m"), name) for name in FOUR[1:])])
        assert only_pool(tmp_path, cluster)["spareNodeNames"] == ["M1"]

    def test_each_zone_keeps_a_node(self, tmp_path):
        pool = only_pool(tmp_path, [sized(name, zone=zone) for name, zone in zip(FOUR, "aabb", strict=True)])
        assert (pool["spareNodes"], pool["limitedBy"]) == (2, "last node")

    @pytest.mark.parametrize(
        ("flag", "cause"),
        [
            ("--price=a", "not POOL=AMOUNT"),
            ("--price=unlabelled=-1", "not POOL=AMOUNT"),
            ("--price=web=1", "no pool 'web'"),
        ],
    )
    def test_a_bad_price_is_refused(self, tmp_path, flag, cause):
        assert cause in run(tmp_path, [sized("M1")], "report", flag).stderr


class TestHistory:
    LOPSIDED = (sized("M1"), sized("M2"), *service("web", *["M1"] * 4))

    def test_hot_hours_are_counted_on_the_second_half(self, tmp_path):
        cluster = with_history([*self.LOPSIDED], lambda _: [2000] * 12 + [1000] * 7 + [2000] * 5)
        report = answer(tmp_path, cluster, "report")
        assert (
            report["byPool"][0]["hotNodeHours"]
            == report["hotNodeHours"]
            == {"before": 5, "after": 0, "replayed": 5}
        )
        assert (report["peak"], report["measured"]) == ({"before": 100, "after": 50, "replayed": 100}, True)
        assert re.findall(r"\d+", table_rows(tmp_path, cluster)[0][0]) == ["5", "0"]
        assert answer(tmp_path, cluster, "report", "--history=12h")["period"]["judgedHours"] == 6

    def test_the_plan_never_sees_the_half_that_it_is_judged_on(self, tmp_path):
        things = [
            sized("M1"),
            sized("M2"),
            *(service(app, home, cpu="10m")[0] for app, home in zip("abc", ["M1", "M2", "M2"], strict=True)),
        ]

        def homes(later):
            use = {
                "a": [3000] * 12 + [later] * 12,
                "b": [1000] * 12 + [4000] * 12,
                "c": [1000] * 12 + [4000] * 12,
            }
            report = answer(
                tmp_path, with_history(things, lambda replica: use[replica.workload.key[-1]]), "report"
            )
            return report["peak"]["after"], [
                entry["memory"]["after"] for entry in sorted(report["nodes"], key=lambda n: n["name"])
            ]

        assert homes(3000) == homes(10)
        assert homes(10)[0] == 100

    def test_gaps_are_not_quiet_hours_and_former_pods_stand_for_their_workload(self, tmp_path):
        former = [
            ("web-z9-abcde", [2000] * 20 + [np.nan] * 8),
            ("web-api-z9-abcde", [8000] * 20 + [np.nan] * 8),
        ]
        cluster = with_history([*self.LOPSIDED], lambda _: [np.nan] * 24 + [2000] * 4, former)
        report = answer(tmp_path, cluster, "report")
        assert (report["hotNodeHours"]["replayed"], report["period"]["coveredHours"]) == (12, 24)

    def test_load_outside_pods_stays_with_its_node(self, tmp_path):
        report = answer(
            tmp_path, with_history([*self.LOPSIDED], lambda _: [500] * 24, outside=4000), "report"
        )
        assert {entry["name"]: entry["cpu"]["before"] for entry in report["nodes"]} == {"M1": 75, "M2": 0}
        assert report["peak"]["after"] == 62.5

    def test_the_nodes_that_could_go_leave_room_for_the_most_replicas_that_there_were(self, tmp_path):
        things = [*map(sized, FOUR), *service("web", "M1", "M2", cpu=2)]
        by_day = [(f"web-a1-day{n}", [100] * 4 + [np.nan] * 20) for n in range(8)]
        spare = [
            only_pool(tmp_path, with_history(things, lambda _: [100] * 24, former))["spareNodes"]
            for former in ([], by_day)
        ]
        assert spare == [3, 1]

    @pytest.mark.parametrize(
        ("pods", "millicores", "spare", "limit"),
        [
            (0, 0, 3, "last node"),
            (8, 100, 1, "requests"),
            (1, 7000, 2, "requests"),
            (1, 2400, 3, "last node"),
        ],
        ids=["none", "many pods", "one busy pod", "one that fits"],
    )
    def test_the_nodes_that_could_go_leave_room_for_nightly_jobs_that_have_no_pod_today(
        self, tmp_path, pods, millicores, spare, limit
    ):
        things = [*map(sized, FOUR), *service("web", "M1", "M2", cpu=2)]
        night = [np.nan] * 14 + [millicores] * 4 + [np.nan] * 6
        jobs = [(f"backup-29000000-{n}", night) for n in range(pods)]
        pool = only_pool(tmp_path, with_history(things, lambda _: [100] * 24, jobs))
        assert (pool["spareNodes"], pool["limitedBy"]) == (spare, limit)
        used = 100 * (200 + pods * millicores) / (8000 * (4 - spare))
        assert pool["withoutSpareNodes"]["peak"] == pytest.approx(used, abs=1)

    @pytest.mark.parametrize(("request_of_each", "spare"), [("3600m", 1), ("3700m", 0)])
    def test_a_tenth_of_the_nodes_that_stay_is_left_for_rollouts(self, tmp_path, request_of_each, spare):
        things = [sized("M1"), sized("M2"), *service("web", "M1", "M2", cpu=request_of_each)]
        cluster = with_history(things, lambda _: [100] * 24)
        pool = only_pool(tmp_path, cluster)
        assert (pool["spareNodes"], pool["limitedBy"]) == (spare, "last node" if spare else "requests")

    def test_a_workload_that_took_the_place_of_another_is_not_counted_beside_it(self, tmp_path):
        things = [*map(sized, FOUR), *service("web", "M1", "M2", cpu=3)]
        former = [(f"legacy-z9-{n}", [2000] * 16 + [np.nan] * 8) for n in range(2)]
        things += service("steady", "M3", cpu="100m")
        use = {"steady": [100] * 24, "web": [np.nan] * 16 + [2000] * 8}
        cluster = with_history(things, lambda replica: use[replica.workload.key.split("/")[-1]], former)
        assert only_pool(tmp_path, cluster)["spareNodes"] == 3

    @pytest.mark.parametrize("hour", [5, 17, 23])
    @pytest.mark.parametrize("done", [0.1, 0.5, 0.9])
    def test_a_rollout_changes_no_figure_wherever_in_a_step_it_falls(self, tmp_path, hour, done):
        things = [*map(sized, FOUR), *service("web", *["M1"] * 4, cpu=2)]
        old = [1500] * hour + [1500 * done] + [np.nan] * (23 - hour)
        new = [np.nan] * hour + [1500 * (1 - done)] + [1500] * (23 - hour)
        rolled = with_history(things, lambda _: new, [(f"web-z9-old{n}", old) for n in range(4)])
        assert only_pool(tmp_path, rolled) == only_pool(tmp_path, with_history(things, lambda _: [1500] * 24))

    def test_the_nodes_that_could_go_leave_a_margin_where_use_rises_and_falls(self, tmp_path):
        things = [sized("M1"), sized("M2"), *service("web", "M1", "M2")]
        steady, gentle, swinging = (
            only_pool(tmp_path, with_history(things, lambda _, use=use: use * 12))
            for use in ([3200, 3200], [2000, 2400], [1600, 3200])
        )
        assert (steady["spareNodes"], steady["withoutSpareNodes"]["peak"]) == (1, pytest.approx(80, abs=0.1))
        assert (gentle["spareNodes"], gentle["withoutSpareNodes"]["peak"]) == (
            1,
            pytest.approx(62.5, abs=0.1),
        )
        assert (swinging["spareNodes"], swinging["limitedBy"]) == (0, "usage")

    def test_a_pool_that_is_hot_all_over_has_little_to_gain_and_needs_nodes(self, tmp_path):
        things = [sized("M1"), sized("M2"), *service("web", *["M1"] * 9, *["M2"] * 8)]
        cluster = with_history(things, lambda _: [950] * 24)
        assert "little to gain" in text_of(tmp_path, cluster)
        assert "add nodes" in text_of(tmp_path, cluster)

    def test_too_short_a_history_is_not_used_and_it_says_so(self, tmp_path):
        cluster = with_history([*self.LOPSIDED], lambda _: [2000] * 3)
        assert answer(tmp_path, cluster, "report")["period"] is None
        assert "too little history" in text_of(tmp_path, cluster)

    def test_a_snapshot_of_a_snapshot_keeps_it(self, tmp_path):
        cluster = with_history([*self.LOPSIDED], lambda _: [2000] * 24)
        assert (
            json.loads(run(tmp_path, cluster, "snapshot").stdout)["plimsoll"]["history"]
            == cluster["plimsoll"]["history"]
        )

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            ({"steps": 5}, "does not have 5 steps"),
            ({"stepSeconds": 0}, "stepSeconds"),
            ({"workloads": {"a": "?"}}, "base64"),
            ({"unmatched": {"M1": "AAAA"}}, "M1 does not have 24 steps"),
            ({"factors": {"a": [1]}}, "factors"),
        ],
    )
    def test_a_damaged_one_is_refused(self, tmp_path, change, cause):
        cluster = with_history([*self.LOPSIDED], lambda _: [2000] * 24)
        cluster["plimsoll"]["history"] |= change
        assert cause in run(tmp_path, cluster, "report").stderr

    @pytest.mark.parametrize(
        ("flag", "cause"),
        [
            ("--history=7d", "needs --prometheus-url"),
            ("--history=7", "such as 36h or 7d"),
            ("--history=1m", "from 2h to 31d"),
        ],
    )
    def test_the_flag_is_refused_where_it_cannot_work(self, tmp_path, flag, cause):
        assert cause in run(tmp_path, [sized("M1")], "report", flag).stderr


LONG = "a-name-so-long-that-the-api-server-cuts-into-the-hash"


@pytest.mark.parametrize(
    ("kind", "owner", "today", "former", "is_of_it"),
    [
        ("ReplicaSet", "web", "web-a1-x7k2p", "web-6d4cf56db6-b4n8q", True),
        ("ReplicaSet", "web", "web-a1-x7k2p", "web-api-6d4cf56db6-b4n8q", False),
        ("ReplicaSet", "web", "web-a1-x7k2p", "web-redis-0", False),
        ("ReplicaSet", LONG, f"{LONG}-a1b2x7k2p", f"{LONG}-6d4cb4n8q", True),
        ("ReplicaSet", "api", "api-6d4cf56db6-x7k2p", "api-e2e-0", False),
        ("ReplicaSet", "api", "api-6d4cf56db6-x7k2p", "api-migrate12-b4n8q", False),
        ("ReplicaSet", "api", "api-6d4cf56db6-x7k2p", "api-v2-b4n8q", False),
        ("ReplicaSet", LONG, f"{LONG}-6d4cx7k2p", f"{LONG[:-4]}tail-6d4cb4n8q", False),
        ("ReplicaSet", f"{LONG}-and-on", f"{LONG}-and-x7k2p", f"{LONG}-and-b4n8q", True),
        ("StatefulSet", "db", "db-0", "db-12", True),
        ("StatefulSet", "db", "db-0", "db-b4n8q", False),
        ("DaemonSet", "agent", "agent-x7k2p", "agent-0", False),
        ("DaemonSet", "agent", "agent-x7k2p", "agent-b4n8q", True),
        ("Job", "etl-29000000", "etl-29000000-x7k2p", "etl-28999940-b4n8q", True),
    ],
)
def test_a_former_pod_is_told_by_its_name(kind, owner, today, former, is_of_it):
    source = replica(owner, kind=kind)
    source["metadata"]["name"] = today
    record = record_of(source)
    names = WorkloadsByPodName([record])
    assert names.get(f"default/{former}") == (record.workload.key if is_of_it else None)
    assert names.get(f"other/{former}") is None


def test_above_100_nodes_a_pod_is_offered_a_sample_and_the_cluster_is_levelled_all_the_same(tmp_path):
    nodes = [node(f"n{n:03}", 8, "32Gi") for n in range(240)]
    pods = [
        replica
        for app in range(60)
        for replica in service(f"app{app}", *(f"n{(app + n) % 60:03}" for n in range(4)))
    ]
    report = answer(tmp_path, measured([*nodes, *pods]), "report")
    assert (report["peak"]["before"], report["peak"]["after"] <= 25) == (50, True)
