"""A pending pod's soft constraints. kube-scheduler has applied the hard ones before it calls Plimsoll."""

from collections.abc import Collection, Sequence

import msgspec

from extender.model import api
from extender.model.constraints.complexity_limits import exceeded_limit
from extender.model.constraints.selectors import Selector, pod_selector
from extender.model.images import images_of

STRATEGY_ANNOTATION = "plimsoll/strategy"

# ScheduleAnyway has no weight of its own, so it counts as much as the heaviest anti-affinity can.
_SCHEDULE_ANYWAY_WEIGHT = 100


class SoftAntiAffinity(msgspec.Struct, frozen=True):
    """A preferred pod anti-affinity term, or a topology spread constraint with ScheduleAnyway."""

    selector: Selector
    topology_key: str
    weight: int
    needs_label: bool
    """Whether a node without the topology label ranks last (ScheduleAnyway), or counts as empty."""


class Preferences(msgspec.Struct, frozen=True):
    """Everything in a pending pod that affects how its nodes are ranked, apart from its size."""

    strategy: str | None
    """The value of its strategy annotation, which may not be a valid one."""
    nominated_node: str | None
    tolerations: Sequence[api.Toleration]
    node_affinity: Sequence[api.PreferredNodeTerm]
    soft_anti_affinities: Sequence[SoftAntiAffinity]
    """Its soft anti-affinities, heaviest first."""
    left_to_default_scheduler: Sequence[str]
    """The kinds of preference that it has and that only the default scheduler can score."""
    exceeded_limit: str | None = None
    """The complexity limit that the pod exceeds, if any. Its preferences are then left unread."""
    images: Collection[str] = ()
    """The keys of its images, from `image_key`. It starts sooner on a node that has them."""

    def labels_preferred_by(self) -> frozenset[str]:
        """Return the keys of the node labels that its preferred node affinity reads."""
        terms = filter(None, (term.preference for term in self.node_affinity))
        return frozenset(requirement.key for term in terms for requirement in term.match_expressions or ())

    def prefers_by_name(self) -> bool:
        return any(term.preference and term.preference.match_fields for term in self.node_affinity)


NO_PREFERENCES = Preferences(None, None, (), (), (), ())


def read_preferences(source: api.Pod) -> Preferences:
    metadata, spec, status = api.parts(source)
    if passed := exceeded_limit(spec):
        return Preferences(None, None, (), (), (), (), passed)
    labels, namespace = metadata.labels or {}, metadata.namespace or "default"
    affinity = spec.affinity or api.Affinity()
    apart, left_to_default_scheduler = [], set()

    for preferred in (affinity.pod_anti_affinity or api.PodAffinity()).preferred or ():
        term = preferred.pod_affinity_term or api.PodAffinityTerm()
        # Plimsoll does not watch namespaces, so of their selectors it can follow only the empty one.
        by_namespace = term.namespace_selector
        if by_namespace and (by_namespace.match_labels or by_namespace.match_expressions):
            left_to_default_scheduler.add("pod anti-affinity")
        elif term.label_selector:
            namespaces = None if term.namespace_selector else term.namespaces or [namespace]
            selector = pod_selector(term, labels, namespaces)
            apart.append(SoftAntiAffinity(selector, term.topology_key, preferred.weight, needs_label=False))
    for constraint in spec.topology_spread_constraints or ():
        if constraint.when_unsatisfiable == "ScheduleAnyway":
            selector = pod_selector(constraint, labels, [namespace])
            apart.append(
                SoftAntiAffinity(selector, constraint.topology_key, _SCHEDULE_ANYWAY_WEIGHT, needs_label=True)
            )
    if affinity.pod_affinity and affinity.pod_affinity.preferred:
        left_to_default_scheduler.add("pod affinity")
    if spec.resource_claims:
        left_to_default_scheduler.add("resource claims")

    return Preferences(
        strategy=(metadata.annotations or {}).get(STRATEGY_ANNOTATION),
        nominated_node=status.nominated_node_name,
        tolerations=spec.tolerations or (),
        node_affinity=(affinity.node_affinity or api.NodeAffinity()).preferred or (),
        soft_anti_affinities=sorted(apart, key=lambda term: -term.weight),
        left_to_default_scheduler=sorted(left_to_default_scheduler),
        images=images_of(spec),
    )
