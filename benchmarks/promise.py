"""What `report` promises from a week under stock, beside what that same week is like under Plimsoll."""

import dataclasses
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.peers import Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import SCENARIOS, Fleet, Scenario, Script, write_script
from benchmarks.traces.simulation import Model, Replica, Simulation
from extender.arrays import Flags, Floats, sum_by
from extender.ledger.inventory import Inventory
from extender.placement.policy import Policy
from extender.report.report import Report, report
from extender.report.trial import Trial
from extender.report.verdict import Heat
from extender.usage.recording import Line, Recorder
from extender.usage.settings import UsageSettings

CASES = {
    "tight": SCENARIOS["tight"],
    "loose": SCENARIOS["loose"],
    "one-size": dataclasses.replace(
        SCENARIOS["well-sized"], title="Well sized, on nodes of one size", fleet=Fleet([(27, 115)] * 40)
    ),
}
# This is how many of the trace's steps make one of the steps in which a week is read from Prometheus.
_MERGED = 6


class Watched(Simulation):
    """It keeps what each pod and node used, as Prometheus would, and may do without some nodes."""

    def __init__(self, script: Script, model: Model, without: tuple[str, ...] = ()) -> None:
        self._without = without
        self._pods: list[tuple[list[Replica], Floats]] = []
        self.nodes: list[Floats] = []
        self.most_pending = 0
        super().__init__(script, model)

    def _first_nodes(self) -> Flags:
        return ~np.isin(self._fleet.names, self._without)

    def _watch(self, pod_use: Floats, node_use: Floats) -> None:
        self._pods.append((self._bound, pod_use))
        self.nodes.append(node_use * self._exists)
        if len(self.nodes) > len(self._script.events) / 2:
            self.most_pending = max(self.most_pending, len(self._pending))

    def second_half(self) -> tuple[float, float, float]:
        """Give the mean CPU sd, the hot node-hours and the peak, in the steps that a report has."""
        use = np.array(self.nodes[len(self.nodes) // 2 :])
        points = (100 * use.reshape(-1, _MERGED, *use.shape[1:]).mean(axis=1) / self._fleet.allocatable)[
            ..., self._exists
        ]
        hot = (points.max(axis=1) > 100 * Policy.ceiling).sum() * _MERGED * STEP_SECONDS / 3600
        return points[:, 0].std(axis=1).mean(), hot, points.max()

    def lives(self) -> dict[Replica, tuple[int, Floats]]:
        """Give each pod's first step, and its use from then on."""
        lives: dict[Replica, tuple[int, list[Floats]]] = {}
        for step, (pods, use) in enumerate(self._pods):
            for pod, its_use in zip(pods, use.T, strict=True):
                lives.setdefault(pod, (step, []))[1].append(its_use)
        return {pod: (first, np.array(uses).T) for pod, (first, uses) in lives.items()}

    def as_inventory(self) -> Inventory:
        observer = Plimsoll()
        observer.take_over(self._fleet, np.flatnonzero(self._exists))
        for pod in self._bound:
            observer.bound(pod)
        observer.tick(len(self.nodes))
        inventory, steps = observer.inventory(), len(self.nodes) // _MERGED
        recorder, names = Recorder(inventory.nodes, inventory.pods, steps), self._fleet.names
        # As in the default queries, a pod's CPU is spread over each step, and its memory is a mean over the
        # part in which it ran. A node's memory is that of the step's end.
        cpu, memory = [], []
        for pod, (first, use) in self.lives().items():
            own = (first + np.arange(use.shape[1])) // _MERGED
            at, scrapes = np.unique(own, return_counts=True)
            line, sums = (f"default/{pod.name}", names[pod.node], at), sum_by(own, use, steps)[:, at]
            cpu.append(Line(*line, sums[0] / _MERGED))
            memory.append(Line(*line, sums[1] / scrapes))
        by_step = np.array(self.nodes).reshape(steps, _MERGED, 2, -1)
        for row, (of_pods, use) in enumerate(
            [(cpu, by_step[:, :, 0].mean(axis=1)), (memory, by_step[:, -1, 1])]
        ):
            of_nodes = (Line(None, name, np.arange(steps), use[:, n]) for n, name in enumerate(names))
            recorder.add(row, range(steps), of_pods, of_nodes)
        seconds = len(self.nodes) * STEP_SECONDS
        return dataclasses.replace(
            inventory, usage_history=recorder.history(seconds, seconds, _MERGED * STEP_SECONDS)
        )


class Outcome(NamedTuple):
    promised: Report
    stock: tuple[float, float, float]
    plimsoll: tuple[float, float, float]
    with_fewer_nodes: tuple[float, float, float]
    most_pending: int


def promise_of(stock: Watched) -> Report:
    inventory = stock.as_inventory()
    return report(Trial(inventory, Policy(), UsageSettings()), inventory)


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
