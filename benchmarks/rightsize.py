"""Advice from three days of the typical scenario under stock, taken, and judged on the next four."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click
import numpy as np

from benchmarks.reporting import print_table, progress, with_error
from benchmarks.traces.autoscaled import POOLS, autoscaled_script
from benchmarks.traces.data import STEPS_A_DAY
from benchmarks.traces.floored import Floored
from benchmarks.traces.peers import Stock
from benchmarks.traces.scenario import SCENARIOS
from benchmarks.traces.simulation import Figures, Model
from benchmarks.traces.watched import WatchedAutoscaled
from extender.arrays import Floats
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.rightsize import Rightsizing, rightsize
from extender.scheduler.scoring.policy import Policy, Strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest

TYPICAL = replace(POOLS["large"], ratios=SCENARIOS["typical"].ratios)
LEARNED = 3 * STEPS_A_DAY
MIB = 2**20
Requests = Mapping[int, Floats]
"""These go by the number of a workload."""
Lives = list[tuple[int, Floats]]
"""Each of a workload's pods has its first step, and its use from then on."""

STOCK, OURS, UNCHANGED = "Stock, no change", "Plimsoll, the listed changes", "Plimsoll, no change"


class Outcome(NamedTuple):
    said: Rightsizing
    runs: dict[str, Figures]
    changed: dict[str, int]
    least_nodes: float
    """With all the advice taken, the requests for memory would fill this many."""


def like_vpa(lives: Lives) -> Floats:
    """Take the 90th percentile of CPU and of daily peaks of memory, plus 15%. Decay is left out."""
    peaks = [
        use[1, (first + np.arange(use.shape[1])) // STEPS_A_DAY == day].max(initial=0)
        for first, use in lives
        for day in range(first // STEPS_A_DAY, (first + use.shape[1] - 1) // STEPS_A_DAY + 1)
    ]
    cpu = np.concatenate([use[0] for _, use in lives])
    return np.array([max(1.15 * np.percentile(cpu, 90), 25), max(1.15 * np.percentile(peaks, 90), 250 * MIB)])


def like_krr(lives: Lives) -> Floats:
    """Take the highest of the pods' 95th percentiles of CPU, and their most memory plus 15%."""
    cpu, memory = max(np.percentile(use[0], 95) for _, use in lives), max(use[1].max() for _, use in lives)
    return np.maximum([cpu, 1.15 * memory], [10, 100 * MIB])


def play(job: tuple[Path, int, bool]) -> Outcome:
    data, seed, has_others = job
    logging.disable()
    script = autoscaled_script(TYPICAL, data, seed)
    past = WatchedAutoscaled(script, Stock(seed))
    past.play(range(LEARNED))
    snapshot = past.as_snapshot()
    backtest = Backtest(snapshot, Policy(), UsageSettings())
    said, _ = rightsize(backtest, snapshot)
    advisor = Advisor(backtest, snapshot, np.ones_like(backtest.is_spare), ())
    least = advisor.requests_with(advisor.from_the_whole())[1].sum() / script.fleet.allocatable[1, 0]
    listed = {}
    for change in said.changes:
        number = int(change.workload.rpartition("/app")[2])
        pairs = zip((change.cpu, change.memory), script.workloads[number].requests, strict=True)
        listed[number] = np.array([step.to if step else old for step, old in pairs], float)
    lives = defaultdict(list)
    for pod, life in past.lives().items():
        lives[pod.workload.number].append(life)

    def by(formula: Callable[[Lives], Floats]) -> Requests:
        # A pod that is larger than a node would never run, so whoever applies the advice caps it.
        node = script.fleet.allocatable[:, 0]
        return {number: np.minimum(np.ceil(formula(each)), node) for number, each in lives.items()}

    def judged(model: Model, requests: Requests) -> Figures:
        future = copy.deepcopy(past.without_its_past(), {id(script): script})
        future.hand_over(model)
        future.resize(requests)
        return future.play(range(LEARNED, len(script.events)))

    def ours() -> Model:
        return Floored(Policy(Strategy.SHRINK), 100)

    cases: dict[str, tuple[Model, Requests]] = {
        STOCK: (Stock(seed), {}),
        OURS: (ours(), listed),
        UNCHANGED: (ours(), {}),
    }
    if has_others:
        cases["Stock, the listed changes"] = Stock(seed), listed
        cases["Stock, a model of VPA on every workload"] = Stock(seed), by(like_vpa)
        cases["Stock, a model of KRR on every workload"] = Stock(seed), by(like_krr)
    changed = {name: min(len(requests), said.workloads) for name, (_, requests) in cases.items()}
    return Outcome(said, {name: judged(*case) for name, case in cases.items()}, changed, least)


def _row(name: str, outcomes: list[Outcome]) -> list[str]:
    runs, stock = ([each.runs[key] for each in outcomes] for key in (name, STOCK))
    nodes = fmean(run.nodes for run in runs)
    hotter = [run.hot_node_time - base.hot_node_time for run, base in zip(runs, stock, strict=True)]
    return [
        name,
        f"{nodes:.1f} ({nodes / fmean(run.nodes for run in stock):.3f}×)",
        with_error([run.hot_node_time for run in runs]),
        with_error(hotter, "+.2f"),
        f"{fmean(each.changed[name] for each in outcomes):.0f}",
        f"{fmean(run.evictions_a_day for run in runs):.0f}",
    ]


def _said_and_real(title: str, said: list[float], real: list[float]) -> list[str]:
    near = sum(abs(one - other) <= abs(other) / 5 for one, other in zip(said, real, strict=True))
    return [
        title,
        with_error(said, ".1f"),
        with_error(real, ".1f"),
        f"{fmean(said) / fmean(real):.2f}×",
        f"{near} of {len(said)}",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--others/--no-others", default=True, help="Also play advice under stock.")
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=24, show_default=True, help="Tune below it.")
def main(data: Path, others: bool, seeds: int, first_seed: int) -> None:
    """DATA is as for benchmarks.traces."""
    with ProcessPoolExecutor() as workers:
        jobs = [(data, first_seed + seed, others) for seed in range(seeds)]
        outcomes = list(progress(workers.map(play, jobs), "Replaying", seeds))
    titles = [
        "Under",
        "Nodes",
        "Time over the ceiling, %",
        "Against stock's",
        "Workloads changed",
        "Evictions a day",
    ]
    print_table(titles, [_row(name, outcomes) for name in outcomes[0].runs])

    def fewer_than(name: str) -> list[float]:
        return [each.runs[name].nodes - each.runs[OURS].nodes for each in outcomes]

    said = [each.said for each in outcomes]
    freed = [float(each.nodes_freed - each.by_pool[0].more_nodes_needed) for each in said]
    with_spare = [net + each.spare_nodes for net, each in zip(freed, said, strict=True)]
    print_table(
        ["Nodes", "Said", "Real", "Ratio", "Within a fifth"],
        [
            _said_and_real("Freed by the changes", freed, fewer_than(UNCHANGED)),
            _said_and_real("With the spare ones", with_spare, fewer_than(STOCK)),
        ],
    )
    counts = [
        (each.workloads, sum(not c.raised for c in each.changes), sum(c.raised for c in each.changes))
        for each in said
    ]
    means = *np.mean(counts, axis=0), fmean(each.least_nodes for each in outcomes)
    print_table(
        ["Workloads", "Cut", "Raised", "Nodes that memory would fill"], [[f"{mean:.1f}" for mean in means]]
    )


if __name__ == "__main__":
    main()
