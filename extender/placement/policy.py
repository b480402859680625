"""The operator's settings for choosing a node."""

from dataclasses import dataclass
from enum import StrEnum

from extender.model.quantity import CPU, MEMORY


class Strategy(StrEnum):
    LEVEL = "level"
    PACK = "pack"
    NONE = "none"


@dataclass(frozen=True)
class Policy:
    strategy: Strategy = Strategy.LEVEL
    resources: tuple[str, ...] = (CPU, MEMORY)
    ceiling: float = 0.85

    def weighed_resources(self, strategy: Strategy, requested: list[str]) -> tuple[str, ...]:
        """Packing is there to keep whole nodes of devices free, so it also weighs those the pod asks for."""
        devices = [name for name in requested if "/" in name] if strategy is Strategy.PACK else []
        return tuple(dict.fromkeys([*self.resources, *devices]))
