"""The invented nodes, workloads and changes. For one seed, every scheduler is given the same."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np

from benchmarks.traces.data import STEPS_A_DAY, Trace, read_traces
from extender.arrays import Floats, Ints
from extender.commands.demo.sandbox import objects
from extender.model.node import INSTANCE_TYPE

GIB = 2**30


class Fleet:
    """The machines that a cluster has, or that an autoscaler may add. Each shape is (cores, GiB)."""

    def __init__(self, shapes: list[tuple[int, int]], labels: dict[str, str] | None = None) -> None:
        self.shapes, self.labels = shapes, labels
        self.allocatable: Floats = np.array([[1000.0 * cores, float(gib * GIB)] for cores, gib in shapes]).T
        """Millicores and bytes, with shape (resources, nodes)."""
        self.zones: Ints = np.arange(len(shapes)) % 3
        self.names = [f"node-{number:02}" for number in range(len(shapes))]
        self.nodes = [
            objects.node(
                name,
                cores,
                f"{gib}Gi",
                zone="abc"[zone],
                labels=labels and labels | {INSTANCE_TYPE: f"c{cores}"},
            )
            for name, (cores, gib), zone in zip(self.names, shapes, self.zones, strict=True)
        ]


MIXED = Fleet(list(islice(cycle([(8, 32), (16, 32), (16, 128), (32, 128), (64, 256)]), 40)))

REPLICAS = [1, 2, 2, 3, 3, 3, 5, 5, 8, 12, 20]
REPLICAS_DIFFER_BY = (0.15, 0.05)
"""The largest fraction by which a replica's CPU and memory differ from the typical replica's."""

Change = Literal["rollout", "scale", "replace"]
CHANGES_A_DAY: dict[Change, float] = {"rollout": 0.5, "scale": 0.25, "replace": 0.05}
"""How often each change happens to one workload."""


@dataclass(frozen=True)
class Ratio:
    """A lognormal distribution of a workload's request ÷ the 95th percentile of its use."""

    median: float
    sigma: float = 0
    least: float = 0

    def draw(self, random: np.random.Generator) -> float:
        return max(self.least, self.median * random.lognormal(0, self.sigma))


@dataclass(frozen=True)
class Scenario:
    """The parameters from which `write_script` draws a cluster."""

    title: str
    dataset: str
    """The folder of traces, within the data folder."""
    ratios: tuple[Ratio, Ratio] | None
    """For CPU and for memory. If None, a pod is a quarter of the traced machine."""
    pace: float = 1
    """Multiplies how often workloads change."""
    requested: tuple[float, float] = (0.64, 0.55)
    """The fraction of the `MIXED` fleet's CPU and memory that the first workloads request."""
    fleet: Fleet = MIXED
    """The machines. Workloads are sized for `MIXED`, whichever fleet runs them."""
    cpu_dataset: str | None = None
    """If set, CPU follows a trace from this folder, and only memory follows one from `dataset`."""
    blocker_share: float = 0
    """The fraction of workloads that have a `BlockerKind`."""


USUAL_MEMORY = Ratio(1.4, 0.3, 1)
_TIGHT = Ratio(1, 0.7, 0.4), USUAL_MEMORY
SCENARIOS = {
    "tight": Scenario("Google, tight", "google", _TIGHT),
    "day-and-night": Scenario("Day and night", "google", _TIGHT, cpu_dataset="crane"),
    "typical": Scenario("Google, typical", "google", (Ratio(8, 1.1, 0.4), Ratio(2, 0.7, 0.5))),
    "loose": Scenario("Google, loose", "google", (Ratio(2, 0.7, 0.67), USUAL_MEMORY)),
    "well-sized": Scenario("Google, well sized", "google", (Ratio(1.15), Ratio(1.15))),
    "bitbrains": Scenario("Bitbrains", "bitbrains", None),
}


class BlockerKind(Enum):
    """What can stop an autoscaler from removing a pod's node."""

    EMPTY_DIR = auto()
    NOT_SAFE_TO_EVICT = auto()
    DO_NOT_DISRUPT = auto()
    STRICT_BUDGET = auto()


@dataclass(frozen=True)
class TracedWorkload:
    """A Deployment whose use follows a trace."""

    number: int
    replicas: int
    requests: Floats
    """One replica's millicores and bytes."""
    use: Floats
    """A typical replica's millicores and bytes, with shape (resources, steps)."""
    blocker: BlockerKind | None = None


@dataclass(frozen=True)
class WorkloadEvent:
    """A rollout, a change of replicas, or the replacement of one workload by another."""

    position: int
    """An index into the running workloads."""
    change: Change
    workload: TracedWorkload
    replicas: int


@dataclass(frozen=True)
class Script:
    """Everything that happens in one replay, whichever scheduler places the pods."""

    seed: int
    fleet: Fleet
    workloads: list[TracedWorkload]
    """Every workload that ever runs, indexed by its number."""
    running: int
    """How many workloads run at a time. The first ones in `workloads` are there from the start."""
    events: list[list[WorkloadEvent]]
    """Indexed by step."""
    outside_pods: Floats
    """Millicores and bytes used by each host itself, with shape (steps, resources, nodes)."""


def replica_factor(seed: int, workload: int, serial: int) -> list[float]:
    """The ratio of one replica's CPU and memory use to the typical replica's."""
    random = Random(f"{seed}/{workload}/{serial}")
    return [random.uniform(1 - most, 1 + most) for most in REPLICAS_DIFFER_BY]


def write_script(scenario: Scenario, data: Path, seed: int) -> Script:
    """Draw a scenario's workloads and events from a seed, using the traces in the folder `data`."""
    random = np.random.default_rng(seed)
    traces = read_traces(data / scenario.dataset)
    if scenario.ratios:
        # A request is a multiple of the 95th percentile of use, so that must not be zero.
        traces = [trace for trace in traces if np.percentile(trace.use[1], 95) > 0]
    workloads: list[TracedWorkload] = []
    memory_scale = 1.0

    def draw() -> TracedWorkload:
        trace = traces[random.integers(len(traces))]
        if scenario.cpu_dataset:
            cpu_traces = read_traces(data / scenario.cpu_dataset)
            trace = Trace(np.array([cpu_traces[random.integers(len(cpu_traces))].use[0], trace.use[1]]), None)
        blocker_random = Random(f"{seed}/{len(workloads)}")
        blocker = (
            blocker_random.choice(list(BlockerKind))
            if blocker_random.random() < scenario.blocker_share
            else None
        )
        return replace(_workload(scenario, trace, len(workloads), random), blocker=blocker)

    def scaled(workload: TracedWorkload) -> TracedWorkload:
        scale = np.array([1, memory_scale])
        return replace(
            workload, requests=np.ceil(workload.requests * scale), use=workload.use * scale[:, None]
        )

    wanted, requested = np.array(scenario.requested) * MIXED.allocatable.sum(axis=1), np.zeros(2)
    while requested[0] < wanted[0] and (scenario.ratios or requested[1] < wanted[1]):
        workloads.append(draw())
        requested += workloads[-1].replicas * workloads[-1].requests
    if scenario.ratios:
        memory_scale = wanted[1] / requested[1]
    workloads = [scaled(workload) for workload in workloads]

    current = list(workloads)
    steps = traces[0].use.shape[1]
    events: list[list[WorkloadEvent]] = [[] for _ in range(steps)]
    chances = scenario.pace * np.array(list(CHANGES_A_DAY.values())) / STEPS_A_DAY
    for step, position, kind in np.argwhere(random.random((steps, len(current), len(chances))) < chances):
        change = list(CHANGES_A_DAY)[kind]
        if change == "replace":
            workloads.append(scaled(draw()))
            current[position] = workloads[-1]
        workload = current[position]
        factor = random.uniform(0.5, 1.5) if change == "scale" else 1
        events[step].append(
            WorkloadEvent(int(position), change, workload, max(1, round(workload.replicas * factor)))
        )
    return Script(
        seed, scenario.fleet, workloads, len(current), events, _outside_pods(scenario.fleet, traces, random)
    )


def _outside_pods(fleet: Fleet, traces: list[Trace], random: np.random.Generator) -> Floats:
    """Each host follows a trace of its own, up to a few percent of the node. One in ten is busier."""
    shares = random.uniform(0.01, 0.05, fleet.allocatable.shape) * np.where(
        random.random(len(fleet.names)) < 0.1, 4, 1
    )
    use = np.array([traces[number].use for number in random.integers(len(traces), size=len(fleet.names))])
    shape = np.minimum(use / np.maximum(np.percentile(use, 95, axis=2, keepdims=True), 1e-9), 1.5)
    outside: Floats = shape.T * shares * fleet.allocatable
    return outside


def _workload(scenario: Scenario, trace: Trace, number: int, random: np.random.Generator) -> TracedWorkload:
    replicas = int(random.choice(REPLICAS))
    if scenario.ratios is None:
        if trace.size is None:
            raise ValueError(f"{scenario.title} needs traces with sizes")
        return TracedWorkload(number, replicas, np.array(trace.size) / 4, trace.use / 4)
    cores = random.choice([0.25, 0.5, 1, 2])
    requests = np.array([1000 * cores, cores * random.choice([1, 2, 4, 8]) * GIB])
    p95_use = requests / [ratio.draw(random) for ratio in scenario.ratios]
    return TracedWorkload(
        number, replicas, requests, trace.use * (p95_use / np.percentile(trace.use, 95, axis=1))[:, None]
    )
