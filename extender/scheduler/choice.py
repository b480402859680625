"""Ranking the nodes for one pod. Live decisions and simulations both use `rank_nodes`."""

import numpy as np

from extender.arrays import Flags
from extender.model.constraints.preferences import Preferences
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.scoring.policy import Policy, own_strategy
from extender.scheduler.scoring.ranking import Ranking, rank
from extender.scheduler.strategy import Strategy


def pool_independent_strategy(
    cache: ClusterCache, policy: Policy, preferences: Preferences
) -> Strategy | None:
    """The pod's strategy, or None if it depends on the pool that the pod goes to."""
    if strategy := own_strategy(preferences):
        return strategy
    return None if cache.has_pool_strategies() else policy.strategy


def rank_nodes(
    cache: ClusterCache, policy: Policy, pod: Pod, preferences: Preferences, feasible: FeasibleNodes
) -> tuple[Strategy, Ranking]:
    """The strategy that applies to the pod, and the ranking of the feasible nodes under it.

    If the pools' strategies differ and the best node's pool packs, the ranking has only that pool's nodes.
    """

    def rank_with(strategy: Strategy, nodes: FeasibleNodes, shrinks: Flags | None = None) -> Ranking:
        """Rank `nodes`. `shrinks` flags those whose pool is meant to shrink; None means all of them."""
        levelled = policy.levelled_resources(strategy, pod.requests)
        candidates = cache.candidates(pod, preferences, nodes, levelled, policy)
        is_spare = cache.marked_nodes(nodes)
        if strategy is Strategy.SHRINK:
            candidates.shrinks = np.ones(len(nodes), bool) if shrinks is None else shrinks
            is_spare |= candidates.shrinks & cache.spare_nodes(policy).flags[nodes.columns]
        if np.count_nonzero(is_spare):
            candidates.is_spare = is_spare
        if strategy is Strategy.PACK or candidates.is_spare is not None:
            candidates.packing = cache.packing(pod, candidates)
        return rank(candidates, policy.orders[strategy])

    if strategy := pool_independent_strategy(cache, policy, preferences):
        return strategy, rank_with(strategy, feasible)
    pools = cache.pools(policy)
    strategy, *other_strategies = pools.strategies_among(feasible.columns)
    if not other_strategies:
        return strategy, rank_with(strategy, feasible)

    # The pools' strategies differ. Rank all nodes as `shrink` does, with spare nodes last, and then use the
    # strategy of the winner's pool.
    pool_by_node = pools.pool_by_column[feasible.columns]
    ranking = rank_with(Strategy.SHRINK, feasible, shrinks=pools.frees_nodes[pool_by_node])
    winning_pool = pool_by_node[ranking.winner]
    strategy = pools.strategies[winning_pool]
    if strategy is Strategy.PACK:
        return strategy, rank_with(strategy, feasible.where(pool_by_node == winning_pool))
    return strategy, ranking
