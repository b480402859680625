"""A pod's hard constraints, for a simulation, which has no kube-scheduler to apply them."""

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


class TopologyTerm(NamedTuple):
    """The pods that a selector matches, counted in each domain of a topology key."""

    selector: Selector
    topology_key: str


class SpreadLimit(NamedTuple):
    """A topology spread constraint with DoNotSchedule."""

    term: TopologyTerm
    max_skew: int
    min_domains: int
    honours_node_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    """A port that a pod binds on its node."""

    protocol: str
    port: int
    address: str


@dataclass(frozen=True)
class HardConstraints:
    """Everything that can rule a node out for a pod, apart from its requests."""

    spec: api.PodSpec
    """The pod's spec, for its nodeName, nodeSelector, required node affinity and tolerations."""
    volumes: VolumeNeeds
    ports: list[HostPort]
    affinity: list[TopologyTerm]
    anti_affinity: list[TopologyTerm]
    spreading: list[SpreadLimit]
    unchecked: list[str]
    """The constraints that are left out of the other fields because too little is known, in words."""

    @property
    def is_about_other_pods(self) -> bool:
        return bool(
            self.ports or self.affinity or self.anti_affinity or self.spreading or self.volumes.attachments
        )


def read_hard_constraints(pod: api.Pod, objects: ObjectStore) -> HardConstraints:
    metadata, spec, _ = api.parts(pod)
    reader = _TermReader(metadata, objects.label_keys)
    affinity = spec.affinity or api.Affinity()
    required_affinity = reader.terms(affinity.pod_affinity, "pod affinity")
    required_anti_affinity = reader.terms(affinity.pod_anti_affinity, "pod anti-affinity")
    spreading = reader.spread_limits(spec)
    volumes, unchecked = volume_needs(pod, objects), reader.unchecked
    if not volumes.is_known:
        unchecked.append("volume claims")
    if spec.resource_claims:
        unchecked.append("resource claims")
    if spec.node_name:
        # Such a pod goes past the scheduler, and the kubelet checks nothing of other pods but their ports.
        required_affinity, spreading = [], []
    return HardConstraints(
        spec,
        volumes,
        list(_host_ports(spec)),
        required_affinity,
        required_anti_affinity,
        spreading,
        list(dict.fromkeys(unchecked)),
    )


def of_another_revision(pod: api.Pod, labels: Mapping[str, str]) -> api.Pod:
    """Return the pod as its template would create it with these labels changed.

    The API server merges each of `matchLabelKeys` into the selector, with the value that the pod had. Those
    requirements are removed for the changed labels.
    """
    metadata, spec, status = api.parts(pod)

    def unmerged_selector(term: api.PodAffinityTerm | api.SpreadConstraint) -> api.LabelSelector | None:
        selector = term.label_selector
        mismatch_keys = term.mismatch_label_keys if isinstance(term, api.PodAffinityTerm) else None
        merged = labels.keys() & {*(term.match_label_keys or ()), *(mismatch_keys or ())}
        if not (selector and merged):
            return selector
        kept = [required for required in selector.match_expressions or () if required.key not in merged]
        return replace(selector, match_expressions=kept)

    def unmerged_term(term: api.PodAffinityTerm) -> api.PodAffinityTerm:
        return replace(term, label_selector=unmerged_selector(term))

    def unmerged_terms(affinity: api.PodAffinity | None) -> api.PodAffinity | None:
        if not affinity:
            return None
        preferred = [
            replace(weighted, pod_affinity_term=unmerged_term(weighted.pod_affinity_term))
            for weighted in affinity.preferred or ()
            if weighted.pod_affinity_term
        ]
        return api.PodAffinity([unmerged_term(term) for term in affinity.required or ()], preferred)

    affinity = spec.affinity and api.Affinity(
        spec.affinity.node_affinity,
        unmerged_terms(spec.affinity.pod_affinity),
        unmerged_terms(spec.affinity.pod_anti_affinity),
    )
    spreading = [
        replace(constraint, label_selector=unmerged_selector(constraint))
        for constraint in spec.topology_spread_constraints or ()
    ]
    spec = replace(spec, affinity=affinity, topology_spread_constraints=spreading)
    return api.Pod(replace(metadata, labels={**(metadata.labels or {}), **labels}), spec, status)


class _TermReader:
    """Reads one pod's required terms, and collects the names of those that cannot be checked."""

    def __init__(self, metadata: api.Metadata, label_keys: frozenset[str] | None) -> None:
        self._labels, self._namespace = metadata.labels or {}, metadata.namespace or "default"
        self._label_keys = label_keys
        self.unchecked: list[str] = []

    def terms(self, affinity: api.PodAffinity | None, kind: str) -> list[TopologyTerm]:
        terms = []
        for term in (affinity and affinity.required) or ():
            # The first format of snapshot said that a pod had such a term, and nothing more.
            if not term.topology_key:
                self.unchecked.append(kind)
                continue
            selector = (*pod_selector(term, self._labels, None), *self._namespaces(term, kind))
            if self._knows_labels(selector, kind) or kind != "pod affinity":
                terms.append(TopologyTerm(selector, term.topology_key))
        return terms

    def spread_limits(self, spec: api.PodSpec) -> list[SpreadLimit]:
        limits, kind = [], "DoNotSchedule spreading"
        for constraint in spec.topology_spread_constraints or ():
            if constraint.when_unsatisfiable == "ScheduleAnyway":
                continue
            if not (constraint.topology_key and constraint.max_skew):
                self.unchecked.append(kind)
                continue
            selector = pod_selector(constraint, self._labels, [self._namespace])
            self._knows_labels(selector, kind)
            limits.append(
                SpreadLimit(
                    term=TopologyTerm(selector, constraint.topology_key),
                    max_skew=constraint.max_skew,
                    min_domains=constraint.min_domains or 1,
                    honours_node_affinity=constraint.node_affinity_policy != "Ignore",
                    honours_taints=constraint.node_taints_policy == "Honor",
                )
            )
        return limits

    def _namespaces(self, term: api.PodAffinityTerm, kind: str) -> Selector:
        """Namespaces are not read, so of their labels only the name is known. Any other is taken to match."""
        namespace_selector = term.namespace_selector
        if namespace_selector is None:
            return (Match(NAMESPACE, frozenset(term.namespaces or [self._namespace])),)
        by_labels = read_selector(namespace_selector)
        if any(match.key != _NAMESPACE_NAME for match in by_labels) or (by_labels and term.namespaces):
            self.unchecked.append(f"{kind} by the labels of namespaces")
            return ()
        return tuple(replace(match, key=NAMESPACE) for match in by_labels)

    def _knows_labels(self, selector: Selector, kind: str) -> bool:
        """Whether the snapshot has every label that the selector reads. Any other is noted as unchecked.

        Without a label, the selector can still match the planned pods, but not those that already run.
        """
        if self._label_keys is None:
            return True
        missing = sorted({match.key for match in selector} - self._label_keys - {NAMESPACE})
        self.unchecked += [f"{kind} by the label {key}, which the snapshot lacks" for key in missing]
        return not missing


def _host_ports(spec: api.PodSpec) -> Iterator[HostPort]:
    """An ordinary init container has let go of its ports by the time that the pod runs."""
    sidecars = (init for init in spec.init_containers or () if init.restart_policy == "Always")
    for container in [*(spec.containers or ()), *sidecars]:
        for port in container.ports or ():
            if number := port.host_port or (spec.host_network and port.container_port):
                yield HostPort(port.protocol or "TCP", number, port.host_ip or ANY_ADDRESS)
