"""What the nodes have held beyond today's pods: more replicas, and workloads that have no pod today."""

from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.simulation.backtest.measured_history import MeasuredHistory
from extender.simulation.backtest.replay import UsageReplay, nodes_of_pods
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
        peak = _peak_in_replay(replay, requests, np.flatnonzero(pods), nodes)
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


def _peak_in_replay(replay: UsageReplay, requests: Floats, pods: Ints, nodes: Flags) -> PeakDemand:
    requested_today, use = requests[:, pods].sum(axis=1), use_over_time(replay, pods, nodes)
    unmatched = unmatched_requests(replay, requests[:, pods], pods, nodes)
    most = requests_over_time(replay, requests[:, pods], pods, unmatched).max(axis=1)
    extra_use = np.maximum(use - replay.total(pods), 0)[:, replay.judged]
    # The use of today's pods is judged node by node, which tells more than a sum does.
    has_grown = (most > requested_today * 1.001).any()
    return PeakDemand(np.maximum(most, requested_today), use.max(axis=1) * has_grown, extra_use)


def use_over_time(replay: UsageReplay, pods: Ints, nodes: Flags) -> Floats:
    """The use on `nodes`, where `pods` run today, with each step's own pods. Shape (resources, steps)."""
    if not (churn := replay.churn):
        return replay.total(pods)
    # A newer workload may have taken the place of one that has gone, so the two are not counted together.
    actual = replay.total(pods, churn.scale * churn.ran) + churn.unmatched[:, nodes].sum(axis=1)
    use: Floats = np.maximum(replay.total(pods, churn.scale), actual)
    return use


def requests_over_time(
    replay: UsageReplay, requests: Floats, pods: Ints, unmatched: Floats | float = 0
) -> Floats:
    """Like `use_over_time`, for `requests` of shape (rows, `pods`). See `unmatched_requests`."""
    if not (churn := replay.churn):
        return np.asarray(requests.sum(axis=1, keepdims=True))
    rows, row_of_pod = np.unique(replay.rows[pods], return_inverse=True)
    requested = sum_by(row_of_pod, requests, len(rows)).reshape(len(requests), len(rows))
    scale = churn.scale[rows]
    total: Floats = np.maximum(requested @ scale, requested @ (scale * churn.ran[rows]) + unmatched)
    return total


def unmatched_requests(replay: UsageReplay, requests: Floats, pods: Ints, nodes: Flags) -> Floats | float:
    """An estimate for the workloads that have no pod today, at each step, from the `requests` of `pods`."""
    if not (churn := replay.churn):
        return 0
    use, count = churn.unmatched[:, nodes].sum(axis=1), churn.unmatched_pods[nodes].sum(axis=0)
    # Take the largest of three estimates: their use, their use at today's ratio of requests to use (up to
    # today's largest pod), and today's average pod.
    request_per_use = requests.sum(axis=1) / np.maximum(replay.total(pods).mean(axis=1), 1)
    largest, average = requests.max(axis=1, initial=0), requests.sum(axis=1) / max(len(pods), 1)
    by_use = np.minimum(request_per_use[:, None] * use, np.outer(largest, count))
    estimate: Floats = np.maximum.reduce([use, by_use, np.outer(average, count)])
    return estimate
