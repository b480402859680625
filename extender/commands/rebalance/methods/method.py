"""The interface between the loop and the three reasons to evict: relief, emptying and levelling."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from extender.commands.rebalance.movable import Eviction, MovablePods
from extender.scheduler.eviction.journal import Purpose
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS


class NoPlan(StrEnum):
    """Why a method leaves pods on their node although they are evictable. See also `NotEvictable`."""

    NO_ROOM = f"no node would stay {DESTINATION_MARGIN_POINTS} points under the ceiling with it"
    TOO_SMALL = "evictable, but too small to cool the node"
    CPU_TAKEN_UP = "another pod takes up the CPU that evictions free"
    NO_DESTINATION = "a pod has no destination that would outlast the scale-down"
    OVER_CEILING = "another node would pass the ceiling"
    NEAR_CEILING = f"another node would come within {DESTINATION_MARGIN_POINTS} points of the ceiling"
    EMPTIED_BEFORE = "it was emptied before, and its autoscaler has not removed it"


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
