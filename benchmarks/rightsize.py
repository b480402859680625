"""Apply `rightsize`'s advice from three days of the typical scenario, and measure the next four."""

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
from benchmarks.traces.floored import WatchingWithFloor
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.recording import AutoscaledRecordingReplay
from benchmarks.traces.scenario import SCENARIOS
from benchmarks.traces.simulation import Figures, SchedulerModel
from extender.arrays import Floats
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.results import Rightsizing
from extender.commands.rightsize.rightsize import rightsize
from extender.commands.rightsize.settings import AdviceSettings
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest.backtest import Backtest

TYPICAL = replace(POOLS["large"], ratios=SCENARIOS["typical"].ratios)
HISTORY_STEPS = 3 * STEPS_A_DAY
MIB = 2**20
Requests = Mapping[int, Floats]
"""Millicores and bytes, keyed by workload number."""
Lives = list[tuple[int, Floats]]
"""For each pod of a workload: its first step, and its use from then on with shape (resources, steps)."""

BASELINE, OURS, UNCHANGED = (
    "Default scheduler, no change",
    "Plimsoll, the listed changes",
    "Plimsoll, no change",
)


class AdviceAndResults(NamedTuple):
    """One seed's advice, and what happened under each way of applying it."""

    predicted: Rightsizing
    runs: dict[str, Figures]
    """Keyed by the table's row."""
    changed: dict[str, int]
    """The number of workloads whose requests changed, keyed by the table's row."""
    least_nodes: float
    """The number of nodes that memory requests would fill if all the advice were taken."""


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


def play(job: tuple[Path, int, bool]) -> AdviceAndResults:
    data, seed, has_others = job
    logging.disable()
    script = autoscaled_script(TYPICAL, data, seed)
    past = AutoscaledRecordingReplay(script, DefaultScheduler(seed))
    past.play(range(HISTORY_STEPS))
    snapshot = past.as_snapshot()
    backtest = Backtest(snapshot, Policy(), UsageSettings())
    predicted, _ = rightsize(backtest, snapshot)
    advisor = Advisor(backtest, snapshot, np.ones_like(backtest.is_spare), AdviceSettings())
    least = advisor.requests_with(advisor.from_whole_history())[1].sum() / script.fleet.allocatable[1, 0]
    listed = {}
    for change in predicted.changes:
        number = int(change.workload.rpartition("/app")[2])
        pairs = zip((change.cpu, change.memory), script.workloads[number].requests, strict=True)
        listed[number] = np.array([step.to if step else old for step, old in pairs], float)
    lives = defaultdict(list)
    for pod, life in past.lives().items():
        lives[pod.workload.number].append(life)

    def requests_from(formula: Callable[[Lives], Floats]) -> Requests:
        # A pod that is larger than a node would never run, so whoever applies the advice caps it.
        node = script.fleet.allocatable[:, 0]
        return {number: np.minimum(np.ceil(formula(pod_lives)), node) for number, pod_lives in lives.items()}

    def measure(model: SchedulerModel, requests: Requests) -> Figures:
        future = copy.deepcopy(past.without_recording(), {id(script): script})
        future.hand_over(model)
        future.resize(requests)
        return future.play(range(HISTORY_STEPS, len(script.events)))

    def ours() -> SchedulerModel:
        return WatchingWithFloor(Policy(Strategy.SHRINK), 100)

    cases: dict[str, tuple[SchedulerModel, Requests]] = {
        BASELINE: (DefaultScheduler(seed), {}),
        OURS: (ours(), listed),
        UNCHANGED: (ours(), {}),
    }
    if has_others:
        cases["Default scheduler, the listed changes"] = DefaultScheduler(seed), listed
        for tool, formula in [("VPA", like_vpa), ("KRR", like_krr)]:
            title = f"Default scheduler, a model of {tool} on every workload"
            cases[title] = DefaultScheduler(seed), requests_from(formula)
    changed = {name: min(len(requests), predicted.workloads) for name, (_, requests) in cases.items()}
    return AdviceAndResults(predicted, {name: measure(*case) for name, case in cases.items()}, changed, least)


def _row(name: str, outcomes: list[AdviceAndResults]) -> list[str]:
    runs = [outcome.runs[name] for outcome in outcomes]
    baseline = [outcome.runs[BASELINE] for outcome in outcomes]
    nodes = fmean(run.nodes for run in runs)
    hotter = [run.hot_node_time - base.hot_node_time for run, base in zip(runs, baseline, strict=True)]
    return [
        name,
        f"{nodes:.1f} ({nodes / fmean(run.nodes for run in baseline):.3f}×)",
        with_error([run.hot_node_time for run in runs]),
        with_error(hotter, "+.2f"),
        f"{fmean(outcome.changed[name] for outcome in outcomes):.0f}",
        f"{fmean(run.evictions_a_day for run in runs):.0f}",
    ]


def _predicted_and_real(title: str, predicted: list[float], real: list[float]) -> list[str]:
    near = sum(abs(one - other) <= abs(other) / 5 for one, other in zip(predicted, real, strict=True))
    return [
        title,
        with_error(predicted, ".1f"),
        with_error(real, ".1f"),
        f"{fmean(predicted) / fmean(real):.2f}×",
        f"{near} of {len(predicted)}",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--others/--no-others", default=True, help="Also play advice without Plimsoll.")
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
        "Against the default scheduler's",
        "Workloads changed",
        "Evictions a day",
    ]
    print_table(titles, [_row(name, outcomes) for name in outcomes[0].runs])

    def fewer_than(name: str) -> list[float]:
        return [outcome.runs[name].nodes - outcome.runs[OURS].nodes for outcome in outcomes]

    predicted = [outcome.predicted for outcome in outcomes]
    freed = [float(advice.nodes_freed - advice.by_pool[0].more_nodes_needed) for advice in predicted]
    with_spare = [net + advice.spare_nodes for net, advice in zip(freed, predicted, strict=True)]
    print_table(
        ["Nodes", "Said", "Real", "Ratio", "Within a fifth"],
        [
            _predicted_and_real("Freed by the changes", freed, fewer_than(UNCHANGED)),
            _predicted_and_real("With the spare ones", with_spare, fewer_than(BASELINE)),
        ],
    )
    counts = []
    for advice in predicted:
        raised = sum(change.raised for change in advice.changes)
        counts.append((advice.workloads, len(advice.changes) - raised, raised))
    means = *np.mean(counts, axis=0), fmean(outcome.least_nodes for outcome in outcomes)
    print_table(
        ["Workloads", "Cut", "Raised", "Nodes that memory would fill"], [[f"{mean:.1f}" for mean in means]]
    )


if __name__ == "__main__":
    main()
