"""Random small clusters, each with a manifest that may or may not run on it."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.oracle.random_objects import RandomObjects
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json
from extender.model.constraints.storage import DEFAULT_CLASS_ANNOTATIONS
from tools.testbed import requiring, spreading
from tools.webhook import DENY_LABEL, INJECT_LABEL

DRIVER, CASE_LABEL, RELEASE_LABEL = "disk.example.com", "case", "release"


def _object(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


SHARED_OBJECTS = [
    _object("scheduling.k8s.io/v1", "PriorityClass", "placeholder", value=-1),
    _object("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000),
    _object("scheduling.k8s.io/v1", "PriorityClass", "polite", value=100, preemptionPolicy="Never"),
    _object(
        "storage.k8s.io/v1",
        "StorageClass",
        "disk",
        provisioner=DRIVER,
        volumeBindingMode="WaitForFirstConsumer",
    )
    | {"metadata": {"name": "disk", "annotations": {DEFAULT_CLASS_ANNOTATIONS[0]: "true"}}},
]


@dataclass
class PlanCase:
    """A small cluster and a manifest to apply to it.

    Its pods select only its own nodes, so that many cases can share a control plane.
    """

    name: str
    nodes: int = 0
    running: list[Json] = field(default_factory=list)
    """The namespace, nodes and workloads that exist beforehand."""
    rules: list[Json] = field(default_factory=list)
    """LimitRanges and ResourceQuotas, which are created once the workloads are running."""
    manifest: list[Json] = field(default_factory=list)


class RandomPlanCase(RandomObjects):
    """Draws the `PlanCase` of one seed."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._name = f"case-{seed}"

    def case(self) -> PlanCase:
        name, sizes = self._name, self.choices([2, 4, 8], k=self.randint(2, 4))
        namespace = _object("v1", "Namespace", name)
        namespace["metadata"] |= self.sometimes(0.4, labels={INJECT_LABEL: "enabled"})
        case = PlanCase(name, len(sizes), [namespace])
        has_limits = self.random() < 0.5
        for number, cores in enumerate(sizes):
            node = f"{name}-{number}"
            driver: Json = {"name": DRIVER, "nodeID": node}
            if has_limits:
                driver["allocatable"] = {"count": self.randint(1, 3)}
            case.running += [
                objects.node(node, cores, f"{4 * cores}Gi", zone="ab"[number % 2], labels={CASE_LABEL: name}),
                _object("storage.k8s.io/v1", "CSINode", node, spec={"drivers": [driver]}),
            ]
        old = [
            self._workload(f"old{n}", "Deployment", sum(sizes) / 6, "1") for n in range(self.randint(0, 2))
        ]
        case.running += old
        if self.random() < 0.3:
            case.running.append(
                self._workload(
                    "placeholder", "Deployment", sum(sizes) / 4, "1", priorityClassName="placeholder"
                )
            )
        case.rules = [*self._limit_range(), *self._quota(sum(sizes))]
        upgraded = [workload["metadata"]["name"] for workload in old if self.random() < 0.5]
        kinds = self.choices(
            ["Deployment", "StatefulSet", "Job", "DaemonSet"], [5, 3, 2, 1], k=self.randint(1, 3)
        )
        named = [(app, "Deployment") for app in upgraded]
        named += [(f"new{n}", kind) for n, kind in enumerate(kinds)]
        share = self.uniform(0.15, 0.6) * sum(sizes) / len(named)
        case.manifest = [self._varied(self._workload(app, kind, share, "2")) for app, kind in named]
        self.shuffle(case.manifest)
        # A manifest may bring its own rules.
        if case.rules and self.random() < 0.2:
            case.manifest.insert(0, case.rules.pop())
        return case

    def _workload(self, app: str, kind: str, cores: float, release: str, **spec: Any) -> Json:
        millicores = self.choice([100, 250] if kind == "DaemonSet" else [250, 500, 500, 1000, 1500])
        replicas = max(1, min(6, round(1000 * cores / millicores)))
        workload = objects.deployment(
            app, replicas, f"{millicores}m", "256Mi", nodeSelector={CASE_LABEL: self._name}, **spec
        )
        workload["kind"], workload["metadata"]["namespace"], template = (
            kind,
            self._name,
            workload["spec"]["template"],
        )
        template["metadata"] = {"labels": {"app": app, RELEASE_LABEL: release}}
        if kind == "Job":
            template["spec"]["restartPolicy"] = "Never"
            workload |= {"apiVersion": "batch/v1", "spec": {"parallelism": replicas, "template": template}}
        elif kind == "DaemonSet":
            del workload["spec"]["replicas"]
        elif kind == "StatefulSet":
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            names = ["data", "logs"][: self.choice([0, 1, 1, 1, 2])]
            workload["spec"] |= {
                "podManagementPolicy": "Parallel",
                "volumeClaimTemplates": [{"metadata": {"name": name}, "spec": claim} for name in names],
            }
        return workload

    def _varied(self, workload: Json) -> Json:
        app, template = workload["metadata"]["name"], workload["spec"]["template"]
        spec = template["spec"]
        resources = spec["containers"][0]["resources"]
        resources |= self.sometimes(0.6, limits={"cpu": self.choice(["1500m", "2"])})
        resources |= self.sometimes(0.1, requests={})
        template["metadata"]["labels"] |= self.sometimes(0.02, **{DENY_LABEL: "true"})
        spec |= self.sometimes(0.25, priorityClassName=self.choice(["high", "polite"]))
        if workload["kind"] != "DaemonSet":
            spec |= self.sometimes(0.12, affinity=requiring("podAntiAffinity", app))
            spec |= self.sometimes(0.12, topologySpreadConstraints=spreading(app))
        if workload["kind"] == "Deployment":
            strategies = [
                {"type": "Recreate"},
                {"rollingUpdate": {"maxUnavailable": 0}},
                {"rollingUpdate": {"maxSurge": 0}},
            ]
            workload["spec"] |= self.sometimes(0.5, strategy=self.choice(strategies))
        return workload

    def _limit_range(self) -> list[Json]:
        item = {
            "type": "Container",
            "default": {"cpu": self.choice(["1", "2"])},
            "defaultRequest": {"cpu": "500m"},
        }
        item |= self.sometimes(0.2, max={"cpu": "2"}) | self.sometimes(0.1, maxLimitRequestRatio={"cpu": "6"})
        if self.random() < 0.35:
            return [_object("v1", "LimitRange", "limits", self._name, spec={"limits": [item]})]
        return []

    def _quota(self, cores: int) -> list[Json]:
        kinds = {
            "requests.cpu": f"{self.randint(500, 1200) * cores}m",
            "limits.cpu": str(self.randint(2, 5) * cores),
            "pods": str(self.randint(6, 20)),
            "requests.storage": f"{self.randint(2, 6)}Gi",
        }
        spec: Json = {"hard": dict(self.sample(sorted(kinds.items()), self.randint(1, 2)))}
        if "requests.storage" not in spec["hard"]:
            scope = {
                "scopeName": "PriorityClass",
                "operator": self.choice(["In", "NotIn"]),
                "values": ["high"],
            }
            spec |= self.sometimes(0.2, scopeSelector={"matchExpressions": [scope]})
        if self.random() < 0.35:
            return [_object("v1", "ResourceQuota", "quota", self._name, spec=spec)]
        return []
