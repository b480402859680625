"""Each rule of the advice. The workload's two pods request 1 core and 1Gi, on nodes of 8 cores and 32Gi."""

import copy
import json

import numpy as np
import pytest

from extender.commands.demo.sandbox.objects import deployment
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.reasons import Exemption, Note
from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.rightsize.workloads import as_quantity
from extender.model.errors import BadInputError
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest
from extender.snapshot.export import as_list
from extender.snapshot.from_files import read_snapshot
from extender.snapshot.history.container_history import OOM_KILLS, PEAK_MEMORY, START_UP_CPU
from tests.unit.commands.rightsize.clusters import HOURS, MIB, hpa, thing, utilization, with_use
from tests.unit.commands.rightsize.test_advice import SIDECAR, limit_range, limited, quota, web

STARTED = {START_UP_CPU: 4}
KILLED = {"containerStatuses": [{"name": "app", "lastState": {"terminated": {"reason": "OOMKilled"}}}]}
UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}
OPTED_OUT = {"annotations": {"plimsoll/rightsize": "false"}}
LEAK = np.linspace(300, 800, HOURS)


def controlled(kind="Deployment", metadata=None, cpu=1, **spec):
    controller = deployment("web", 2, cpu, "1Gi") | {"kind": kind}
    controller["metadata"] |= metadata or {}
    controller["spec"] |= spec
    return [*web(kind="ReplicaSet" if kind == "Deployment" else kind), controller]


def with_pod_metadata(things, **metadata):
    return [
        item | {"metadata": item["metadata"] | metadata} if item["kind"] == "Pod" else item for item in things
    ]


def java(options, **limits):
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": limits}
    return web({"env": [{"name": "JAVA_TOOL_OPTIONS", "value": options}], "resources": resources})


def amount(millicores, container=None):
    metric = utilization(0, container=container)
    metric["containerResource" if container else "resource"]["target"] = {
        "type": "AverageValue",
        "averageValue": f"{millicores}m",
    }
    return metric


@pytest.fixture
def advisor(tmp_path):
    """Advises on a snapshot that was exported and read again, to show that it stores what a rule reads."""

    def read(document):
        (tmp_path / "cluster.json").write_text(json.dumps(document))
        return read_snapshot(tmp_path / "cluster.json")

    def build(things, settings=None, **use):
        snapshot = read(as_list(read(with_use(things, **use))))
        backtest = Backtest(snapshot, Policy(), UsageSettings())
        return Advisor(
            backtest, snapshot, np.ones(len(snapshot.nodes), bool), AdviceSettings(**settings or {})
        )

    return build


def in_units(requests, container="app"):
    amounts = requests.get(container, {})
    return amounts.get("cpu"), amounts["memory"] / MIB if "memory" in amounts else None


def outcome(advisor):
    """The new millicores and MiB, and then the notes and the reasons."""
    requests, notes = {}, []
    for advice in advisor.from_whole_history():
        requests, notes = advice.requests, advice.notes.get("app", [])
    return *in_units(requests), *notes, *(left.reason for left in advisor.left)


SIZES = {
    "small cuts": (web(), (700, 805), (None, None)),
    "cuts just large enough": (web(), (695, 800), (800, 920)),
    "a small raise of CPU": (web(), (1040, 900), (None, None)),
    "no start seen": (web(), (15, 400), (100, 460, Note.NO_START_SEEN)),
    "no start seen, and little to cut": (web(cpu="50m"), (15, 400), (None, 460)),
    "a start seen": (web(), (1, 400, STARTED), (10, 460)),
    "a heavy start": (web(), (15, 400, {START_UP_CPU: 2000}), (500, 460, Note.START_UP)),
    "busy in the last hours": (web(), ([200] * 93 + [3000] * 3, 400), (3450, 460, Note.LAST_DAY)),
    "quiet in the last day": (web(), ([600] * 72 + [200] * 24, 400), (690, 460)),
    "a spike limits a cut": (web(), (200, 400, {PEAK_MEMORY: 600 * MIB}), (230, 690)),
    "a spike raises nothing": (web(), (200, 400, {PEAK_MEMORY: 5000 * MIB}), (230, None)),
    "a raise ignores a spike": (web(), (200, 2000, {PEAK_MEMORY: 5000 * MIB}), (230, 2300)),
    "page cache": (web(), (200, 2000, {"peak_rss": 500 * MIB}), (230, None)),
    "RSS over the request": (web(), (200, 2000, {"peak_rss": 1500 * MIB}), (230, 2300)),
    "up to the limit": (limited(memory="2100Mi"), (200, 2000), (230, 2100, Note.AT_ITS_LIMIT)),
    "throttled": (
        limited(cpu="2"),
        (200, 400, {"throttled_cfs_periods": 26, "cfs_periods": 100}),
        (None, 460, Exemption.THROTTLED),
    ),
    "throttled a little": (web(), (200, 400, {"throttled_cfs_periods": 25, "cfs_periods": 100}), (230, 460)),
    "throttled, and raised": (
        limited(cpu="4"),
        (2000, 400, {"throttled_cfs_periods": 26, "cfs_periods": 100}),
        (2300, 460, Note.THROTTLED),
    ),
    "killed": (web(), (200, 400, {OOM_KILLS: 1}), (230, None, Exemption.OOM_KILLED)),
    "killed, and raised": (web(status=KILLED), (200, 2000), (230, 2300, Note.OOM_KILLED)),
    "a leak": (web(), (200, LEAK), (230, None, Exemption.MEMORY_GROWING)),
    "a leak, and raised": (web(), (200, LEAK * 2.5), (230, 2300, Note.MEMORY_GROWING)),
    "slow growth": (web(), (200, np.linspace(380, 400, HOURS)), (230, 460)),
    "one step up": (web(), (200, [200] * 84 + [400] * 12), (230, 460)),
    "a heap": (java("-Xmx512m"), (200, 200), (230, 640, Note.DECLARED_HEAP)),
    "a small heap": (java("-Xmx128m"), (200, 400), (230, 460)),
    "a heap that fills the request": (
        java("-Xmx768m", memory="1Gi"),
        (200, 200),
        (230, None, Exemption.DECLARED_HEAP),
    ),
    "a heap as a share of the limit": (
        java("-XX:MaxRAMPercentage=25", memory="2Gi"),
        (200, 200),
        (230, 640, Note.DECLARED_HEAP),
    ),
    "an HPA on an amount": ([*web(), hpa(amount(600))], (100, 400), (600, 460, Note.HPA_SCALES_HERE)),
    "on a container's": ([*web(), hpa(amount(600, "app"))], (100, 400), (600, 460, Note.HPA_SCALES_HERE)),
    "on an amount over the request": ([*web(), hpa(amount(2000))], (100, 400), (None, 460)),
    "an HPA on utilization": ([*web(), hpa(utilization(50))], (600, 400), (690, 460)),
    "a minimum that leaves a small cut": (
        [*web(), limit_range(min={"cpu": "900m"})],
        (200, 400),
        (None, 460, Exemption.LIMIT_RANGE),
    ),
    "a quota": ([*web(), quota("4500m")], (2000, 400), (1500, 460)),
}


def applied(things, advice):
    """The cluster once the advice has been rolled out."""
    things = copy.deepcopy(things)
    for item in things:
        if item["kind"] == "HorizontalPodAutoscaler":
            for target, percent in advice.targets.items():
                item["spec"]["metrics"][target.position] = utilization(percent, container=target.container)
        for container in item["spec"]["containers"] if item["kind"] == "Pod" else ():
            for field, changes in (("requests", advice.requests), ("limits", advice.limits)):
                for resource, new in changes.get(container["name"], {}).items():
                    container["resources"][field][resource] = as_quantity(resource, new)
    return things


@pytest.mark.parametrize(("things", "use", "expected"), SIZES.values(), ids=SIZES)
def test_a_containers_requests_and_a_second_run_that_lists_nothing(advisor, things, use, expected):
    first = advisor(things, web=use)
    assert outcome(first) == expected
    for advice in first.from_whole_history():
        assert advisor(applied(things, advice), web=use).from_whole_history() == []


@pytest.mark.parametrize("seed", range(12))
def test_a_second_run_lists_nothing_with_any_settings_and_a_sidecar_under_an_hpa(advisor, seed):
    random = np.random.default_rng(seed)
    percent, limits = int(random.integers(30, 90)), {"memory": "1Gi"} if seed % 2 else {}
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": limits}
    things = [*web({"resources": resources}, more=[SIDECAR]), hpa(utilization(percent))]
    use = {
        name: [random.choice([30, 300, 1500]) * random.lognormal(0, 0.3, HOURS) for _ in ("cpu", "memory")]
        for name in ("app", "proxy")
    }
    settings = {
        "memory_percentile": random.choice([80, 99, 100]),
        "headroom": random.choice([0, 0.05, 0.5]),
        "with_limits": True,
    }
    (advice,) = advisor(things, settings, **use).from_whole_history()
    total = sum(advice.requests.get(name, {}).get("cpu", 1000) for name in use)
    assert total >= 2000 * percent / 100
    assert advisor(applied(things, advice), settings, **use).from_whole_history() == []


ADD_ON = "addonmanager.kubernetes.io/mode"
WHOLE = {
    "annotated": (controlled(metadata=OPTED_OUT), {}, [Exemption.OPTED_OUT]),
    "its pods annotated": (with_pod_metadata(web(), **OPTED_OUT), {}, [Exemption.OPTED_OUT]),
    "annotated true": (controlled(metadata={"annotations": {"plimsoll/rightsize": "true"}}), {}, []),
    "kube-system": (with_pod_metadata(web(), namespace="kube-system"), {}, [Exemption.KUBE_SYSTEM]),
    "paused": ([*controlled(paused=True), hpa(utilization(60))], {}, [Exemption.PAUSED]),
    "OnDelete": (controlled("DaemonSet", updateStrategy={"type": "OnDelete"}), {}, [Exemption.ON_DELETE]),
    "partitioned": (
        controlled("StatefulSet", updateStrategy={"rollingUpdate": {"partition": 1}}),
        {},
        [Exemption.PARTITIONED],
    ),
    "partition 0": (controlled("StatefulSet", updateStrategy={"rollingUpdate": {"partition": 0}}), {}, []),
    "an add-on": (controlled(metadata={"labels": {ADD_ON: "Reconcile"}}), {}, [Exemption.MANAGED_ADD_ON]),
    "an add-on that may be edited": (controlled(metadata={"labels": {ADD_ON: "EnsureExists"}}), {}, []),
    "a webhook": (controlled(cpu=2), {}, [Exemption.REWRITTEN_AT_ADMISSION]),
    "a default for what the template omits": (controlled(cpu=None), {}, []),
    "a rollout that has not begun": (
        [
            *controlled(cpu=2),
            thing("apps/v1", "ReplicaSet", "web-a1", deployment("web", 2, 1, "1Gi")["spec"]),
        ],
        {},
        [],
    ),
    "not Ready": (
        web(),
        {"web": (100, 100, {"not_ready_samples": 6, "readiness_samples": 10})},
        [Exemption.NOT_READY],
    ),
    "not Ready only now": (
        web(status=UNREADY),
        {"web": (100, 100, {"not_ready_samples": 1, "readiness_samples": 10})},
        [],
    ),
    "killed at every start": (web(status=UNREADY | KILLED), {}, [Exemption.NOT_READY, Exemption.OOM_KILLED]),
    "restarting": (web(), {"web": (100, 100, {"restarts": 4, "pod_days": 1})}, [Exemption.RESTARTING]),
    "a few restarts": (web(), {"web": (100, 100, {"restarts": 3, "pod_days": 1})}, []),
    "a leader": (web(), {"M1": (2000, 100)}, [Exemption.UNEVEN_PODS]),
    "a large shard": (web(), {"M1": (100, 400)}, [Exemption.UNEVEN_PODS]),
    "uneven by little": (web(), {"M1": (90, 120), "M2": (10, 20)}, []),
    "under three times": (web(), {"M1": (290, 290)}, []),
    "a leader in an older snapshot": (
        web(),
        {"M1": (2000, 100), "has_only_peak_memory": True},
        [Exemption.UNEVEN_PODS],
    ),
}


@pytest.mark.parametrize(("things", "use", "reasons"), WHOLE.values(), ids=WHOLE)
def test_a_workload_that_is_left_gets_no_change(advisor, things, use, reasons):
    found = advisor(things, **use)
    assert ([left.reason for left in found.left], len(found.from_whole_history())) == (reasons, not reasons)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (690, 920)),
        ({"cpu_percentile": 80}, (230, 920)),
        ({"memory_percentile": 80}, (690, 460)),
        ({"headroom": 0.05}, (630, 840)),
        ({"min_cpu": 750, "min_memory": 2000 * MIB}, (750, None)),
        ({"only": "cpu"}, (690, None)),
        ({"only": "memory"}, (None, 920)),
        ({"exclude": ("default",)}, (None, None, Exemption.EXCLUDED)),
        ({"exclude": ("shop", "*/w*")}, (None, None, Exemption.EXCLUDED)),
        ({"exclude": ("web", "default/we", "def")}, (690, 920)),
        ({"namespaces": ("shop",)}, (None, None)),
    ],
)
def test_settings(advisor, settings, expected):
    use = [600] * 10 + [200] * 86, [800] * 10 + [400] * 86
    assert outcome(advisor(web(), settings, web=use)) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"cpu_percentile": 0.95},
        {"memory_percentile": 101},
        {"headroom": -0.1},
        {"headroom": float("nan")},
        {"min_cpu": 0},
        {"min_memory": -1},
        {"only": "gpu"},
        {"only": "cpu", "with_limits": True},
        {"exclude": ("shop/Deployment/web",)},
        {"exclude": ("",)},
    ],
)
def test_a_bad_setting_is_refused_by_its_flags_name(settings):
    with pytest.raises(BadInputError, match="--" + next(iter(settings)).replace("_", "-")):
        AdviceSettings(**settings)


def test_kube_system_is_advised_when_it_is_named(advisor):
    things = with_pod_metadata(web(), namespace="kube-system")
    assert outcome(advisor(things, {"namespaces": ("kube-system",)}, web=(200, 400))) == (230, 460)


def test_a_snapshot_without_percentiles_of_memory_goes_by_the_maximum(advisor):
    found = advisor(web(), {"memory_percentile": 90}, has_only_peak_memory=True, web=(200, 400))
    assert outcome(found) == (230, 460)


def test_only_the_resource_that_is_raised_is_marked_and_the_use_is_shown(advisor):
    (advice,) = advisor(web(), web=(200, 2000)).from_whole_history()
    assert (advice.raises("app", "cpu"), advice.raises("app", "memory")) == (False, True)
    assert in_units(advice.observed) == (200, 2000)


def test_the_keys_of_helm_and_argo_cd_are_stored_and_no_others(advisor):
    labels, annotations = {"app.kubernetes.io/instance": "shop"}, {"meta.helm.sh/release-name": "shop"}
    metadata = {"labels": labels | {"owner": "ann"}, "annotations": annotations | {"note": "private"}}
    (workload,) = advisor(controlled(metadata=metadata)).workloads
    assert (workload.labels, workload.annotations) == (labels, annotations)


class TestLimits:
    def withheld(self, advisor):
        return {left.reason: in_units(left.withheld.requests) for left in advisor.left}

    def test_a_guaranteed_pod_gets_numbers_and_no_change(self, advisor):
        found = advisor(limited(cpu="1", memory="1Gi"), web=(200, 400))
        assert found.from_whole_history() == []
        assert self.withheld(found) == {
            Exemption.GUARANTEED_CPU: (230, None),
            Exemption.GUARANTEED: (None, 520),
        }

    def test_memory_that_equals_its_limit_is_withheld_and_cpu_is_cut(self, advisor):
        found = advisor(limited(memory="1Gi"), web=(200, 400))
        (advice,) = found.from_whole_history()
        assert (in_units(advice.requests), advice.limits) == ((230, None), {})
        assert self.withheld(found) == {Exemption.MEMORY_EQUALS_LIMIT: (None, 520)}

    @pytest.mark.parametrize(
        ("things", "requests", "limits"),
        [
            (limited(cpu="1", memory="1Gi"), (None, 520), (None, 520)),
            (limited(memory="1Gi"), (230, 520), (None, 520)),
            (limited(memory="2Gi"), (230, 345), (None, None)),
            (java("-Xmx512m", memory="1Gi"), (230, 640), (None, 640)),
            (java("-XX:MaxRAMPercentage=25", memory="1Gi"), (230, None), (None, None)),
            ([*limited(memory="1Gi"), limit_range(min={"memory": "600Mi"})], (230, 600), (None, 600)),
        ],
    )
    def test_with_limits_lowers_both_and_always_covers_the_maximum(self, advisor, things, requests, limits):
        settings, use = {"with_limits": True, "memory_percentile": 90}, (200, 300, {PEAK_MEMORY: 400 * MIB})
        (advice,) = advisor(things, settings, web=use).from_whole_history()
        assert (in_units(advice.requests), in_units(advice.limits)) == (requests, limits)
        assert advisor(applied(things, advice), settings, web=use).from_whole_history() == []
