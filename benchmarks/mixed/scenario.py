"""One seed's cluster, and what happens to it. Every scheduler is given the same."""

from dataclasses import dataclass, replace
from itertools import count
from random import Random

from benchmarks.mixed.groups import GPU, PodGroup, PodKind, SoftConstraint
from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.objects import Json

# Cores and GiB.
SHAPES = [(4, 16), (8, 32), (8, 64), (16, 32), (16, 64), (32, 128)]
BURST_SHARE = 0.06
"""The fraction of the cluster's CPU that one batch group aims to take."""
_LONG_RUNNING = {PodKind.DEPLOYMENT: 14, PodKind.STATEFUL_SET: 3, PodKind.OPERATOR: 2, PodKind.QUORUM: 1}
_PREFERENCES = {
    SoftConstraint.NONE: 55,
    SoftConstraint.OTHER_HOSTS: 27,
    SoftConstraint.OTHER_ZONES: 15,
    SoftConstraint.NEAR_THE_FIRST: 3,
}


@dataclass(frozen=True)
class MixedScenario:
    """The nodes and groups of one seed."""

    seed: int
    nodes: list[Json]
    running: list[PodGroup]
    earlier_run: PodGroup
    """A Job in `running` that ends before the burst, in which it runs again."""
    burst: list[PodGroup]
    """The groups that are all created at once in the first phase."""
    drained: str
    """The name of the node to drain."""
    canary: PodGroup
    """The Deployment whose rollout is paused."""


def draw_scenario(seed: int, small: bool = False) -> MixedScenario:
    most_nodes, requested_share = (6, 0.3) if small else (15, 0.5)
    random = Random(seed)
    shapes = random.sample(SHAPES, random.choice([1, 2, 3, 3]))
    sizes = [random.choice(shapes) for _ in range(random.randint(most_nodes * 2 // 3, most_nodes))]
    nodes = [
        objects.node(f"n{n:02}", cpu, f"{gib}Gi", zone="abc"[n % 3]) for n, (cpu, gib) in enumerate(sizes)
    ]
    drained = random.choice(nodes)["metadata"]["name"]
    millicores, mebibytes = 1000 * sum(cpu for cpu, _ in sizes), 1024 * sum(gib for _, gib in sizes)
    draw = _RandomGroups(random, millicores / len(sizes), mebibytes / millicores)

    running = [draw.group(PodKind.DEPLOYMENT, 8), *(draw.daemon_set() for _ in range(2))]
    while sum(group.replicas * group.requests[0] for group in running) < requested_share * millicores:
        (kind,) = random.choices(list(_LONG_RUNNING), list(_LONG_RUNNING.values()))
        running.append(draw.group(kind))
    gpu_nodes = random.choice([0, 1, 2])
    if gpu_nodes:
        # Clouds taint their GPU nodes, and many who run their own do not.
        taints = random.choice([[], [{"key": GPU, "effect": "NoSchedule"}]])
        for n in range(gpu_nodes):
            nodes.append(objects.node(f"gpu{n}", 32, "128Gi", zone="abc"[n], more={GPU: 4}, taints=taints))
        running.append(draw.group(PodKind.GPU, 2 * gpu_nodes))

    known, *unknown = (
        draw.batch(kind, millicores) for kind in (PodKind.KNOWN_JOB, PodKind.NEW_JOB, PodKind.CI)
    )
    earlier_run = replace(known, name=f"{known.name}a", app=known.name, replicas=3)
    burst = [known, *unknown, *(draw.group(kind, 3) for kind in _LONG_RUNNING)]
    random.shuffle(burst)
    return MixedScenario(seed, nodes, [*running, earlier_run], earlier_run, burst, drained, canary=running[0])


class _RandomGroups:
    """Draws groups whose pods are sized in proportion to the cluster's nodes."""

    def __init__(self, random: Random, millicores_a_node: float, mebibytes_a_millicore: float) -> None:
        self._random, self._names = random, (f"g{number}" for number in count())
        self._node_cpu, self._memory_for_cpu = millicores_a_node, mebibytes_a_millicore

    def group(self, kind: PodKind, replicas: int | None = None) -> PodGroup:
        random = self._random
        cpu, memory = self._requests([0.01, 0.02, 0.04, 0.04, 0.08])
        (preference,) = random.choices(list(_PREFERENCES), list(_PREFERENCES.values()))
        return PodGroup(
            next(self._names),
            kind,
            replicas or (random.choice([1, 2, 2, 3, 3, 5, 8, 12]) if kind is PodKind.DEPLOYMENT else 3),
            (cpu, memory),
            (round(cpu * min(random.lognormvariate(-0.3, 0.7), 3)), round(memory * random.uniform(0.4, 1))),
            memory_limit=random.choice([None, memory, memory * 3 // 2, memory * 2, memory * 4]),
            preference=SoftConstraint.OTHER_HOSTS if kind is PodKind.QUORUM else preference,
            has_sidecar=random.random() < 0.25,
        )

    def batch(self, kind: PodKind, cluster_millicores: int) -> PodGroup:
        """A Job uses from half of the CPU that it requests to four times as much."""
        cpu, memory = self._requests([0.02, 0.04, 0.06])
        use = round(cpu * 2 ** self._random.uniform(-1, 2)), round(memory * self._random.uniform(0.5, 1.5))
        replicas = min(20, max(4, round(BURST_SHARE * cluster_millicores / max(cpu, use[0]))))
        return PodGroup(next(self._names), kind, replicas, (cpu, memory), use)

    def daemon_set(self) -> PodGroup:
        return PodGroup(
            next(self._names), PodKind.DAEMON_SET, 0, (100, 200), (self._random.randint(20, 200), 150)
        )

    def _requests(self, shares_of_a_node: list[float]) -> tuple[int, int]:
        cpu = self._node_cpu * self._random.choice(shares_of_a_node)
        return round(cpu), round(cpu * self._memory_for_cpu * self._random.choice([0.5, 0.5, 1, 1, 2]))
