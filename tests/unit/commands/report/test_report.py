"""`report` and `snapshot`. An M node has 8 cores and 32Gi, so a measured pod of 1 core and 4Gi is 12.5%."""

import json

import pytest

from extender.model.disruption.not_evictable import NotEvictable
from extender.model.node import ZONE
from extender.simulation.backtest.rollouts import NotRolled
from tests.commands import answer, measured, run, service
from tests.histories import default_scheduled
from tests.unit.commands.report.test_output import rows_of
from tests.world import START, replica, running, sized
from tools.testbed import preferring

NODES = [sized("M1"), sized("M2")]
TAINTED = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}


def lopsided(**settings):
    return [*NODES, *default_scheduled("web", "M1", "M1", "M1", "M1", **settings)]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_lopsided_cluster_is_worth_it(tmp_path, kind):
    report = answer(tmp_path, measured(lopsided(kind=kind)), "report")
    assert report["before"] == {"cpu": {"sd": 25, "max": 50}, "memory": {"sd": 25, "max": 50}}
    assert report["after"] == {"cpu": {"sd": 0, "max": 25}, "memory": {"sd": 0, "max": 25}}
    assert (report["worthwhile"], report["gainsOn"]) == (True, ["cpu", "memory"])


def test_the_text_names_the_resource_and_owns_up_to_a_best_case(tmp_path):
    text = run(tmp_path, measured(lopsided(), lambda _: ("1", "10Mi")), "report", "-v", columns=80).stdout
    # The command at the end is left whole, to be copied.
    assert max(map(len, text.splitlines()[:-1])) <= 80
    (headline,), *rows = rows_of(text)
    assert ("CPU" in headline, "memory" in headline, "best case" in text) == (True, False, True)
    assert ["default/web", "4.0 of 2.0 cores", "40Mi of 8.0Gi"] in rows
    assert ["M1", "all", "50% -> 25%", "0% -> 0%"] in rows


@pytest.mark.parametrize(
    "cluster",
    [
        measured([*NODES, *service("web", "M1", "M2")]),
        measured(lopsided(), lambda _: ("100m", "400Mi")),
        measured(
            [*lopsided(), *(replica(name, on="M1", kind="DaemonSet") for name in "abc")],
            lambda p: ("2", "0") if not p["status"] else ("200m", "0"),
        ),
        NODES,
    ],
    ids=["level", "by under 3 points", "by under a third", "empty"],
)
def test_little_to_gain(tmp_path, cluster):
    assert answer(tmp_path, cluster, "report")["worthwhile"] is False
    assert "little to gain" in run(tmp_path, cluster, "report").stdout


def test_without_metrics_it_goes_by_requests_and_says_so(tmp_path):
    assert answer(tmp_path, lopsided(), "report")["before"]["cpu"] == {"sd": 12.5, "max": 25}
    assert "by requests" in run(tmp_path, lopsided(), "report").stdout


def test_an_idle_tainted_pool_does_not_hide_the_gain(tmp_path):
    report = answer(
        tmp_path, measured([*lopsided(), sized("M3", **TAINTED), sized("M4", **TAINTED)]), "report"
    )
    assert (report["pools"], report["before"]["cpu"]["sd"], report["after"]["cpu"]["sd"]) == (2, 17.68, 0)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"affinity": preferring("podAffinity", "db")}, NotEvictable.DEFAULT_SCHEDULER_DECIDES),
        ({"annotations": {"plimsoll/strategy": "none"}}, NotEvictable.DEFAULT_SCHEDULER_DECIDES),
        (
            {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
            NotEvictable.UNCHECKED_CONSTRAINT,
        ),
        ({"kind": "DaemonSet"}, NotRolled.NOT_REPLICATED),
        ({"nodeSelector": {"gone": "yes"}}, NotRolled.NO_ROOM),
    ],
)
def test_pods_that_stay_put_and_their_share_of_the_load(tmp_path, settings, reason):
    cluster = measured([*NODES, *service("web", "M1", "M1", "M1", **settings), *service("api", "M2")])
    report = answer(tmp_path, cluster, "report")
    assert report["staying"] == {reason: {"pods": 3, "cpu": 75, "memory": 75}}
    assert report["after"] == report["before"]


def test_what_cannot_be_done(tmp_path):
    assert "no nodes" in run(tmp_path, {"kind": "List", "items": []}, "report").stderr
    assert "a snapshot has one sample" in run(tmp_path, NODES, "report", "--window=5m").stderr


def test_a_pod_that_warms_up_is_listed_by_what_it_uses_and_not_by_its_estimate(tmp_path):
    young = running(replica("db", "1", "1Gi"), "M1", since=START - 120)
    (db,) = answer(tmp_path, measured([*NODES, young], lambda _: ("10m", "10Mi")), "report")["workloads"]
    assert (db["cpu"]["used"], db["memory"]["used"]) == (10, 10 * 2**20)


def test_a_snapshot_keeps_what_is_read_and_no_secret(tmp_path):
    secret = "hunter2"
    wish = {"affinity": preferring("podAntiAffinity", "web", ZONE)}
    pods = service("web", "M1", "M1", "M1", annotations={"token": secret, "plimsoll/evict": "false"}, **wish)
    for web_pod in pods:
        web_pod["metadata"] |= {"managedFields": [{"manager": secret}]}
        web_pod["metadata"]["labels"]["owner"] = secret
        web_pod["spec"]["containers"][0] |= {
            "image": secret,
            "command": [secret],
            "args": [secret],
            "env": [{"name": "PASSWORD", "value": secret}],
            "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": secret}]}},
        }
        web_pod["spec"]["volumes"] = [
            {"name": secret, "hostPath": {"path": secret}},
            {"secret": {"secretName": secret}},
        ]
        web_pod["status"] |= {"message": secret}
    node = sized("M1", zone="a", providerID=secret)
    node["metadata"]["annotations"] = {"bootstrap": secret}
    cluster = measured([node, sized("M2", zone="b"), *pods])

    snapshot = run(tmp_path, cluster, "snapshot").stdout
    assert secret not in snapshot
    assert json.loads(snapshot)["kind"] == "List"
    for command in ("report", "rebalance"):
        assert answer(tmp_path, snapshot, command) == answer(tmp_path, cluster, command)
    assert run(tmp_path, snapshot, "snapshot").stdout == snapshot
