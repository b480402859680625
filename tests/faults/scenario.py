"""One seed's run: two hot nodes, where one workload's replacements fail, and then every fault at once."""

from collections import Counter
from dataclasses import dataclass
from math import inf
from random import Random

from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from tests.faults.cluster import Cluster
from tests.faults.faults import KINDS, RandomFaults, break_new_pods
from tests.faults.invariants import CEILING, Invariants
from tests.faults.simulation import Simulation

EXPECTED = (
    *KINDS,
    "eviction for relief under level",
    "eviction for relief under shrink",
    "eviction for emptying under shrink",
    "eviction with a long grace period",
    "replacement that crashed",
    "replacement that was slow",
    "replacement that never started",
    "node cooled after another workload's replacement failed",
    "Lease taken from a frozen process",
    "rise of the floor",
    "node added for the floor",
    "node removed",
)
"""Runs in which one of these never happens prove too little."""


@dataclass
class Run:
    """What came of one seed."""

    seed: int
    broken: dict[str, str]
    counts: Counter[str]
    """How often each of `EXPECTED` happened."""
    history: list[str]


def run_seed(seed):
    random = Random(seed)
    cluster = _cluster(random, (Strategy.LEVEL, Strategy.SHRINK)[seed % 2], has_floor=seed % 3 != 2)
    replicas = random.choice([1, 1, 2])
    with Simulation(cluster, replicas, is_autoscaled="floor" in cluster.workloads) as simulation:
        faults = simulation.faults = RandomFaults(simulation, random)
        invariants, counts = Invariants(simulation), Counter()
        simulation.after_each_step = _observer(simulation, invariants, counts)
        _one_workload_fails(simulation, invariants, random, counts)
        faults.hits_plimsoll = True
        faults.services = [workload for workload in cluster.workloads.values() if not workload.is_floor]
        simulation.run(minutes=110)
    counts += faults.counts + _count_actions(simulation)
    return Run(seed, invariants.broken, counts, simulation.history)


def never_happened(runs):
    counts = sum((run.counts for run in runs), Counter())
    return [kind for kind in EXPECTED if not counts[kind]]


def _cluster(random, strategy, has_floor):
    """`failing` has taken the first node over the ceiling, and `healthy` will take the second."""
    cluster = Cluster(random.choice([6, 7]), Policy(strategy))
    first, second, *others = cluster.nodes
    # One eviction cools the node of the larger pods, and it takes two of the smaller.
    replicas, millicores = random.choice([(4, 1800), (8, 980)])
    break_new_pods(cluster.add("failing", [first] * replicas, millicores), random)
    cluster.add("healthy", [second] * 4, 1200, grace_seconds=random.choice([30, 3600]))
    for number in range(5):
        # Replicas that share a node are evicted one after another when it is emptied.
        homes = random.choices(random.sample(others, 2), k=random.choice([2, 3]))
        service = cluster.add(
            f"app{number}",
            homes,
            random.choice([200, 400, 700]),
            min_ready_seconds=random.choice([0, 0, 0, 60]),
            grace_seconds=random.choice([1, 30, 30, 3600]),
        )
        service.ready_in = random.choice([0, 0, 20])
    if has_floor:
        cluster.add("floor", [first, second], 0, request=0, is_floor=True, grace_seconds=0)
    return cluster


def _one_workload_fails(simulation, invariants, random, counts):
    """Plimsoll has faults at first. Once they stop, it must cool the node of `healthy`."""
    cluster, faults = simulation.cluster, simulation.faults
    healthy = cluster.workloads["healthy"]
    faults.hits_plimsoll = True
    simulation.run(minutes=random.choice([5, 10, 15, 20]))
    faults.hits_plimsoll, healthy.millicores, invariants.must_cool = False, 1800, healthy
    simulation.note("healthy wants 1800m")
    end = cluster.time + 3600
    while cluster.time < end and any(cluster.lasting_utilization(pod.node) > CEILING for pod in healthy.pods):
        # A freeze or an outage that began earlier may last into this time.
        if faults.is_plimsoll_held_up():
            invariants.restart_cooling_time()
        simulation.run(minutes=0.25)
    invariants.must_cool = None
    evicted = [eviction.pod.workload.name for eviction in simulation.evictions]
    if "failing" in evicted and "healthy" in evicted[evicted.index("failing") :]:
        counts["node cooled after another workload's replacement failed"] += 1


def _observer(simulation, invariants, counts):
    """A function for after each step, which checks the invariants and counts what leaves no record."""
    cluster = simulation.cluster
    holder, nodes, seen = None, set(cluster.nodes), set()

    def observe():
        nonlocal holder, nodes
        invariants.check()
        if holder and holder is not simulation.lease.holder and holder.is_frozen:
            counts["Lease taken from a frozen process"] += 1
        counts["node removed"] += len(nodes - cluster.nodes.keys())
        counts["node added for the floor"] += sum(
            pod.workload.is_floor and pod.node is not None and pod.node not in nodes for pod in cluster.pods
        )
        holder, nodes = simulation.lease.holder, set(cluster.nodes)
        for pod in cluster.pods:
            if pod.replaces and pod.replaces.is_evicted and pod not in seen and (how := _failure_of(pod)):
                seen.add(pod)
                counts[f"replacement that {how}"] += 1

    return observe


def _failure_of(pod):
    if pod.restarts:
        return "crashed"
    if pod.node and pod.started_at == inf:
        return "never started"
    return "was slow" if pod.node and not pod.longest_ready and pod.ready_at - pod.bound_at > 300 else None


def _count_actions(simulation):
    counts, strategy = Counter(), simulation.cluster.policy.strategy
    for eviction in (eviction for eviction in simulation.evictions if eviction.purpose):
        counts[f"eviction for {eviction.purpose} under {strategy}"] += 1
        counts["eviction with a long grace period"] += eviction.pod.gone_at - eviction.at > 600
    counts["rise of the floor"] = sum(scaling.after > scaling.before for scaling in simulation.scalings)
    return counts
