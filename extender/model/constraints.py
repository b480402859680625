"""A pod's hard constraints, for planning, when there is no kube-scheduler to apply them."""

from extender.model import api
from extender.model.node import CORDON, Node
from extender.model.selectors import term_matches, tolerated


def obstacle(spec: api.PodSpec, node: Node) -> str | None:
    """What rules the node out, whatever room it has."""
    if spec.node_name and spec.node_name != node.name:
        return "nodeName"
    if not (spec.node_selector or {}).items() <= node.labels.items():
        return "nodeSelector"
    required = spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required
    if required and not any(term_matches(term, node) for term in required.node_selector_terms or ()):
        return "required node affinity"
    for taint in node.hard_taints:
        # A pod that names its node goes past the scheduler, and only the kubelet's check is left.
        applies = taint.effect == "NoExecute" or not spec.node_name
        if applies and not tolerated(taint, spec.tolerations or ()):
            return "a cordon" if taint.key == CORDON.key else f"the taint {taint.key}"
    return None


def unchecked_constraints(spec: api.PodSpec) -> list[str]:
    """The hard constraints that the pod has and `obstacle` does not check."""
    affinity = spec.affinity or api.Affinity()
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    ports = [port for container in containers for port in container.ports or ()]
    present = {
        "pod affinity": affinity.pod_affinity and affinity.pod_affinity.required,
        "pod anti-affinity": affinity.pod_anti_affinity and affinity.pod_anti_affinity.required,
        "DoNotSchedule spreading": any(
            constraint.when_unsatisfiable != "ScheduleAnyway"
            for constraint in spec.topology_spread_constraints or ()
        ),
        "host ports": any(port.host_port or spec.host_network for port in ports),
        "volume claims": any(
            volume.persistent_volume_claim or volume.ephemeral for volume in spec.volumes or ()
        ),
        "resource claims": spec.resource_claims,
    }
    return [name for name, has in present.items() if has]
