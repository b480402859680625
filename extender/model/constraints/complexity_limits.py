"""Limits on the size of a pod's spec. Every other pod waits while one is placed, so the work is bounded."""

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


def exceeded_limit(spec: api.PodSpec) -> str | None:
    """Return which limit the pod exceeds, if any. Such a pod is left to the default scheduler."""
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
    """Yield the pod's count, the limit, and the name of what is counted, for each limit."""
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

    spreading: list[api.SpreadConstraint | api.PodAffinityTerm] = [*constraints, *pod_terms]
    yield len({term.topology_key for term in spreading}), MAX_TOPOLOGY_KEYS, "topology keys"

    node_expressions: list[api.Requirement] = []
    for preference in filter(None, (term.preference for term in node_terms)):
        node_expressions += preference.match_expressions or ()
        node_expressions += preference.match_fields or ()
    pod_expressions: list[api.Requirement] = []
    keys: list[str] = []
    for term in spreading:
        keys += term.match_label_keys or ()
        if term.label_selector:
            keys += term.label_selector.match_labels or ()
            pod_expressions += term.label_selector.match_expressions or ()
    for pod_term in pod_terms:
        keys += pod_term.mismatch_label_keys or ()
    expressions = node_expressions + pod_expressions
    yield len(expressions) + len(keys), MAX_EXPRESSIONS, "expressions in its preferences"

    keys += [expression.key for expression in pod_expressions]
    yield len(set(keys)), MAX_SELECTOR_KEYS, "label keys in its selectors of pods"

    values = sum(len(expression.values or ()) for expression in expressions)
    namespaces = sum(len(term.namespaces or ()) for term in pod_terms)
    yield values + namespaces, MAX_VALUES, "values in its preferences"
