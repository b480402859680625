"""The trace benchmark on a pool that an autoscaler grows and shrinks: what each strategy costs and saves."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.autoscaled import SCENARIO, Autoscaled, with_hpas
from benchmarks.traces.peers import MostAllocated, Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import write_script
from benchmarks.traces.simulation import Figures, Model
from extender.placement.policy import Policy, Strategy

# Each has the share of a node that must be requested for it to stay. Eager consolidation tries every node.
AUTOSCALERS = {"usual": ("Removing nodes under 50%", 0.5), "eager": ("Eager consolidation", 2.0)}
MODELS: dict[str, Callable[[int], Model]] = {
    "stock": Stock,
    "stock, `MostAllocated`": MostAllocated,
    "`pack`": lambda _: Plimsoll(policy=Policy(Strategy.PACK)),
    "`level`": lambda _: Plimsoll(),
    "`shrink`": lambda _: Plimsoll(policy=Policy(Strategy.SHRINK)),
}
COLUMNS = ["Mean nodes", "Time over the ceiling", "Pod-time over 90%", "Miss a zone", "Evictions a day"]


def play(job: tuple[Path, str, str, int]) -> tuple[float, ...]:
    data, autoscaler, model, seed = job
    script = with_hpas(write_script(SCENARIO, data, seed))
    return astuple(Autoscaled(script, Stock(seed), AUTOSCALERS[autoscaler][1]).run(MODELS[model](seed)))


def _cells(figures: Figures, stock: Figures) -> list[str]:
    return [
        f"{figures.nodes:.1f} ({figures.nodes / stock.nodes:.2f}×)",
        f"{figures.hot_node_time:.1f}% ({figures.hot_node_time / stock.hot_node_time:.2f}×)",
        f"{figures.very_hot_pod_time:.1f}% ({figures.very_hot_pod_time / stock.very_hot_pod_time:.2f}×)",
        f"{figures.missing_a_zone:.1f}%",
        f"{figures.evictions_a_day:.0f}",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--autoscaler", "chosen", type=click.Choice(list(AUTOSCALERS)), multiple=True, default=list(AUTOSCALERS)
)
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
def main(data: Path, chosen: list[str], seeds: int) -> None:
    """DATA is as for benchmarks.traces."""
    jobs = list(product([data], chosen, MODELS, range(seeds)))
    with ProcessPoolExecutor() as pool:
        runs = np.array(list(progress(pool.map(play, jobs), "Replaying", len(jobs))))
    for autoscaler, means in zip(
        chosen, runs.reshape(len(chosen), len(MODELS), seeds, -1).mean(2), strict=True
    ):
        figures = [Figures(*row) for row in means]
        rows = [[name, *_cells(each, figures[0])] for name, each in zip(MODELS, figures, strict=True)]
        print_table([AUTOSCALERS[autoscaler][0], *COLUMNS], rows)


if __name__ == "__main__":
    main()
