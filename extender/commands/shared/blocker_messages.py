"""Sentences that say why unneeded nodes cannot be removed."""

from collections.abc import Mapping

from extender.commands.shared import words
from extender.model.disruption.autoscalers import Cause
from extender.scheduler.cache.queries.scale_down_messages import describe_blocker
from extender.scheduler.results.scale_down import ScaleDownBlocker

_MAX_NODES_DESCRIBED = 5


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
