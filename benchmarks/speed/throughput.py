"""Pods a second under the real kube-scheduler, with Plimsoll and without."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.reporting import print_table, progress
from benchmarks.speed import objects
from benchmarks.speed.server import idle_extender
from extender.clients.api_server.client import PartialObjectMetadata
from extender.commands.demo.sandbox.cluster import PODS, SandboxCluster
from extender.commands.demo.sandbox.control_plane import ControlPlane, control_plane
from extender.commands.demo.sandbox.objects import deployment, pod
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.server.scheduler_config import extender_entry
from tools.testbed import create_in_any_order

REPLICAS = 50
PODS_A_RUN = 1000
# The default rate limit of 50 a second allows a burst of 100, which takes some hundreds of pods to use up.
UNTIMED_WHEN_LIMITED = 500


class _Event(msgspec.Struct):
    object: PartialObjectMetadata


@dataclass(frozen=True)
class SchedulerSetup:
    """One way to configure kube-scheduler and its extender."""

    name: str
    mode: str | None = None
    """The `--mode` of `plimsoll serve`, or None if Plimsoll does not run."""
    plain: bool = False
    """Whether the extender is called through `/filter` and `/prioritize`."""


BASELINE, DECIDING = SchedulerSetup("Default scheduler"), SchedulerSetup("Plimsoll", "decide")
IDLE = SchedulerSetup("Idle extender")
OTHERS = [
    SchedulerSetup("Advise mode", "advise"),
    SchedulerSetup("The plain entry", "decide", plain=True),
]
# A shared machine's speed drifts, and fewer rounds cannot tell a gain of a third from none.
ROUNDS = 7


@dataclass(frozen=True)
class ThroughputRun:
    """The speed and cost of scheduling one batch of pods."""

    pods_a_second: float
    busy_cores: float
    """The mean number of cores in use, by all processes on the machine."""

    @property
    def cpu_milliseconds_a_pod(self) -> float:
        return 1000 * self.busy_cores / self.pods_a_second


@dataclass(frozen=True)
class ClusterShape:
    """The cluster to schedule on."""

    nodes: int
    is_plain: bool = False
    """Whether nodes have no zone and pods no controller, which leaves kube-scheduler least to score."""

    @property
    def name(self) -> str:
        return f"{self.nodes:,}{', plain' if self.is_plain else ''}"

    @classmethod
    def parse(cls, text: str) -> "ClusterShape":
        """Read a number of nodes, such as 500 or 500-plain. Raises ValueError."""
        nodes = text.removesuffix("-plain")
        if not nodes.isdecimal() or int(nodes) < 2:
            raise ValueError("expected at least 2 nodes, as in 500 or 500-plain")
        return cls(int(nodes), is_plain=nodes != text)


SHAPES = tuple(ClusterShape(nodes, is_plain) for nodes in (500, 5000) for is_plain in (False, True))


def run(shapes: Sequence[ClusterShape] = SHAPES, rounds: int = ROUNDS, pods: int = PODS_A_RUN) -> None:
    """Compare Plimsoll with the default scheduler and the idle extender, with the API rate limit lifted."""
    rows = []
    for shape in shapes:
        with _cluster_of(shape) as plane:
            runs = _in_rounds(plane, shape, [BASELINE, DECIDING, IDLE], rounds, pods, limited=False)
        for baseline in (BASELINE, IDLE):
            rows.append([shape.name, baseline.name, *_compared(runs[DECIDING], runs[baseline])])
    print_table(["Nodes", "Baseline", *_COLUMNS], rows)


def run_rate_limited(pods: int = PODS_A_RUN) -> None:
    """Compare Plimsoll with the default scheduler, at kube-scheduler's default API rate limit."""
    rows = []
    for shape in (shape for shape in SHAPES if not shape.is_plain):
        with _cluster_of(shape) as plane:
            runs = _in_rounds(plane, shape, [BASELINE, DECIDING], 1, pods, limited=True)
        rows.append([shape.name, *_compared(runs[DECIDING], runs[BASELINE])])
    print_table(["Nodes", *_COLUMNS], rows)


def run_others(nodes: int = 500, pods: int = PODS_A_RUN) -> None:
    """Compare the other ways of calling an extender with the default scheduler."""
    shape = ClusterShape(nodes)
    with _cluster_of(shape) as plane:
        runs = _in_rounds(plane, shape, [BASELINE, *OTHERS], ROUNDS, pods, limited=False)
    rows = [[setup.name, *_compared(runs[setup], runs[BASELINE])] for setup in OTHERS]
    print_table(["Setup", *_COLUMNS], rows)


@contextmanager
def _cluster_of(shape: ClusterShape) -> Iterator[ControlPlane]:
    with control_plane(control_plane_programs()) as plane:
        node = objects.plain_node if shape.is_plain else objects.node
        create_in_any_order(plane.cluster, map(node, range(shape.nodes)))
        if not shape.is_plain:
            plane.start_controllers()
        yield plane


def _in_rounds(
    plane: ControlPlane,
    shape: ClusterShape,
    setups: list[SchedulerSetup],
    rounds: int,
    pods: int,
    limited: bool,
) -> dict[SchedulerSetup, list[ThroughputRun]]:
    """Every other round goes backwards, so that no setup always follows the same one."""
    runs: dict[SchedulerSetup, list[ThroughputRun]] = {setup: [] for setup in setups}
    turns: list[SchedulerSetup] = []
    for number in range(rounds):
        turns += reversed(setups) if number % 2 else setups
    for setup in progress(turns, "Pods a second"):
        _make_pods(plane.cluster, shape, pods)
        runs[setup].append(_schedule(plane, setup, pods, limited))
    return runs


_COLUMNS = ["Baseline's CPU a pod", "CPU a pod", "Ratio", "Baseline's pods/s", "Pods/s against the baseline"]


def _compared(runs: list[ThroughputRun], baseline: list[ThroughputRun]) -> list[str]:
    """The cells of `_COLUMNS`. Each ratio is to the baseline's figure in the same round."""
    rounds = list(zip(runs, baseline, strict=True))
    return [
        f"{median(run.cpu_milliseconds_a_pod for run in baseline):.1f} ms",
        f"{median(run.cpu_milliseconds_a_pod for run in runs):.1f} ms",
        _with_range([ours.cpu_milliseconds_a_pod / theirs.cpu_milliseconds_a_pod for ours, theirs in rounds]),
        f"{median(run.pods_a_second for run in baseline):.0f}",
        _with_range([ours.pods_a_second / theirs.pods_a_second for ours, theirs in rounds]),
    ]


def _with_range(ratios: list[float]) -> str:
    text = f"{median(ratios):.2f}×"
    if len(ratios) > 1:
        text += f" ({min(ratios):.2f}–{max(ratios):.2f})"
    return text


def _make_pods(cluster: SandboxCluster, shape: ClusterShape, pods: int) -> None:
    """The pods are all waiting before the scheduler starts, so that making them takes none of its CPU."""
    for number in range(pods // REPLICAS):
        name, requests = f"app-{number}", (f"{100 + number % 5 * 100}m", "512Mi")
        if shape.is_plain:
            create_in_any_order(cluster, (pod(f"{name}-{replica}", *requests) for replica in range(REPLICAS)))
        else:
            cluster.create(deployment(name, REPLICAS, *requests))
    wait_until("the pods to be made", lambda: len(cluster.items(PODS)) == pods, 300, every=1)


def _schedule(plane: ControlPlane, setup: SchedulerSetup, pods: int, limited: bool) -> ThroughputRun:
    cluster = plane.cluster
    version = cluster.get(PODS, {"limit": 1})["metadata"]["resourceVersion"]
    with ExitStack() as stack:
        extenders = []
        if setup.mode:
            plimsoll = stack.enter_context(plane.start_plimsoll([f"--mode={setup.mode}"]))
            extenders.append(extender_entry(plimsoll.url, plain=setup.plain))
        elif setup == IDLE:
            idle_server = stack.enter_context(idle_extender(plane.kubeconfig))
            extenders.append(extender_entry(idle_server.url))
        stack.enter_context(plane.start_scheduler(*extenders, rate_limited=limited, wait=False))
        bindings, untimed = _bindings(cluster, version), UNTIMED_WHEN_LIMITED if limited else 1
        list(islice(bindings, untimed))
        began, idle = time.monotonic(), _idle_core_seconds()
        list(islice(bindings, pods - untimed))
        seconds, idle = time.monotonic() - began, _idle_core_seconds() - idle
        if setup.mode:
            outcome = "decided" if setup == DECIDING else "advised"
            if plimsoll.metric("plimsoll_decisions_total", outcome=outcome) != pods:
                raise RuntimeError(f"Plimsoll has not {outcome} each pod once, so the rate would mislead")
        elif setup == IDLE:
            if idle_server.metric("calls_total") != pods:
                raise RuntimeError(
                    "the idle extender has not placed each pod once, so the rate would mislead"
                )
            wait_until("its watch to be drained", lambda: idle_server.metric("events_total") >= pods)
    cluster.remove_workloads()
    return ThroughputRun((pods - untimed) / seconds, (os.cpu_count() or 1) - idle / seconds)


def _idle_core_seconds() -> float:
    return float(Path("/proc/uptime").read_text().split()[1])


def _bindings(cluster: SandboxCluster, version: str) -> Iterator[str]:
    """Yield once for each pod that is bound, and resume the watch if the API server ends it."""
    while True:
        query = {"watch": "true", "resourceVersion": version, "fieldSelector": "spec.nodeName!="}
        for line in cluster.client.lines(PODS, query, read_seconds=120):
            version = msgspec.json.decode(line, type=_Event).object.metadata.resource_version
            if not version:
                raise RuntimeError(f"the watch of bindings failed: {line!r}")
            yield version
