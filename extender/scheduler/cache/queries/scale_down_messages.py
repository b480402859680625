"""The wording of what blocks a node's removal, which `top`, `report` and the Event share."""

from extender.model.disruption.autoscalers import UTILIZATION_THRESHOLD, Cause
from extender.model.disruption.eviction import EVICT_ALWAYS, Immovable
from extender.model.disruption.not_evictable import REASON_OF_IMMOVABLE
from extender.scheduler.results.scale_down import BlockingCause, ScaleDownBlocker

_REASON_BY_CAUSE: dict[str, str] = {
    Cause.NOT_SAFE_TO_EVICT: 'annotation safe-to-evict is "false"',
    Cause.DO_NOT_DISRUPT: "do-not-disrupt annotation",
    Cause.NO_CONTROLLER: "no controller",
    Cause.CUSTOM_CONTROLLER: "controller unknown to Cluster Autoscaler",
    Cause.LOCAL_STORAGE: "hostPath or emptyDir volume on disk",
    Cause.SYSTEM_POD: "kube-system pod under an hour old, with no PodDisruptionBudget",
    Cause.SPENT_BUDGET: "PodDisruptionBudget {name} allows no disruption",
    Cause.SEVERAL_BUDGETS: "more than one PodDisruptionBudget, {name}",
    **{cause.value: reason for cause, reason in REASON_OF_IMMOVABLE.items()},
}


def describe_blocker(node: str, blocker: ScaleDownBlocker) -> str:
    """Sentences on every cause except floor pods, and on the annotations that would lift them."""
    causes = blocker.besides_floor
    sentences = [f"{node} is kept by {' and by '.join(map(_describe_cause, causes))}."]
    if blocker.requested and any(blocking.cause in tuple(Immovable) for blocking in causes):
        sentences.append(
            f"It is {blocker.requested:g}% requested, over Cluster Autoscaler's threshold of "
            f"{UTILIZATION_THRESHOLD:.0%}, and `rebalance` does not evict such pods by default."
        )
    annotations = dict.fromkeys(blocking.freed_by for blocking in causes if blocking.freed_by)
    sentences.extend(_annotation_hint(annotation, causes) for annotation in annotations)
    return " ".join(sentences)


def _describe_cause(blocking: BlockingCause) -> str:
    if blocking.cause == Cause.NODE_ANNOTATION:
        return f"its annotation {blocking.name}"
    pods = blocking.pod if blocking.pods == 1 else f"{blocking.pods:,} pods such as {blocking.pod}"
    return f"{pods} ({_REASON_BY_CAUSE[blocking.cause].format(name=blocking.name)})"


def _annotation_hint(annotation: str, causes: list[BlockingCause]) -> str:
    lifted = [blocking for blocking in causes if blocking.freed_by == annotation]
    count = sum(blocking.pods for blocking in lifted)
    pods = f"{count:,} pods" if count > 1 else lifted[0].pod
    risk = "emptyDir data may then be lost"
    if annotation == EVICT_ALWAYS:
        risk = "there may then be downtime, and local data may be lost"
    return f"The annotation {annotation} would let {pods} be evicted, but {risk}."
