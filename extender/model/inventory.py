"""A cluster at one moment. It never changes, and any number of ledgers can be built from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.samples import Readings, Samples


@dataclass(frozen=True)
class Inventory:
    nodes: Sequence[Node]
    pods: Sequence[Pod]
    at: float
    samples: Samples = field(default_factory=Samples)
    history: tuple[Readings, Readings] | None = None
