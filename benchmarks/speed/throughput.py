"""Pods a second under the real kube-scheduler, with Plimsoll and without."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.reporting import print_table, progress
from benchmarks.speed import objects
from benchmarks.speed.subject import empty_server
from extender.clients.api_server.client import Identified
from extender.commands.demo.sandbox.cluster import PODS, Cluster
from extender.commands.demo.sandbox.control_plane import ControlPlane, control_plane
from extender.commands.demo.sandbox.objects import deployment, pod
from extender.commands.demo.sandbox.process import wait_until
from extender.commands.demo.sandbox.programs import control_plane_programs
from extender.server.scheduler_config import extender_entry
from tools.testbed import create_in_any_order

REPLICAS = 50
# The default rate limit of 50 a second allows a burst of 100, which takes some hundreds of pods to use up.
UNTIMED_WHEN_LIMITED = 500


class _Event(msgspec.Struct):
    object: Identified


@dataclass(frozen=True)
class Setup:
    name: str
    mode: str | None = None
    plain: bool = False


STOCK, DECIDING = Setup("Stock"), Setup("Plimsoll", "decide")
# It picks a node at random and watches nothing, so no extender behind this server can be quicker.
IDLE = Setup("An extender that does nothing")
OTHERS = [IDLE, Setup("Advise mode", "advise"), Setup("The plain entry", "decide", plain=True)]
# A shared machine's speed drifts, and fewer rounds cannot tell a gain of a third from none.
ROUNDS = 7


@dataclass(frozen=True)
class Run:
    pods_a_second: float
    busy_cores: float
    """This counts every process on the machine."""

    @property
    def cpu_milliseconds_a_pod(self) -> float:
        return 1000 * self.busy_cores / self.pods_a_second


@dataclass(frozen=True)
class Scene:
    nodes: int
    is_plain: bool = False
    """Nodes have no zone and few labels, and pods no controller. That leaves stock least to score."""

    @property
    def name(self) -> str:
        return f"{self.nodes:,}{', plain' if self.is_plain else ''}"


def run(scenes: tuple[Scene, ...] = (Scene(500), Scene(5000), Scene(5000, True)), pods: int = 1000) -> None:
    """Compare Plimsoll with stock, with the rate limit lifted and at its default."""
    rows = []
    for scene in scenes:
        with _cluster_of(scene) as plane:
            lifted = _in_rounds(plane, scene, [STOCK, DECIDING], ROUNDS, pods, limited=False)
            rows.append([scene.name, "lifted", *_against_stock(lifted, DECIDING)])
            if not scene.is_plain:
                default = _in_rounds(plane, scene, [STOCK, DECIDING], 1, pods, limited=True)
                rows.append([scene.name, "default", *_against_stock(default, DECIDING)])
    print_table(["Nodes", "Rate limit", *_COLUMNS], rows)


def run_others(nodes: int = 500, pods: int = 1000) -> None:
    """Compare the other ways of calling an extender with stock."""
    with _cluster_of(scene := Scene(nodes)) as plane:
        runs = _in_rounds(plane, scene, [STOCK, *OTHERS], ROUNDS, pods, limited=False)
    print_table(["Setup", *_COLUMNS], [[setup.name, *_against_stock(runs, setup)] for setup in OTHERS])


@contextmanager
def _cluster_of(scene: Scene) -> Iterator[ControlPlane]:
    with control_plane(control_plane_programs()) as plane:
        node = objects.plain_node if scene.is_plain else objects.node
        create_in_any_order(plane.cluster, map(node, range(scene.nodes)))
        if not scene.is_plain:
            plane.start_controllers()
        yield plane


def _in_rounds(
    plane: ControlPlane, scene: Scene, setups: list[Setup], rounds: int, pods: int, limited: bool
) -> dict[Setup, list[Run]]:
    """Every other round goes backwards, so that no setup always follows the same one."""
    runs: dict[Setup, list[Run]] = {setup: [] for setup in setups}
    turns = [setup for number in range(rounds) for setup in setups[:: -1 if number % 2 else 1]]
    for setup in progress(turns, "Pods a second"):
        _make_pods(plane.cluster, scene, pods)
        runs[setup].append(_schedule(plane, setup, pods, limited))
    return runs


_COLUMNS = ["Stock's CPU a pod", "CPU a pod", "Against stock", "Stock's pods/s", "Pods/s against stock"]


def _against_stock(runs: dict[Setup, list[Run]], setup: Setup) -> list[str]:
    """Each ratio is to stock's figure in the same round."""
    rounds = list(zip(runs[setup], runs[STOCK], strict=True))
    return [
        *(f"{median(run.cpu_milliseconds_a_pod for run in runs[each]):.1f} ms" for each in (STOCK, setup)),
        _with_range([ours.cpu_milliseconds_a_pod / stock.cpu_milliseconds_a_pod for ours, stock in rounds]),
        f"{median(each.pods_a_second for each in runs[STOCK]):.0f}",
        _with_range([ours.pods_a_second / stock.pods_a_second for ours, stock in rounds]),
    ]


def _with_range(ratios: list[float]) -> str:
    return f"{median(ratios):.2f}×" + (f" ({min(ratios):.2f}–{max(ratios):.2f})" if ratios[1:] else "")


def _make_pods(cluster: Cluster, scene: Scene, pods: int) -> None:
    """The pods are all waiting before the scheduler starts, so that making them takes none of its CPU."""
    for number in range(pods // REPLICAS):
        name, requests = f"app-{number}", (f"{100 + number % 5 * 100}m", "512Mi")
        if scene.is_plain:
            create_in_any_order(cluster, (pod(f"{name}-{each}", *requests) for each in range(REPLICAS)))
        else:
            cluster.create(deployment(name, REPLICAS, *requests))
    wait_until("the pods to be made", lambda: len(cluster.items(PODS)) == pods, 300, every=1)


def _schedule(plane: ControlPlane, setup: Setup, pods: int, limited: bool) -> Run:
    cluster = plane.cluster
    version = cluster.get(PODS, {"limit": 1})["metadata"]["resourceVersion"]
    with ExitStack() as stack:
        extenders = []
        if setup.mode:
            plimsoll = stack.enter_context(plane.start_plimsoll([f"--mode={setup.mode}"]))
            extenders.append(extender_entry(plimsoll.url, plain=setup.plain))
        elif setup == IDLE:
            extenders.append(extender_entry(f"{stack.enter_context(empty_server())}/any"))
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
    cluster.remove_workloads()
    return Run((pods - untimed) / seconds, (os.cpu_count() or 1) - idle / seconds)


def _idle_core_seconds() -> float:
    return float(Path("/proc/uptime").read_text().split()[1])


def _bindings(cluster: Cluster, version: str) -> Iterator[str]:
    """The API server ends a watch that falls behind, so this takes it up again."""
    while True:
        query = {"watch": "true", "resourceVersion": version, "fieldSelector": "spec.nodeName!="}
        for line in cluster.client.lines(PODS, query, read_seconds=120):
            version = msgspec.json.decode(line, type=_Event).object.metadata.resource_version
            if not version:
                raise RuntimeError(f"the watch of bindings failed: {line!r}")
            yield version
