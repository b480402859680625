"""The CPU time of each command, start-up included, on the examples and on a cluster of about 500 nodes.

`demo` is left out, because its time is that of the control plane which it runs.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import urllib3

from benchmarks.checkouts import THIS_CHECKOUT, baseline_option
from benchmarks.reporting import print_table, progress
from extender.commands.demo.sandbox.plimsoll import PlimsollProcess
from extender.commands.demo.sandbox.process import free_port
from tools import example_history
from tools.example_history import EXAMPLES, HOT, HOT_CORES, TYPICAL, TYPICAL_CORES

# The two clusters of the examples have 27 nodes between them.
COPIES = 19
# Noise is a small part of a run this long, so it is not repeated.
LONG_SECONDS = 5

Arguments = Sequence[str | Path]


@dataclass(frozen=True)
class Inputs:
    """What the commands read at one size."""

    snapshot: Path
    """A cluster with a week's history."""
    replicas: int
    """How many pods `plan` places."""
    split: Arguments
    """The arguments of `split`."""


@dataclass(frozen=True)
class Checkout:
    """A copy of the source, run with this environment's Python and libraries."""

    root: Path
    scratch: Path

    def command(self, arguments: Arguments) -> list[str | Path]:
        # An installed package has its bytecode, so it is kept here too: only the first run compiles.
        variables = [f"PYTHONPATH={self.root}", f"PYTHONPYCACHEPREFIX={self.scratch / 'bytecode'}"]
        return ["env", "-i", *variables, sys.executable, "-P", "-m", "extender", *arguments]

    def run(self, arguments: Arguments) -> None:
        result = subprocess.run(self.command(arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if result.returncode:
            raise click.ClickException(f"{arguments[0]} failed in {self.root}: {os.fsdecode(result.stderr)}")

    @contextmanager
    def serving(self, snapshot: Path) -> Iterator[str]:
        """Run `serve` on loopback, and give its URL once it is ready."""
        address = f"127.0.0.1:{free_port()}"
        command = self.command(["serve", "--snapshot", snapshot, "--listen", address])
        with PlimsollProcess(command, self.scratch, address) as server:
            server.wait_until_ready()
            yield server.url

    def start_and_stop(self, snapshot: Path) -> None:
        with self.serving(snapshot):
            pass


def large_inputs(folder: Path) -> Inputs:
    """`COPIES` times the nodes and workloads of typical.json and week.json, in the same three pools."""
    nodes, pods = [], []
    apps: dict[str, example_history.App] = {}
    for cores_by_pool, originals in ((TYPICAL_CORES, TYPICAL), (HOT_CORES, HOT)):
        for pool, cores in cores_by_pool.items():
            in_pool = example_history.make_nodes({pool: cores * COPIES})
            nodes += in_pool
            for copy in range(COPIES):
                copies = {f"{pool}{name}{copy}": app for name, app in originals.items() if app.pool == pool}
                pods += example_history.make_pods(in_pool[copy * len(cores) :][: len(cores)], copies)
                apps |= copies
    usage = example_history.make_usage(pods, apps)
    snapshot = example_history.write(str(folder / "cluster.json"), nodes, pods, usage)
    pools = [
        {"name": pool, "nodeSelector": {"plimsoll/pool": pool}, "price": {"cpu": 0.01 * number}}
        for number, pool in enumerate([*TYPICAL_CORES, *HOT_CORES], start=1)
    ]
    job = {"replicas": 500, "cpu": 1, "memory": "2Gi", "hours": 2}
    (folder / "split.json").write_text(json.dumps({"job": job, "deadlineHours": 4, "pools": pools}))
    return Inputs(snapshot, 500, [folder / "split.json", "--snapshot", snapshot])


def place_a_pod(url: str) -> str:
    """Have the server decide among all its nodes for the pod default/web, and return the fullest node."""
    names: list[str] = [node["name"] for node in urllib3.request("GET", f"{url}/top").json()["nodes"]]
    request = json.loads((EXAMPLES / "request.json").read_text()) | {"NodeNames": names}
    urllib3.request("POST", f"{url}/select", json=request)
    return names[0]


def cases(checkout: Checkout, inputs: Inputs, url: str) -> dict[str, Callable[[], None]]:
    """By its title in the table, a function that runs each command once."""
    snapshot: Arguments = ["--snapshot", inputs.snapshot]
    commands: dict[str, Arguments] = {
        "`top`": ["top", "--url", url],
        "`top NODE`": ["top", place_a_pod(url), "--url", url],
        "`explain`": ["explain", "default/web", "--url", url],
        "`snapshot`": ["snapshot", *snapshot],
        "`split`": ["split", *inputs.split],
        "`plan`": ["plan", EXAMPLES / "web.yaml", f"--replicas={inputs.replicas}", *snapshot],
        "`rebalance`": ["rebalance", *snapshot],
        "`report`": ["report", *snapshot],
        "`rightsize`": ["rightsize", *snapshot],
    }
    return {"`serve`, until ready": partial(checkout.start_and_stop, inputs.snapshot)} | {
        title: partial(checkout.run, arguments) for title, arguments in commands.items()
    }


def cpu_seconds(run: Callable[[], None]) -> float:
    """The user and system time of the child processes that end during `run`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime


def compare(by_checkout: Sequence[Callable[[], None]], runs: int) -> str:
    """The least time of the first checkout, and any second one's. They take turns, to share the noise."""
    times = []
    for _ in range(runs):
        times.append([cpu_seconds(run) for run in by_checkout])
        if min(times[-1]) > LONG_SECONDS:
            break
    ours, *others = map(min, zip(*times, strict=True))
    return f"{ours:.2f}" + "".join(f" against {other:.2f} ({ours / other:.2f}×)" for other in others)


def measure(checkouts: Sequence[Checkout], inputs: Inputs, runs: int) -> dict[str, str]:
    """One column of the table, by the title of the row."""
    with ExitStack() as stack:
        by_checkout = [
            cases(checkout, inputs, stack.enter_context(checkout.serving(inputs.snapshot)))
            for checkout in checkouts
        ]
        return {
            title: compare([its_cases[title] for its_cases in by_checkout], runs)
            for title in progress(list(by_checkout[0]), inputs.snapshot.name)
        }


@click.command()
@baseline_option
@click.option("--runs", type=click.IntRange(2), default=3, show_default=True, help="The least time counts.")
def main(baseline: Path | None, runs: int) -> None:
    """Print the CPU seconds of each command."""
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = [Checkout(root, Path(scratch)) for root in (THIS_CHECKOUT, baseline) if root]
        rows = [
            [f"`{word}`", compare([partial(checkout.run, [word]) for checkout in checkouts], runs), ""]
            for word in ("--version", "--help", "scheduler-config")
        ]
        split: Arguments = [EXAMPLES / "split-deadline.yaml", "--snapshot", EXAMPLES / "cluster.yaml"]
        small = measure(checkouts, Inputs(EXAMPLES / "week.json", 10, split), runs)
        large = measure(checkouts, large_inputs(Path(scratch)), runs)
    rows += [[title, small[title], large[title]] for title in small]
    nodes = COPIES * sum(map(len, (TYPICAL_CORES | HOT_CORES).values()))
    print_table(["Command", "CPU seconds on the examples", f"On {nodes} nodes"], rows)


if __name__ == "__main__":
    main()
