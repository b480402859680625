"""What rules a node out for a pod by its name, labels and taints, whatever else runs on it."""

from extender.model import api
from extender.model.constraints.selectors import term_matches
from extender.model.constraints.tolerations import tolerated
from extender.model.node import CORDON, Node


def obstacle(spec: api.PodSpec, node: Node) -> str | None:
    """Return what rules the node out for the pod, in words, or None if nothing does."""
    if spec.node_name and spec.node_name != node.name:
        return "nodeName"
    return unselected_by(spec, node) or untolerated_taint(spec, node)


def unselected_by(spec: api.PodSpec, node: Node) -> str | None:
    """Return which of the pod's nodeSelector and required node affinity excludes the node, or None."""
    if not (spec.node_selector or {}).items() <= node.labels.items():
        return "nodeSelector"
    required = required_node_affinity(spec)
    return "required node affinity" if required and not selects_node(required, node) else None


def untolerated_taint(spec: api.PodSpec, node: Node) -> str | None:
    for taint in node.hard_taints:
        # A pod that names its node goes past the scheduler, and only the kubelet's check is left.
        applies = taint.effect == "NoExecute" or not spec.node_name
        if applies and not tolerated(taint, spec.tolerations or ()):
            return "a cordon" if taint.key == CORDON.key else f"the taint {taint.key}"
    return None


def required_node_affinity(spec: api.PodSpec) -> api.NodeSelector | None:
    return spec.affinity.node_affinity.required if spec.affinity and spec.affinity.node_affinity else None


def selects_node(selector: api.NodeSelector, node: Node) -> bool:
    return any(term_matches(term, node) for term in selector.node_selector_terms or ())
