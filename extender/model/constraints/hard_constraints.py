"""A pod's hard constraints, for a what-if, which has no kube-scheduler to apply them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.selectors import Match, Selector, pod_selector, read_selector
from extender.model.constraints.volumes import VolumeNeeds, volume_needs
from extender.model.pod_labels import NAMESPACE

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
ANY_ADDRESS = "0.0.0.0"


class Term(NamedTuple):
    """This is about the pods that the selector matches, in each domain of the topology key."""

    selector: Selector
    topology_key: str


class SpreadLimit(NamedTuple):
    """This is a topology spread constraint with DoNotSchedule."""

    term: Term
    max_skew: int
    min_domains: int
    honours_node_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


@dataclass(frozen=True)
class HardConstraints:
    spec: api.PodSpec
    """This has those on a node's name, labels and taints."""
    volumes: VolumeNeeds
    ports: list[HostPort]
    affinity: list[Term]
    anti_affinity: list[Term]
    spreading: list[SpreadLimit]
    unchecked: list[str]
    """This names the constraints that are left out of the others, since too little is known."""

    @property
    def is_about_other_pods(self) -> bool:
        return bool(
            self.ports or self.affinity or self.anti_affinity or self.spreading or self.volumes.attachments
        )


def read_hard_constraints(pod: api.Pod, objects: ObjectStore) -> HardConstraints:
    metadata, spec, _ = api.parts(pod)
    reader = _TermReader(metadata, objects.label_keys)
    affinity = spec.affinity or api.Affinity()
    near = reader.terms(affinity.pod_affinity, "pod affinity")
    apart = reader.terms(affinity.pod_anti_affinity, "pod anti-affinity")
    spreading = reader.spread_limits(spec)
    volumes, unchecked = volume_needs(pod, objects), reader.unchecked
    if not volumes.is_known:
        unchecked.append("volume claims")
    if spec.resource_claims:
        unchecked.append("resource claims")
    if spec.node_name:
        # Such a pod goes past the scheduler, and the kubelet checks nothing of other pods but their ports.
        near, spreading = [], []
    return HardConstraints(
        spec, volumes, list(_host_ports(spec)), near, apart, spreading, list(dict.fromkeys(unchecked))
    )


def of_another_revision(pod: api.Pod, labels: Mapping[str, str]) -> api.Pod:
    """Give the pod with these labels changed, and without what the API server made of their old values.

    The API server writes each of `matchLabelKeys` into the selector, with the value that the pod had.
    """
    metadata, spec, status = api.parts(pod)

    def fresh(term: api.PodAffinityTerm | api.SpreadConstraint) -> api.LabelSelector | None:
        selector = term.label_selector
        unlike = term.mismatch_label_keys if isinstance(term, api.PodAffinityTerm) else None
        merged = labels.keys() & {*(term.match_label_keys or ()), *(unlike or ())}
        if not (selector and merged):
            return selector
        return replace(
            selector, match_expressions=[r for r in selector.match_expressions or () if r.key not in merged]
        )

    def fresh_terms(affinity: api.PodAffinity | None) -> api.PodAffinity | None:
        if not affinity:
            return None
        preferred = [
            replace(each, pod_affinity_term=replace(term, label_selector=fresh(term)))
            for each in affinity.preferred or ()
            if (term := each.pod_affinity_term)
        ]
        return api.PodAffinity(
            [replace(t, label_selector=fresh(t)) for t in affinity.required or ()], preferred
        )

    affinity = spec.affinity and api.Affinity(
        spec.affinity.node_affinity,
        fresh_terms(spec.affinity.pod_affinity),
        fresh_terms(spec.affinity.pod_anti_affinity),
    )
    spreading = [replace(each, label_selector=fresh(each)) for each in spec.topology_spread_constraints or ()]
    spec = replace(spec, affinity=affinity, topology_spread_constraints=spreading)
    return api.Pod(replace(metadata, labels={**(metadata.labels or {}), **labels}), spec, status)


class _TermReader:
    def __init__(self, metadata: api.Metadata, label_keys: frozenset[str] | None) -> None:
        self._labels, self._namespace = metadata.labels or {}, metadata.namespace or "default"
        self._label_keys = label_keys
        self.unchecked: list[str] = []

    def terms(self, affinity: api.PodAffinity | None, kind: str) -> list[Term]:
        terms = []
        for term in (affinity and affinity.required) or ():
            # The first format of snapshot said that a pod had such a term, and nothing more.
            if not term.topology_key:
                self.unchecked.append(kind)
                continue
            selector = (*pod_selector(term, self._labels, None), *self._namespaces(term, kind))
            if self._knows_labels(selector, kind) or kind != "pod affinity":
                terms.append(Term(selector, term.topology_key))
        return terms

    def spread_limits(self, spec: api.PodSpec) -> list[SpreadLimit]:
        limits, kind = [], "DoNotSchedule spreading"
        for each in spec.topology_spread_constraints or ():
            if each.when_unsatisfiable == "ScheduleAnyway":
                continue
            if not (each.topology_key and each.max_skew):
                self.unchecked.append(kind)
                continue
            selector = pod_selector(each, self._labels, [self._namespace])
            self._knows_labels(selector, kind)
            policies = each.node_affinity_policy != "Ignore", each.node_taints_policy == "Honor"
            limits.append(
                SpreadLimit(
                    Term(selector, each.topology_key), each.max_skew, each.min_domains or 1, *policies
                )
            )
        return limits

    def _namespaces(self, term: api.PodAffinityTerm, kind: str) -> Selector:
        """Namespaces are not read, so of their labels only the name is known. Any other is taken to match."""
        among = term.namespace_selector
        if among is None:
            return (Match(NAMESPACE, frozenset(term.namespaces or [self._namespace])),)
        by_labels = read_selector(among)
        if any(match.key != _NAMESPACE_NAME for match in by_labels) or (by_labels and term.namespaces):
            self.unchecked.append(f"{kind} by the labels of namespaces")
            return ()
        return tuple(replace(match, key=NAMESPACE) for match in by_labels)

    def _knows_labels(self, selector: Selector, kind: str) -> bool:
        """Without a label, the pods of the plan itself can still be told, but not those that run already."""
        if self._label_keys is None:
            return True
        lacking = sorted({match.key for match in selector} - self._label_keys - {NAMESPACE})
        self.unchecked += [f"{kind} by the label {key}, which the snapshot lacks" for key in lacking]
        return not lacking


def _host_ports(spec: api.PodSpec) -> Iterator[HostPort]:
    """An ordinary init container has let go of its ports by the time that the pod runs."""
    sidecars = (each for each in spec.init_containers or () if each.restart_policy == "Always")
    for container in [*(spec.containers or ()), *sidecars]:
        for port in container.ports or ():
            if number := port.host_port or (spec.host_network and port.container_port):
                yield HostPort(port.protocol or "TCP", number, port.host_ip or ANY_ADDRESS)
