"""`rightsize` on a week in a real Prometheus, and its patches under the real API server and HPA."""

import json
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from extender.clients.api_server.client import ClusterError
from extender.commands import main
from extender.commands.demo.sandbox.cluster import DEPLOYMENTS, PODS
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import (
    pod_metrics,
    publish,
    running_since,
    serve_metrics_api,
    stamp,
)
from extender.commands.demo.sandbox.objects import deployment, node
from extender.commands.demo.sandbox.process import wait_until
from extender.model.quantity import nano_units
from extender.snapshot.history import cpu_rates
from tests.commands import answer, run
from tests.histories import stock
from tests.unit.commands.rightsize.clusters import MIB, hpa, utilization
from tools.prometheus import SCRAPE_SECONDS, Cgroup, Gauge, backfill, find_programs, prometheus

SCRAPES, ROLLED = 7 * 288, 500
HPA = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web"
CLUSTER = [node("m1", 8, "32Gi"), *(stock(app, "m1", cpu=2)[0] for app in ("web", "java", "killed"))]
for _pod in CLUSTER[1:]:
    _pod["metadata"]["name"] = f"{_pod['metadata']['labels']['app']}-7d9f5c6b48-x7k2p"


def cgroups():
    """Each uses 200m and 300Mi. `web` had 900Mi in one scrape, and `java` took 4 cores to start."""
    for app in ("web", "java", "killed"):
        use = np.tile([[200.0], [300 * MIB]], SCRAPES)
        use[1, 123] = (900 if app == "web" else 300) * MIB
        use[0, ROLLED + 1] = 4000 if app == "java" else 200
        # A spike in every fiftieth rate is under the 95th percentile, though not under that of longer steps.
        use[0, 7::50] = 1500
        labels = {"namespace": "default", "container": "app", "node": "m1"}
        yield Cgroup(labels | {"pod": f"{app}-58c4d7f9bb-b4n8q"}, 0, use[:, :ROLLED])
        yield Cgroup(labels | {"pod": f"{app}-7d9f5c6b48-x7k2p"}, ROLLED, use[:, ROLLED:])


@pytest.fixture(scope="module")
def week(require, tmp_path_factory):
    require(find_programs)
    folder = tmp_path_factory.mktemp("prometheus")
    labels = {
        "namespace": "default",
        "pod": "killed-58c4d7f9bb-b4n8q",
        "container": "app",
        "reason": "OOMKilled",
    }
    killed = Gauge("kube_pod_container_status_last_terminated_reason", labels, range(100, 120), 1)
    backfill(
        folder, list(cgroups()), int(time.time()) - (SCRAPES - 1) * SCRAPE_SECONDS, SCRAPES, gauges=[killed]
    )
    with prometheus(folder, []) as url:
        yield f"--prometheus-url={url}"


@pytest.mark.parametrize("most_rates", [cpu_rates.MAX_RATES, 1], ids=["every rate", "every seventh"])
def test_the_queries_find_a_five_minute_spike_a_start_and_a_kill(tmp_path, week, monkeypatch, most_rates):
    monkeypatch.setattr(cpu_rates, "MAX_RATES", most_rates)
    snapshot = run(tmp_path, CLUSTER, "snapshot", week, "--history=7d").stdout
    for things, flags in (CLUSTER, [week]), (snapshot, []):
        changes = answer(tmp_path, things, "rightsize", "--all", *flags)["changes"]
        assert {
            c["workload"].split("/")[2]: (c["cpu"]["to"], c.get("memory", {}).get("to")) for c in changes
        } == {
            "web": (230, 1035 * MIB),
            "java": (1000, 345 * MIB),
            "killed": (230, None),
        }


def replicas_under(cluster, millicores):
    """Stand in for kubelets and metrics-server, with this load shared among the pods, until the HPA rests."""

    def settled():
        pods, now = cluster.items(PODS), time.time()
        for pod in pods:
            name = pod["metadata"]["name"]
            if pod["status"]["phase"] == "Pending":
                status = running_since(now - 3600) | {"startTime": stamp(now - 3600)}
                with suppress(ClusterError):
                    cluster.patch(f"{PODS}/{name}/status", {"status": status})
            sample = pod_metrics(name, {"cpu": f"{millicores // len(pods)}m", "memory": "1Mi"}, now)
            sample["metadata"]["labels"] = pod["metadata"]["labels"]
            publish(cluster, sample)
        status, web = cluster.get(HPA)["status"], cluster.get(f"{DEPLOYMENTS}/web")["status"]
        seen = [
            metric["resource"]["current"]["averageValue"]
            for metric in status.get("currentMetrics") or ()
            if "resource" in metric
        ]
        counts = {
            len(pods),
            status["desiredReplicas"],
            status.get("currentReplicas"),
            web.get("updatedReplicas"),
        }
        has_seen = seen and nano_units(seen[0]) == millicores // len(pods) * 10**6
        return has_seen and len(counts) == 1 and len(pods)

    return wait_until("the HPA to rest", settled, every=0.2)


def test_after_the_patches_a_workload_scales_at_the_same_load(tmp_path, programs, kubectl_program, week):
    at_once = {
        "stabilizationWindowSeconds": 0,
        "policies": [{"type": "Pods", "value": 20, "periodSeconds": 1}],
    }
    manifests = [deployment("web", 2, 2, "2Gi", nodeName="m1"), hpa(utilization(50))]
    manifests[1]["spec"]["behavior"] = {"scaleUp": at_once, "scaleDown": at_once}

    def kubectl(*arguments):
        command = [kubectl_program, f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path}", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    with control_plane(programs) as plane:
        cluster = plane.cluster
        serve_metrics_api(cluster)
        plane.start_controllers(
            "horizontalpodautoscaling", flags=["--horizontal-pod-autoscaler-sync-period=500ms"]
        )
        cluster.create(node("m1", 64, "256Gi"), *manifests)
        before = [replicas_under(cluster, load) for load in (5700, 2700)]

        flags = ["rightsize", f"--kubeconfig={plane.kubeconfig}", week, "--all"]
        assert json.loads(CliRunner().invoke(main, [*flags, "-o", "json"]).stdout)["unread"] == []
        (tmp_path / "patches.yaml").write_text(CliRunner().invoke(main, [*flags, "-o", "patch"]).stdout)
        for number, patch in enumerate((tmp_path / "patches.yaml").read_text().split("---\n")):
            (path := tmp_path / f"patch-{number}.yaml").write_text(patch)
            kubectl("patch", "-f", path, "--patch-file", path)
        assert [replicas_under(cluster, load) for load in (2700, 5700)][::-1] == before == [6, 3]

        (tmp_path / "web.yaml").write_text(yaml.safe_dump_all(manifests))
        (tmp_path / "kustomization.yaml").write_text("resources: [web.yaml]\npatches: [{path: patches.yaml}]")
        built = list(yaml.safe_load_all(kubectl("kustomize", tmp_path)))
        for workload, autoscaler in built, [cluster.get(f"{DEPLOYMENTS}/web"), cluster.get(HPA)]:
            (container,) = workload["spec"]["template"]["spec"]["containers"]
            requests = container["resources"]["requests"]
            assert (nano_units(requests["cpu"]), requests["memory"], container["image"]) == (
                10**9,
                "1035Mi",
                "app",
            )
            assert autoscaler["spec"]["metrics"] == [utilization(100)]
