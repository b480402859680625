"""The interface between the loop and the three reasons to evict: relief, emptying and levelling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from extender.commands.rebalance.movable import Eviction, Movable
from extender.scheduler.eviction.journal import Purpose


@dataclass(eq=False)
class Plan:
    """Evictions that belong together. They may take minutes, since replicas of one workload go in turn."""

    purpose: Purpose
    node: str | None
    """The node that they cool or empty. None for levelling, where each eviction is useful alone."""
    evictions: list[Eviction]
    """Those that are still to be made."""
    made: int = 0


class Allowance(NamedTuple):
    """How many evictions a method may make."""

    left: int
    """Beyond those that open plans need."""
    whole: int


class Method(Protocol):
    """One reason to evict."""

    purpose: Purpose

    def plan(self, allowance: Allowance, open_plans: Sequence[Plan]) -> Plan | None:
        """A new plan, if there is cause for one. `open_plans` are those of every method."""

    def why_not_now(self, eviction: Eviction, movable: Movable, number: int) -> str | None:
        """Check a planned eviction against the cluster as it is now, and update its destination.

        `number` is the pod's place in `movable`.
        """

    def before_evicting(self, plan: Plan, eviction: Eviction) -> None:
        """Called once the checks have passed, for a method that must write to the journal."""

    def ended(self, plan: Plan) -> None:
        """Called once for each plan. If it still has evictions, it was given up."""
