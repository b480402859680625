"""`python -m benchmarks.speed [PART ...]`"""

import click

from benchmarks.speed import churn, latency, load, throughput

PARTS = {"latency": latency, "load": load, "churn": churn, "throughput": throughput}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure these parts, or all. Leave the machine idle meanwhile."""
    for part in parts or PARTS:
        PARTS[part].run()


if __name__ == "__main__":
    main()
