"""Dividing a job over priced pools, exactly. docs/split.md has the formulas.

Once the number of rounds is fixed, the pay is too, and cost and balance are sums over pools. So each
number of rounds is a grouped knapsack on the replicas placed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from extender.arrays import Floats
from extender.commands.split.split_file import NO_NODES, Pool, Problem, Reward
from extender.model.errors import PlimsollError
from extender.results import Result

Choice = list[tuple[int, int]]
"""Each pool's replicas and slots."""

# A profit below this share of the reward is no profit.
_NO_PROFIT = 1e-9


class PoolShare(Result):
    name: str
    replicas: int
    slots: int
    fits: int
    cost: float


class Split(Result):
    """This is the JSON of `plimsoll split`. With a deadline there is no value, pay or profit."""

    value: float | None
    cost: float
    rounds: int
    hours: float
    pay: float | None
    profit: float | None
    any_plan_pays: bool | None
    balance: float
    pools: list[PoolShare]


class ImpossibleError(PlimsollError):
    pass


@dataclass(frozen=True)
class _Tables:
    """For one pool: `cost[replicas, slots]`, infinite where that is not allowed, and `balance[slots]`."""

    cost: Floats
    balance: Floats


def split(problem: Problem) -> Split:
    fewest, most = _possible_rounds(problem)
    tables = [_tables(pool, problem) for pool in problem.pools]
    if problem.reward is None:
        return _described(problem, tables, _Knapsack([-t.cost for t in tables]).best(most)[1], None)

    pay = {rounds: _pay(problem.reward, rounds, problem.replicas) for rounds in range(fewest, most + 1)}
    best_profit, _ = _best_over_rounds(_Knapsack([-t.cost for t in tables]), pay)
    # A plan that makes a loss is worth its balance alone.
    value, choice = _Knapsack([np.where(np.isfinite(t.cost), t.balance, -np.inf) for t in tables]).best(most)
    if best_profit > _NO_PROFIT * problem.reward.amount:
        knapsack = _Knapsack([t.balance - t.cost / best_profit for t in tables])
        paying = _best_over_rounds(knapsack, {rounds: amount / best_profit for rounds, amount in pay.items()})
        if paying[0] >= value:
            choice = paying[1]
    return _described(problem, tables, choice, best_profit)


def _possible_rounds(problem: Problem) -> tuple[int, int]:
    at_once = sum(pool.fits for pool in problem.pools)
    if not at_once:
        lacks = "; ".join(_lack(pool, problem.demand) for pool in problem.pools)
        raise ImpossibleError(f"no pool has room for one replica: {lacks}")
    fewest, most = math.ceil(problem.replicas / at_once), problem.replicas
    if problem.deadline_hours is not None:
        # 0.3 / 0.1 must be three rounds.
        most = min(most, math.floor(problem.deadline_hours / problem.hours + 1e-9))
        if most < fewest:
            limits = ", ".join(f"{pool.name} {pool.fits} by {pool.limited_by}" for pool in problem.pools)
            raise ImpossibleError(
                f"only {most * at_once} of {problem.replicas} replicas can finish in "
                f"{problem.deadline_hours:g} h, {problem.replicas - most * at_once} short. "
                f"{at_once} fit at once ({limits}), so all would take {fewest * problem.hours:g} h"
            )
    return fewest, most


def _lack(pool: Pool, demand: Floats) -> str:
    units = ["cores of cpu", "GiB of memory", "GiB of disk"]
    short = [
        f"{amount:g} {unit}" for amount, unit in zip(demand - pool.free, units, strict=True) if amount > 0
    ]
    if short and pool.limited_by != NO_NODES:
        return f"{pool.name} is short of {' and '.join(short)}"
    lacking = "" if pool.limited_by == NO_NODES else f" with enough {pool.limited_by} free"
    return f"{pool.name} has no usable node{lacking}"


def _pay(reward: Reward, rounds: int, replicas: int) -> float:
    """(T − T1) / (T1 − T0) is the same in rounds as in hours."""
    if rounds == 1:
        return reward.amount
    return reward.amount / (1 + math.exp(reward.steepness * (rounds - replicas) / (replicas - 1)))


def _tables(pool: Pool, problem: Problem) -> _Tables:
    replicas = np.arange(problem.replicas + 1)[:, None]
    slots = np.arange(min(pool.fits, problem.replicas) + 1)
    in_one_round = np.concatenate([[0], np.cumsum(slots[1:] ** math.log2(pool.discount))])
    full_rounds, rest = np.divmod(replicas, np.maximum(slots, 1))
    allowed = (slots <= replicas) & ((slots > 0) | (replicas == 0))
    cost = np.where(allowed, pool.price * (full_rounds * in_one_round[slots] + in_one_round[rest]), np.inf)

    kept = problem.shape > 0
    left = np.maximum(pool.free - slots[:, None] * problem.demand, 0)
    # An exact fit must leave a zero vector, and not the rounding of a subtraction.
    left = np.where(left > 1e-14 * pool.free, left, 0)[:, kept] / problem.shape[kept]
    length = np.linalg.norm(left, axis=1) * math.sqrt(kept.sum())
    return _Tables(cost, left.sum(axis=1) / np.where(length > 0, length, np.inf) / len(problem.pools))


class _Knapsack:
    """The best total of one `score[replicas, slots]` from each pool, with every replica placed."""

    def __init__(self, scores: Sequence[Floats]) -> None:
        self._scores = scores
        self._replicas = np.arange(len(scores[0]))
        # The best score with at least that many slots, and a last column for when that is too many.
        self._at_least = [
            np.pad(
                np.maximum.accumulate(s[:, ::-1], axis=1)[:, ::-1], [(0, 0), (0, 1)], constant_values=-np.inf
            )
            for s in scores
        ]

    def best(self, rounds: int) -> tuple[float, Choice]:
        """Within that many rounds."""
        size = len(self._replicas)
        fewest_slots = -(-self._replicas // rounds)
        totals = np.where(self._replicas == 0, 0, -np.inf)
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
    """Of equally good numbers of slots, the most finish soonest."""
    best = scores[fewest:].max()
    return int(np.flatnonzero(scores >= best - 1e-13 * abs(best))[-1])


def _best_over_rounds(knapsack: _Knapsack, bonus: dict[int, float]) -> tuple[float, Choice]:
    """The bonus never rises with the rounds, so crediting a quicker plan with a later one does no harm."""
    ceiling, _ = knapsack.best(max(bonus))
    best: tuple[float, Choice] = (-math.inf, [])
    for rounds, amount in bonus.items():
        if amount + ceiling <= best[0]:
            break
        score, choice = knapsack.best(rounds)
        if amount + score > best[0]:
            best = (amount + score, choice)
    return best


def _described(problem: Problem, tables: list[_Tables], choice: Choice, best_profit: float | None) -> Split:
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
