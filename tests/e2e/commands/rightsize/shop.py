"""The namespace `shop` of the guides: its manifests, its past use, and stand-ins for its kubelets."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from math import ceil

import numpy as np

from extender.clients.api_server.client import ClusterError
from extender.clients.metrics.metrics_server import ROOT
from extender.commands.demo.sandbox.kubelet import pod_metrics, running_since, stamp
from extender.commands.demo.sandbox.process import wait_until
from extender.model.quantity import nano_units
from tests.unit.commands.rightsize.clusters import MIB, hpa, thing, utilization
from tools.prometheus import Cgroup

PODS = "/api/v1/namespaces/shop/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/shop/deployments"
STATEFUL_SETS = "/apis/apps/v1/namespaces/shop/statefulsets"
HPAS = "/apis/autoscaling/v2/namespaces/shop/horizontalpodautoscalers"
SCRAPES = 4 * 288
# The HPA adds a pod at 25% of 2,600m, which is 650m. At this load only 3 replicas are within its tolerance.
LOAD_MILLICORES, REPLICAS, MAX_REPLICAS = 1620, 3, 4


def container(name, cpu, memory, /, **limits):
    resources = {"requests": {"cpu": cpu, "memory": memory}}
    if limits:
        resources["limits"] = limits
    return {"name": name, "image": f"{name}:1", "resources": resources}


def workload(kind, name, **pod_spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec | {"terminationGracePeriodSeconds": 0}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return thing("apps/v1", kind, name, spec, namespace="shop")


def storefront():
    """A Deployment and its HPA. In each list of containers, only the second one's requests are too large."""
    deployment = workload(
        "Deployment",
        "storefront",
        initContainers=[
            container("prepare", "50m", "64Mi"),
            container("proxy", "500m", "1Gi") | {"restartPolicy": "Always"},
        ],
        containers=[
            container("logs", "100m", "128Mi", memory="256Mi"),
            container("app", "2", "4Gi", cpu="4", memory="6Gi"),
        ],
    )
    autoscaler = hpa(utilization(25), app="storefront", namespace="shop")
    at_once = {
        "stabilizationWindowSeconds": 0,
        "policies": [{"type": "Pods", "value": 9, "periodSeconds": 1}],
    }
    autoscaler["spec"] |= {
        "maxReplicas": MAX_REPLICAS,
        "behavior": {"scaleUp": at_once, "scaleDown": at_once},
    }
    return [deployment, autoscaler]


def database():
    stateful_set = workload("StatefulSet", "db", containers=[container("db", "3", "8Gi")])
    stateful_set["spec"]["serviceName"] = "db"
    return stateful_set


def past_use():
    pods = {
        "storefront-7d9f5c6b48-x7k2p": {"proxy": (100, 100), "logs": (100, 120), "app": (450, 1000)},
        "db-0": {"db": (400, 2000)},
    }
    for pod, containers in pods.items():
        for name, (millicores, mebibytes) in containers.items():
            labels = {"namespace": "shop", "pod": pod, "container": name, "node": "m1"}
            yield Cgroup(labels, 0, np.tile([[float(millicores)], [mebibytes * MIB]], SCRAPES))


def resources_in_order(pod_spec):
    return [
        (container["name"], container["resources"])
        for container in [*pod_spec.get("initContainers", ()), *pod_spec["containers"]]
    ]


class Shop:
    """Reads the namespace, starts its pods, and shares a steady load among those of `storefront`."""

    def __init__(self, cluster):
        self.cluster = cluster
        self._published = {}
        self.seen_together = set()
        """Each HPA target and CPU request of an `app` container that were in force at the same moment."""

    def target(self):
        (metric,) = self.cluster.get(f"{HPAS}/storefront")["spec"]["metrics"]
        return metric["resource"]["target"]["averageUtilization"]

    def storefront_pods(self):
        return self.cluster.items(PODS, {"labelSelector": "app=storefront"})

    def at_rest(self):
        """Each container's resources, the HPA's target and the replicas, once they have settled."""

        def state():
            deployment, pods = self.cluster.get(f"{DEPLOYMENTS}/storefront"), self.storefront_pods()
            status, target = self.cluster.get(f"{HPAS}/storefront")["status"], self.target()
            resources = resources_in_order(deployment["spec"]["template"]["spec"])
            counts = {
                status["desiredReplicas"],
                deployment["spec"]["replicas"],
                deployment["status"].get("updatedReplicas"),
                deployment["status"].get("readyReplicas"),
            }
            if counts != {len(pods)} or not pods:
                return None
            # The HPA's status may be from before the last change, so check what it went by.
            requested = sum(
                nano_units(amounts["requests"]["cpu"]) // 10**6
                for name, amounts in resources
                if name != "prepare"
            )
            percent = LOAD_MILLICORES // len(pods) * 100 // requested
            (metric,) = status.get("currentMetrics") or [{}]
            if metric.get("resource", {}).get("current", {}).get("averageUtilization") != percent:
                return None
            needed = min(ceil(len(pods) * percent / target), MAX_REPLICAS)
            return needed == len(pods) and (resources, target, len(pods))

        return wait_until("the HPA to rest", state, every=0.2)

    @contextmanager
    def running(self):
        stop = threading.Event()

        def run():
            while not stop.wait(0.1):
                # The HPA may not exist yet, and a pod may have been deleted since it was listed.
                with suppress(ClusterError):
                    self._note_target_and_requests()
                with suppress(ClusterError):
                    self._start_pods()

        with ThreadPoolExecutor() as pool:
            running = pool.submit(run)
            try:
                yield self
            finally:
                stop.set()
        running.result()

    def _note_target_and_requests(self):
        target, pods = self.target(), self.storefront_pods()
        if target == self.target():
            self.seen_together |= {
                (target, dict(resources_in_order(pod["spec"]))["app"]["requests"]["cpu"]) for pod in pods
            }

    def _start_pods(self):
        now = time.time()
        for pod in self.cluster.items(PODS, {"fieldSelector": "spec.nodeName!=,status.phase=Pending"}):
            # The HPA ignores the CPU of a pod that has only just started.
            status = running_since(now - 3600) | {"startTime": stamp(now - 3600)}
            self.cluster.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": status})
        pods = self.storefront_pods()
        for pod in pods:
            name, millicores = pod["metadata"]["name"], LOAD_MILLICORES // len(pods)
            if self._published.get(name) != millicores:
                sample = pod_metrics(name, {"cpu": f"{millicores}m", "memory": "1Mi"}, now)
                sample["metadata"] |= {"namespace": "shop", "labels": pod["metadata"]["labels"]}
                self.cluster.apply(f"{ROOT}/namespaces/shop/pods/{name}", sample)
                self._published[name] = millicores
        for name in self._published.keys() - {pod["metadata"]["name"] for pod in pods}:
            self.cluster.delete(f"{ROOT}/namespaces/shop/pods/{name}")
            del self._published[name]
