"""The operator's settings for choosing a node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from extender.model.constraints.preferences import Preferences
from extender.model.disruption.autoscalers import AutoscalerFlags
from extender.model.pinned_cores import PIN_CPU
from extender.scheduler.scoring import gates, score
from extender.scheduler.scoring.ranking import Order
from extender.scheduler.usage.resources import MEASURED


class Strategy(StrEnum):
    LEVEL = "level"
    SHRINK = "shrink"
    PACK = "pack"
    NONE = "none"

    @property
    def frees_nodes(self) -> bool:
        return self in (Strategy.SHRINK, Strategy.PACK)


_BY_NAME: Mapping[str | None, Strategy] = {strategy.value: strategy for strategy in Strategy}


def strategy_named(name: str | None) -> Strategy | None:
    """A label or annotation that names no strategy is ignored, since it must not keep a pod from running."""
    return _BY_NAME.get(name)


def own_strategy(preferences: Preferences) -> Strategy | None:
    """Give the strategy that the pod has on any node. Without one, its node's pool decides."""
    return Strategy.NONE if preferences.limit_passed else strategy_named(preferences.strategy)


# A pod whose strategy is none is left to kube-scheduler. Only a plan has to guess, and it guesses `level`.
ORDERS: Mapping[Strategy, Order] = {
    **dict.fromkeys(Strategy, Order(gates.OF_LEVELLING, score.TERMS)),
    Strategy.PACK: Order(gates.OF_PACKING),
}


@dataclass(frozen=True)
class Policy:
    strategy: Strategy = Strategy.LEVEL
    resources: tuple[str, ...] = MEASURED
    ceiling: float = 0.85
    max_shared_cores: int | None = None
    pool_label: str | None = None
    orders: Mapping[Strategy, Order] = field(default_factory=lambda: ORDERS)
    autoscaler_flags: AutoscalerFlags = field(default_factory=AutoscalerFlags)

    def levelled_resources(self, strategy: Strategy, requested: Iterable[str]) -> tuple[str, ...]:
        """Packing is there to keep whole nodes of devices free, so it also counts those the pod asks for."""
        if strategy is not Strategy.PACK:
            return self.resources
        return tuple(dict.fromkeys([*self.resources, *(r for r in requested if "/" in r and r != PIN_CPU)]))
