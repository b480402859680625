"""What blocks the removal of a node, in the words that `top`, `report` and the Event share."""

from extender.model.disruption.autoscalers import UTILIZATION_THRESHOLD, Cause
from extender.model.disruption.eviction import EVICT_ALWAYS, Immovable
from extender.scheduler.cache.queries.scale_down_blockers import Blocker, ScaleDownBlocker

_OF_A_POD: dict[str, str] = {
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


def why_it_stays(node: str, keeper: ScaleDownBlocker) -> str:
    """Sentences on every cause but a floor pod, and on the annotations that would lift them."""
    blockers = keeper.besides_floor
    sentences = [f"{node} is kept by {'; and by '.join(map(_described, blockers))}."]
    if keeper.requested and any(blocker.cause in tuple(Immovable) for blocker in blockers):
        sentences.append(
            f"It is {keeper.requested:g}% requested, over Cluster Autoscaler's {UTILIZATION_THRESHOLD:.0%}, "
            "and `rebalance` does not move such pods by default."
        )
    annotations = dict.fromkeys(blocker.freed_by for blocker in blockers if blocker.freed_by)
    return " ".join([*sentences, *(_hint(annotation, blockers) for annotation in annotations)])


def _described(blocker: Blocker) -> str:
    if blocker.cause == Cause.NODE_ANNOTATION:
        return f"its annotation {blocker.name}"
    pods = blocker.pod if blocker.pods == 1 else f"{blocker.pods:,} pods such as {blocker.pod}"
    return f"{pods}, which {_OF_A_POD[blocker.cause].format(name=blocker.name)}"


def _hint(annotation: str, blockers: list[Blocker]) -> str:
    lifted = [blocker for blocker in blockers if blocker.freed_by == annotation]
    count = sum(blocker.pods for blocker in lifted)
    pods = f"{count:,} pods" if count > 1 else lifted[0].pod
    price = "emptyDir data may then be lost"
    if annotation == EVICT_ALWAYS:
        price = "there may then be downtime, and local data may be lost"
    return f"The annotation {annotation} would let {pods} be evicted, but {price}."
