"""The nodes and pools of which too little was measured to call them cool, spare, or room for others."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Ints
from extender.simulation.backtest.past import Past

# Nodes miss a sample now and then, and in a large pool some node always does. These shares may pass.
_OF_THE_TIME, _OF_THE_NODES = 0.01, 0.05


@dataclass(frozen=True)
class MetricGaps:
    """These have an entry for each of today's nodes."""

    is_unmeasured: Flags
    """It was not measured for most of the time that others were, so no pod is moved to it or from it."""
    is_in_doubt: Flags
    """It is neither spare nor room for the pods of one that is."""
    is_pool_in_doubt: Flags

    @classmethod
    def of_past(cls, past: Past, todays: int) -> "MetricGaps":
        return cls._of(past.pool, past.existed, past.is_unknown, past.steps_with_samples(), todays)

    @classmethod
    def of_one_moment(cls, pool: Ints, is_sampled: Flags, homes: Ints, is_pod_sampled: Flags) -> "MetricGaps":
        """A node is measured if it or most of its pods have a sample. With none at all, requests serve."""
        sampled_pods, pods = (np.bincount(homes, each, len(pool)) for each in (is_pod_sampled, None))
        is_unknown = (~is_sampled & (2 * sampled_pods < pods) & (is_sampled.any() or sampled_pods.any()))[
            :, None
        ]
        return cls._of(pool, np.ones_like(is_unknown), is_unknown, np.ones(1, bool), len(pool))

    @classmethod
    def _of(cls, pool: Ints, existed: Flags, is_unknown: Flags, has_data: Flags, todays: int) -> "MetricGaps":
        is_blind = np.zeros(len(pool), bool)
        for number in np.unique(pool).tolist():
            members = pool == number
            steps = is_unknown[members].sum(axis=0) > _OF_THE_NODES * existed[members].sum(axis=0)
            is_blind[members] = steps.mean() > _OF_THE_TIME
        is_unmeasured = 2 * is_unknown[:, has_data].sum(axis=1) > existed[:, has_data].sum(axis=1)
        is_unmeasured |= is_unknown.all(axis=1)
        is_in_doubt = is_blind | is_unmeasured | (is_unknown.mean(axis=1) > _OF_THE_TIME)
        return cls(is_unmeasured[:todays], is_in_doubt[:todays], is_blind[:todays])
