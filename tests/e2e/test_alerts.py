"""Each alert is silent, and fires, under promtool. Values are a minute apart, and judged at 40 minutes."""

import subprocess

import pytest
import yaml

from tests.e2e.prometheus import find_programs
from tools.manifests import CHART

RULES = CHART / "files/alerts.yaml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
JOB, FIRST = {"job": "plimsoll"}, {"job": "plimsoll", "instance": "a", "pod": "a"}


def series(name, values, replica="a", **labels):
    pairs = JOB | {"instance": replica, "pod": replica} | labels
    selector = ",".join(f'{key}="{value}"' for key, value in pairs.items())
    return {
        "series": f"plimsoll_{name}{{{selector}}}",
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


def waits(first, second):
    return [series("unattempted_pod_age_seconds", first), series("unattempted_pod_age_seconds", second, "b")]


PAIR = [series("active", 1), series("active", 0, "b")]
SILENT = None
CASES = [
    ("PlimsollDown", "a leader and a standby", PAIR, SILENT),
    (
        "PlimsollDown",
        "a hand-over",
        [series("active", "1x37 stale"), series("active", "0x39 1", "b")],
        SILENT,
    ),
    ("PlimsollDown", "kubernetes#60616: it dies or hangs", [series("active", "1x30 stale"), PAIR[1]], {}),
    ("PlimsollDown", "nobody holds the lease", [series("active", 0), PAIR[1]], {}),
    ("PlimsollPodsNotAttempted", "only the standby thinks so", waits(0, 900), SILENT),
    ("PlimsollPodsNotAttempted", "a short wait", waits(60, 60), SILENT),
    ("PlimsollPodsNotAttempted", "a long wait", waits("0+60x40", "0+60x40"), JOB),
    ("PlimsollSteppingAside", "on the standby", [*PAIR, series("stepping_aside", 1, "b")], SILENT),
    ("PlimsollSteppingAside", "for a moment", [*PAIR, series("stepping_aside", "0x38 1 1")], SILENT),
    ("PlimsollSteppingAside", "for long", [*PAIR, series("stepping_aside", 1)], FIRST),
    ("PlimsollUsageStale", "fresh", [*PAIR, *coverage(0.95, "metrics-server")], SILENT),
    ("PlimsollUsageStale", "there is no source", [*PAIR, *coverage(0, "requests")], SILENT),
    ("PlimsollUsageStale", "stale", [*PAIR, *coverage(0.5, "prometheus")], FIRST | {"kind": "nodes"}),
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
    rule = ALERTS[alert]
    firing = (
        []
        if labels is SILENT
        else [{"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}]
    )
    check = {"eval_time": "40m", "alertname": alert, "exp_alerts": firing}
    suite = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": inputs, "alert_rule_test": [check]}],
    }
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    command = [require(find_programs) / "promtool", "test", "rules", tmp_path / "suite.yaml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_silent_case_and_a_firing_one():
    assert {(alert, labels is SILENT) for alert, *_, labels in CASES} == {
        (a, s) for a in ALERTS for s in (True, False)
    }
