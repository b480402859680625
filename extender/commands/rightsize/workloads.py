"""The workloads that advice is about, each with what its next pod would be like."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.kinds import DaemonSet, Deployment, StatefulSet
from extender.model.admission.managers import is_from_helm
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.replacement import replacement_spec
from extender.model.admission.sidecars import injected_into
from extender.model.quantity import CPU, MEMORY, Amounts, parse_resources, round_up
from extender.model.requests import quality_of_service
from extender.scheduler.pod_info import PodInfo

_PATCHABLE: Mapping[str, type[ControllerObject]] = {
    kind.__name__: kind for kind in (Deployment, StatefulSet, DaemonSet)
}
Requests = Mapping[str, Amounts]
"""Millicores or bytes, by container name and then by resource."""


@dataclass(frozen=True)
class Workload:
    """The running pods that share a top owner, such as a Deployment."""

    key: str
    """namespace/Kind/name"""
    pods: list[int]
    """The pods' indexes in `Simulation.running`."""
    infos: list[PodInfo]
    """The same pods, from the oldest to the newest."""
    spec: api.PodSpec
    """The newest pod's spec, with its template's resources, since a pod may have been resized in place."""
    injected: Collection[str]
    """The names of the containers that a webhook injected."""
    operator: str | None
    """Kind/name of the owner that would undo a patch, or that cannot be patched."""
    controller: ControllerObject | None = None
    """Its Deployment, StatefulSet or DaemonSet, if it has one and that was read."""
    is_rewritten: bool = False
    """Whether admission gave its pods other requests than their template declares."""
    template: api.PodSpec | None = None
    """The spec in its controller's template, if that was read."""

    @property
    def declared(self) -> api.PodSpec:
        """Its template, or failing that its pod's spec without the injected containers."""
        containers, init_containers = (
            [container for container in listed or () if container.name not in self.injected]
            for listed in (self.spec.containers, self.spec.init_containers)
        )
        return self.template or replace(self.spec, containers=containers, init_containers=init_containers)

    @property
    def is_from_helm(self) -> bool:
        return is_from_helm(self.labels, self.annotations)

    @cached_property
    def requests(self) -> Requests:
        """Every long-running container's requests, with 0 for one that is not set."""
        return {
            container.name: requests_and_limits(container)[0]
            for container in long_running_containers(self.spec)
        }

    @cached_property
    def limits(self) -> Requests:
        """Every long-running container's limits. A resource with no limit is absent."""
        return {
            container.name: requests_and_limits(container)[1]
            for container in long_running_containers(self.spec)
        }

    @property
    def labels(self) -> Mapping[str, str]:
        """The controller's labels. A snapshot keeps only those that Plimsoll reads."""
        return (self.controller.metadata.labels if self.controller else None) or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        """The controller's annotations. A snapshot keeps only those that Plimsoll reads."""
        return (self.controller.metadata.annotations if self.controller else None) or {}

    @property
    def name(self) -> str:
        return self.key.split("/", 2)[2]

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def names(self) -> set[str]:
        """Each Kind/name by which an autoscaler may target the workload."""
        return {self.key.partition("/")[2], *filter(None, [self.operator])}


def workloads_of(running: Sequence[PodInfo], objects: ObjectStore) -> Iterator[Workload]:
    by_top_owner = defaultdict(list)
    for index, info in enumerate(running):
        if not (info.pod.terminating or info.pod.is_floor):
            by_top_owner[info.pod.top_owner].append(index)
    for key, pods in sorted(by_top_owner.items()):
        infos = sorted((running[pod] for pod in pods), key=lambda info: info.pod.created_at)
        (namespace, kind, name), owner = key.split("/", 2), infos[-1].pod.owner
        controller = objects.get(_PATCHABLE[kind], name, namespace) if kind in _PATCHABLE else None
        source = controller.spec.template if controller else owner and objects.template_of(owner.controller)
        template = source.spec if source else None
        references = controller.metadata.owner_references if controller else None
        owners = (
            f"{reference.kind}/{reference.name}" for reference in references or () if reference.controller
        )
        operator = next(owners, None) if kind in _PATCHABLE else f"{kind}/{name}"
        spec = infos[-1].spec
        yield Workload(
            key,
            pods,
            infos,
            replacement_spec(spec, template),
            injected_into(spec, template),
            operator,
            controller,
            _is_rewritten(infos, template, objects),
            template if template and template.containers else None,
        )


def _is_rewritten(infos: Sequence[PodInfo], template: api.PodSpec | None, objects: ObjectStore) -> bool:
    """Whether the newest pod that was never resized lacks a request that its template declares."""
    # Resizing a pod in place raises its generation.
    as_admitted = [info for info in infos if (api.parts(info.source)[0].generation or 1) == 1]
    if not as_admitted:
        return False
    newest = as_admitted[-1]
    # A Deployment's template may be newer than any of its pods.
    if newest.pod.owner and (source := objects.template_of(newest.pod.owner.controller)):
        template = source.spec
    running = {
        container.name: requests_and_limits(container)[0]
        for container in long_running_containers(newest.spec)
    }
    declared = {
        container.name: requests_and_limits(container)[0]
        for container in long_running_containers(template or api.PodSpec())
    }
    return any(
        declared[name][resource] not in (0, running[name][resource])
        for name in declared.keys() & running.keys()
        for resource in (CPU, MEMORY)
    )


def long_running_containers(spec: api.PodSpec) -> list[api.Container]:
    """The containers that run for the pod's whole life: the main ones, and native sidecars."""
    sidecars = (container for container in spec.init_containers or () if container.restart_policy == "Always")
    return [*(spec.containers or ()), *sidecars]


def requests_and_limits(container: api.Container) -> tuple[Amounts, Amounts]:
    """The container's requests and its limits. An absent request defaults to the limit."""
    resources = container.resources or api.Resources()
    limits = round_up(parse_resources(resources.limits))
    return {CPU: 0, MEMORY: 0} | limits | round_up(parse_resources(resources.requests)), limits


def as_quantity(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m"
    return f"{amount >> 20}Mi" if amount % 2**20 == 0 else str(amount)


def in_words(resource: str, amount: float) -> str:
    """The amount in whole millicores or mebibytes."""
    return f"{amount:.0f}m" if resource == CPU else f"{amount / 2**20:.0f}Mi"


def limits_that_follow(spec: api.PodSpec, requests: Requests) -> Requests:
    """The limits that must go down with these requests, since the two are meant to be equal.

    That holds for memory in any pod, and for CPU in a Guaranteed one.
    """
    resources = (CPU, MEMORY) if quality_of_service(spec) == "Guaranteed" else (MEMORY,)
    limits: dict[str, dict[str, int]] = {}
    for container in long_running_containers(spec):
        old_requests, old_limits = requests_and_limits(container)
        for resource, amount in requests.get(container.name, {}).items():
            if resource in resources and amount < old_requests[resource] == old_limits.get(resource):
                limits.setdefault(container.name, {})[resource] = amount
    return limits


def with_requests(spec: api.PodSpec, requests: Requests) -> api.PodSpec:
    """The spec with these requests, and with the limits that follow them."""
    limits = limits_that_follow(spec, requests)

    def resized(container: api.Container) -> api.Container:
        old = container.resources or api.Resources()
        new_requests = _updated(old.requests, requests.get(container.name, {}))
        return replace(
            container,
            resources=api.Resources(new_requests, _updated(old.limits, limits.get(container.name, {}))),
        )

    return _with_containers(spec, resized)


def _updated(old: api.ResourceList, new: Amounts) -> api.ResourceList:
    return {**(old or {}), **{resource: as_quantity(resource, amount) for resource, amount in new.items()}}


def _with_containers(spec: api.PodSpec, change: Callable[[api.Container], api.Container]) -> api.PodSpec:
    containers = [change(container) for container in spec.containers or ()]
    init_containers = [change(container) for container in spec.init_containers or ()]
    return replace(spec, containers=containers, init_containers=init_containers)
