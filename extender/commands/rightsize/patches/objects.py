"""The objects that advice changes, and their strategic-merge patches for kubectl and kustomize."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import msgspec

from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.autoscalers import utilization_targets
from extender.commands.rightsize.workloads import (
    Workload,
    as_quantity,
    long_running_containers,
    requests_and_limits,
)
from extender.model import api
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, ResourceMetric
from extender.model.quantity import CPU, MEMORY, Quantity

Json = dict[str, Any]
Values = Mapping[str, Quantity | None]
"""By field, such as `app requests.cpu`. None is a field that is not set, which a patch removes."""

_SECTIONS = ("requests", "limits")


class Patchable(ABC):
    """An object of the cluster, seen as the fields that advice may change."""

    api_version: str
    kind: str
    namespace: str
    name: str
    current: Values
    """Every such field, as the cluster has it."""
    restated: Values
    """Those that a file repeats even if they do not change, so that it can replace an older file."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    def patch(self, values: Values) -> Json:
        """The patch that sets these fields."""
        metadata = {"name": self.name, "namespace": self.namespace}
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": metadata,
            "spec": self._spec(values),
        }

    @abstractmethod
    def advised(self, advice: Advice) -> Values:
        """The fields that the advice changes."""

    @abstractmethod
    def values_in(self, patch: Json) -> Values:
        """The fields that a patch sets."""

    @abstractmethod
    def _spec(self, values: Values) -> Json: ...


class PatchableWorkload(Patchable):
    """A Deployment, StatefulSet or DaemonSet. Its fields are its template's requests and limits."""

    api_version = "apps/v1"

    def __init__(self, workload: Workload) -> None:
        self.namespace, self.kind, self.name = workload.key.split("/", 2)
        template = workload.declared
        self._lists = {"initContainers": template.init_containers, "containers": template.containers}
        self.current = {
            _field(container.name, section, resource): resources_of(container).get(section, {}).get(resource)
            for containers in self._lists.values()
            for container in containers or ()
            for section in _SECTIONS
            for resource in (CPU, MEMORY)
        }
        self.restated = {
            field: self.current[field]
            for container in long_running_containers(workload.template or api.PodSpec())
            for field in _fields_that_advice_may_have_set(container)
            if self.current[field] is not None
        }

    def advised(self, advice: Advice) -> Values:
        values = {
            _field(container, section, resource): quantity
            for container in advice.requests
            for section, quantities in new_resources(advice, container).items()
            for resource, quantity in quantities.items()
        }
        return {field: value for field, value in values.items() if field in self.current}

    def values_in(self, patch: Json) -> Values:
        lists = patch["spec"]["template"]["spec"]
        return {
            _field(container["name"], section, resource): quantity
            for containers in lists.values()
            for container in containers
            for section, quantities in container.get("resources", {}).items()
            for resource, quantity in quantities.items()
        }

    def _spec(self, values: Values) -> Json:
        # kustomize moves the containers that a patch names to the front, so all are named, in order.
        lists = {
            key: [_container_patch(container.name, values) for container in containers]
            for key, containers in self._lists.items()
            if containers
        }
        return {"template": {"spec": lists}}


class PatchableHpa(Patchable):
    """An HPA. Its fields are its targets for CPU utilization."""

    api_version, kind = "autoscaling/v2", "HorizontalPodAutoscaler"

    def __init__(self, hpa: HorizontalPodAutoscaler, namespace: str) -> None:
        self.namespace, self.name, self._hpa = namespace, hpa.metadata.name, hpa
        self._targets = _targets_by_field(hpa)
        self.current = self.restated = {field: target.percent for field, target in self._targets.items()}

    def advised(self, advice: Advice) -> Values:
        targets = advice.targets
        return {field: targets[target] for field, target in self._targets.items() if target in targets}

    def values_in(self, patch: Json) -> Values:
        targets = _targets_by_field(msgspec.convert(patch, HorizontalPodAutoscaler))
        return {field: target.percent for field, target in targets.items()}

    def _spec(self, values: Values) -> Json:
        # This list has no merge key, so a patch replaces all of it.
        metrics = deepcopy(self._hpa.metrics())
        for field, percent in values.items():
            target = self._targets[field]
            source = metrics[target.position]["containerResource" if target.container else "resource"]
            source["target"]["averageUtilization"] = percent
        return {"metrics": metrics}


def patches(all_advice: Iterable[Advice]) -> Iterator[Json]:
    """A patch for each workload, followed by one for its HPA if a target changes.

    In that order, the smaller requests under the old target can only add pods for a moment.
    """
    for advice in all_advice:
        for patchable in patchables(advice.workload, [advice.hpa] if advice.hpa else []):
            if values := patchable.advised(advice):
                yield patchable.patch(values)


def patchables(workload: Workload, hpas: Iterable[HorizontalPodAutoscaler]) -> list[Patchable]:
    """The workload and then its HPAs, or nothing if its owner would undo a patch."""
    if workload.operator:
        return []
    return [PatchableWorkload(workload), *(PatchableHpa(hpa, workload.namespace) for hpa in hpas)]


def resources_of(container: api.Container) -> Json:
    """The container's `resources`, without empty sections."""
    resources = container.resources or api.Resources()
    sections = zip(_SECTIONS, (resources.requests, resources.limits), strict=True)
    return {section: dict(quantities) for section, quantities in sections if quantities}


def new_resources(advice: Advice, container: str) -> Json:
    """The part of the container's `resources` that changes."""
    sections = zip(_SECTIONS, (advice.requests.get(container), advice.limits.get(container)), strict=True)
    return {
        section: {resource: as_quantity(resource, amount) for resource, amount in amounts.items()}
        for section, amounts in sections
        if amounts
    }


def is_about_cpu(field: str) -> bool:
    return not field.endswith(f".{MEMORY}")


def _field(container: str, section: str, resource: str) -> str:
    return f"{container} {section}.{resource}"


def _fields_that_advice_may_have_set(container: api.Container) -> Iterator[str]:
    requests, limits = requests_and_limits(container)
    yield from (_field(container.name, "requests", resource) for resource in (CPU, MEMORY))
    if requests[MEMORY] == limits.get(MEMORY):
        yield _field(container.name, "limits", MEMORY)


def _container_patch(name: str, values: Values) -> Json:
    resources: Json = {}
    for section in _SECTIONS:
        for resource in (CPU, MEMORY):
            if (field := _field(name, section, resource)) in values:
                resources.setdefault(section, {})[resource] = values[field]
    return {"name": name, "resources": resources} if resources else {"name": name}


def _targets_by_field(hpa: HorizontalPodAutoscaler) -> dict[str, ResourceMetric]:
    """A target is named for what it measures, so that it is found again after other metrics are added."""
    targets: dict[str, ResourceMetric] = {}
    for target in utilization_targets(hpa):
        field = f"{target.container or ''} averageUtilization".strip()
        targets[f"{field} {target.position}" if field in targets else field] = target
    return targets
