"""What `report` promises from a week under stock, beside what that same week is like under Plimsoll."""

import dataclasses
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.peers import Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import SCENARIOS, Fleet, Scenario, write_script
from benchmarks.traces.simulation import Model
from benchmarks.traces.watched import Watched
from extender.commands.report.report import Report, report
from extender.scheduler.margins import MOST_REQUESTED
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.backtest import heating, removal
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.replay import requests_of

CASES = {
    "tight": SCENARIOS["tight"],
    "loose": SCENARIOS["loose"],
    "one-size": dataclasses.replace(
        SCENARIOS["well-sized"], title="Well sized, on nodes of one size", fleet=Fleet([(27, 115)] * 40)
    ),
}


class Outcome(NamedTuple):
    promised: Report
    without_margins: int
    """This many nodes could go if the report kept no margin."""
    stock: tuple[float, float, float]
    plimsoll: tuple[float, float, float]
    with_fewer_nodes: tuple[float, float, float]
    most_pending: int


def _without_margins(backtest: Backtest) -> int:
    with (
        patch.multiple(heating, RISE_MARGIN=1, PEAK_MARGIN_POINTS=0),
        patch.multiple(removal, MOST_REQUESTED_AT_PEAK=MOST_REQUESTED),
    ):
        everywhere = np.ones_like(backtest.is_spare)
        return len(
            backtest.remove_with(requests_of(backtest.today), everywhere, backtest.spare.spare_in_order).gone
        )


def play(job: tuple[Path, Scenario, int]) -> Outcome:
    data, scenario, seed = job
    script = write_script(scenario, data, seed)

    def week(model: Model, without: tuple[str, ...] = ()) -> Watched:
        simulation = Watched(script, Stock(seed), without)
        simulation.run(model)
        return simulation

    stock = week(Stock(seed))
    backtest = Backtest(stock.as_snapshot(), Policy(), UsageSettings())
    promised = report(backtest)
    ours, spare = week(Plimsoll()), tuple(promised.by_pool[0].spare_node_names)
    fewer = week(Plimsoll(), spare) if spare else ours
    halves = stock.second_half(), ours.second_half(), fewer.second_half()
    return Outcome(promised, _without_margins(backtest), *halves, fewer.most_pending)


def _gain(outcomes: list[Outcome]) -> list[str]:
    sds = np.mean(
        [(o.promised.before.cpu.sd, o.promised.after.cpu.sd, o.stock[0], o.plimsoll[0]) for o in outcomes],
        axis=0,
    )
    said = [o.promised.hot_node_hours for o in outcomes]
    hours = np.mean(
        [(s.before, s.after, o.stock[1], o.plimsoll[1]) for s, o in zip(said, outcomes, strict=True) if s],
        axis=0,
    )
    worthwhile = sum(o.promised.worthwhile for o in outcomes)
    return [
        *("{:.1f} → {:.1f}".format(*pair) for pair in sds.reshape(2, 2)),
        *(f"{before:.0f} → {after:.0f} (−{before - after:.0f})" for before, after in hours.reshape(2, 2)),
        f"{worthwhile} of {len(outcomes)}",
    ]


def _spare(outcomes: list[Outcome]) -> list[str]:
    said = [o.promised.by_pool[0] for o in outcomes]
    ranges = np.array(
        [(e.without_spare_nodes.peak_range.low, e.without_spare_nodes.peak_range.high) for e in said]
    )
    _, hot_hours, peaks = np.array([o.with_fewer_nodes for o in outcomes]).T
    said_cool = hot_hours[ranges[:, 1] <= 100 * Policy.ceiling]
    return [
        f"{np.mean([each.spare_nodes for each in said]):.1f}",
        f"{np.mean([o.without_margins for o in outcomes]):.1f}",
        "{:.0f}% to {:.0f}%, and {:.0f}%".format(*ranges.mean(axis=0), peaks.mean()),
        f"{((ranges[:, 0] <= peaks) & (peaks <= ranges[:, 1])).sum()} of {len(outcomes)}",
        f"{(said_cool > 1).sum()} of {len(said_cool)}, worst {said_cool.max(initial=0):g} h",
        f"{sum(o.with_fewer_nodes[1] > o.stock[1] for o in outcomes)} of {len(outcomes)}",
        f"{sum(o.most_pending > 0 for o in outcomes)} of {len(outcomes)}",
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
        [[title, *_gain(each)] for title, each in by_case.items()],
    )
    print_table(
        [
            "Without the spare nodes",
            "Nodes",
            "With no margin",
            "Peak, said and real",
            "Within the range",
            "Said cool, and over 1 hot node-hour",
            "Hotter than stock on all nodes",
            "Had a pod Pending",
        ],
        [[title, *_spare(each)] for title, each in by_case.items()],
    )


if __name__ == "__main__":
    main()
