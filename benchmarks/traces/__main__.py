"""Replay the usage traces through Plimsoll's own code, beside models of stock, Koordinator and Trimaran."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces import chart
from benchmarks.traces.data import read_traces
from benchmarks.traces.peers import Koordinator, Stock, Trimaran
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import SCENARIOS, write_script
from benchmarks.traces.simulation import Figures, Model, Simulation

MODELS: dict[str, Callable[[int], Model]] = {
    "stock": Stock,
    "Koordinator, scoring only": lambda seed: Koordinator(seed, rejects=False),
    "Koordinator, rejecting hot nodes": lambda seed: Koordinator(seed, rejects=True),
    "Trimaran, sd": lambda seed: Trimaran(seed, sd_power=1),
    "Trimaran, root of sd": lambda seed: Trimaran(seed, sd_power=0.5),
    "Plimsoll on requests": lambda _: Plimsoll(sees_usage=False),
    "Plimsoll": lambda _: Plimsoll(),
}
PEERS = ["Koordinator", "Trimaran"]


def play(job: tuple[Path, str, int]) -> list[tuple[float, ...]]:
    data, scenario, seed = job
    script = write_script(SCENARIOS[scenario], data, seed)
    return [astuple(Simulation(script, Stock(seed)).run(model(seed))) for model in MODELS.values()]


def better_settings(figures: dict[str, Figures]) -> dict[str, Figures]:
    """Of a peer's two settings, keep the one with the lower CPU sd."""
    settings = [[name for name in figures if name.startswith(peer)] for peer in PEERS]
    worse = [max(names, key=lambda name: figures[name].cpu_sd) for names in settings]
    return {name: result for name, result in figures.items() if name not in worse}


def _row(name: str, figures: Figures, stock: Figures) -> list[str]:
    hot_ratio = (
        f" ({figures.hot_node_time / stock.hot_node_time:.2f}×)" if stock.hot_node_time >= 0.05 else ""
    )
    return [
        name,
        f"{figures.cpu_sd:.2f} ({figures.cpu_sd / stock.cpu_sd:.2f}×)",
        f"{figures.memory_sd:.2f} ({figures.memory_sd / stock.memory_sd:.2f}×)",
        f"{figures.hottest_cpu:.0f}%",
        f"{figures.hot_node_time:.2f}%{hot_ratio}",
        f"{figures.missing_a_zone:.1f}%",
        f"{figures.pending:.2f}%",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--scenario", "scenarios", type=click.Choice(list(SCENARIOS)), multiple=True, default=list(SCENARIOS)
)
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--chart", "chart_file", type=Path, default="build/traces.svg", show_default=True)
def main(data: Path, scenarios: Sequence[str], seeds: int, chart_file: Path) -> None:
    """DATA holds the folders google and bitbrains; docs/benchmarks.md says what is in them."""
    for scenario in scenarios:
        read_traces(data / SCENARIOS[scenario].dataset)
    jobs = list(product([data], scenarios, range(seeds)))
    with ProcessPoolExecutor() as pool:
        runs = np.array(list(progress(pool.map(play, jobs), "Replaying", len(jobs))))
    charted = {}
    for scenario, means in zip(
        scenarios, runs.reshape(len(scenarios), seeds, len(MODELS), -1).mean(1), strict=True
    ):
        title = SCENARIOS[scenario].title
        figures = better_settings({name: Figures(*row) for name, row in zip(MODELS, means, strict=True)})
        print_table(
            [title, "CPU sd", "Memory sd", "Hottest CPU", "Node-time over 80%", "Miss a zone", "Pending"],
            [_row(name, result, figures["stock"]) for name, result in figures.items()],
        )
        charted[title] = {name.partition(",")[0]: result for name, result in figures.items()}
    chart_file.parent.mkdir(parents=True, exist_ok=True)
    chart.draw(charted, chart_file)
    click.echo(f"The chart is in {chart_file}", err=True)


if __name__ == "__main__":
    main()
