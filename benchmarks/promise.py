"""What `report` promises from a week under stock, beside what that same week is like under Plimsoll."""

import dataclasses
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.peers import Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import SCENARIOS, Fleet, Scenario, write_script
from benchmarks.traces.simulation import Model
from benchmarks.traces.watched import Watched
from extender.arrays import Floats
from extender.placement.policy import Policy
from extender.report.heat import Heat
from extender.report.report import Report, report
from extender.trial.trial import Trial
from extender.usage.settings import UsageSettings

CASES = {
    "tight": SCENARIOS["tight"],
    "loose": SCENARIOS["loose"],
    "one-size": dataclasses.replace(
        SCENARIOS["well-sized"], title="Well sized, on nodes of one size", fleet=Fleet([(27, 115)] * 40)
    ),
}


class Outcome(NamedTuple):
    promised: Report
    stock: tuple[float, float, float]
    plimsoll: tuple[float, float, float]
    with_fewer_nodes: tuple[float, float, float]
    most_pending: int


def promise_of(stock: Watched) -> Report:
    inventory = stock.as_inventory()
    return report(Trial(inventory, Policy(), UsageSettings()))


def play(job: tuple[Path, Scenario, int]) -> Outcome:
    data, scenario, seed = job
    script = write_script(scenario, data, seed)

    def week(model: Model, without: tuple[str, ...] = ()) -> Watched:
        simulation = Watched(script, Stock(seed), without)
        simulation.run(model)
        return simulation

    stock = week(Stock(seed))
    promised = promise_of(stock)
    ours, spare = week(Plimsoll()), tuple(promised.by_pool[0].spare_node_names)
    fewer = week(Plimsoll(), spare) if spare else ours
    return Outcome(promised, stock.second_half(), ours.second_half(), fewer.second_half(), fewer.most_pending)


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


def _is_hotter(really: Floats, said: Heat) -> bool:
    _, hot_node_hours, peak = really
    return bool(hot_node_hours > (said.hot_node_hours or 0) or peak > said.peak)


def _spare(outcomes: list[Outcome]) -> list[str]:
    said = [o.promised.by_pool[0] for o in outcomes]
    heats = [each.without_spare_nodes for each in said]
    really = np.array([o.with_fewer_nodes for o in outcomes])
    return [
        f"{np.mean([each.spare_nodes for each in said]):.1f}",
        f"{np.mean([each.hot_node_hours or 0 for each in heats]):.0f}, and {really[:, 1].mean():.0f}",
        f"{np.mean([each.peak for each in heats]):.0f}%, and {really[:, 2].mean():.0f}%",
        f"{sum(map(_is_hotter, really, heats))} of {len(outcomes)}",
        f"{sum(o.with_fewer_nodes[1] > o.stock[1] for o in outcomes)} of {len(outcomes)}",
        f"{sum(o.most_pending > 0 for o in outcomes)} of {len(outcomes)}",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--seeds", type=click.IntRange(1), default=48, show_default=True)
def main(data: Path, cases: list[str], seeds: int) -> None:
    """DATA is as for benchmarks.traces."""
    jobs = list(product([data], [CASES[case] for case in cases], range(seeds)))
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
            "Hot node-hours, said and real",
            "Peak, said and real",
            "Hotter than was said",
            "Hotter than stock on all nodes",
            "Had a pod Pending",
        ],
        [[title, *_spare(each)] for title, each in by_case.items()],
    )


if __name__ == "__main__":
    main()
