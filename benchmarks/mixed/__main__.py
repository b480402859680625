"""`python -m benchmarks.mixed`"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import msgspec

from benchmarks.mixed.groups import Kind
from benchmarks.mixed.judge import Exposure, PairedRun
from benchmarks.mixed.play import PHASES, Run, play, theatre
from benchmarks.mixed.scenario import draw_scenario
from benchmarks.reporting import print_table
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS

RUNS = FIRST, SECOND, OURS = "stock-1", "stock-2", "plimsoll"


def play_seeds(seeds: range, folder: Path, small: bool) -> None:
    """Each run is saved, and one that has been is not played again."""
    with theatre(control_plane_programs()) as plane:
        for seed in seeds:
            for name in RUNS:
                if not (path := folder / f"{seed}-{name}.json").exists():
                    start = None if name == FIRST else _saved(folder, seed, FIRST).start
                    run = play(plane, draw_scenario(seed, small), start, name == OURS)
                    path.write_bytes(msgspec.json.encode(run))
            click.echo(f"Played seed {seed}", err=True)


def _saved(folder: Path, seed: int, name: str) -> Run:
    return msgspec.json.decode((folder / f"{seed}-{name}.json").read_bytes(), type=Run)


_COLUMNS = ["Hottest node: stock → Plimsoll", "Within 5 points", "More exposed", "Less exposed", "Pending"]


def _cells(trials: list[PairedRun], phase: str | None = None, kind: Kind | None = None) -> list[str]:
    pairs = list(filter(None, (trial.against_stock(phase, kind) for trial in trials)))
    stock, ours = map(fmean, zip(*pairs, strict=True)) if pairs else (0, 0)
    exposures = [each for trial in trials for each in trial.exposures(kind) if phase in (None, each.phase)]
    pending = [
        sum(t.pending([*t.stock, t.ours][run], phase, kind) for t in trials) for run in range(len(RUNS))
    ]
    return [
        f"{stock:.0f}% → {ours:.0f}%",
        f"{sum(ours <= stock + DESTINATION_MARGIN_POINTS for stock, ours in pairs)} of {len(pairs)}",
        f"{sum(each.is_worse for each in exposures)} of {len(exposures):,}" if exposures else "",
        f"{sum(each.is_better for each in exposures)}" if exposures else "",
        "{} and {} → {}".format(*pending),
    ]


def _advised(trials: list[PairedRun], kind: Kind | None) -> str:
    outcomes = [trial.outcomes(kind) for trial in trials]
    total = sum(each.total() for each in outcomes)
    return f"{1 - sum(each['decided'] for each in outcomes) / max(total, 1):.1%} of {total:,}"


def _describe(seed: int, loss: Exposure) -> str:
    group = loss.group
    return (
        f"seed {seed}, {loss.phase}: {group.name} ({group.kind}, {group.replicas}, {group.preference}) has "
        f"{loss.ours} in one {loss.topology_key}, and under stock {loss.stock}"
    )


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=20, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--folder", type=Path, default="build/mixed", show_default=True, help="Where runs are saved.")
@click.option("--keep", type=click.Choice(["stock", "all"]), help="Use these saved runs again.")
@click.option("--small", is_flag=True, help="Draw clusters of 4 to 6 nodes, as the tests do.")
def main(seeds: int, first_seed: int, folder: Path, keep: str | None, small: bool) -> None:
    """Play each seed twice under stock, and once under Plimsoll. Each loss is listed on standard error."""
    folder = folder / "small" if small else folder
    folder.mkdir(parents=True, exist_ok=True)
    chosen, workers = range(first_seed, first_seed + seeds), min(seeds, os.cpu_count() or 1)
    for name in {None: RUNS, "stock": [OURS], "all": []}[keep]:
        for seed in chosen:
            (folder / f"{seed}-{name}.json").unlink(missing_ok=True)
    with ProcessPoolExecutor(workers) as pool:
        shares = [chosen[number::workers] for number in range(workers)]
        list(pool.map(partial(play_seeds, folder=folder, small=small), shares))
    trials = []
    for seed in chosen:
        *stock, ours = (_saved(folder, seed, name) for name in RUNS)
        trials.append(PairedRun(draw_scenario(seed, small), stock, ours))
        for exposure in trials[-1].exposures():
            if exposure.is_worse:
                click.echo(_describe(seed, exposure), err=True)
    print_table(["After", *_COLUMNS], [[phase or "Any", *_cells(trials, phase)] for phase in [*PHASES, None]])
    rows = [[kind or "All", *_cells(trials, kind=kind), _advised(trials, kind)] for kind in [*Kind, None]]
    print_table(["Pods", *_COLUMNS, "Not decided"], rows)
    differing = sum(len(set(each.stock)) > 1 for trial in trials for each in trial.exposures())
    click.echo(f"One of stock's runs is more exposed than the other in {differing} checks.")


if __name__ == "__main__":
    main()
