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
from benchmarks.traces.autoscalers import Autoscaled, ClusterAutoscaler, Karpenter
from benchmarks.traces.floored import Floored
from benchmarks.traces.peers import MostAllocated, Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.rebalancing import Watching
from benchmarks.traces.simulation import Figures, Model
from extender.scheduler.scoring.policy import Policy, Strategy

AUTOSCALERS: dict[str, type[Autoscaled]] = {"Cluster Autoscaler": ClusterAutoscaler, "Karpenter": Karpenter}
# The floor's maximum is so high that it is never reached.
_MAXIMUM, _SHRINK = 100, Policy(Strategy.SHRINK)
STOCK = "stock"
MODELS: dict[str, Callable[[int], Model]] = {
    STOCK: Stock,
    "stock, `MostAllocated`": MostAllocated,
    "`level`": lambda _: Plimsoll(),
    "`shrink`": lambda _: Plimsoll(policy=_SHRINK),
    "`shrink`, `--watch`": lambda _: Watching(_SHRINK),
    "`shrink`, `--watch --spare-for 12h`": lambda _: Watching(_SHRINK, spare_for=12 * 3600),
    "`shrink`, `--watch`, floor": lambda _: Floored(_SHRINK, _MAXIMUM),
    "`level`, `--watch`, floor": lambda _: Floored(Policy(), _MAXIMUM),
    "`shrink`, floor at 70%": lambda _: Floored(_SHRINK, _MAXIMUM, 0.7),
    "`level`, floor at 70%": lambda _: Floored(Policy(), _MAXIMUM, 0.7),
}
RECIPES = {
    "Cluster Autoscaler": [STOCK, "`shrink`, `--watch`", "`shrink`, `--watch`, floor"],
    "Karpenter": [STOCK, "`level`, `--watch`, floor"],
}
# These are played only on the first pool.
OTHERS = {
    "Cluster Autoscaler": [
        "stock, `MostAllocated`",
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
    return AUTOSCALERS[autoscaler](script, Stock(seed)).run(MODELS[model](seed))


def cells(runs: list[Figures], stock: list[Figures]) -> list[str]:
    def cell(figure: str, form: str, show: Callable[[list[float], str], str]) -> str:
        own, base = ([getattr(run, figure) for run in each] for each in (runs, stock))
        ratio = fmean(own) / max(fmean(base), 1e-9)
        return show(own, form) + (
            f" ({ratio:.{2 if figure != 'nodes' else 3}f}×)" if runs is not stock else ""
        )

    def mean(values: list[float], form: str) -> str:
        return f"{fmean(values):{form}}"

    return [
        cell("nodes", ".1f", mean),
        cell("hot_node_time", ".2f", with_error),
        cell("evictions_a_day", ".0f", mean),
        f"{fmean(run.missing_a_zone for run in runs):.1f}%",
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
        cases = [(name, model) for name in AUTOSCALERS for model in RECIPES[name] + OTHERS[name] * has_others]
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
            [[*case, *cells(each, runs[case[0], STOCK])] for case, each in runs.items()],
        )


if __name__ == "__main__":
    main()
