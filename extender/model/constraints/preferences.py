"""What a pod that waits for a node would like. Hard constraints are kube-scheduler's business."""

from collections.abc import Collection, Sequence

import msgspec

from extender.model import api
from extender.model.constraints.complexity_limits import limit_passed
from extender.model.constraints.selectors import Selector, pod_selector
from extender.model.images import images_of

STRATEGY_ANNOTATION = "plimsoll/strategy"

# ScheduleAnyway has no weight of its own, so it counts as much as the heaviest anti-affinity can.
_SCHEDULE_ANYWAY_WEIGHT = 100


class SoftAntiAffinity(msgspec.Struct, frozen=True):
    """A preference to be kept away from some pods, which are usually the pod's own replicas."""

    selector: Selector
    topology_key: str
    weight: int
    needs_label: bool
    """ScheduleAnyway shuns a node without the label. To anti-affinity such a node is empty."""


class Preferences(msgspec.Struct, frozen=True):
    strategy: str | None
    nominated_node: str | None
    tolerations: Sequence[api.Toleration]
    node_affinity: Sequence[api.PreferredNodeTerm]
    apart: Sequence[SoftAntiAffinity]
    """Heaviest first."""
    left_to_stock: Sequence[str]
    """The kinds of preference that only kube-scheduler can weigh."""
    limit_passed: str | None = None
    """If the pod asks too much, which limit it is past. Its preferences are then left unread."""
    images: Collection[str] = ()
    """It would start sooner on a node that has these. Each is as `image_key` gives it."""

    def labels_preferred_by(self) -> frozenset[str]:
        terms = filter(None, (term.preference for term in self.node_affinity))
        return frozenset(requirement.key for term in terms for requirement in term.match_expressions or ())

    def prefers_by_name(self) -> bool:
        return any(term.preference and term.preference.match_fields for term in self.node_affinity)


NO_PREFERENCES = Preferences(None, None, (), (), (), ())


def read_preferences(source: api.Pod) -> Preferences:
    metadata, spec, status = api.parts(source)
    if passed := limit_passed(spec):
        return Preferences(None, None, (), (), (), (), passed)
    labels, namespace = metadata.labels or {}, metadata.namespace or "default"
    affinity = spec.affinity or api.Affinity()
    apart, left_to_stock = [], set()

    for preferred in (affinity.pod_anti_affinity or api.PodAffinity()).preferred or ():
        term = preferred.pod_affinity_term or api.PodAffinityTerm()
        # Plimsoll does not watch namespaces, so of their selectors it can follow only the empty one.
        if (among := term.namespace_selector) and (among.match_labels or among.match_expressions):
            left_to_stock.add("pod anti-affinity")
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
        left_to_stock.add("pod affinity")
    if spec.resource_claims:
        left_to_stock.add("resource claims")

    return Preferences(
        strategy=(metadata.annotations or {}).get(STRATEGY_ANNOTATION),
        nominated_node=status.nominated_node_name,
        tolerations=spec.tolerations or (),
        node_affinity=(affinity.node_affinity or api.NodeAffinity()).preferred or (),
        apart=sorted(apart, key=lambda term: -term.weight),
        left_to_stock=sorted(left_to_stock),
        images=images_of(spec),
    )
