"""The trace benchmark on a pool that an autoscaler grows and shrinks: what each recipe costs and saves."""

import logging
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import fmean

import click

from benchmarks.reporting import print_table, progress, with_error
from benchmarks.traces.autoscaled import POOLS, autoscaled_script
from benchmarks.traces.autoscalers import AutoscaledReplay, ClusterAutoscaler, Karpenter
from benchmarks.traces.floored import WatchingWithFloor
from benchmarks.traces.peers import DefaultScheduler, MostAllocated
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.rebalancing import Watching
from benchmarks.traces.simulation import Figures, SchedulerModel
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy

AUTOSCALERS: dict[str, type[AutoscaledReplay]] = {
    "Cluster Autoscaler": ClusterAutoscaler,
    "Karpenter": Karpenter,
}
# The floor's maximum is so high that it is never reached.
_MAXIMUM, _SHRINK = 100, Policy(Strategy.SHRINK)
BASELINE = "default scheduler"
MODELS: dict[str, Callable[[int], SchedulerModel]] = {
    BASELINE: DefaultScheduler,
    "default scheduler, `MostAllocated`": MostAllocated,
    "`level`": lambda _: PlimsollScheduler(),
    "`shrink`": lambda _: PlimsollScheduler(policy=_SHRINK),
    "`shrink`, `--watch`": lambda _: Watching(_SHRINK),
    "`shrink`, `--watch --spare-for 12h`": lambda _: Watching(_SHRINK, spare_for=12 * 3600),
    "`shrink`, `--watch`, floor": lambda _: WatchingWithFloor(_SHRINK, _MAXIMUM),
    "`level`, `--watch`, floor": lambda _: WatchingWithFloor(Policy(), _MAXIMUM),
    "`shrink`, floor at 70%": lambda _: WatchingWithFloor(_SHRINK, _MAXIMUM, 0.7),
    "`level`, floor at 70%": lambda _: WatchingWithFloor(Policy(), _MAXIMUM, 0.7),
}
RECIPES = {
    "Cluster Autoscaler": [BASELINE, "`shrink`, `--watch`", "`shrink`, `--watch`, floor"],
    "Karpenter": [BASELINE, "`level`, `--watch`, floor"],
}
# Setups that are not recommended, which are played only on the first pool.
OTHERS = {
    "Cluster Autoscaler": [
        "default scheduler, `MostAllocated`",
        "`level`",
        "`shrink`",
        "`shrink`, `--watch --spare-for 12h`",
        "`shrink`, floor at 70%",
    ],
    "Karpenter": ["`level`", "`level`, floor at 70%"],
}


def play(job: tuple[Path, str, str, str, int]) -> Figures:
    data, pool, autoscaler, model, seed = job
    logging.disable()
    script = autoscaled_script(POOLS[pool], data, seed, is_karpenters=AUTOSCALERS[autoscaler] is Karpenter)
    return AUTOSCALERS[autoscaler](script, DefaultScheduler(seed)).run(MODELS[model](seed))


def cells(runs: list[Figures], default_runs: list[Figures]) -> list[str]:
    """One setup's cells, with ratios to the default scheduler's."""

    def values(field: str) -> list[float]:
        return [getattr(run, field) for run in runs]

    def ratio(field: str, decimals: int = 2) -> str:
        if runs is default_runs:
            return ""
        baseline = fmean(getattr(run, field) for run in default_runs)
        return f" ({fmean(values(field)) / max(baseline, 1e-9):.{decimals}f}×)"

    return [
        f"{fmean(values('nodes')):.1f}" + ratio("nodes", decimals=3),
        with_error(values("hot_node_time")) + ratio("hot_node_time"),
        f"{fmean(values('evictions_a_day')):.0f}" + ratio("evictions_a_day"),
        f"{fmean(values('missing_a_zone')):.1f}%",
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--pool", "pools", type=click.Choice(list(POOLS)), multiple=True, default=list(POOLS))
@click.option("--others/--no-others", default=True, help="Also play the strategies that are no recipe.")
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
def main(data: Path, pools: list[str], others: bool, seeds: int, first_seed: int) -> None:
    """DATA is as for benchmarks.traces."""
    for pool in pools:
        has_others = others and pool == next(iter(POOLS))
        cases = []
        for autoscaler in AUTOSCALERS:
            cases += [(autoscaler, model) for model in RECIPES[autoscaler]]
            if has_others:
                cases += [(autoscaler, model) for model in OTHERS[autoscaler]]
        jobs = [(data, pool, *case, first_seed + seed) for case in cases for seed in range(seeds)]
        with ProcessPoolExecutor() as workers:
            played = iter(list(progress(workers.map(play, jobs), POOLS[pool].title, len(jobs))))
        runs = {case: list(islice(played, seeds)) for case in cases}
        print_table(
            [
                POOLS[pool].title,
                "Under",
                "Nodes",
                "Time over the ceiling, %",
                "Evictions a day",
                "Miss a zone",
            ],
            [[*case, *cells(case_runs, runs[case[0], BASELINE])] for case, case_runs in runs.items()],
        )


if __name__ == "__main__":
    main()
