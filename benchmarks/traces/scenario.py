"""The invented part: nodes, workloads and what happens to them. A seed gives every scheduler the same."""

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
    """These are the machines that a cluster has, or may be given."""

    def __init__(self, shapes: list[tuple[int, int]], labels: dict[str, str] | None = None) -> None:
        self.shapes = shapes
        self.allocatable: Floats = np.array([[1000.0 * cores, float(gib * GIB)] for cores, gib in shapes]).T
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

Change = Literal["rollout", "scale", "replace"]
CHANGES_A_DAY: dict[Change, float] = {"rollout": 0.5, "scale": 0.25, "replace": 0.05}


@dataclass(frozen=True)
class Ratio:
    """Request ÷ 95th percentile of use, lognormal."""

    median: float
    sigma: float = 0
    least: float = 0

    def draw(self, random: np.random.Generator) -> float:
        return max(self.least, self.median * random.lognormal(0, self.sigma))


@dataclass(frozen=True)
class Scenario:
    title: str
    dataset: str
    ratios: tuple[Ratio, Ratio] | None
    """For CPU and memory. Without them, a pod is a quarter of the traced machine."""
    pace: float = 1
    """Multiplies how often workloads change."""
    requested: tuple[float, float] = (0.64, 0.55)
    """The first workloads request this share of the CPU and of the memory."""
    fleet: Fleet = MIXED
    """The workloads are sized to the mixed one, whichever this is."""
    cpu_dataset: str | None = None
    """With this, each workload's CPU follows a trace from here, and only its memory one of `dataset`."""
    keeping: float = 0
    """This share of the workloads has something that can keep an autoscaler from removing a node."""


_USUAL_MEMORY = Ratio(1.4, 0.3, 1)
_TIGHT = Ratio(1, 0.7, 0.4), _USUAL_MEMORY
SCENARIOS = {
    "tight": Scenario("Google, tight", "google", _TIGHT),
    "day-and-night": Scenario("Day and night", "google", _TIGHT, cpu_dataset="crane"),
    "typical": Scenario("Google, typical", "google", (Ratio(8, 1.1, 0.4), Ratio(2, 0.7, 0.5))),
    "loose": Scenario("Google, loose", "google", (Ratio(2, 0.7, 0.67), _USUAL_MEMORY)),
    "well-sized": Scenario("Google, well sized", "google", (Ratio(1.15), Ratio(1.15))),
    "bitbrains": Scenario("Bitbrains", "bitbrains", None),
}


class Keeps(Enum):
    EMPTY_DIR, NOT_SAFE_TO_EVICT, DO_NOT_DISRUPT, STRICT_BUDGET = auto(), auto(), auto(), auto()


@dataclass(frozen=True)
class TracedWorkload:
    number: int
    replicas: int
    requests: Floats
    use: Floats
    """A typical replica's, at each step."""
    keeps: Keeps | None = None


@dataclass(frozen=True)
class Event:
    position: int
    """Which of the running workloads it happens to."""
    change: Change
    workload: TracedWorkload
    replicas: int


@dataclass(frozen=True)
class Script:
    seed: int
    fleet: Fleet
    workloads: list[TracedWorkload]
    """Every one that ever runs, by number. The first `running` are there from the start."""
    running: int
    events: list[list[Event]]
    """By step."""
    outside_pods: Floats
    """This is what each node's host uses, by step, resource and node."""


def replica_factor(seed: int, workload: int, serial: int) -> Floats:
    """How this replica's use compares with the typical one's."""
    random = Random(f"{seed}/{workload}/{serial}")
    return np.array([random.uniform(1 - most, 1 + most) for most in REPLICAS_DIFFER_BY])


def write_script(scenario: Scenario, data: Path, seed: int) -> Script:
    random = np.random.default_rng(seed)
    traces = read_traces(data / scenario.dataset)
    workloads: list[TracedWorkload] = []
    memory_scale = 1.0

    def draw() -> TracedWorkload:
        trace = traces[random.integers(len(traces))]
        if scenario.cpu_dataset:
            of_cpu = read_traces(data / scenario.cpu_dataset)
            trace = Trace(np.array([of_cpu[random.integers(len(of_cpu))].use[0], trace.use[1]]), None)
        own = Random(f"{seed}/{len(workloads)}")
        keeps = own.choice(list(Keeps)) if own.random() < scenario.keeping else None
        return replace(_workload(scenario, trace, len(workloads), random), keeps=keeps)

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
    events: list[list[Event]] = [[] for _ in range(steps)]
    chances = scenario.pace * np.array(list(CHANGES_A_DAY.values())) / STEPS_A_DAY
    for step, position, kind in np.argwhere(random.random((steps, len(current), len(chances))) < chances):
        change = list(CHANGES_A_DAY)[kind]
        if change == "replace":
            workloads.append(scaled(draw()))
            current[position] = workloads[-1]
        workload = current[position]
        factor = random.uniform(0.5, 1.5) if change == "scale" else 1
        events[step].append(Event(int(position), change, workload, max(1, round(workload.replicas * factor))))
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
    busy = requests / [ratio.draw(random) for ratio in scenario.ratios]
    return TracedWorkload(
        number, replicas, requests, trace.use * (busy / np.percentile(trace.use, 95, axis=1))[:, None]
    )
