"""The interface between the loop and the three reasons to evict: relief, emptying and levelling."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.commands.shared import words
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


class NoPlan(StrEnum):
    """Why a method leaves pods on their node although they are evictable. See also `NotEvictable`."""

    NO_ROOM = "no other node has room for it under the ceiling"
    TOO_SMALL = "too small to cool the node"
    CPU_TAKEN_UP = "another pod uses any CPU that is freed"
    NO_DESTINATION = "a pod would be Pending, or would land on another spare node"
    OVER_CEILING = "its pods would push another node over the ceiling"
    NEAR_CEILING = (
        f"its pods would push another node within {DESTINATION_MARGIN_POINTS} points of the ceiling"
    )
    EMPTIED_BEFORE = "emptied once already, but the autoscaler did not remove it"


def describe_counts(pods_by_reason: Counter[str]) -> str:
    """The reasons for an Event, such as "rollout in progress (2 pods); hostPath volume (1 pod)"."""
    return "; ".join(
        f"{reason} ({words.count(pods, 'pod')})" for reason, pods in pods_by_reason.most_common()
    )


@dataclass(eq=False)
class EvictionPlan:
    """Evictions that belong together. They may take minutes, since replicas of one workload go in turn."""

    purpose: Purpose
    node: str | None
    """The node to cool or empty. None for levelling, where each eviction is useful alone."""
    evictions: list[Eviction]
    """The evictions that are still to be made."""
    sent: int = 0
    """How many evictions have been sent to the API server."""


class Allowance(NamedTuple):
    """How many evictions a method may make: in an hour with `--watch`, or else in the run."""

    remaining: int
    """The total, less the evictions that have been made and those that open plans need."""
    total: int


class Method(Protocol):
    """One reason to evict."""

    purpose: Purpose

    def plan(self, allowance: Allowance, open_plans: Sequence[EvictionPlan]) -> EvictionPlan | None:
        """A new plan, if there is cause for one. `open_plans` has the unfinished plans of every method."""

    def recheck(self, eviction: Eviction, movable: MovablePods, index: int) -> str | None:
        """Check a planned eviction against the cluster as it is now, and update its destination.

        `index` is the pod's index in `movable.pods`. Returns the reason to skip the eviction, if any.
        """

    def before_evicting(self, plan: EvictionPlan, eviction: Eviction) -> None:
        """Called once the checks have passed, for a method that must write to the journal."""

    def plan_ended(self, plan: EvictionPlan) -> None:
        """Called once for each plan. A plan that still has evictions was abandoned."""
