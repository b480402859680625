"""The recipes of docs/pools.md, under the real Karpenter. Only the waits are shorter than the chart's."""

import re
import sys
import time

import urllib3
import yaml

from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, NODES, PODS
from extender.commands.demo.sandbox.objects import deployment
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port, wait_until
from extender.model.node import INSTANCE_TYPE
from tests.e2e.helm import Helm
from tests.e2e.release import OURS, start_replica
from tests.world import ROOT
from tools.manifests import helm_program
from tools.testbed import kubeconfig_of

LARGE, TINY = "s-8x-amd64-linux", "s-1x-amd64-linux"
WITH_A_SHORT_HOUR = """
from extender import __main__
from extender.commands.rebalance.floor import floors
floors.PEAK_SECONDS = 20
__main__.main()
"""


def create_node_pool(cluster, **disruption):
    """Only a floor pod fits on the tiny type, which is what Karpenter would choose for it."""
    needs = {
        INSTANCE_TYPE: [LARGE, TINY],
        "karpenter.sh/capacity-type": ["on-demand"],
        "topology.kubernetes.io/zone": ["test-zone-a"],
    }
    spec = {
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        "requirements": [{"key": key, "operator": "In", "values": values} for key, values in needs.items()],
    }
    pool = {"template": {"spec": spec}} | ({"disruption": disruption} if disruption else {})
    cluster.post(
        "/apis/karpenter.sh/v1/nodepools",
        {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": pool},
    )


def documented_values():
    section = (ROOT / "docs/pools.md").read_text().partition("## With Karpenter\n")[2]
    return yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1].replace("m7i.2xlarge", LARGE)
    )


def start_watching(plane, stack):
    template = plane.cluster.get(f"/apis/apps/v1/{OURS}/deployments/plimsoll-rebalance")["spec"]["template"]
    kubeconfig, address = kubeconfig_of(plane, "plimsoll", "plimsoll-rebalance"), f"127.0.0.1:{free_port()}"
    flags = [
        "--hot-for=5s",
        "--poll-interval=1s",
        f"--metrics-listen={address}",
        f"--kubeconfig={kubeconfig}",
    ]
    command = [sys.executable, "-c", WITH_A_SHORT_HOUR, *template["spec"]["containers"][0]["args"], *flags]
    watcher = stack.enter_context(PlimsollProcess(command, plane.folder, address))
    stack.callback(lambda: print(watcher.log()))
    watcher.wait_until_ready()
    return watcher


def run_services(cluster, replicas, **settings):
    cluster.create(
        *(deployment(name, n, 1, "1Gi", schedulerName="plimsoll", **settings) for name, n in replicas.items())
    )


def scale(cluster, replicas):
    for name, count in replicas.items():
        cluster.patch(f"{DEPLOYMENTS}/{name}", {"spec": {"replicas": count}})


def top(plimsoll):
    return urllib3.request("GET", f"{plimsoll.url}/top").json()


def node_names(cluster):
    return {each["metadata"]["name"] for each in cluster.items(NODES)}


def cpu_by_node(cluster, kubelets):
    """This is the truth, and not Plimsoll's view of it. A large node has 7.9 cores to allocate."""
    homes = [each["spec"].get("nodeName") for each in cluster.items(PODS)]
    return None in homes or sorted(
        round(homes.count(n) * kubelets.millicores / 79) for n in node_names(cluster)
    )


def settle(cluster, kubelets, what, is_reached):
    def reached():
        percents = cpu_by_node(cluster, kubelets)
        return percents is not True and is_reached(percents) and percents

    print(f"{what}: nodes at {wait_until(what, reached, seconds=600, every=1)} percent of their CPU")


def test_a_hot_pool_grows_holds_through_consolidation_and_shrinks(plane, kubelets, stack, tmp_path):
    cluster, helm = plane.cluster, Helm(helm_program(), tmp_path, plane.kubeconfig)
    services = {f"app{number}": 2 for number in range(16)} | {"app16": 3}
    create_node_pool(cluster)
    helm.with_values("install")
    start_replica(plane, stack)
    kubelets.millicores = 1200
    run_services(cluster, services)
    settle(cluster, kubelets, "without a floor", lambda percents: percents == [106] * 5)

    helm.with_values("upgrade", **documented_values())
    watcher = start_watching(plane, stack)
    settle(cluster, kubelets, "with a floor", lambda percents: len(percents) == 8 and max(percents) < 85)
    assert {each["metadata"]["labels"][INSTANCE_TYPE] for each in cluster.items(NODES)} == {LARGE}

    # Karpenter looks every 10 s, and takes 15 s more to be sure. By requests, three of the nodes could go.
    grown, pods = node_names(cluster), {each["metadata"]["uid"] for each in cluster.items(PODS)}
    helm.with_values("upgrade", logFormat="json", **documented_values())
    time.sleep(90)
    assert (node_names(cluster), {each["metadata"]["uid"] for each in cluster.items(PODS)}) == (grown, pods)

    scale(cluster, dict.fromkeys(services, 1))
    settle(cluster, kubelets, "at half the load", lambda percents: len(percents) == 4)
    # Five full nodes show use for seven, and the need for an eighth shows only once pods have moved.
    assert [watcher.metric("plimsoll_floor_changes_total", direction=way) for way in ("up", "down")] == [2, 4]
    assert watcher.metric("plimsoll_rebalance_paused") == 0

    helm.with_values("upgrade", rebalance={"enabled": False})
    watcher.terminate()
    settle(cluster, kubelets, "with the floor turned off", lambda percents: len(percents) == 3)


def test_the_nodes_that_top_calls_spare_do_go(plane, kubelets, stack, tmp_path):
    cluster, helm = plane.cluster, Helm(helm_program(), tmp_path, plane.kubeconfig)
    services = {f"app{number}": 8 for number in range(5)}
    create_node_pool(cluster, consolidationPolicy="WhenEmpty", consolidateAfter="5s")
    helm.with_values("install", strategy="shrink", rebalance={"enabled": True})
    plimsoll = start_replica(plane, stack).plimsoll
    kubelets.millicores = 700
    run_services(cluster, services)
    run_services(cluster, {"kept": 2}, annotations={"karpenter.sh/do-not-disrupt": "true"})
    settle(cluster, kubelets, "by day", lambda percents: len(percents) == 6)
    wait_until("use to be measured", lambda: top(plimsoll)["podCoverage"] == 100)
    scale(cluster, dict.fromkeys(services, 3))
    wait_until("the night", lambda: len(cluster.items(PODS)) == 17)
    time.sleep(2)
    spare, before = {each["name"] for each in top(plimsoll)["nodes"] if each["spare"]}, node_names(cluster)
    assert (len(before), len(spare)) == (6, 3), top(plimsoll)

    start_watching(plane, stack)
    settle(cluster, kubelets, "by night", lambda percents: len(percents) == 3)
    assert before - node_names(cluster) == spare
