"""Ranking the nodes for one pod. A live decision and every what-if come through here."""

import numpy as np

from extender.arrays import Flags
from extender.model.constraints.preferences import Preferences
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.scoring.policy import Policy, Strategy, own_strategy
from extender.scheduler.scoring.ranking import Ranking, rank


def strategy_everywhere(cache: ClusterCache, policy: Policy, preferences: Preferences) -> Strategy | None:
    """Give the pod's strategy, unless that depends on the pool that it goes to."""
    return own_strategy(preferences) or (None if cache.has_pool_strategies() else policy.strategy)


def rank_nodes(
    cache: ClusterCache, policy: Policy, pod: Pod, preferences: Preferences, offer: FeasibleNodes
) -> tuple[Strategy, Ranking]:
    """Give the strategy that applies, and the ranking. If a pool packs, only its nodes may be in that."""

    def ranked(strategy: Strategy, among: FeasibleNodes, shrinks: Flags | None = None) -> Ranking:
        levelled = policy.levelled_resources(strategy, pod.requests)
        candidates = cache.candidates(pod, preferences, among, levelled, policy)
        is_spare = cache.marked_nodes(among)
        if strategy is Strategy.SHRINK:
            candidates.shrinks = np.ones(len(among), bool) if shrinks is None else shrinks
            is_spare |= candidates.shrinks & cache.spare_nodes(policy).flags[among.columns]
        if np.count_nonzero(is_spare):
            candidates.is_spare = is_spare
        if strategy is Strategy.PACK or candidates.is_spare is not None:
            candidates.packing = cache.packing(pod, candidates)
        return rank(candidates, policy.orders[strategy])

    if strategy := strategy_everywhere(cache, policy, preferences):
        return strategy, ranked(strategy, offer)
    pools = cache.pools(policy)
    strategy, *others = pools.strategies_among(offer.columns)
    if not others:
        return strategy, ranked(strategy, offer)

    # The candidates' pools differ. All are levelled, spare nodes last, and the winner's pool has its way.
    pool = pools.of_node[offer.columns]
    ranking = ranked(Strategy.SHRINK, offer, pools.frees_nodes[pool])
    winners_pool = pool[ranking.winner]
    strategy = pools.strategies[winners_pool]
    if strategy is Strategy.PACK:
        return strategy, ranked(strategy, offer.where(pool == winners_pool))
    return strategy, ranking
