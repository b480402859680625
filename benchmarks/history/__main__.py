"""`report` and `rightsize` against a real Prometheus, backfilled with weeks of the Google trace."""

import tempfile
from pathlib import Path

import click

from benchmarks.history.accuracy import measure_accuracy
from benchmarks.history.cost import CLUSTERS, measure_cost

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_PARTS = ["accuracy", *CLUSTERS]


@click.command()
@click.argument("data", type=_FOLDER)
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Autoscaled weeks.")
@click.option("--baseline", type=_FOLDER, help="Another checkout of Plimsoll, to compare the cost with.")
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
