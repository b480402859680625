"""What one workload is advised. Its two pods request 1 core and 1Gi, on nodes of 8 cores and 32Gi."""

import json

import pytest
import yaml
from numpy import nan

from extender.commands.demo.sandbox.objects import deployment
from extender.commands.rightsize.reasons import Exemption
from extender.snapshot.history.container_history import OOM_KILLS, START_UP_CPU
from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import HOURS, MIB, hpa, thing, utilization, vpa, with_use
from tests.world import sized

SIDECAR = {"name": "proxy", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}
OWNED = {"ownerReferences": [{"kind": "ScaledObject", "name": "web", "controller": True}]}
READS = {"resourceFieldRef": {"resource": "requests.cpu"}}


def web(container=None, more=(), status=None, cpu=1, memory="1Gi", **settings):
    pods = default_scheduled("web", "M1", "M2", cpu=cpu, memory=memory, **settings)
    for replica in pods:
        replica["spec"]["containers"] = [replica["spec"]["containers"][0] | (container or {}), *more]
        replica["status"] |= status or {}
    return [sized("M1"), sized("M2"), *pods]


def limited(**limits):
    return web({"resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": limits}})


def limit_range(**item):
    return thing("v1", "LimitRange", "range", {"limits": [{"type": "Container"} | item]})


def quota(cpu):
    return thing("v1", "ResourceQuota", "quota", {"hard": {"requests.cpu": cpu}})


@pytest.fixture
def advised(tmp_path):
    """Give the JSON. A snapshot of the cluster must give the same."""

    def advise(things, *flags, **use):
        cluster = with_use(things, **use)
        result = answer(tmp_path, cluster, "rightsize", "--all", *flags)
        assert (
            answer(tmp_path, run(tmp_path, cluster, "snapshot").stdout, "rightsize", "--all", *flags)
            == result
        )
        return result

    return advise


def new_requests(result):
    return [
        (change.get("cpu", {}).get("to"), change.get("memory") and change["memory"]["to"] / MIB)
        for change in result["changes"]
    ]


@pytest.mark.parametrize(
    ("things", "use", "expected"),
    [
        pytest.param(web(), (200, 400), (230, 460), id="cut"),
        pytest.param(web(), ([900] * 4 + [200] * 92, 400), (230, 460), id="busy for under 5% of the time"),
        pytest.param(web(), ([200] * 90 + [600] * 6, 400), (690, 460), id="and for over"),
        pytest.param(web(), (1, 400), (100, 460), id="idle"),
        pytest.param(web(), (20, 400, {START_UP_CPU: 2000}), (500, 460), id="hungry to start"),
        pytest.param(web(), (200, 400, {OOM_KILLS: 1}), (230, None), id="killed in the past"),
        pytest.param(
            web(
                status={
                    "containerStatuses": [
                        {"name": "app", "lastState": {"terminated": {"reason": "OOMKilled"}}}
                    ]
                }
            ),
            *((200, 400), (230, None)),
            id="killed lately",
        ),
        pytest.param(web(), (950, 400), (None, 460), id="within its request"),
        pytest.param(web(), (2000, 2000), (2300, 2300), id="raised"),
        pytest.param(web(cpu=None), (200, 400), (230, 460), id="no request for CPU"),
        pytest.param(limited(cpu="2100m"), (2000, 400), (2100, 460), id="never past its limit"),
        pytest.param(limited(cpu="2", memory="2Gi"), (2000, 2000), (2000, 2047), id="never Guaranteed"),
        pytest.param([*web(), limit_range(min={"cpu": "300m"})], (200, 400), (300, 460), id="a minimum"),
        pytest.param(
            [*limited(cpu="2"), limit_range(maxLimitRequestRatio={"cpu": "4"})],
            (200, 400),
            (500, 460),
            id="a ratio",
        ),
        pytest.param([*web(), quota("4500m")], (2000, 400), (1500, 460), id="a quota, with room to roll"),
        pytest.param(web(), (7900, 400), (8000, 460), id="no larger than a node"),
        pytest.param([*web(), vpa(updateMode="Off")], (200, 400), (230, 460), id="a VPA that only advises"),
    ],
)
def test_the_rule(advised, things, use, expected):
    assert new_requests(advised(things, web=use)) == [expected]


@pytest.mark.parametrize(
    ("things", "reason"),
    [
        (web(cpu=None, memory=None), Exemption.BEST_EFFORT),
        (web(devices={"plimsoll/pin-cpu": 1}), Exemption.PINNED_CORES),
        (web(kind="Job"), Exemption.BATCH),
        (web(resources={"requests": {"cpu": "2"}}), Exemption.POD_LEVEL_RESOURCES),
        (
            web({"env": [{"name": "A", "value": "b"}, {"name": "C", "valueFrom": READS}]}),
            Exemption.READS_ITS_REQUESTS,
        ),
        (web(volumes=[{"name": "a", "downwardAPI": {"items": [READS]}}]), Exemption.READS_ITS_REQUESTS),
        (
            web(volumes=[{"projected": {"sources": [{"downwardAPI": {"items": [READS]}}]}}]),
            Exemption.READS_ITS_REQUESTS,
        ),
        ([*web(), vpa()], Exemption.SET_BY_VPA),
        ([*web(), hpa(utilization(70), **OWNED)], Exemption.HPA_HAS_OWNER),
        ([*web(), hpa(utilization(70), utilization(70, "memory"))], Exemption.HPA_TARGETS_MEMORY),
        ([*web(cpu=None), hpa(utilization(70))], Exemption.HPA_LACKS_CPU_REQUEST),
    ],
)
def test_what_is_left_is_named(advised, things, reason):
    result = advised(things)
    assert (result["changes"], [left["reason"] for left in result["left"]]) == ([], [reason])


def test_a_workload_with_under_three_days_is_left(advised):
    result = advised([*web(), *default_scheduled("old", "M1")], web=([nan] * 30 + [100] * (HOURS - 30), 100))
    assert result["left"] == [{"workload": "default/Deployment/web", "reason": Exemption.SHORT_HISTORY}]


def test_one_that_needs_more_and_may_not_have_it_is_named(advised):
    (left,) = advised([*web(), quota("2")], web=(2000, 1000))["left"]
    assert left["reason"] == Exemption.QUOTA


def test_a_pod_that_was_resized_in_place_is_advised_from_its_template(advised):
    things = web()
    for pod in things[2:]:
        pod["metadata"]["generation"] = 2
    (change,) = advised([*things, deployment("web", 2, 4, "1Gi")])["changes"]
    assert change["cpu"] == {"from": 4000, "to": 115}


class TestHpa:
    @pytest.mark.parametrize(
        ("metric", "millicores", "cpu", "target"),
        [
            (utilization(50), 100, 500, 100),
            (utilization(50), 600, 690, 72),
            (utilization(50), 2000, 2300, 22),
            (utilization(50, container="app"), 100, 500, 100),
            (utilization(150), 100, None, None),
            (
                {"type": "Resource", "resource": {"name": "cpu", "target": {"averageValue": "0.6"}}},
                100,
                600,
                None,
            ),
        ],
    )
    def test_it_scales_at_the_same_load(self, advised, metric, millicores, cpu, target):
        (change,) = advised([*web(), hpa(metric)], web=(millicores, 100))["changes"]
        assert (change.get("cpu", {}).get("to"), change.get("hpaTarget", {}).get("to")) == (cpu, target)

    def test_an_injected_sidecar_counts_as_it_is_and_the_patch_has_every_metric(self, tmp_path):
        queue = {"type": "External", "external": {"metric": {"name": "queue"}, "target": {"value": "3"}}}
        cluster = with_use(
            [*web(more=[SIDECAR]), deployment("web", 2, 1, "1Gi"), hpa(queue, utilization(50))]
        )
        text = run(tmp_path, cluster, "rightsize", "--all", "-o", "patch").stdout
        workload, autoscaler = yaml.safe_load_all(text)
        assert workload["spec"]["template"]["spec"] == {
            "containers": [{"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "115Mi"}}}]
        }
        assert autoscaler["spec"] == {"metrics": [queue, utilization(67)]}
        assert "# default/Deployment/web (proxy) has no patch: it is injected" in text


def test_a_native_sidecar_is_patched_among_the_init_containers(tmp_path):
    cluster = with_use(
        web(initContainers=[SIDECAR | {"restartPolicy": "Always"}, SIDECAR | {"name": "once"}])
    )
    (patch,) = yaml.safe_load_all(run(tmp_path, cluster, "rightsize", "--all", "-o", "patch").stdout)
    listed = patch["spec"]["template"]["spec"]["initContainers"]
    assert [(entry["name"], "resources" in entry) for entry in listed] == [("proxy", True), ("once", False)]


@pytest.mark.parametrize(
    "things",
    [web(kind="Cluster"), [*web(), deployment("web", 2, 1, "1Gi") | {"metadata": {"name": "web"} | OWNED}]],
)
def test_an_operators_pod_gets_advice_and_no_patch(tmp_path, advised, things):
    (change,) = advised(things)["changes"]
    assert (change["cpu"]["to"], "its requests come from" in change["noPatch"]) == (115, True)
    assert not list(
        yaml.safe_load_all(run(tmp_path, with_use(things), "rightsize", "--all", "-o", "patch").stdout)
    )


def test_a_name_stays_text_in_a_patch_and_its_comments(tmp_path):
    name = "x\nkind: Evil\x1b[2J"
    cluster = with_use([*web({"name": name}), *default_scheduled("db\nkind: Evil", "M1", kind="Cluster")])
    text = run(tmp_path, cluster, "rightsize", "--all", "-o", "patch").stdout
    (patch,) = yaml.safe_load_all(text)
    assert (patch["spec"]["template"]["spec"]["containers"][0]["name"], "\x1b" in text) == (name, False)
    assert "\x1b" not in run(tmp_path, json.dumps(cluster), "rightsize", "--all").stdout
