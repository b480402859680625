"""Each alert is silent, and fires, under promtool.

Values are a minute apart. They are judged at 40 minutes, or at 5 hours for the alert that takes hours.
"""

import re
import subprocess

import pytest
import yaml

from tests.e2e.helm import Helm, only
from tools.manifests import CHART, helm_program
from tools.prometheus import find_programs

RULES = CHART / "files/alerts.yaml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
JOB = {"job": "plimsoll", "namespace": "plimsoll", "service": "plimsoll"}
FIRST = JOB | {"instance": "a", "pod": "a"}


def series(name, values, replica="a", **labels):
    pairs = JOB | {"instance": replica, "pod": replica} | labels
    selector = ",".join(f'{key}="{value}"' for key, value in pairs.items())
    return {
        "series": f"{name if name == 'up' else 'plimsoll_' + name}{{{selector}}}",
        "values": values if "x" in str(values) else f"{values}x40",
    }


def latency(slow_a_minute):
    buckets = {"0.01": 100, "0.25": 100, "1.0": 100 + slow_a_minute, "+Inf": 100 + slow_a_minute}
    name = "request_duration_seconds_bucket"
    return [
        series(name, f"0+{count}x40", le=le, route="/select", outcome="decided")
        for le, count in buckets.items()
    ]


def coverage(share, source):
    return [series("usage_coverage_ratio", share, kind="nodes"), series("usage_source", 0, source=source)]


def pod_coverage(share, replica="a", nodes=1):
    shares = {"nodes": nodes, "pods": share}
    return [series("usage_coverage_ratio", value, replica, kind=kind) for kind, value in shares.items()]


def waits(first, second):
    return [series("unattempted_pod_age_seconds", first), series("unattempted_pod_age_seconds", second, "b")]


def pool(hot=0, headroom=0.3, needed=3, by_requests=0):
    figures = {"nodes": 4, "nodes_over_ceiling": hot, "headroom_ratio": headroom, "nodes_needed": needed}
    return [
        *PAIR,
        series("usage_source", by_requests, source="requests"),
        *(series(f"pool_{name}", value, pool="web") for name, value in figures.items()),
        *(series(f"pool_{name}", 1, pool="calm") for name in ("nodes", "nodes_needed", "headroom_ratio")),
    ]


def floor(**figures):
    return [series(f"floor_{name}", value, **FLOOR) for name, value in figures.items()]


def over_request(first, second=None, active=("1x300", "0x300"), workload="shop/Deployment/web"):
    """The ratios that the two replicas export. By default they agree."""
    name, labels = "workload_usage_request_ratio", {"workload": workload, "resource": "cpu"}
    return [
        series(name, first, **labels),
        series(name, second or first, "b", **labels),
        series("active", active[0]),
        series("active", active[1], "b"),
    ]


OVER_REQUEST = "PlimsollWorkloadOverRequest"
WEB = JOB | {"workload": "shop/Deployment/web", "resource": "cpu"}
TARGETS = [series("up", 1), series("up", 1, "b")]
PAIR = [series("active", 1), series("active", 0, "b")]
STUCK = {"node": "n4", "reason": "pods_stuck"}
REBALANCE = {"job": "plimsoll-rebalance", "service": "plimsoll-rebalance"}
FLOOR = REBALANCE | {"pool": "web"}
SILENT = None
CASES = [
    (
        "PlimsollCannotRelieve",
        "it is cooled",
        [series("rebalance_nodes_waiting", "1x20 0x5 1x15", **REBALANCE)],
        SILENT,
    ),
    (
        "PlimsollCannotRelieve",
        "it waits",
        [series("rebalance_nodes_waiting", 1, **REBALANCE)],
        JOB | REBALANCE,
    ),
    *(
        (
            "PlimsollRebalancePaused",
            values,
            [series("rebalance_paused", values, reason="stale_usage", **REBALANCE)],
            labels,
        )
        for values, labels in [("0x30 1x10", SILENT), ("1x40", JOB | REBALANCE | {"reason": "stale_usage"})]
    ),
    ("PlimsollFloorAtMaximum", "one short", floor(nodes=39, max_nodes=40), SILENT),
    ("PlimsollFloorAtMaximum", "there", floor(nodes=40, max_nodes=40), JOB | FLOOR),
    ("PlimsollFloorPodsPending", "nodes are starting", floor(pods_pending="0x30 3x10"), SILENT),
    ("PlimsollFloorPodsPending", "none come", floor(pods_pending=3), JOB | FLOOR),
    ("PlimsollFloorHeld", "for a moment", floor(held="0x30 1x10"), SILENT),
    ("PlimsollFloorHeld", "for long", floor(held=1), JOB | FLOOR),
    ("PlimsollDown", "a leader and a standby", [*TARGETS, *PAIR], SILENT),
    (
        "PlimsollDown",
        "a hand-over",
        [*TARGETS, series("active", "1x37 stale"), series("active", "0x39 1", "b")],
        SILENT,
    ),
    (
        "PlimsollDown",
        "kubernetes#60616: it dies or hangs",
        [series("up", "1x30 0x10"), series("active", "1x30 stale"), TARGETS[1], PAIR[1]],
        JOB,
    ),
    ("PlimsollDown", "nobody holds the lease", [*TARGETS, series("active", 0), PAIR[1]], JOB),
    ("PlimsollDown", "its pods are gone", [series("up", "1x9 stale"), series("active", "1x9 stale")], JOB),
    ("PlimsollDown", "it was never scraped", [], {"job": "plimsoll"}),
    ("PlimsollDown", "it has moved", [series("up", "1x9 stale", namespace="old"), *TARGETS, *PAIR], SILENT),
    ("PlimsollPodsNotAttempted", "only the standby thinks so", waits(0, 900), SILENT),
    ("PlimsollPodsNotAttempted", "a short wait", waits(60, 60), SILENT),
    ("PlimsollPodsNotAttempted", "a long wait", waits("0+60x40", "0+60x40"), JOB),
    ("PlimsollSteppingAside", "on the standby", [*PAIR, series("stepping_aside", 1, "b")], SILENT),
    ("PlimsollSteppingAside", "for a moment", [*PAIR, series("stepping_aside", "0x38 1 1")], SILENT),
    ("PlimsollSteppingAside", "for long", [*PAIR, series("stepping_aside", 1)], FIRST),
    (
        "PlimsollNodeInTrouble",
        "for a moment",
        [*PAIR, series("node_in_trouble", "_x38 1 1", **STUCK)],
        SILENT,
    ),
    ("PlimsollNodeInTrouble", "on the standby", [*PAIR, series("node_in_trouble", 1, "b", **STUCK)], SILENT),
    ("PlimsollNodeInTrouble", "for long", [*PAIR, series("node_in_trouble", 1, **STUCK)], JOB | STUCK),
    ("PlimsollUsageStale", "fresh", [*PAIR, *coverage(0.95, "metrics-server")], SILENT),
    ("PlimsollUsageStale", "there is no source", [*PAIR, *coverage(0, "requests")], SILENT),
    ("PlimsollUsageStale", "stale", [*PAIR, *coverage(0.5, "prometheus")], FIRST | {"kind": "nodes"}),
    ("PlimsollPodUsageMissing", "some pods are new", [*PAIR, *pod_coverage(0.8)], SILENT),
    ("PlimsollPodUsageMissing", "too few", [*PAIR, *pod_coverage(0.7)], FIRST | {"kind": "pods"}),
    (
        "PlimsollPodUsageMissing",
        "there is no source, or it is down",
        [*PAIR, *pod_coverage(0, nodes=0)],
        SILENT,
    ),
    (
        "PlimsollPodUsageMissing",
        "no pod runs, so only nodes have a share",
        [*PAIR, *coverage(1, "prometheus")],
        SILENT,
    ),
    ("PlimsollPodUsageMissing", "a burst of new pods", [*PAIR, *pod_coverage("1x30 0.2x9")], SILENT),
    ("PlimsollPodUsageMissing", "on the standby", [*PAIR, *pod_coverage(0, "b")], SILENT),
    (
        "PlimsollPodUsageMissing",
        "no pod's series matches",
        [*PAIR, *pod_coverage(0)],
        FIRST | {"kind": "pods"},
    ),
    ("PlimsollNodeStaysHot", "none is hot", pool(), SILENT),
    ("PlimsollNodeStaysHot", "not for long", pool(hot="0x20 1x19"), SILENT),
    ("PlimsollNodeStaysHot", "the pool is hot all over", pool(hot=3, headroom=0.02), SILENT),
    ("PlimsollNodeStaysHot", "it is only full of requests", pool(hot=1, by_requests=1), SILENT),
    ("PlimsollNodeStaysHot", "the pool has room", pool(hot=1), JOB | {"pool": "web"}),
    ("PlimsollPoolNeedsNodes", "it has just enough", pool(needed=4), SILENT),
    ("PlimsollPoolNeedsNodes", "it is only full of requests", pool(needed=5, by_requests=1), SILENT),
    ("PlimsollPoolNeedsNodes", "it is one short", pool(needed=5), JOB | {"pool": "web"}),
    (OVER_REQUEST, "for hours, on both replicas", over_request("1.3x300"), WEB),
    (OVER_REQUEST, "a little over", over_request("1.2x300"), SILENT),
    (OVER_REQUEST, "for three hours", over_request("1.1x119 2x180"), SILENT),
    (OVER_REQUEST, "a peak every two hours", over_request("2x59 1.1x59 2x59 1.1x59 2x60"), SILENT),
    (OVER_REQUEST, "across a rollout", over_request("2x200 stale _x14 1.1x4 2x80"), WEB),
    (
        OVER_REQUEST,
        "across a change of leader",
        over_request("2x200 stale", "2x300", active=("1x200 stale", "0x202 1x97")),
        WEB,
    ),
    (OVER_REQUEST, "on the standby", over_request("1.1x300", "2x300"), SILENT),
    (OVER_REQUEST, "its request was raised", over_request("2x265 stale"), SILENT),
    ("PlimsollSlowDecisions", "fast", latency(0), SILENT),
    ("PlimsollSlowDecisions", "slow", latency(5), FIRST),
    ("PlimsollSchedulerVersionSkew", "one behind", [series("scheduler_version_skew", 1)], SILENT),
    ("PlimsollSchedulerVersionSkew", "two behind", [series("scheduler_version_skew", 2)], JOB),
    ("PlimsollSchedulerVersionSkew", "ahead", [series("scheduler_version_skew", -1)], JOB),
]


@pytest.mark.parametrize(
    ("alert", "_case", "inputs", "labels"), CASES, ids=[f"{c[0]}: {c[1]}" for c in CASES]
)
def test_alert(require, tmp_path, alert, _case, inputs, labels):
    assert_alert(require(find_programs), tmp_path, RULES, alert, inputs, labels)


def test_the_charts_rule_has_its_namespace_even_if_it_was_never_scraped(require, tmp_path):
    rendered = Helm(require(helm_program), tmp_path).template(prometheusRule={"enabled": True})
    rules = tmp_path / "rules.yaml"
    rules.write_text(yaml.safe_dump(only(rendered, "PrometheusRule")["spec"]))
    another_release = [series(name, 1, namespace="other") for name in ("up", "active")]
    assert_alert(require(find_programs), tmp_path, rules, "PlimsollDown", another_release, JOB)


def test_the_charts_rule_gives_a_command_that_is_safe_to_paste(require, tmp_path):
    rendered = Helm(require(helm_program), tmp_path).template(prometheusRule={"enabled": True})
    rules = tmp_path / "rules.yaml"
    rules.write_text(yaml.safe_dump(only(rendered, "PrometheusRule")["spec"]))
    odd = {"workload": "shop/Widget/a; $(b)"}
    inputs = over_request("2x300", **odd)
    assert_alert(
        require(find_programs), tmp_path, rules, OVER_REQUEST, inputs, WEB | odd, "shop/Widget/a____b_"
    )


def assert_alert(programs, folder, rules, alert, inputs, labels, workload_in_text=WEB["workload"]):
    rule = ALERTS[alert]
    annotations = {key: re.sub("{{.*}}", workload_in_text, text) for key, text in rule["annotations"].items()}
    firing = (
        [] if labels is SILENT else [{"exp_labels": labels | rule["labels"], "exp_annotations": annotations}]
    )
    check = {"eval_time": "5h" if alert == OVER_REQUEST else "40m", "alertname": alert, "exp_alerts": firing}
    suite = {
        "rule_files": [str(rules)],
        "tests": [{"interval": "1m", "input_series": inputs, "alert_rule_test": [check]}],
    }
    (folder / "suite.yaml").write_text(yaml.safe_dump(suite))
    command = [programs / "promtool", "test", "rules", folder / "suite.yaml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_silent_case_and_a_firing_one():
    assert {(alert, labels is SILENT) for alert, *_, labels in CASES} == {
        (a, s) for a in ALERTS for s in (True, False)
    }
