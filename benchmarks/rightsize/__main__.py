"""The command: play the cases that have no saved result, and print the tables."""

import logging
import traceback
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.reporting import progress
from benchmarks.rightsize.cases import GROUPS
from benchmarks.rightsize.playing import CaseResult, Week
from benchmarks.rightsize.saved import SavedResults
from benchmarks.rightsize.tables import print_tables


def play(data: Path, group: str, saved: SavedResults) -> str | None:
    """Play one seed of a group. A failure is returned as text, so that the other seeds still run."""
    logging.disable()
    missing = [case for case in GROUPS[group] if saved.read(case.name, CaseResult) is None]
    try:
        if missing:
            week = Week(data, missing[0].cluster, saved)
            for case in missing:
                week.result(case)
    except click.ClickException:
        raise
    except Exception:
        return f"Seed {saved.seed} of {group} failed:\n{traceback.format_exc()}"
    return None


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--group", "groups", type=click.Choice(list(GROUPS)), multiple=True, default=list(GROUPS))
@click.option("--seeds", type=click.IntRange(1), default=24, show_default=True)
@click.option("--first-seed", type=click.IntRange(0), default=100, show_default=True, help="Tune below it.")
@click.option("--jobs", type=click.IntRange(1), help="Seeds to play at once.  [default: one for each core]")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each result in this folder, and reuse those that it has. Empty it when the code changes.",
)
@click.option("--print-only", is_flag=True, help="Play nothing, and print the results that --cache has.")
def main(
    data: Path,
    groups: list[str],
    seeds: int,
    first_seed: int,
    jobs: int | None,
    cache: Path | None,
    print_only: bool,
) -> None:
    """DATA is as for benchmarks.traces."""
    if print_only and not (cache and cache.is_dir()):
        raise click.UsageError("--print-only needs the --cache folder of an earlier run")
    folder = cache or Path(click.get_current_context().with_resource(TemporaryDirectory()))
    folder.mkdir(parents=True, exist_ok=True)
    saved = [SavedResults(folder, seed) for seed in range(first_seed, first_seed + seeds)]
    failures = []
    if not print_only:
        with Pool(jobs) as workers:
            # One group ends before the next starts, since later groups reuse the advice of earlier ones.
            for group in (group for group in GROUPS if group in groups):
                played = workers.imap_unordered(partial(play, data, group), saved)
                failures += [failure for failure in progress(played, group, seeds) if failure]
    print_tables(saved)
    if failures:
        raise click.ClickException("\n".join(["The tables lack some seeds.", *failures]))


if __name__ == "__main__":
    main()
