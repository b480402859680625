"""The nodes and pools that have too few samples to be called cool or spare, or to be given more pods."""

from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Ints
from extender.simulation.backtest.measured_history import MeasuredHistory

# Nodes miss a sample now and then, and in a large pool some node always does.
_TOLERATED_SHARE_OF_TIME = 0.01
_TOLERATED_SHARE_OF_NODES = 0.05


@dataclass(frozen=True)
class MetricGaps:
    """Where samples are missing. Each field has an entry for each of today's nodes."""

    is_unmeasured: Flags
    """The node lacks samples for most of the time. No pod is moved to it or from it."""
    has_gaps: Flags
    """The node or its pool lacks too many samples. It is not removed, and takes no removed node's pods."""
    pool_has_gaps: Flags
    """Too many nodes of the node's pool lack samples, too often."""

    @classmethod
    def of_history(cls, history: MeasuredHistory, node_count: int) -> "MetricGaps":
        return cls._of(
            history.pool, history.existed, history.is_unknown, history.steps_with_samples(), node_count
        )

    @classmethod
    def of_one_moment(
        cls, pool: Ints, is_sampled: Flags, node_of_pod: Ints, is_pod_sampled: Flags
    ) -> "MetricGaps":
        """A node is measured if it or most of its pods have a sample.

        A cluster with no samples at all has no gaps, because requests then stand for use.
        """
        sampled_pods = np.bincount(node_of_pod, is_pod_sampled, minlength=len(pool))
        pods = np.bincount(node_of_pod, minlength=len(pool))
        has_metrics = is_sampled.any() or sampled_pods.any()
        lacks_samples = ~is_sampled & (2 * sampled_pods < pods) & has_metrics
        is_unknown = lacks_samples[:, None]
        return cls._of(pool, np.ones_like(is_unknown), is_unknown, np.ones(1, bool), len(pool))

    @classmethod
    def _of(
        cls, pool: Ints, existed: Flags, is_unknown: Flags, has_data: Flags, node_count: int
    ) -> "MetricGaps":
        pool_has_gaps = np.zeros(len(pool), bool)
        for number in np.unique(pool).tolist():
            members = pool == number
            steps = is_unknown[members].sum(axis=0) > _TOLERATED_SHARE_OF_NODES * existed[members].sum(axis=0)
            pool_has_gaps[members] = steps.mean() > _TOLERATED_SHARE_OF_TIME
        is_unmeasured = 2 * is_unknown[:, has_data].sum(axis=1) > existed[:, has_data].sum(axis=1)
        is_unmeasured |= is_unknown.all(axis=1)
        has_gaps = pool_has_gaps | is_unmeasured | (is_unknown.mean(axis=1) > _TOLERATED_SHARE_OF_TIME)
        return cls(is_unmeasured[:node_count], has_gaps[:node_count], pool_has_gaps[:node_count])
