"""Dividing a job over priced pools, exactly.

`R` replicas each need the resources `d` for `t` hours. A pool has free resources `a`, prices `p` and
discount `L`. A plan gives it `x` replicas and `r` slots, with `r` from 1 to the lesser of `x` and what fits
at once. The model follows pcm-coordinator's.

    rounds   k = the largest ceil(x / r)
    S(m)     = the sum for j = 1..m of j^log2(L)
    cost     C = the sum over pools of (p . d) * t * (floor(x / r) * S(r) + S(x mod r))
    pay      = amount if k = 1, else amount / (1 + exp(steepness * (k - R) / (R - 1)))
    balance  H = the mean over pools of the cosine between (a - r * d) / shape and (1, 1, 1)
    value    = max(pay - C, 0) / P + H, where P is the best profit of any plan

The balance is 0 for a pool with nothing left, and leaves out a dimension where `shape` is 0.

Once the number of rounds is fixed, the pay is too, and cost and balance are sums over pools. So each
number of rounds is a grouped knapsack on the replicas placed, and the whole takes O(pools * R^3) steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from extender.arrays import Floats
from extender.commands.split.split_file import NO_NODES, PricedPool, Problem, Reward
from extender.model.errors import PlimsollError
from extender.results import Result

Choice = list[tuple[int, int]]
"""Each pool's replicas and slots."""

# A profit below this fraction of the reward counts as zero, to allow for rounding.
_NO_PROFIT = 1e-9


class PoolShare(Result):
    """The part of the job that one pool runs."""

    name: str
    replicas: int
    slots: int
    """How many replicas the plan runs at once."""
    fits: int
    """How many replicas could run at once."""
    cost: float


class Split(Result):
    """The best plan, and the JSON of `plimsoll split`. With a deadline, it has no value, pay or profit."""

    value: float | None
    """The objective: the profit as a fraction of the best possible profit, plus `balance`."""
    cost: float
    rounds: int
    hours: float
    pay: float | None
    profit: float | None
    any_plan_pays: bool | None
    balance: float
    """From 0 to 1: how closely the resources left free match the wanted shape, averaged over pools."""
    pools: list[PoolShare]


class ImpossibleError(PlimsollError):
    """The job fits in no pool, or cannot finish by the deadline."""


@dataclass(frozen=True)
class _PoolTables:
    """For one pool: `cost[replicas, slots]`, infinite where that is not allowed, and `balance[slots]`."""

    cost: Floats
    balance: Floats


def split(problem: Problem) -> Split:
    """The cheapest plan within the deadline, or with a reward, the plan with the highest value."""
    fewest, most = _possible_rounds(problem)
    tables = [_pool_tables(pool, problem) for pool in problem.pools]
    by_cost = _Knapsack([-table.cost for table in tables])
    if problem.reward is None:
        _, choice = by_cost.best(most)
        return _as_result(problem, tables, choice, None)

    pay = {rounds: _pay(problem.reward, rounds, problem.replicas) for rounds in range(fewest, most + 1)}
    best_profit, _ = _best_over_rounds(by_cost, pay)
    # A plan that makes a loss is worth its balance alone.
    by_balance = _Knapsack([np.where(np.isfinite(table.cost), table.balance, -np.inf) for table in tables])
    value, choice = by_balance.best(most)
    if best_profit > _NO_PROFIT * problem.reward.amount:
        by_value = _Knapsack([table.balance - table.cost / best_profit for table in tables])
        relative_pay = {rounds: amount / best_profit for rounds, amount in pay.items()}
        profitable_value, profitable_choice = _best_over_rounds(by_value, relative_pay)
        if profitable_value >= value:
            choice = profitable_choice
    return _as_result(problem, tables, choice, best_profit)


def _possible_rounds(problem: Problem) -> tuple[int, int]:
    """The fewest and the most rounds that a plan can take."""
    at_once = sum(pool.fits for pool in problem.pools)
    if not at_once:
        reasons = "; ".join(_why_no_room(pool, problem.demand) for pool in problem.pools)
        raise ImpossibleError(f"no pool has room for one replica: {reasons}")
    fewest, most = math.ceil(problem.replicas / at_once), problem.replicas
    if problem.deadline_hours is not None:
        # The epsilon makes 0.3 / 0.1 three rounds, despite floating-point rounding.
        most = min(most, math.floor(problem.deadline_hours / problem.hours + 1e-9))
        if most < fewest:
            limits = "; ".join(
                f"{pool.name}: {pool.fits}, limited by {pool.limited_by}" for pool in problem.pools
            )
            raise ImpossibleError(
                f"only {most * at_once} of {problem.replicas} replicas can finish in "
                f"{problem.deadline_hours:g} h, {problem.replicas - most * at_once} short. "
                f"{at_once} fit at once ({limits}), so all would take {fewest * problem.hours:g} h"
            )
    return fewest, most


def _why_no_room(pool: PricedPool, demand: Floats) -> str:
    """Why the pool has no room for one replica."""
    units = ["CPU cores", "GiB of memory", "GiB of disk"]
    short = [
        f"{amount:g} {unit}" for amount, unit in zip(demand - pool.free, units, strict=True) if amount > 0
    ]
    if pool.limited_by == NO_NODES:
        return f"{pool.name} has no usable node"
    if short:
        return f"{pool.name} is short of {' and '.join(short)}"
    return f"{pool.name} has no usable node with enough {pool.limited_by} free"


def _pay(reward: Reward, rounds: int, replicas: int) -> float:
    """The whole reward for one round, or else a logistic curve that reaches half at `replicas` rounds."""
    if rounds == 1:
        return reward.amount
    return reward.amount / (1 + math.exp(reward.steepness * (rounds - replicas) / (replicas - 1)))


def _pool_tables(pool: PricedPool, problem: Problem) -> _PoolTables:
    replicas = np.arange(problem.replicas + 1)[:, None]
    slots = np.arange(min(pool.fits, problem.replicas) + 1)
    # in_one_round[n]: the cost of n replicas that run together, in multiples of the undiscounted price.
    in_one_round = np.concatenate([[0], np.cumsum(slots[1:] ** math.log2(pool.discount))])
    full_rounds, rest = np.divmod(replicas, np.maximum(slots, 1))
    allowed = (slots <= replicas) & ((slots > 0) | (replicas == 0))
    cost = np.where(allowed, pool.price * (full_rounds * in_one_round[slots] + in_one_round[rest]), np.inf)

    # Balance is the cosine between (1, 1, 1) and the resources left free, each divided by the shape.
    kept = problem.shape > 0
    left = np.maximum(pool.free - slots[:, None] * problem.demand, 0)
    # An exact fit must leave a zero vector, without rounding error.
    left = np.where(left > 1e-14 * pool.free, left, 0)[:, kept] / problem.shape[kept]
    length = np.linalg.norm(left, axis=1) * math.sqrt(kept.sum())
    return _PoolTables(cost, left.sum(axis=1) / np.where(length > 0, length, np.inf) / len(problem.pools))


def _best_with_at_least(score: Floats) -> Floats:
    """For each [replicas, slots], the best score with at least that many slots.

    An extra last column of -inf stands for more slots than the pool has.
    """
    best = np.maximum.accumulate(score[:, ::-1], axis=1)[:, ::-1]
    return np.pad(best, [(0, 0), (0, 1)], constant_values=-np.inf)


class _Knapsack:
    """The best total of one `score[replicas, slots]` from each pool, with every replica placed."""

    def __init__(self, scores: Sequence[Floats]) -> None:
        self._scores = scores
        self._replicas = np.arange(len(scores[0]))
        self._at_least = [_best_with_at_least(score) for score in scores]

    def best(self, rounds: int) -> tuple[float, Choice]:
        """The best total score of a plan that takes at most `rounds` rounds, and that plan."""
        size = len(self._replicas)
        fewest_slots = (self._replicas + rounds - 1) // rounds
        # totals[n]: the best score with n replicas in the pools seen so far.
        totals = np.where(self._replicas == 0, 0, -np.inf)
        # takes[pool][n]: how many of those n replicas the pool runs.
        takes = []
        for at_least in self._at_least:
            here = at_least[self._replicas, np.minimum(fewest_slots, at_least.shape[1] - 1)]
            # options[n, x]: x replicas here, and n − x in the pools before.
            padded = np.concatenate([totals[::-1], np.full(size - 1, -np.inf)])
            options = sliding_window_view(padded, size)[::-1] + here
            takes.append(options.argmax(axis=1))
            totals = options[self._replicas, takes[-1]]

        choice, left = [], size - 1
        for score, take in zip(reversed(self._scores), reversed(takes), strict=True):
            replicas = int(take[left])
            choice.append((replicas, _most_slots(score[replicas], int(fewest_slots[replicas]))))
            left -= replicas
        return float(totals[-1]), choice[::-1]


def _most_slots(scores: Floats, fewest: int) -> int:
    """The best number of slots from `fewest` up. A tie goes to more slots, which finish sooner."""
    best = scores[fewest:].max()
    return int(np.flatnonzero(scores >= best - 1e-13 * abs(best))[-1])


def _best_over_rounds(knapsack: _Knapsack, bonus: dict[int, float]) -> tuple[float, Choice]:
    """The plan with the highest knapsack score plus `bonus[rounds]`, and that sum.

    The bonus must not rise with the rounds. A plan that finishes early is then counted at its best too.
    """
    upper_bound, _ = knapsack.best(max(bonus))
    best_total = -math.inf
    best_choice: Choice = []
    for rounds, amount in bonus.items():
        if amount + upper_bound <= best_total:
            break
        score, choice = knapsack.best(rounds)
        if amount + score > best_total:
            best_total, best_choice = amount + score, choice
    return best_total, best_choice


def _as_result(
    problem: Problem, tables: list[_PoolTables], choice: Choice, best_profit: float | None
) -> Split:
    shares = [
        PoolShare(pool.name, replicas, slots, pool.fits, float(table.cost[replicas, slots]))
        for pool, table, (replicas, slots) in zip(problem.pools, tables, choice, strict=True)
    ]
    cost = sum(share.cost for share in shares)
    rounds = max(math.ceil(replicas / slots) for replicas, slots in choice if slots)
    balance = sum(float(table.balance[slots]) for table, (_, slots) in zip(tables, choice, strict=True))
    if problem.reward is None or best_profit is None:
        return Split(None, cost, rounds, rounds * problem.hours, None, None, None, balance, shares)
    pay = _pay(problem.reward, rounds, problem.replicas)
    pays = best_profit > _NO_PROFIT * problem.reward.amount
    value = balance + (max(pay - cost, 0) / best_profit if pays else 0)
    return Split(value, cost, rounds, rounds * problem.hours, pay, pay - cost, pays, balance, shares)
