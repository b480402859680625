"""PodDisruptionBudgets, as far as they keep an autoscaler from removing a node."""

from typing import NamedTuple

import msgspec

from extender.model import api
from extender.model.constraints.selectors import Match, Selector, read_selector
from extender.model.disruption.autoscalers import NEVER
from extender.model.pod_labels import NAMESPACE

# Every rollout and eviction uses up a budget for a moment, so it blocks only after this long at zero.
_LASTING_SECONDS = 600


class _Spec(api.Object):
    selector: api.LabelSelector | None = None


class _Status(api.Object):
    disruptions_allowed: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: list[api.Condition] | None = None


class PodDisruptionBudget(api.Object):
    """policy/v1 PodDisruptionBudget."""

    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _Spec | None = None
    status: _Status | None = None


class Budget(NamedTuple):
    """The record that Plimsoll keeps of a PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector
    """Its selector, restricted to its namespace."""
    blocks_from: int
    """When it starts to block scale-down, in Unix seconds. NEVER while it allows a disruption."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_budget(source: PodDisruptionBudget) -> Budget:
    namespace, status = source.metadata.namespace or "default", source.status or _Status()
    selector = (Match(NAMESPACE, frozenset([namespace])), *read_selector((source.spec or _Spec()).selector))
    changes = (
        condition.last_transition_time
        for condition in status.conditions or ()
        if condition.type == "DisruptionAllowed"
    )
    exhausted_at = next(changes, None)
    if status.disruptions_allowed > 0:
        blocks_from = NEVER
    elif exhausted_at and status.desired_healthy < status.expected_pods:
        blocks_from = int(exhausted_at.timestamp()) + _LASTING_SECONDS
    else:
        blocks_from = 0
    return Budget(namespace, source.metadata.name, selector, blocks_from)
