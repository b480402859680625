"""How much one pod may ask of Plimsoll. Every other pod waits while it is placed, so its work is bounded."""

from collections.abc import Iterator

from extender.model import api
from extender.model.pinned_cores import PIN_CPU
from extender.model.quantity import Amounts

# Each is several times the most that real charts and operators write.
MAX_CONTAINERS = 256
MAX_TOLERATIONS = 128
MAX_TERMS = 64
MAX_EXPRESSIONS = 128
MAX_VALUES = 4096
MAX_TOPOLOGY_KEYS = 8
MAX_SELECTOR_KEYS = 32
MAX_RESOURCES = 64
MAX_LABELS = 64


def limit_passed(spec: api.PodSpec) -> str | None:
    """Says which limit the pod is past, if any. Plimsoll leaves such a pod to kube-scheduler."""
    for count, limit, what in _counts(spec):
        if count > limit:
            return f"the pod has more than {limit:,} {what}"
    return None


def within_limit(requests: Amounts) -> Amounts:
    """A node has a handful of resources, so of a pod that names very many, only the first are counted."""
    if len(requests) <= MAX_RESOURCES:
        return requests
    built_in_first = sorted(requests, key=lambda name: ("/" in name and name != PIN_CPU, "hugepages" in name))
    return {name: requests[name] for name in built_in_first[:MAX_RESOURCES]}


def _counts(spec: api.PodSpec) -> Iterator[tuple[int, int, str]]:
    yield len(spec.containers or ()) + len(spec.init_containers or ()), MAX_CONTAINERS, "containers"
    yield len(spec.tolerations or ()), MAX_TOLERATIONS, "tolerations"
    if not (spec.affinity or spec.topology_spread_constraints):
        return
    affinity = spec.affinity or api.Affinity()
    node_terms = (affinity.node_affinity or api.NodeAffinity()).preferred or []
    preferred = (affinity.pod_anti_affinity or api.PodAffinity()).preferred or []
    pod_terms = [term.pod_affinity_term or api.PodAffinityTerm() for term in preferred]
    constraints = spec.topology_spread_constraints or []
    yield len(node_terms) + len(pod_terms) + len(constraints), MAX_TERMS, "preferred terms and constraints"

    apart: list[api.SpreadConstraint | api.PodAffinityTerm] = [*constraints, *pod_terms]
    yield len({each.topology_key for each in apart}), MAX_TOPOLOGY_KEYS, "topology keys"

    preferences = list(filter(None, (term.preference for term in node_terms)))
    selectors = list(filter(None, (each.label_selector for each in apart)))
    expressions = [
        *(r for each in preferences for r in [*(each.match_expressions or ()), *(each.match_fields or ())]),
        *(r for each in selectors for r in each.match_expressions or ()),
    ]
    keys = [
        *(key for each in selectors for key in each.match_labels or ()),
        *(key for each in apart for key in each.match_label_keys or ()),
        *(key for each in pod_terms for key in each.mismatch_label_keys or ()),
    ]
    yield len(expressions) + len(keys), MAX_EXPRESSIONS, "expressions in its preferences"
    keys += [r.key for each in selectors for r in each.match_expressions or ()]
    yield len(set(keys)), MAX_SELECTOR_KEYS, "label keys in its selectors of pods"
    values = [*(r.values for r in expressions), *(term.namespaces for term in pod_terms)]
    yield sum(len(each or ()) for each in values), MAX_VALUES, "values in its preferences"
