"""The kinds of pod, each as the objects that its usual chart or operator would make."""

from dataclasses import dataclass
from enum import StrEnum

from extender.commands.demo.sandbox.objects import Json
from extender.model.node import HOSTNAME, ZONE

GPU = "nvidia.com/gpu"
GROUP = "app.kubernetes.io/instance"
NAME = "app.kubernetes.io/name"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PodKind(StrEnum):
    """A kind of pod, by what creates it. The value is its row in the results."""

    DEPLOYMENT = "Deployments"
    STATEFUL_SET = "StatefulSets"
    OPERATOR = "Operators' pods"
    QUORUM = "Quorums of several controllers"
    KNOWN_JOB = "Jobs seen before"
    NEW_JOB = "Jobs not seen before"
    CI = "Bare CI pods"
    DAEMON_SET = "DaemonSets"
    GPU = "GPU pods"


REPLICATED = (PodKind.DEPLOYMENT, PodKind.STATEFUL_SET, PodKind.OPERATOR, PodKind.QUORUM, PodKind.GPU)
BATCH = (PodKind.KNOWN_JOB, PodKind.NEW_JOB, PodKind.CI)


class SoftConstraint(StrEnum):
    """A group's soft scheduling constraint."""

    NONE = "none"
    OTHER_HOSTS = "preferred anti-affinity, as Bitnami's charts have"
    OTHER_ZONES = "ScheduleAnyway over zones and hosts"
    NEAR_THE_FIRST = "preferred affinity to another service"


@dataclass(frozen=True)
class PodGroup:
    """Pods that belong together, such as one Deployment's or one Job's."""

    name: str
    kind: PodKind
    replicas: int
    requests: tuple[int, int]
    """One pod's millicores and MiB. A CI pod's manifest leaves them out."""
    use: tuple[int, int]
    """One pod's typical use, in millicores and MiB."""
    memory_limit: int | None = None
    """In MiB."""
    preference: SoftConstraint = SoftConstraint.NONE
    has_sidecar: bool = False
    app: str = ""
    """A Job's `app` label, which is the same for each run of that Job."""

    def objects(self) -> list[Json]:
        """The controllers or Service to create. Operators' pods and CI pods come from `pod` instead."""
        match self.kind:
            case PodKind.DEPLOYMENT | PodKind.GPU:
                return [self._controller("Deployment", self.name, replicas=self.replicas)]
            case PodKind.QUORUM:
                return [self._controller("Deployment", name, replicas=1) for name in self.deployments()]
            case PodKind.STATEFUL_SET:
                return [self._controller("StatefulSet", self.name, replicas=self.replicas)]
            case PodKind.DAEMON_SET:
                return [self._controller("DaemonSet", self.name)]
            case PodKind.KNOWN_JOB | PodKind.NEW_JOB:
                spec = {"parallelism": self.replicas, "template": self._template()}
                return [_object("batch/v1", "Job", self.name, spec)]
            case PodKind.OPERATOR:
                # The default scheduler spreads whatever a Service selects.
                service = {"selector": {GROUP: self.name}, "clusterIP": "None"}
                return [_object("v1", "Service", self.name, service)]
        return []

    def deployments(self) -> list[str]:
        if self.kind is PodKind.QUORUM:
            return [f"{self.name}-{member}" for member in range(self.replicas)]
        return [self.name] if self.kind in (PodKind.DEPLOYMENT, PodKind.GPU) else []

    def pod(self) -> Json:
        template = self._template()
        metadata = template["metadata"] | {"generateName": f"{self.name}-", "namespace": "default"}
        if self.kind is PodKind.OPERATOR:
            owner = {"apiVersion": "example.com/v1", "kind": "PodSet", "name": self.name, "uid": self.name}
            metadata["ownerReferences"] = [owner | {"controller": True}]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}

    def _controller(self, kind: str, name: str, **spec: object) -> Json:
        template = self._template()
        template["metadata"]["labels"]["member"] = name
        selector = {"matchLabels": {"member": name}}
        return _object("apps/v1", kind, name, {"selector": selector, "template": template, **spec})

    def _template(self) -> Json:
        cpu, memory = self.requests
        requests = {} if self.kind is PodKind.CI else {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        limits = {"memory": f"{self.memory_limit}Mi"} if self.memory_limit else {}
        spec: Json = {"terminationGracePeriodSeconds": 0, **self._preferences()}
        if self.kind is PodKind.GPU:
            limits[GPU] = "1"
        if self.kind in (PodKind.GPU, PodKind.DAEMON_SET):
            spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        if self.kind in BATCH:
            spec["restartPolicy"] = "Never"
        if self.has_sidecar:
            # The requests and limits that Istio injects.
            proxy = _container("proxy", {"cpu": "100m", "memory": "128Mi"}, {"cpu": "2", "memory": "1Gi"})
            spec["initContainers"] = [proxy | {"restartPolicy": "Always"}]
        spec["containers"] = [_container("app", requests, limits)]
        labels = {"app": self.app or self.name} if self.kind in BATCH else {NAME: self.name}
        return {"metadata": {"labels": labels | {GROUP: self.name}}, "spec": spec}

    def _preferences(self) -> Json:
        own = {"matchLabels": {GROUP: self.name}}
        match self.preference:
            case SoftConstraint.OTHER_HOSTS:
                term = {"weight": 1, "podAffinityTerm": {"topologyKey": HOSTNAME, "labelSelector": own}}
                return {"affinity": {"podAntiAffinity": {_PREFERRED: [term]}}}
            case SoftConstraint.OTHER_ZONES:
                soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": own}
                return {
                    "topologySpreadConstraints": [soft | {"topologyKey": key} for key in (ZONE, HOSTNAME)]
                }
            case SoftConstraint.NEAR_THE_FIRST:
                first = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {GROUP: "g0"}}}
                return {"affinity": {"podAffinity": {_PREFERRED: [{"weight": 50, "podAffinityTerm": first}]}}}
        return {}


def _container(name: str, requests: Json, limits: Json) -> Json:
    return {"name": name, "image": name, "resources": {"requests": requests, "limits": limits}}


def _object(api_version: str, kind: str, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
