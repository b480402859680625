"""What keeps nodes that would otherwise be spare, in sentences."""

from collections.abc import Mapping

from extender.ledger.queries.keepers import Keeper
from extender.model.autoscalers import Cause
from extender.views import words

_NAMED = 5
_OF_PODS = {
    Cause.NOT_SAFE_TO_EVICT: "is annotated as not safe to evict",
    Cause.DO_NOT_DISRUPT: "is annotated not to be disrupted",
    Cause.NO_CONTROLLER: "has no controller",
    Cause.CUSTOM_CONTROLLER: "has a controller that Cluster Autoscaler does not know",
    Cause.LOCAL_STORAGE: "has a hostPath, or an emptyDir on disk",
    Cause.SYSTEM_POD: "is a system pod in its first hour, with no disruption budget",
    Cause.SPENT_BUDGET: "is under the budget {name}, which allows no disruption",
    Cause.SEVERAL_BUDGETS: "is under several budgets ({name}), and so cannot be evicted",
}


def sentences(keepers: Mapping[str, Keeper]) -> list[str]:
    floored = [node for node, keeper in keepers.items() if keeper.cause is Cause.FLOOR]
    others = [_sentence(node, keeper) for node, keeper in keepers.items() if keeper.cause is not Cause.FLOOR]
    if more := len(others[_NAMED:]):
        others[_NAMED:] = [f"The JSON says what keeps {words.count(more, 'more node')}."]
    return [*([f"The floor keeps {words.some(floored)}."] if floored else []), *others]


def _sentence(node: str, keeper: Keeper) -> str:
    if keeper.cause is Cause.NODE_ANNOTATION:
        return f"{node} is kept by its annotation {keeper.name}."
    remedy = f" The annotation {keeper.freed_by} on that pod would free it." if keeper.freed_by else ""
    return f"{node} is kept by {keeper.pod}, which {_OF_PODS[keeper.cause].format(name=keeper.name)}.{remedy}"
