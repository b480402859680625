"""Samples reduced to a few percentiles, from which a percentile over several periods is estimated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Floats

CPU_PERCENTILES = np.array([10, 20, 30, 40, 50, 60, 70, 75, 80, 85, 88, 90, 92, 94, 95, 96, 98, 99, 100])
# These are close together at the top, or else one spike in each period would count as 1% of the time.
MEMORY_PERCENTILES = np.array([25, 50, 75, 85, 90, 93, 95, 96, 97, 98, 98.5, 99, 99.3, 99.5, 99.7, 99.9, 100])


class Distribution(NamedTuple):
    """The samples of some periods. There is at least one sample."""

    counts: NDArray[np.floating]
    """The number of samples in each period."""
    values: NDArray[np.floating]
    """Shape (periods, percentiles)."""
    percentiles: NDArray[np.number]

    @classmethod
    def constant(cls, value: float) -> "Distribution":
        return cls(np.ones(1), np.array([[value]], float), np.array([100]))

    def percentile(self, percent: float) -> float:
        """Each value stands for all samples between it and the one before, so the result errs upwards."""
        values = self.values.ravel()
        weights = np.outer(self.counts.astype(float), np.diff(self.percentiles, prepend=0)).ravel()
        order = values.argsort(kind="stable")
        position = weights[order].cumsum().searchsorted(max(weights.sum() * percent / 100 - 1e-3, 1e-3))
        return float(values[order][position])


def percentiles_of(samples: NDArray[np.floating], percentiles: NDArray[np.number]) -> Floats:
    """The samples' value at each of the percentiles, by nearest rank."""
    ranks = np.ceil(len(samples) * percentiles.astype(float) / 100 - 1e-6).astype(int)
    return np.asarray(np.sort(samples)[ranks - 1])
