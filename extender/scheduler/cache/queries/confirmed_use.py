"""The use that both a node's own sample and its pods' samples show. Evictions are based on it."""

import numpy as np

from extender.arrays import Floats, sum_by
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.settings import is_fresh


def confirmed_use(state: ClusterState, now: float) -> Floats:
    """Shape (measured resources, nodes in order of name). Terminating pods count as gone already.

    Either source alone can mislead: a node's sample still shows a pod that has just left, and one pod's
    sample can be wrong.
    """
    usage = state.usage
    columns = state.nodes.known_columns(sorted(state.nodes.names()))
    usage.bring_up_to_date(now)
    by_pods = usage.use_of_running_pods(now) + usage.nodes.counted_outside_pods[TYPICAL_USE]
    by_node = np.where(is_fresh(usage.nodes.sampled_at, now), usage.nodes.latest_use, np.inf)
    (terminating,) = state.pods.is_terminating.nonzero()
    terminating_use = sum_by(
        state.pods.node[terminating], usage.current_use_of(terminating, now), state.nodes.capacity
    )
    return np.asarray((np.minimum(by_node, by_pods) - terminating_use)[:, columns].clip(0))
