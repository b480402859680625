"""What `report` predicts from a week under the default scheduler, beside that week under Plimsoll."""

import dataclasses
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.recording import RecordingReplay, UsageSummary
from benchmarks.traces.scenario import SCENARIOS, Fleet, Scenario, write_script
from benchmarks.traces.simulation import SchedulerModel
from extender.commands.report.report import Report, report
from extender.scheduler.margins import MOST_REQUESTED
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest import remaining_nodes, removal
from extender.simulation.backtest.backtest import Backtest

CASES = {
    "tight": SCENARIOS["tight"],
    "loose": SCENARIOS["loose"],
    "one-size": dataclasses.replace(
        SCENARIOS["well-sized"], title="Well sized, on nodes of one size", fleet=Fleet([(27, 115)] * 40)
    ),
}


class PredictedAndReal(NamedTuple):
    """One seed's report, and what really happened in the second half of its week."""

    promised: Report
    without_margins: int
    """How many nodes the report would remove if it kept no safety margin."""
    baseline: UsageSummary
    plimsoll: UsageSummary
    with_fewer_nodes: UsageSummary
    """Under Plimsoll, without the nodes that the report calls spare."""
    most_pending: int
    """The most pods that were Pending at once without those nodes."""


def _without_margins(backtest: Backtest) -> int:
    with (
        patch.multiple(remaining_nodes, RISE_MARGIN=1, PEAK_MARGIN_POINTS=0),
        patch.multiple(removal, MOST_REQUESTED_AT_PEAK=MOST_REQUESTED),
    ):
        return len(backtest.remove_spare_nodes().gone)


def play(job: tuple[Path, Scenario, int]) -> PredictedAndReal:
    data, scenario, seed = job
    script = write_script(scenario, data, seed)

    def week(model: SchedulerModel, without: tuple[str, ...] = ()) -> RecordingReplay:
        simulation = RecordingReplay(script, DefaultScheduler(seed), without)
        simulation.run(model)
        return simulation

    baseline = week(DefaultScheduler(seed))
    backtest = Backtest(baseline.as_snapshot(), Policy(), UsageSettings())
    promised = report(backtest)
    ours, spare = week(PlimsollScheduler()), tuple(promised.by_pool[0].spare_node_names)
    fewer = week(PlimsollScheduler(), spare) if spare else ours
    halves = baseline.second_half(), ours.second_half(), fewer.second_half()
    return PredictedAndReal(promised, _without_margins(backtest), *halves, fewer.most_pending)


def _gain_cells(outcomes: list[PredictedAndReal]) -> list[str]:
    """The cells for CPU sd and hot node-hours: each as a mean before and after, predicted and real."""
    predicted_sds, real_sds, predicted_hours, real_hours = [], [], [], []
    for outcome in outcomes:
        promised = outcome.promised
        predicted_sds.append((promised.before.cpu.sd, promised.after.cpu.sd))
        real_sds.append((outcome.baseline.cpu_sd, outcome.plimsoll.cpu_sd))
        if promised.hot_node_hours:
            predicted_hours.append((promised.hot_node_hours.before, promised.hot_node_hours.after))
            real_hours.append((outcome.baseline.hot_node_hours, outcome.plimsoll.hot_node_hours))
    cells = []
    for pairs in (predicted_sds, real_sds):
        before, after = np.mean(pairs, axis=0)
        cells.append(f"{before:.1f} → {after:.1f}")
    for pairs in (predicted_hours, real_hours):
        before, after = np.mean(pairs, axis=0)
        cells.append(f"{before:.0f} → {after:.0f} (−{before - after:.0f})")
    worthwhile = sum(outcome.promised.worthwhile for outcome in outcomes)
    return [*cells, f"{worthwhile} of {len(outcomes)}"]


def _spare_node_cells(outcomes: list[PredictedAndReal]) -> list[str]:
    predictions = [outcome.promised.by_pool[0] for outcome in outcomes]
    ranges = np.array(
        [
            (pool.without_spare_nodes.peak_range.low, pool.without_spare_nodes.peak_range.high)
            for pool in predictions
        ]
    )
    _, hot_hours, peaks = np.array([outcome.with_fewer_nodes for outcome in outcomes]).T
    # The real hot node-hours of the seeds that were predicted to stay under the ceiling.
    unexpected_hours = hot_hours[ranges[:, 1] <= 100 * Policy.ceiling]
    hotter = sum(
        outcome.with_fewer_nodes.hot_node_hours > outcome.baseline.hot_node_hours for outcome in outcomes
    )
    return [
        f"{np.mean([pool.spare_nodes for pool in predictions]):.1f}",
        f"{np.mean([outcome.without_margins for outcome in outcomes]):.1f}",
        "{:.0f}% to {:.0f}%, and {:.0f}%".format(*ranges.mean(axis=0), peaks.mean()),
        f"{((ranges[:, 0] <= peaks) & (peaks <= ranges[:, 1])).sum()} of {len(outcomes)}",
        f"{(unexpected_hours > 1).sum()} of {len(unexpected_hours)}, "
        f"worst {unexpected_hours.max(initial=0):g} h",
        f"{hotter} of {len(outcomes)}",
        f"{sum(outcome.most_pending > 0 for outcome in outcomes)} of {len(outcomes)}",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--seeds", type=click.IntRange(1), default=48, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=1000, show_default=True, help="Tune below it.")
def main(data: Path, cases: list[str], seeds: int, first_seed: int) -> None:
    """DATA is as for benchmarks.traces."""
    jobs = list(product([data], [CASES[case] for case in cases], range(first_seed, first_seed + seeds)))
    with ProcessPoolExecutor() as pool:
        outcomes = list(progress(pool.map(play, jobs), "Replaying", len(jobs)))
    by_case = {CASES[case].title: outcomes[n * seeds : (n + 1) * seeds] for n, case in enumerate(cases)}
    print_table(
        [
            "Scenario",
            "CPU sd, promised",
            "CPU sd, real",
            "Hot node-hours, promised",
            "Hot node-hours, real",
            "Worthwhile",
        ],
        [[title, *_gain_cells(case_outcomes)] for title, case_outcomes in by_case.items()],
    )
    print_table(
        [
            "Without the spare nodes",
            "Nodes",
            "With no margin",
            "Peak, said and real",
            "Within the range",
            "Said cool, and over 1 hot node-hour",
            "Hotter than the default scheduler on all nodes",
            "Had a pod Pending",
        ],
        [[title, *_spare_node_cells(case_outcomes)] for title, case_outcomes in by_case.items()],
    )


if __name__ == "__main__":
    main()
