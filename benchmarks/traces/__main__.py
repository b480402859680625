"""Replay the usage traces under Plimsoll and models of the default scheduler, Koordinator and Trimaran."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from itertools import islice, product
from pathlib import Path

import click
import numpy as np

from benchmarks.reporting import print_table, progress, with_error
from benchmarks.traces import chart
from benchmarks.traces.peers import DefaultScheduler, Koordinator, Trimaran
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.scenario import SCENARIOS, write_script
from benchmarks.traces.simulation import Figures, SchedulerModel, TraceReplay

MODELS: dict[str, Callable[[int], SchedulerModel]] = {
    "default scheduler": DefaultScheduler,
    "Koordinator, scoring only": lambda seed: Koordinator(seed, rejects=False),
    "Koordinator, rejecting hot nodes": lambda seed: Koordinator(seed, rejects=True),
    "Trimaran, sd": lambda seed: Trimaran(seed, sd_power=1),
    "Trimaran, root of sd": lambda seed: Trimaran(seed, sd_power=0.5),
    "Plimsoll on requests": lambda _: PlimsollScheduler(sees_usage=False),
    "Plimsoll": lambda _: PlimsollScheduler(),
}
PEERS = ["Koordinator", "Trimaran"]


Runs = list[Figures]
"""One scheduler's results, one for each seed."""


def play(job: tuple[Path, str, int]) -> list[Figures]:
    data, scenario, seed = job
    script = write_script(SCENARIOS[scenario], data, seed)
    return [TraceReplay(script, DefaultScheduler(seed)).run(model(seed)) for model in MODELS.values()]


def mean_of(runs: Runs) -> Figures:
    return Figures(*np.mean([astuple(run) for run in runs], axis=0).tolist())


def better_settings(runs: dict[str, Runs]) -> dict[str, Runs]:
    """Of a peer's two settings, keep the one with less hot time, or if that is alike, less CPU sd."""

    def badness(name: str) -> tuple[float, float]:
        mean = mean_of(runs[name])
        return round(mean.hot_node_time, 1), mean.cpu_sd

    worse = [max((name for name in runs if name.startswith(peer)), key=badness) for peer in PEERS]
    return {name: model_runs for name, model_runs in runs.items() if name not in worse}


def _row(name: str, runs: Runs, default_runs: Runs) -> list[str]:
    mean, baseline = mean_of(runs), mean_of(default_runs)

    def cell(field: str) -> str:
        has_ratio = runs is not default_runs and getattr(baseline, field) >= 0.05
        ratio = f" ({getattr(mean, field) / getattr(baseline, field):.2f}×)" if has_ratio else ""
        return with_error([getattr(run, field) for run in runs]) + ratio

    return [
        name,
        *map(cell, ["hot_node_time", "cpu_sd", "memory_sd"]),
        f"{mean.hottest_cpu:.0f}%",
        f"{mean.missing_a_zone:.1f}%",
        f"{mean.pending:.2f}%",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--scenario", "scenarios", type=click.Choice(list(SCENARIOS)), multiple=True, default=list(SCENARIOS)
)
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--chart", "chart_file", type=Path, default="build/traces.svg", show_default=True)
def main(data: Path, scenarios: Sequence[str], seeds: int, chart_file: Path) -> None:
    """DATA holds the folders google, crane and bitbrains; benchmarks/README.md says what is in them."""
    # Read the traces once before forking, so that bad data fails early.
    for scenario in scenarios:
        write_script(SCENARIOS[scenario], data, 0)
    jobs = list(product([data], scenarios, range(seeds)))
    with ProcessPoolExecutor() as pool:
        played = iter(list(progress(pool.map(play, jobs), "Replaying", len(jobs))))
    charted = {}
    for scenario in scenarios:
        title, by_model = SCENARIOS[scenario].title, zip(*islice(played, seeds), strict=True)
        runs = better_settings(dict(zip(MODELS, map(list, by_model), strict=True)))
        print_table(
            [
                title,
                "Time over the ceiling, %",
                "CPU sd",
                "Memory sd",
                "Hottest CPU",
                "Miss a zone",
                "Pending",
            ],
            [_row(name, model_runs, runs["default scheduler"]) for name, model_runs in runs.items()],
        )
        charted[title] = {name.partition(",")[0]: mean_of(model_runs) for name, model_runs in runs.items()}
    chart_file.parent.mkdir(parents=True, exist_ok=True)
    chart.draw(charted, chart_file)
    click.echo(f"The chart is in {chart_file}", err=True)


if __name__ == "__main__":
    main()
