"""What blocks the removal of nodes that their pools could do without, in sentences."""

from collections.abc import Mapping

from extender.commands.shared import words
from extender.model.disruption.autoscalers import Cause
from extender.scheduler.cache.queries.keeper_messages import why_it_stays
from extender.scheduler.cache.queries.scale_down_blockers import ScaleDownBlocker

_NAMED = 5


def sentences(keepers: Mapping[str, ScaleDownBlocker]) -> list[str]:
    floored = [node for node, keeper in keepers.items() if keeper.cause == Cause.FLOOR]
    others = [why_it_stays(node, keeper) for node, keeper in keepers.items() if keeper.besides_floor]
    if more := len(others[_NAMED:]):
        others[_NAMED:] = [f"The JSON says what keeps {words.count(more, 'more node')}."]
    return [*([f"The floor keeps {words.some(floored)}."] if floored else []), *others]
