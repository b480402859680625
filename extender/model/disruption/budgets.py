"""PodDisruptionBudgets, as far as they keep an autoscaler from removing a node."""

from typing import NamedTuple

import msgspec

from extender.model import api
from extender.model.constraints.selectors import Match, Selector, read_selector
from extender.model.disruption.autoscalers import NEVER
from extender.model.pod_labels import NAMESPACE

# Every rollout and eviction spends a budget for a moment, and that keeps no node for long.
_LASTING_SECONDS = 600


class _Spec(api.Object):
    selector: api.LabelSelector | None = None


class _Status(api.Object):
    disruptions_allowed: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: list[api.Condition] | None = None


class PodDisruptionBudget(api.Object):
    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _Spec | None = None
    status: _Status | None = None


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    blocks_from: int

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_budget(source: PodDisruptionBudget) -> Budget:
    namespace, status = source.metadata.namespace or "default", source.status or _Status()
    selector = (Match(NAMESPACE, frozenset([namespace])), *read_selector((source.spec or _Spec()).selector))
    changes = (
        each.last_transition_time for each in status.conditions or () if each.type == "DisruptionAllowed"
    )
    spent_at = next(changes, None)
    if status.disruptions_allowed > 0:
        blocks_from = NEVER
    elif spent_at and status.desired_healthy < status.expected_pods:
        blocks_from = int(spent_at.timestamp()) + _LASTING_SECONDS
    else:
        blocks_from = 0
    return Budget(namespace, source.metadata.name, selector, blocks_from)
