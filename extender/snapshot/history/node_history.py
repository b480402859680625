"""What each node really used over days, on the nodes that have gone too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extender.arrays import Flags
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED

UNITS = np.array([{CPU: 1000.0, MEMORY: 2.0**30}[resource] for resource in MEASURED])
"""Series are in cores and GiB, which three digits hold well enough, and which do not overflow them."""
Series = NDArray[np.float16]


class FormerNode(NamedTuple):
    allocatable: Sequence[float]
    """This is in millicores and bytes, and 0 where no series told of it."""
    labels: Mapping[str, str]


@dataclass(frozen=True)
class NodeHistory:
    names: Sequence[str]
    use: Series
    """This is by resource, node and step, less the node's reservation. It is 0 where it is not known."""
    existed: Flags
    is_known: Flags
    """These two are by node and step."""
    former: Mapping[str, FormerNode]

    def over(self, steps: slice) -> "NodeHistory":
        return replace(
            self, use=self.use[..., steps], existed=self.existed[:, steps], is_known=self.is_known[:, steps]
        )


def as_series(amounts: ArrayLike) -> Series:
    series: Series = np.minimum(amounts, np.finfo(np.float16).max).astype(np.float16)
    return series
