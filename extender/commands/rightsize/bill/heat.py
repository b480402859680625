"""How hot a pool would run at its new size, over the steps that the backtest judges."""

from collections.abc import Sequence

import numpy as np

from extender.commands.rightsize.bill.pool_bill import PoolEstimate
from extender.commands.rightsize.bill.totals import PoolTotals
from extender.results import Range
from extender.simulation.backtest.remaining_nodes import peak_range, with_margin
from extender.simulation.backtest.replay import utilization_percent
from extender.simulation.backtest.utilization import RemainingUtilization, summarize


def heat_of(totals: PoolTotals, estimate: PoolEstimate) -> RemainingUtilization:
    """Where the changes free no node, this is the backtest's own rollout, and so agrees with `report`."""
    backtest, policy = totals.backtest, totals.backtest.today.policy
    replay, confirmation = backtest.replay, estimate.confirmation
    if round(estimate.nodes_saved) > 0:
        of_pods = [
            replay.total(np.array(pods, np.intp))[:, replay.judged] for pods in confirmation.pods_by_node
        ]
        use = np.stack(of_pods, axis=1) + totals.use_per_node[:, None, None]
        usable, scale = np.repeat(totals.size.usable[:, None], len(of_pods), axis=1), confirmation.scale
    else:
        use, usable = backtest.after.use[:, totals.members], backtest.today.start.usable[:, totals.members]
        scale = 1
    likely = summarize(backtest, utilization_percent(policy, usable, use))
    highest = float(utilization_percent(policy, usable, with_margin(use)).max(initial=0))
    return RemainingUtilization(
        likely.peak,
        round(likely.hot_nodes * scale, 2),
        likely.hot_node_hours and round(likely.hot_node_hours * scale, 2),
        peak_range(replay, policy.ceiling, likely.peak, highest),
    )


def heat_of_all(pools: Sequence[RemainingUtilization]) -> RemainingUtilization:
    hours = [pool.hot_node_hours for pool in pools if pool.hot_node_hours is not None]
    return RemainingUtilization(
        max(pool.peak for pool in pools),
        round(sum(pool.hot_nodes for pool in pools), 2),
        round(sum(hours), 2) if hours else None,
        Range(max(pool.peak_range.low for pool in pools), max(pool.peak_range.high for pool in pools)),
    )
