"""What each workload's containers used, summed up for a few parts of the history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Flags, Floats

PERCENTILES = np.array([10, 20, 30, 40, 50, 60, 70, 75, 80, 85, 88, 90, 92, 94, 95, 96, 98, 99, 100])
"""Each part keeps these of its CPU, from which a percentile of several parts can be told."""
SAMPLES, MOST_MEMORY, START_UP_CPU, OOM_KILLS, FIRST_PERCENTILE = range(5)
FIGURES = FIRST_PERCENTILE + len(PERCENTILES)
_BUSY = 95

ContainerKey = tuple[str, str]
"""This has a workload and a container's name."""


class ContainerUse(NamedTuple):
    """These are over all of a workload's pods, in millicores and bytes."""

    busy_cpu: float
    """This is the 95th percentile of their use over 5 minutes."""
    most_memory: float
    start_up_cpu: float = 0
    was_oom_killed: bool = False


@dataclass(frozen=True)
class ContainerHistory:
    keys: Sequence[ContainerKey]
    ends: Floats
    """Each part ends at this time."""
    figures: NDArray[np.float32]
    """These are by container, part and figure."""

    def of_parts(self, parts: Flags) -> "ContainerHistory":
        return replace(self, ends=self.ends[parts], figures=self.figures[:, parts])

    def summed_up(self) -> dict[ContainerKey, ContainerUse]:
        """A container needs samples of both resources."""
        most = self.figures.max(axis=1, initial=0).tolist()
        return {
            key: ContainerUse(_busy(parts), its[MOST_MEMORY], its[START_UP_CPU], its[OOM_KILLS] > 0)
            for key, parts, its in zip(self.keys, self.figures, most, strict=True)
            if its[SAMPLES] and its[MOST_MEMORY]
        }


def percentiles_of(samples: Floats) -> Floats:
    return np.asarray(np.sort(samples)[-(-len(samples) * PERCENTILES // 100) - 1])


def _busy(parts: NDArray[np.float32]) -> float:
    """Each percentile stands for the samples between it and the one before, so this errs upwards."""
    values = parts[:, FIRST_PERCENTILE:].ravel()
    weights = np.outer(parts[:, SAMPLES].astype(float), np.diff(PERCENTILES, prepend=0)).ravel()
    order = values.argsort(kind="stable")
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() * _BUSY / 100 - 1e-3)])
