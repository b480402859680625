"""Place a production cluster's pods under the real kube-scheduler, with Plimsoll and without."""

import csv
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean

import click

from benchmarks.reporting import print_table, progress
from extender.commands.demo.outcome import levels, requests_of
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.cluster import PODS, SandboxCluster
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.objects import Json
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.server.scheduler_config import extender_entry
from tools.testbed import create_in_any_order

GPU = "nvidia.com/gpu"
NODE_FILE, POD_FILE = "openb_node_list_all_node.csv", "openb_pod_list_default.csv"
# All pods have one priority, so looking for victims would find none, and take most of the time.
NO_PREEMPTION = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "no-preemption"},
    "globalDefault": True,
    "preemptionPolicy": "Never",
}

# Each case's flags for `plimsoll serve`. The default scheduler runs beside them.
CASES: dict[str, list[list[str]]] = {
    "without-gpus": [[]],
    "with-gpus": [[], [f"--resources=cpu,memory,{GPU}"], ["--strategy=pack"]],
}


@dataclass(frozen=True)
class PlacementResult:
    """How one scheduler placed the trace's pods."""

    cpu_sd: float
    """The standard deviation of requested CPU between nodes, in percentage points."""
    memory_sd: float
    """The standard deviation of requested memory between nodes, in percentage points."""
    pending: float
    """The number of pods left Pending."""
    gpus: float
    """The number of GPUs allocated."""


def read_trace(folder: Path, with_gpus: bool) -> tuple[list[Json], list[Json]]:
    """The nodes and pods. A pod that shares a GPU in the trace requests a whole one, as Kubernetes needs."""

    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))

    def gpus(count: str) -> dict[str, int]:
        return {GPU: int(count)} if with_gpus and int(count) else {}

    try:
        nodes = [
            objects.node(row["sn"], f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", more=gpus(row["gpu"]))
            for row in rows(NODE_FILE)
        ]
        pods = [
            objects.pod(
                row["name"], f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", devices=gpus(row["num_gpu"])
            )
            for row in rows(POD_FILE)
        ]
    except (OSError, KeyError, ValueError) as error:
        raise click.ClickException(f"{folder} does not hold the openb trace: {error}") from None
    return nodes, pods


def replay(nodes: list[Json], pods: list[Json], flags: Sequence[str] | None) -> PlacementResult:
    """Schedule the pods, without Plimsoll if `flags` is None.

    The scheduler starts last, and takes the pods in order of name.
    """
    with control_plane(control_plane_programs()) as plane:
        plane.cluster.create(NO_PREEMPTION)
        create_in_any_order(plane.cluster, [*nodes, *pods])
        plimsoll = None if flags is None else plane.start_plimsoll([*flags, "--log-level=warning"])
        plane.start_scheduler(*([extender_entry(plimsoll.url)] if plimsoll else []))
        last = max(pod["metadata"]["name"] for pod in pods)
        wait_until("the last pod", lambda: _attempted(plane.cluster.get(f"{PODS}/{last}")), 900, every=1)
        wait_until("every pod to be attempted", lambda: _all_attempted(plane.cluster), every=1)
        bound = plane.cluster.bound_pods()
        if plimsoll and plimsoll.metric("plimsoll_holds_ended_total", outcome="landed") < 0.99 * len(bound):
            raise click.ClickException("Plimsoll did not place the pods, so the run says nothing of it")
    level = levels(nodes, bound)
    return PlacementResult(
        level.cpu.sd,
        level.memory.sd,
        len(pods) - len(bound),
        sum(requests_of(pod).get(GPU, 0) for pod in bound),
    )


def _attempted(pod: Json) -> bool:
    return any(condition["type"] == "PodScheduled" for condition in pod["status"].get("conditions", ()))


def _all_attempted(cluster: SandboxCluster) -> bool:
    return all(map(_attempted, cluster.items(PODS, {"fieldSelector": "spec.nodeName="})))


def _row(name: str, result: PlacementResult, baseline: PlacementResult) -> list[str]:
    return [
        name,
        f"{result.cpu_sd:.1f} ({result.cpu_sd / baseline.cpu_sd:.2f}×)",
        f"{result.memory_sd:.1f} ({result.memory_sd / baseline.memory_sd:.2f}×)",
        f"{result.pending:.0f}",
        f"{result.gpus:.0f} ({result.gpus / baseline.gpus:.3f}×)" if baseline.gpus else "",
    ]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--runs", type=click.IntRange(1), default=1, show_default=True, help="Runs to average.")
def main(folder: Path, cases: Sequence[str], runs: int) -> None:
    """FOLDER holds the two CSV files of the openb trace; benchmarks/README.md says where to get them."""
    for case in cases:
        nodes, pods = read_trace(folder, with_gpus=case == "with-gpus")
        results = {}
        for flags in [None, *CASES[case]]:
            name = "default scheduler" if flags is None else " ".join(["Plimsoll", *flags])
            measured = [astuple(replay(nodes, pods, flags)) for _ in progress(range(runs), f"{case}: {name}")]
            results[name] = PlacementResult(*map(fmean, zip(*measured, strict=True)))
        print_table(
            [case, "CPU sd", "Memory sd", "Pods pending", "GPUs allocated"],
            [_row(name, result, results["default scheduler"]) for name, result in results.items()],
        )


if __name__ == "__main__":
    main()
