"""`python -m benchmarks.speed [PART ...]`"""

from collections.abc import Callable

import click

from benchmarks.speed import churn, latency, load, rebalance, relist, throughput, watch

PARTS: dict[str, Callable[[], None]] = {
    "latency": latency.run,
    "load": load.run,
    "relist": relist.run,
    "relist-prometheus": lambda: relist.run(prometheus=True),
    "watch": watch.run,
    "rebalance": rebalance.run,
    "churn": churn.run,
    "throughput": throughput.run,
    "modes": throughput.run_others,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure these parts, or all. Leave the machine idle meanwhile."""
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
