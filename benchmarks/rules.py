"""What each rule is worth: the trace benchmark with one rule taken out of Plimsoll at a time."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple
from itertools import product
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np

from benchmarks.reporting import print_table, progress
from benchmarks.traces.peers import Stock
from benchmarks.traces.product import Plimsoll
from benchmarks.traces.scenario import SCENARIOS, write_script
from benchmarks.traces.simulation import Figures, Simulation
from extender.ledger import demands, load, sampling
from extender.ledger.smoothing import FIRST_SAMPLE_SECONDS
from extender.placement import ordering

WITHOUT: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "Nothing": nullcontext,
    "Learned demand": lambda: patch.object(demands.DemandTable, "learn", lambda *_: None),
    "Smoothing of demand": lambda: patch.object(demands, "SMOOTHING_SECONDS", FIRST_SAMPLE_SECONDS),
    "Smoothing of a pod's use": lambda: patch.object(sampling, "SMOOTHING_SECONDS", FIRST_SAMPLE_SECONDS),
    "The blend with requests": lambda: patch.object(load.Load, "blend", lambda _, use, _requests: use),
    "A rollout's own room": lambda: patch.object(
        load.Load, "counted", lambda _, pods, _now: np.zeros((2, len(pods)))
    ),
    "Headroom (rule 4)": lambda: patch.object(ordering, "headroom", lambda *_: []),
    "Spreading (rule 3)": lambda: patch.object(ordering, "spread_by_size", lambda *_: []),
}
COLUMNS = {
    "CPU sd": "{0.cpu_sd:.2f}",
    "Memory sd": "{0.memory_sd:.2f}",
    "Node-time over 80%": "{0.hot_node_time:.2f}%",
    "Over 95% requested": "{0.brimful_node_time:.1f}%",
    "Miss a zone": "{0.missing_a_zone:.1f}%",
}


def play(job: tuple[Path, str, str, int]) -> tuple[float, ...]:
    data, scenario, rule, seed = job
    with WITHOUT[rule]():
        return astuple(Simulation(write_script(SCENARIOS[scenario], data, seed), Stock(seed)).run(Plimsoll()))


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--scenario", type=click.Choice(list(SCENARIOS)), default="tight", show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=12, show_default=True)
def main(data: Path, scenario: str, seeds: int) -> None:
    """DATA is as for benchmarks.traces."""
    jobs = list(product([data], [scenario], WITHOUT, range(seeds)))
    with ProcessPoolExecutor() as pool:
        runs = np.array(list(progress(pool.map(play, jobs), "Replaying", len(jobs))))
    means = [Figures(*row) for row in runs.reshape(len(WITHOUT), seeds, -1).mean(axis=1)]
    rows = [
        [rule, *(cell.format(row) for cell in COLUMNS.values())]
        for rule, row in zip(WITHOUT, means, strict=True)
    ]
    print_table(["Taken out", *COLUMNS], rows)


if __name__ == "__main__":
    main()
