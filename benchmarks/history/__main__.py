"""`report` and `rightsize` against a real Prometheus, backfilled with weeks of the Google trace."""

import tempfile
from pathlib import Path

import click

from benchmarks.checkouts import baseline_option
from benchmarks.history.accuracy import measure_accuracy
from benchmarks.history.cost import CLUSTERS, measure_cost

_PARTS = ["accuracy", *CLUSTERS]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Autoscaled weeks.")
@baseline_option
def main(data: Path, parts: tuple[str, ...], seeds: int, baseline: Path | None) -> None:
    """DATA is as for benchmarks.traces."""
    for part in parts or _PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            if part == "accuracy":
                measure_accuracy(data, Path(scratch), seeds)
            else:
                measure_cost(part, data, Path(scratch), baseline)


if __name__ == "__main__":
    main()
