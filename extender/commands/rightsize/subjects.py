"""The workloads that advice is about, each with what its next pod would be like."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.kinds import DaemonSet, Deployment, StatefulSet
from extender.model.admission.object_store import ObjectStore
from extender.model.admission.replacement import replacement_spec
from extender.model.admission.sidecars import injected_into
from extender.model.quantity import CPU, MEMORY, Amounts, parse_resources, round_up
from extender.scheduler.pod_info import PodInfo

_PATCHABLE: Mapping[str, type[ControllerObject]] = {
    kind.__name__: kind for kind in (Deployment, StatefulSet, DaemonSet)
}
Requests = Mapping[str, Amounts]
"""These go by container, and then by resource."""


@dataclass(frozen=True)
class Workload:
    key: str
    """This is namespace/Kind/name."""
    pods: list[int]
    infos: list[PodInfo]
    """The newest comes last."""
    spec: api.PodSpec
    """This is the newest pod's, with its template's sizes, since a pod may have been resized in place."""
    injected: Collection[str]
    operator: str | None
    """This is Kind/name of whatever would undo a patch, or cannot take one."""

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def names(self) -> set[str]:
        """An autoscaler may point at it by any of these, each of which is Kind/name."""
        return {self.key.partition("/")[2], *filter(None, [self.operator])}


def subjects_of(running: Sequence[PodInfo], objects: ObjectStore) -> Iterator[Workload]:
    by_maker = defaultdict(list)
    for number, each in enumerate(running):
        if not (each.pod.terminating or each.pod.is_floor):
            by_maker[each.pod.top_owner].append(number)
    for key, pods in sorted(by_maker.items()):
        infos = sorted((running[pod] for pod in pods), key=lambda each: each.pod.created_at)
        (namespace, kind, name), owner = key.split("/", 2), infos[-1].pod.owner
        controller = objects.get(_PATCHABLE[kind], name, namespace) if kind in _PATCHABLE else None
        source = controller.spec.template if controller else owner and objects.template_of(owner.controller)
        template = source.spec if source else None
        owners = (
            f"{o.kind}/{o.name}"
            for o in (controller and controller.metadata.owner_references) or ()
            if o.controller
        )
        operator = next(owners, None) if kind in _PATCHABLE else f"{kind}/{name}"
        spec = infos[-1].spec
        yield Workload(
            key, pods, infos, replacement_spec(spec, template), injected_into(spec, template), operator
        )


def lasting_containers(spec: api.PodSpec) -> list[api.Container]:
    """An ordinary init container soon ends, and is left as it is."""
    sidecars = (each for each in spec.init_containers or () if each.restart_policy == "Always")
    return [*(spec.containers or ()), *sidecars]


def sizes_of(container: api.Container) -> tuple[Amounts, Amounts]:
    """Give its requests, which default to its limits, and those limits."""
    resources = container.resources or api.Resources()
    limits = round_up(parse_resources(resources.limits))
    return {CPU: 0, MEMORY: 0} | limits | round_up(parse_resources(resources.requests)), limits


def as_quantity(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m"
    return f"{amount >> 20}Mi" if amount % 2**20 == 0 else str(amount)


def with_requests(spec: api.PodSpec, requests: Requests) -> api.PodSpec:
    def resized(container: api.Container) -> api.Container:
        new = {r: as_quantity(r, amount) for r, amount in requests.get(container.name, {}).items()}
        old = container.resources or api.Resources()
        return replace(container, resources=api.Resources({**(old.requests or {}), **new}, old.limits))

    return _with_containers(spec, resized)


def _with_containers(spec: api.PodSpec, change: Callable[[api.Container], api.Container]) -> api.PodSpec:
    containers, init_containers = (
        list(map(change, each or ())) for each in (spec.containers, spec.init_containers)
    )
    return replace(spec, containers=containers, init_containers=init_containers)
