"""The trace benchmark with `rebalance`, run as the chart runs it: watching, or every hour."""

import logging
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import fmean

import click

from benchmarks.reporting import print_table, progress, with_error
from benchmarks.traces.peers import DefaultScheduler
from benchmarks.traces.rebalancing import HourlyRebalancing, RebalancingScheduler, Watching
from benchmarks.traces.scenario import SCENARIOS, write_script
from benchmarks.traces.simulation import Figures, SchedulerModel, TraceReplay

BASELINE, WATCH, HOURLY = "default scheduler", "`--watch`", "Hourly"
MODELS: dict[str, Callable[[int], SchedulerModel]] = {
    BASELINE: DefaultScheduler,
    WATCH: lambda _: Watching(),
    HOURLY: lambda _: HourlyRebalancing(),
}
CASES = {"tight": [BASELINE, WATCH, HOURLY], "day-and-night": [BASELINE, WATCH], "loose": [BASELINE, WATCH]}


def play(job: tuple[Path, str, str, int]) -> tuple[Figures, int, int]:
    """Return the week's figures, its evictions, and how many replacements landed on the same node."""
    data, scenario, name, seed = job
    logging.disable()
    model = MODELS[name](seed)
    figures = TraceReplay(write_script(SCENARIOS[scenario], data, seed), DefaultScheduler(seed)).run(model)
    return (
        (figures, model.evicted, model.came_back)
        if isinstance(model, RebalancingScheduler)
        else (figures, 0, 0)
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
def main(data: Path, seeds: int, first_seed: int) -> None:
    """DATA is as for benchmarks.traces."""
    cases = [(scenario, name) for scenario, names in CASES.items() for name in names]
    jobs = [(data, *case, first_seed + seed) for case in cases for seed in range(seeds)]
    with ProcessPoolExecutor() as pool:
        played = iter(list(progress(pool.map(play, jobs), "Replaying", len(jobs))))
    rows, default_hot_time = [], 0.0
    for scenario, name in cases:
        runs, evicted, came_back = zip(*islice(played, seeds), strict=True)
        hot = [run.hot_node_time for run in runs]
        if name == BASELINE:
            default_hot_time = fmean(hot)
        ratio = (
            f" ({fmean(hot) / default_hot_time:.3f}×)"
            if name != BASELINE and default_hot_time >= 0.05
            else ""
        )
        moves = [
            with_error([run.evictions_a_day for run in runs], ".1f"),
            f"{sum(came_back)} of {sum(evicted):,}",
        ]
        sd = with_error([run.cpu_sd for run in runs])
        rows.append(
            [
                SCENARIOS[scenario].title,
                name,
                with_error(hot) + ratio,
                sd,
                *(moves if name != BASELINE else ["", ""]),
            ]
        )
    print_table(
        ["Scenario", "Under", "Time over the ceiling, %", "CPU sd", "Evictions a day", "Came back"], rows
    )


if __name__ == "__main__":
    main()
