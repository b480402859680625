"""What each node used over days, including nodes that no longer exist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extender.arrays import Flags
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED

UNITS = np.array([{CPU: 1000.0, MEMORY: 2.0**30}[resource] for resource in MEASURED])
"""Millicores per core and bytes per GiB, indexed by resource. Cores and GiB fit in a float16."""
Series = NDArray[np.float16]
"""Values over time, with steps on the last axis. Usage is in cores and GiB."""


class FormerNode(NamedTuple):
    """A node that existed during the history, and no longer does."""

    allocatable: Sequence[float]
    """Indexed by resource, in millicores and bytes. 0 if no metric gave it."""
    labels: Mapping[str, str]


@dataclass(frozen=True)
class NodeHistory:
    """Each node's measured usage, and when it existed."""

    names: Sequence[str]
    use: Series
    """Shape (resources, nodes, steps), in cores and GiB, less the node's reservation. 0 if unknown."""
    existed: Flags
    """Shape (nodes, steps): whether the node existed."""
    is_known: Flags
    """Shape (nodes, steps): whether `use` was measured."""
    former: Mapping[str, FormerNode]

    def over(self, steps: slice) -> "NodeHistory":
        return replace(
            self, use=self.use[..., steps], existed=self.existed[:, steps], is_known=self.is_known[:, steps]
        )


def as_series(amounts: ArrayLike) -> Series:
    """Convert to float16, clipping what would overflow."""
    series: Series = np.minimum(amounts, np.finfo(np.float16).max).astype(np.float16)
    return series
