"""What nodes have held beyond today's pods: more replicas, and workloads that have no pod today."""

from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.simulation.backtest.past import Past
from extender.simulation.backtest.replay import Churn, Replay, homes_of
from extender.simulation.simulation import Simulation

# A replay is never quite what was measured, and up to this much more is put down to that.
_NOISE = 0.05


class PeakDemand(NamedTuple):
    requests: Floats
    """This is the most that was requested of each resource, today included."""
    use: Floats
    """This is the most that was used of each, or 0 if no more was ever requested than today."""
    more_use: Floats
    """This was used beyond today's pods, by resource and judged step."""


def peak_demands(
    simulation: Simulation, replay: Replay, past: Past | None, requests: Floats, counted: Flags
) -> dict[int, PeakDemand]:
    """Give that of each group of peers, for these of the pods. One moment has none."""
    if not replay.churn or replay.times is None:
        return {}
    peaks, groups, homes = {}, simulation.pools.groups, homes_of(simulation)
    replayed = replay.of_nodes(homes)
    for group in np.unique(groups).tolist():
        nodes, pods = groups == group, counted & (groups[homes] == group)
        peak = _of_replay(replay, replay.churn, requests, pods, nodes)
        if past and past.is_autoscaled(past.with_former(nodes)):
            # Its autoscaler brings nodes for the busier hours, so none need be kept for them.
            peak = PeakDemand(requests @ pods, 0 * peak.use, 0 * peak.more_use)
        elif past:
            measured = past.use[:, past.with_former(nodes)].sum(axis=1)
            at_the_same_steps = measured[:, past.times.searchsorted(replay.times[replay.judged])]
            peak = _with_the_unexplained(peak, replayed[:, nodes].sum(axis=1), at_the_same_steps, measured)
        peaks[group] = peak
    return peaks


def _with_the_unexplained(peak: PeakDemand, replayed: Floats, judged: Floats, ever: Floats) -> PeakDemand:
    """Nodes' own samples show what their pods' lack, as when cAdvisor was not scraped."""
    explained, most = replayed + peak.more_use, ever.max(axis=1)
    unexplained = np.where(judged > (1 + _NOISE) * explained, judged - explained, 0)
    use = np.maximum(peak.use, np.where(most > (1 + _NOISE) * explained.max(axis=1), most, 0))
    return PeakDemand(peak.requests, use, peak.more_use + unexplained)


def _of_replay(replay: Replay, churn: Churn, requests: Floats, pods: Flags, nodes: Flags) -> PeakDemand:
    """`pods` are those that run on `nodes` today, and `requests` are every pod's."""
    requested, factors = (
        sum_by(replay.rows[pods], each[:, pods], len(churn.scale)) for each in (requests, replay.factors)
    )
    today = requested.sum(axis=1)
    their_use, their_count = churn.unmatched[:, nodes].sum(axis=1), churn.unmatched_pods[nodes].sum(axis=0)

    def used(scale: Floats) -> Floats:
        use: Floats = np.einsum("kr,krt,rt->kt", factors, replay.series, scale)
        return use

    # No record is left of their requests. Each counts as an average pod, or as one that requests as much
    # for its use as today's do, up to today's largest. None counts for less than it used.
    for_its_use = today / np.maximum(used(np.ones_like(churn.scale)).mean(axis=1), 1)
    largest, average = requests[:, pods].max(axis=1, initial=0), today / max(pods.sum(), 1)
    by_use = np.minimum(for_its_use[:, None] * their_use, np.outer(largest, their_count))
    their_requests = np.maximum.reduce([their_use, by_use, np.outer(average, their_count)])
    # A newer workload may have taken the place of one that has gone, so the two are not counted together.
    as_they_ran = churn.scale * churn.ran
    most = np.maximum(requested @ churn.scale, requested @ as_they_ran + their_requests).max(axis=1)
    use = np.maximum(used(churn.scale), used(as_they_ran) + their_use)
    more_use = np.maximum(use - used(np.ones_like(churn.scale)), 0)[:, replay.judged]
    # The use of today's pods is judged node by node, which tells more than a sum does.
    has_grown = (most > today * 1.001).any()
    return PeakDemand(np.maximum(most, today), use.max(axis=1) * has_grown, more_use)
