"""`python -m benchmarks.speed [PART ...] [OPTIONS]`"""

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
    "rate-limited": throughput.run_rate_limited,
    "modes": throughput.run_others,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--nodes",
    "shapes",
    type=throughput.ClusterShape.parse,
    metavar="N[-plain]",
    multiple=True,
    help="For throughput: a cluster to measure. Repeatable. By default 500 and 5000, each also plain.",
)
@click.option("--rounds", type=click.IntRange(1), default=throughput.ROUNDS, help="For throughput.")
@click.option(
    "--deployments",
    type=click.IntRange(1),
    default=throughput.PODS_A_RUN // throughput.REPLICAS,
    help=f"For throughput: how many workloads of {throughput.REPLICAS} pods each run schedules.",
)
def main(
    parts: tuple[str, ...], shapes: tuple[throughput.ClusterShape, ...], rounds: int, deployments: int
) -> None:
    """Measure these parts, or all. Leave the machine idle meanwhile."""
    for part in parts or PARTS:
        if part == "throughput":
            throughput.run(shapes or throughput.SHAPES, rounds, deployments * throughput.REPLICAS)
        else:
            PARTS[part]()


if __name__ == "__main__":
    main()
