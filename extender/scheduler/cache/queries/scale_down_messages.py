"""The wording of what blocks a node's removal, which `top`, `report` and the Event share."""

from extender.model.disruption.autoscalers import UTILIZATION_THRESHOLD, Cause
from extender.model.disruption.eviction import EVICT_ALWAYS, Immovable
from extender.scheduler.results.scale_down import BlockingCause, ScaleDownBlocker

_POD_PHRASE_BY_CAUSE: dict[str, str] = {
    Cause.NOT_SAFE_TO_EVICT: "is annotated as not safe to evict",
    Cause.DO_NOT_DISRUPT: "is annotated not to be disrupted",
    Cause.NO_CONTROLLER: "has no controller",
    Cause.CUSTOM_CONTROLLER: "has a controller that Cluster Autoscaler does not know",
    Cause.LOCAL_STORAGE: "has a hostPath, or an emptyDir on disk",
    Cause.SYSTEM_POD: "is a system pod in its first hour, with no disruption budget",
    Cause.SPENT_BUDGET: "is under the budget {name}, which allows no disruption",
    Cause.SEVERAL_BUDGETS: "is under several budgets ({name}), and so cannot be evicted",
    Immovable.NO_REPLICA_SET: "is not of a ReplicaSet",
    Immovable.ANNOTATED: "is annotated not to be evicted",
    Immovable.DEVICES: "has devices or pinned cores",
    Immovable.SYSTEM_PRIORITY: "has a system priority",
    Immovable.STATEFUL_SET: "is of a StatefulSet",
    Immovable.HOST_PATH: "has a hostPath",
    Immovable.EMPTY_DIR: "has an emptyDir on disk",
    Immovable.SINGLE_REPLICA: "is a single replica",
}


def describe_blocker(node: str, blocker: ScaleDownBlocker) -> str:
    """Sentences on every cause except floor pods, and on the annotations that would lift them."""
    causes = blocker.besides_floor
    sentences = [f"{node} is kept by {'; and by '.join(map(_describe_cause, causes))}."]
    if blocker.requested and any(blocking.cause in tuple(Immovable) for blocking in causes):
        sentences.append(
            f"It is {blocker.requested:g}% requested, over Cluster Autoscaler's {UTILIZATION_THRESHOLD:.0%}, "
            "and `rebalance` does not move such pods by default."
        )
    annotations = dict.fromkeys(blocking.freed_by for blocking in causes if blocking.freed_by)
    sentences.extend(_annotation_hint(annotation, causes) for annotation in annotations)
    return " ".join(sentences)


def _describe_cause(blocking: BlockingCause) -> str:
    if blocking.cause == Cause.NODE_ANNOTATION:
        return f"its annotation {blocking.name}"
    pods = blocking.pod if blocking.pods == 1 else f"{blocking.pods:,} pods such as {blocking.pod}"
    return f"{pods}, which {_POD_PHRASE_BY_CAUSE[blocking.cause].format(name=blocking.name)}"


def _annotation_hint(annotation: str, causes: list[BlockingCause]) -> str:
    lifted = [blocking for blocking in causes if blocking.freed_by == annotation]
    count = sum(blocking.pods for blocking in lifted)
    pods = f"{count:,} pods" if count > 1 else lifted[0].pod
    risk = "emptyDir data may then be lost"
    if annotation == EVICT_ALWAYS:
        risk = "there may then be downtime, and local data may be lost"
    return f"The annotation {annotation} would let {pods} be evicted, but {risk}."
