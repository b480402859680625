"""ResourceQuotas: what a pod or a claim is charged, and whether there is room for it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from extender.model import api
from extender.model.admission.kinds import ResourceQuota, Scope
from extender.model.admission.object_store import ObjectStore
from extender.model.quantity import CPU, MEMORY, NANO, parse_resources
from extender.model.requests import quality_of_service, summed

Charge = Mapping[str, int]
"""Amounts in billionths of a unit. Indexed by a quota's resource names, such as requests.cpu."""


@dataclass
class _Account:
    """One ResourceQuota's limits, and what has been counted against them."""

    name: str
    scopes: list[Scope]
    hard: Charge
    used: Counter[str]

    def covers(self, spec: api.PodSpec | None) -> bool:
        """A quota with scopes is only about pods."""
        return all(spec and _matches_scope(scope, spec) for scope in self.scopes)


class Quotas:
    """The use of each ResourceQuota, as pods and claims are added and removed."""

    def __init__(
        self, objects: ObjectStore, charged: Callable[[str], Iterable[tuple[api.PodSpec | None, Charge]]]
    ) -> None:
        """`charged` lists a namespace's existing pods and claims, for a quota whose status lacks them."""
        self._objects, self._charged = objects, charged
        self._accounts: dict[str, list[_Account]] = {}

    def has_quota(self, namespace: str) -> bool:
        """Whether the namespace has any quota."""
        if namespace not in self._accounts:
            self._accounts[namespace] = [
                self._new_account(quota, namespace) for quota in self._objects.all(ResourceQuota, namespace)
            ]
        return bool(self._accounts[namespace])

    def why_no_room(self, namespace: str, spec: api.PodSpec | None, charge: Charge) -> str | None:
        """Which quota the charge would exceed, if any. `spec` is None for anything but a pod."""
        for account in self._covering(namespace, spec):
            for name, hard in account.hard.items():
                if charge.get(name, 0) > 0 and account.used[name] + charge[name] > hard:
                    return f"the quota {account.name} has no more {name}"
        return None

    def why_refused(self, namespace: str, spec: api.PodSpec) -> str | None:
        """Under a quota on CPU or memory, every container must declare that request or limit."""
        containers = [] if spec.resources else [*(spec.init_containers or ()), *(spec.containers or ())]
        for account in self._covering(namespace, spec):
            for name in account.hard:
                field, _, resource = name.rpartition(".")
                if resource not in (CPU, MEMORY):
                    continue
                for container in containers:
                    if resource not in (getattr(container.resources, field or "requests", None) or ()):
                        return f"the quota {account.name} needs {name} on the container {container.name}"
        return None

    def add(self, namespace: str, spec: api.PodSpec | None, charge: Charge, sign: int = 1) -> None:
        """Count the charge, or with a `sign` of -1, release it."""
        for account in self._covering(namespace, spec):
            account.used.update({name: sign * amount for name, amount in charge.items()})

    def _covering(self, namespace: str, spec: api.PodSpec | None) -> Iterator[_Account]:
        self.has_quota(namespace)
        return (account for account in self._accounts[namespace] if account.covers(spec))

    def _new_account(self, quota: ResourceQuota, namespace: str) -> _Account:
        scopes = [*map(Scope, quota.spec.scopes or ()), *(quota.spec.scope_selector.match_expressions or ())]
        hard = parse_resources(quota.spec.hard or quota.status.hard)
        counted = parse_resources(quota.status.used)
        account, used = _Account(quota.metadata.name, scopes, hard, Counter()), Counter[str]()
        if hard.keys() - counted.keys():
            for spec, charge in self._charged(namespace):
                if account.covers(spec):
                    used.update(charge)
        account.used.update({**used, **counted})
        return account


def charge_of_pod(spec: api.PodSpec) -> Charge:
    requests, limits = summed(spec, "requests"), summed(spec, "limits")
    return {
        **dict.fromkeys(["pods", "count/pods"], NANO),
        **{resource: amount for resource, amount in requests.items() if "/" not in resource},
        **{f"requests.{resource}": amount for resource, amount in requests.items()},
        **{f"limits.{resource}": amount for resource, amount in limits.items()},
    }


def charge_of_claim(claim: api.ClaimSpec, class_name: str) -> Charge:
    size = parse_resources((claim.resources or api.Resources()).requests).get("storage", 0)
    plain = {"persistentvolumeclaims": NANO, "requests.storage": size}
    of_class = {f"{class_name}.storageclass.storage.k8s.io/{name}": amount for name, amount in plain.items()}
    return plain | of_class | {"count/persistentvolumeclaims": NANO}


def _matches_scope(scope: Scope, spec: api.PodSpec) -> bool:
    if scope.scope_name == "PriorityClass":
        name = spec.priority_class_name
        is_met = name in (scope.values or ()) if scope.operator.endswith("In") else bool(name)
        return is_met != (scope.operator in ("NotIn", "DoesNotExist"))
    affinity = spec.affinity or api.Affinity()
    terms: list[api.PodAffinityTerm] = []
    for rules in filter(None, [affinity.pod_affinity, affinity.pod_anti_affinity]):
        terms += rules.required or ()
        terms += filter(None, [preferred.pod_affinity_term for preferred in rules.preferred or ()])
    is_in_scope = {
        "Terminating": spec.active_deadline_seconds is not None,
        "BestEffort": quality_of_service(spec) == "BestEffort",
        "CrossNamespacePodAffinity": any(term.namespaces or term.namespace_selector for term in terms),
    }
    is_negated = scope.scope_name.startswith("Not")
    return is_in_scope.get(scope.scope_name.removeprefix("Not"), False) != is_negated
