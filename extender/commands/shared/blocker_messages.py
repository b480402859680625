"""Sentences that say why unneeded nodes cannot be removed."""

from collections.abc import Mapping

from extender.commands.shared import words
from extender.model.disruption.autoscalers import KEEP_NODE_ANNOTATIONS, Cause
from extender.model.disruption.eviction import SAFE_LOCAL_VOLUMES
from extender.scheduler.cache.queries.scale_down_messages import describe_blocker
from extender.scheduler.results.scale_down import ScaleDownBlocker

_MAX_NODES_DESCRIBED = 5
FLAG_THAT_LIFTS = {
    Cause.LOCAL_STORAGE: "--skip-nodes-with-local-storage=false",
    Cause.CUSTOM_CONTROLLER: "--skip-nodes-with-custom-controller-pods=false",
}
"""Cluster Autoscaler's flags."""
_OTHER_FIXES = {
    Cause.NODE_ANNOTATION: f"Remove the nodes' annotation {' or '.join(KEEP_NODE_ANNOTATIONS.values())}.",
    Cause.SPENT_BUDGET: "Add a replica, or change the PodDisruptionBudget so that it allows a disruption.",
    Cause.SEVERAL_BUDGETS: "Make only one PodDisruptionBudget select each pod.",
    Cause.LOCAL_STORAGE: (
        f"If the volumes' data may be lost, name them in the pods' annotation {SAFE_LOCAL_VOLUMES}, or run "
        f"Cluster Autoscaler with {FLAG_THAT_LIFTS[Cause.LOCAL_STORAGE]}."
    ),
}


def how_to_lift(cause: Cause) -> str:
    """A sentence on what would let the autoscaler remove the nodes that this cause keeps."""
    flag = f", or run Cluster Autoscaler with {FLAG_THAT_LIFTS[cause]}" if cause in FLAG_THAT_LIFTS else ""
    return _OTHER_FIXES.get(cause, f"If the pods may be evicted, annotate them with {cause.lifted_by}{flag}.")


def sentences(blockers: Mapping[str, ScaleDownBlocker]) -> list[str]:
    """One sentence for the nodes that a floor keeps, then one for each other node. Keys are node names."""
    kept_by_floor = [node for node, blocker in blockers.items() if blocker.cause == Cause.FLOOR]
    others = [describe_blocker(node, blocker) for node, blocker in blockers.items() if blocker.besides_floor]
    lines = []
    if kept_by_floor:
        lines.append(f"The floor keeps {words.list_names(kept_by_floor)}.")
    lines += others[:_MAX_NODES_DESCRIBED]
    omitted = len(others) - _MAX_NODES_DESCRIBED
    if omitted > 0:
        lines.append(f"The JSON says what keeps {words.count(omitted, 'more node')}.")
    return lines
