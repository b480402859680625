"""What the nodes have held beyond today's pods: more replicas, and workloads that have no pod today."""

from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.simulation.backtest.replay import Churn, UsageReplay, nodes_of_pods
from extender.simulation.simulation import Simulation

# Measured use may exceed the replay by this share before it counts as extra use.
_NOISE = 0.05


class PeakDemand(NamedTuple):
    """What a group of peer pools had to hold at its busiest, in millicores and bytes."""

    requests: Floats
    """The most that was requested of each resource, today included."""
    use: Floats
    """The most that was used of each resource, or 0 if no more was ever requested than today."""
    extra_use: Floats
    """The use beyond that of today's pods. Shape (resources, judged steps)."""


def peak_demands(
    simulation: Simulation,
    replay: UsageReplay,
    history: MeasuredHistory | None,
    requests: Floats,
    counted: Flags,
    replayed: Floats,
) -> dict[int, PeakDemand]:
    """The peak demand of the `counted` pods, by group of peer pools. Empty without a history.

    `replayed` is the nodes' use in the simulation, with shape (resources, nodes, judged steps).
    """
    if not replay.churn or replay.times is None:
        return {}
    peaks, groups, node_of_pod = {}, simulation.pools.groups, nodes_of_pods(simulation)
    for group in np.unique(groups).tolist():
        nodes, pods = groups == group, counted & (groups[node_of_pod] == group)
        peak = _peak_in_replay(replay, replay.churn, requests, pods, nodes)
        if history and history.is_autoscaled(history.with_deleted(nodes)):
            # Its autoscaler brings nodes for the busier hours, so none need be kept for them.
            peak = PeakDemand(requests @ pods, np.zeros_like(peak.use), np.zeros_like(peak.extra_use))
        elif history:
            measured = history.use[:, history.with_deleted(nodes)].sum(axis=1)
            at_the_same_steps = measured[:, history.times.searchsorted(replay.times[replay.judged])]
            peak = _add_unexplained_use(peak, replayed[:, nodes].sum(axis=1), at_the_same_steps, measured)
        peaks[group] = peak
    return peaks


def _add_unexplained_use(
    peak: PeakDemand, replayed: Floats, measured_when_judged: Floats, measured: Floats
) -> PeakDemand:
    """Add the use that the nodes' samples show and their pods' do not, as when cAdvisor was not scraped."""
    explained, most = replayed + peak.extra_use, measured.max(axis=1)
    unexplained = np.where(
        measured_when_judged > (1 + _NOISE) * explained, measured_when_judged - explained, 0
    )
    use = np.maximum(peak.use, np.where(most > (1 + _NOISE) * explained.max(axis=1), most, 0))
    return PeakDemand(peak.requests, use, peak.extra_use + unexplained)


def _peak_in_replay(
    replay: UsageReplay, churn: Churn, requests: Floats, pods: Flags, nodes: Flags
) -> PeakDemand:
    """`pods` are those that run on `nodes` today, and `requests` are every pod's."""
    rows, row_of_pod = np.unique(replay.rows[pods], return_inverse=True)
    series, scale, ran = replay.series[:, rows], churn.scale[rows], churn.ran[rows]
    requested, factors = (
        sum_by(row_of_pod, amounts[:, pods], len(rows)) for amounts in (requests, replay.factors)
    )
    requested_today = requested.sum(axis=1)
    unmatched_use, unmatched_pods = (
        churn.unmatched[:, nodes].sum(axis=1),
        churn.unmatched_pods[nodes].sum(axis=0),
    )

    def used(scale: Floats) -> Floats:
        use: Floats = np.einsum("kr,krt,rt->kt", factors, series, scale)
        return use

    used_by_todays_pods = used(np.ones_like(scale))

    # The requests of workloads that have no pod today are unknown. Take the largest of three estimates: their
    # use, their use at today's ratio of requests to use (up to today's largest pod), and today's average pod.
    request_per_use = requested_today / np.maximum(used_by_todays_pods.mean(axis=1), 1)
    largest, average = requests[:, pods].max(axis=1, initial=0), requested_today / max(pods.sum(), 1)
    by_use = np.minimum(request_per_use[:, None] * unmatched_use, np.outer(largest, unmatched_pods))
    unmatched_requests = np.maximum.reduce([unmatched_use, by_use, np.outer(average, unmatched_pods)])
    # A newer workload may have taken the place of one that has gone, so the two are not counted together.
    actual_scale = scale * ran
    most = np.maximum(requested @ scale, requested @ actual_scale + unmatched_requests).max(axis=1)
    use = np.maximum(used(scale), used(actual_scale) + unmatched_use)
    extra_use = np.maximum(use - used_by_todays_pods, 0)[:, replay.judged]
    # The use of today's pods is judged node by node, which tells more than a sum does.
    has_grown = (most > requested_today * 1.001).any()
    return PeakDemand(np.maximum(most, requested_today), use.max(axis=1) * has_grown, extra_use)
