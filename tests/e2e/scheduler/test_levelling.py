"""The main job, under the real kube-scheduler."""

import json
import signal
import threading
from collections import defaultdict

import pytest
import yaml
from click.testing import CliRunner

from extender.commands import main
from extender.commands.demo.sandbox.cluster import PODS
from extender.commands.demo.sandbox.objects import deployment, node, pod
from extender.commands.demo.sandbox.process import wait_until
from tests.e2e.checks import assert_answered, deploy
from tests.servers import serving
from tools.testbed import create_in_any_order

BIG_AND_SMALL = [node("big", 48, "512Gi"), node("small", 16, "64Gi")]
TEN_PODS = deployment("web", 10, 1, "2Gi")

every_configuration = pytest.mark.parametrize(
    ("entry", "outcome"),
    [
        pytest.param({}, "decided", id="recommended"),
        pytest.param({"node_cache": False}, "decided", id="recommended, whole nodes"),
        pytest.param({"plain": True}, "advised", id="plain"),
        pytest.param({"plain": True, "node_cache": False}, "advised", id="plain, whole nodes"),
    ],
)


def test_stock_spreads_replicas_without_regard_to_size(plane, cluster):
    cluster.create(*BIG_AND_SMALL)
    with plane.start_scheduler():
        assert deploy(cluster, TEN_PODS) == {"big": 5, "small": 5}


@every_configuration
def test_plimsoll_spreads_them_by_size(cluster, start, entry, outcome):
    cluster.create(*BIG_AND_SMALL)
    plimsoll = start(**entry)
    assert deploy(cluster, TEN_PODS) == {"big": 8, "small": 2}
    assert_answered(plimsoll, 10, outcome)
    assert plimsoll.metric("plimsoll_holds_ended_total", outcome="landed") == 10


def test_the_printed_configuration_runs_as_a_second_scheduler(plane, cluster):
    cluster.create(*BIG_AND_SMALL)
    with plane.start_plimsoll() as plimsoll:
        flags = [
            f"--url={plimsoll.url}",
            "--scheduler-name=second",
            f"--scheduler-kubeconfig={plane.kubeconfig}",
        ]
        printed = CliRunner().invoke(main, ["scheduler-config", *flags]).stdout
        with plane.start_scheduler_with(yaml.safe_load(printed)):
            assert deploy(cluster, deployment("web", 10, 1, "2Gi", schedulerName="second")) == {
                "big": 8,
                "small": 2,
            }
            assert_answered(plimsoll, 10)
    assert cluster.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/second")["spec"][
        "holderIdentity"
    ]


@every_configuration
def test_a_burst_with_late_bindings_lands_in_proportion(cluster, start, entry, outcome):
    let_through = threading.Event()

    def bind_late(call):
        asked = json.loads(call.body)
        let_through.wait()
        binding = {"metadata": {"name": asked["PodName"]}, "target": {"name": asked["Node"]}}
        cluster.client.request("POST", f"{PODS}/{asked['PodName']}/binding", body=binding)
        call.reply({})

    cluster.create(node("s", 4, "16Gi"), node("m", 8, "32Gi"), node("l", 16, "64Gi"))
    with serving(bind_late) as url:
        plimsoll = start(also=[{"urlPrefix": url, "bindVerb": "bind", "httpTimeout": "60s"}], **entry)
        cluster.create(deployment("burst", 56, "250m"))
        wait_until("every pod to be held", lambda: plimsoll.metric("plimsoll_holds") == 56)
        assert cluster.bound_pods() == []
        threading.Timer(2, let_through.set).start()
        assert cluster.wait_for_placement(56) == pytest.approx({"s": 8, "m": 16, "l": 32}, abs=1)
    assert_answered(plimsoll, 56, outcome)


def test_at_300_nodes_every_three_replica_deployment_covers_three_zones(cluster, start):
    # By load alone, the large nodes of zone a would get every replica.
    cores = {"a": 64, "b": 8, "c": 8}
    create_in_any_order(
        cluster,
        (
            node(f"{zone}-{n}", size, f"{4 * size}Gi", zone=zone)
            for zone, size in cores.items()
            for n in range(100)
        ),
    )
    plimsoll = start()
    create_in_any_order(cluster, (deployment(f"app-{n}", 3, "500m", "1Gi") for n in range(60)))
    cluster.wait_for_placement(180)
    zones = defaultdict(set)
    for placed in cluster.bound_pods():
        zones[placed["metadata"]["labels"]["app"]].add(placed["spec"]["nodeName"][0])
    assert list(zones.values()) == [{"a", "b", "c"}] * 60
    assert_answered(plimsoll, 180)


def test_with_pack_a_large_pod_still_fits(cluster, start):
    cluster.create(*(node(f"s{n}", 4, "16Gi") for n in range(4)), node("l", 16, "64Gi"))
    plimsoll = start("--strategy=pack")
    cluster.create(*(pod(f"small-{n}", 1) for n in range(16)), pod("large", 12))
    assert cluster.wait_for_placement(17) == {"s0": 4, "s1": 4, "s2": 4, "s3": 4, "l": 1}
    assert_answered(plimsoll, 17)


def test_kubernetes_60616_every_pod_is_placed_while_plimsoll_hangs_and_once_it_is_dead(cluster, start):
    cluster.create(*BIG_AND_SMALL)
    plimsoll = start()
    assert deploy(cluster, TEN_PODS) == {"big": 8, "small": 2}
    assert_answered(plimsoll, 10)
    plimsoll.signal(signal.SIGSTOP)
    assert deploy(cluster, deployment("while-hung", 2, "100m")) == {"big": 1, "small": 1}
    cluster.create(deployment("while-dying", 10, "100m"))
    plimsoll.kill()
    assert cluster.wait_for_placement(10, "while-dying") == {"big": 5, "small": 5}
