"""The operator's settings for choosing a node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from extender.model.constraints.preferences import Preferences
from extender.model.disruption.autoscalers import AutoscalerFlags
from extender.model.pinned_cores import PIN_CPU
from extender.scheduler.scoring import gates, score
from extender.scheduler.scoring.ranking import Order
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.resources import MEASURED

_BY_NAME: Mapping[str | None, Strategy] = {strategy.value: strategy for strategy in Strategy}


def strategy_named(name: str | None) -> Strategy | None:
    """A label or annotation that names no strategy is ignored, since it must not keep a pod from running."""
    return _BY_NAME.get(name)


def own_strategy(preferences: Preferences) -> Strategy | None:
    """Return the strategy that the pod has on any node. If it has none, its node's pool decides."""
    return Strategy.NONE if preferences.exceeded_limit else strategy_named(preferences.strategy)


_LEVELLING = Order(gates.LEVELLING_GATES, score.TERMS)
# A pod whose strategy is `none` is left to the default scheduler. A simulation must still put it somewhere,
# and ranks its nodes as `level` does.
ORDERS: Mapping[Strategy, Order] = {
    Strategy.LEVEL: _LEVELLING,
    Strategy.SHRINK: _LEVELLING,
    Strategy.NONE: _LEVELLING,
    Strategy.PACK: Order(gates.PACKING_GATES),
}


@dataclass(frozen=True)
class Policy:
    """The settings that apply to every decision."""

    strategy: Strategy = Strategy.LEVEL
    resources: tuple[str, ...] = MEASURED
    """The resources to level."""
    ceiling: float = 0.85
    """The share of a node, from 0 to 1, that its use should stay under."""
    max_shared_cores: int | None = None
    """The most cores of a node that pinned pods may share. None is no limit."""
    pool_label: str | None = None
    """The node label that names a pool. With None, the well-known labels are tried."""
    orders: Mapping[Strategy, Order] = field(default_factory=lambda: ORDERS)
    """Each strategy's gates and score terms. A benchmark replaces them to measure what a rule is worth."""
    autoscaler_flags: AutoscalerFlags = field(default_factory=AutoscalerFlags)

    def levelled_resources(self, strategy: Strategy, requested: Iterable[str]) -> tuple[str, ...]:
        """Return the resources that count for a pod. `requested` names those that it requests.

        `pack` is meant to keep whole nodes of devices free, so it also counts the pod's devices.
        """
        if strategy is not Strategy.PACK:
            return self.resources
        devices = [resource for resource in requested if "/" in resource and resource != PIN_CPU]
        return tuple(dict.fromkeys([*self.resources, *devices]))
