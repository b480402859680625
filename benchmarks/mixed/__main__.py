"""`python -m benchmarks.mixed`"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import msgspec

from benchmarks.mixed.groups import PodKind
from benchmarks.mixed.judge import Exposure, PairedRun
from benchmarks.mixed.play import PHASES, MixedRun, mixed_control_plane, play
from benchmarks.mixed.scenario import draw_scenario
from benchmarks.reporting import print_table
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.scheduler.margins import DESTINATION_MARGIN_POINTS

RUNS = FIRST, SECOND, OURS = "default-1", "default-2", "plimsoll"


def play_seeds(seeds: range, folder: Path, small: bool) -> None:
    """Play and save each run that has not been saved yet."""
    with mixed_control_plane(control_plane_programs()) as plane:
        for seed in seeds:
            for name in RUNS:
                path = folder / f"{seed}-{name}.json"
                if not path.exists():
                    start = None if name == FIRST else _saved(folder, seed, FIRST).start
                    run = play(plane, draw_scenario(seed, small), start, name == OURS)
                    path.write_bytes(msgspec.json.encode(run))
            click.echo(f"Played seed {seed}", err=True)


def _saved(folder: Path, seed: int, name: str) -> MixedRun:
    return msgspec.json.decode((folder / f"{seed}-{name}.json").read_bytes(), type=MixedRun)


_COLUMNS = [
    "Hottest node: default scheduler → Plimsoll",
    "Within 5 points",
    "More exposed",
    "Less exposed",
    "Pending",
]


def _cells(paired_runs: list[PairedRun], phase: str | None = None, kind: PodKind | None = None) -> list[str]:
    pairs = list(filter(None, (paired.hottest_pair(phase, kind) for paired in paired_runs)))
    baseline, ours = map(fmean, zip(*pairs, strict=True)) if pairs else (0, 0)
    exposures = [
        exposure
        for paired in paired_runs
        for exposure in paired.exposures(kind)
        if phase in (None, exposure.phase)
    ]
    pending = [0] * len(RUNS)
    for paired in paired_runs:
        for index, run in enumerate([*paired.baseline, paired.ours]):
            pending[index] += paired.pending(run, phase, kind)
    return [
        f"{baseline:.0f}% → {ours:.0f}%",
        f"{sum(ours <= baseline + DESTINATION_MARGIN_POINTS for baseline, ours in pairs)} of {len(pairs)}",
        f"{sum(exposure.is_worse for exposure in exposures)} of {len(exposures):,}" if exposures else "",
        f"{sum(exposure.is_better for exposure in exposures)}" if exposures else "",
        "{} and {} → {}".format(*pending),
    ]


def _not_decided(paired_runs: list[PairedRun], kind: PodKind | None) -> str:
    outcomes = [paired.outcomes(kind) for paired in paired_runs]
    total = sum(counts.total() for counts in outcomes)
    return f"{1 - sum(counts['decided'] for counts in outcomes) / max(total, 1):.1%} of {total:,}"


def _describe(seed: int, loss: Exposure) -> str:
    group = loss.group
    return (
        f"seed {seed}, {loss.phase}: {group.name} ({group.kind}, {group.replicas}, {group.preference}) has "
        f"{loss.ours} in one {loss.topology_key}, and under the default scheduler {loss.baseline}"
    )


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=20, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--folder", type=Path, default="build/mixed", show_default=True, help="Where runs are saved.")
@click.option("--keep", type=click.Choice(["default", "all"]), help="Use these saved runs again.")
@click.option("--small", is_flag=True, help="Draw clusters of 4 to 6 nodes, as the tests do.")
def main(seeds: int, first_seed: int, folder: Path, keep: str | None, small: bool) -> None:
    """Play each seed twice without Plimsoll and once with it. Regressions are listed on standard error."""
    folder = folder / "small" if small else folder
    folder.mkdir(parents=True, exist_ok=True)
    chosen, workers = range(first_seed, first_seed + seeds), min(seeds, os.cpu_count() or 1)
    for name in {None: RUNS, "default": [OURS], "all": []}[keep]:
        for seed in chosen:
            (folder / f"{seed}-{name}.json").unlink(missing_ok=True)
    with ProcessPoolExecutor(workers) as pool:
        shares = [chosen[number::workers] for number in range(workers)]
        list(pool.map(partial(play_seeds, folder=folder, small=small), shares))
    paired_runs = []
    for seed in chosen:
        *baseline, ours = (_saved(folder, seed, name) for name in RUNS)
        paired_runs.append(PairedRun(draw_scenario(seed, small), baseline, ours))
        for exposure in paired_runs[-1].exposures():
            if exposure.is_worse:
                click.echo(_describe(seed, exposure), err=True)
    print_table(
        ["After", *_COLUMNS], [[phase or "Any", *_cells(paired_runs, phase)] for phase in [*PHASES, None]]
    )
    rows = [
        [kind or "All", *_cells(paired_runs, kind=kind), _not_decided(paired_runs, kind)]
        for kind in [*PodKind, None]
    ]
    print_table(["Pods", *_COLUMNS, "Not decided"], rows)
    differing = sum(
        len(set(exposure.baseline)) > 1 for paired in paired_runs for exposure in paired.exposures()
    )
    click.echo(f"The default scheduler's two runs differ in exposure in {differing} checks.")


if __name__ == "__main__":
    main()
