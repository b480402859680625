"""Will these replicas fit, and where will they land? This is the JSON of `plimsoll plan`, too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from extender.ledger.inventory import Inventory
from extender.ledger.queries.node_loads import NodeLoads
from extender.model.errors import BadInputError
from extender.model.manifest import Workload
from extender.placement.policy import Policy, Strategy, own_strategy
from extender.plan.lost_nodes import comes_back, nodes_meant, pods_on, take_away
from extender.plan.shortfall import Shortfall
from extender.plan.workloads import Task, plan_workload
from extender.results import Change, Result, points
from extender.usage.settings import UsageSettings
from extender.whatif.pod_info import PodInfo
from extender.whatif.whatif import WhatIf

MAX_REPLICAS = 150_000


class WorkloadPlan(Result):
    name: str
    replicas: int
    placements: dict[str, int]
    unchecked: list[str]
    """Hard constraints that may send pods elsewhere, or keep them Pending."""
    advised: list[str]
    """Why kube-scheduler, and not Plimsoll, would have the last word."""
    replaced: int = 0
    """This many running pods make way for these."""
    notes: tuple[str, ...] = ()


class NodeChange(Result):
    name: str
    added: int
    used: dict[str, Change]
    requested: dict[str, Change]


class Plan(Result):
    """All or nothing: with a shortfall, nothing is placed."""

    placements: dict[str, int]
    workloads: list[WorkloadPlan]
    nodes: list[NodeChange]
    measured: bool
    sampled_nodes: int
    pod_coverage: float
    """The share of running pods with a fresh sample, in points."""
    shortfall: Shortfall | None = None
    unplanned: tuple[str, ...] = ()
    """This names what makes pods, or has them, and is left out of the plan."""
    without: tuple[str, ...] = ()
    """These nodes were taken away."""


def plan(
    inventory: Inventory,
    workloads: Sequence[Workload],
    policy: Policy,
    settings: UsageSettings | None = None,
    *,
    upgrade: bool = False,
    without: Sequence[str] = (),
    unplanned: Sequence[str] = (),
) -> Plan:
    """The pods of any nodes that are taken away come first, and then each workload in order."""
    if (total := sum(workload.replicas for workload in workloads)) > MAX_REPLICAS:
        raise BadInputError(f"{total:,} replicas are more than the {MAX_REPLICAS:,} that can be planned")
    what_if = WhatIf(inventory, policy, settings or UsageSettings())
    before = what_if.ledger.node_loads(policy.resources)
    gone = tuple(nodes_meant(inventory.nodes, without))
    lost = [each for each in pods_on(what_if, gone) if each.pod.is_evictable]
    sampled = int(before.is_sampled[~np.isin(before.names, gone)].sum())
    basis = before.measuring, sampled, points(before.pod_coverage)
    not_back = (f"Pod {each.pod.key}, which nothing would make anew" for each in lost if not comes_back(each))
    unplanned = (*unplanned, *not_back)

    tasks, waiting = [], []
    for task, shortfall in _attempts(what_if, inventory, workloads, gone, upgrade):
        tasks.append(task)
        if shortfall and not _may_fit_later(task, shortfall):
            return Plan({}, [], [], *basis, shortfall, unplanned, gone)
        if shortfall:
            waiting.append(task)
    if shortfall := _try_again(waiting):
        return Plan({}, [], [], *basis, shortfall, unplanned, gone)
    placements = sum((task.placements for task in tasks), Counter[str]())
    changes = _changes(before, what_if.ledger.node_loads(policy.resources), placements)
    nodes, plans = (
        [node for node in changes if node.name not in gone],
        [_summed_up(what_if, task) for task in tasks],
    )
    return Plan(dict(sorted(placements.items())), plans, nodes, *basis, None, unplanned, gone)


def _attempts(
    what_if: WhatIf, inventory: Inventory, workloads: Sequence[Workload], gone: Sequence[str], upgrade: bool
) -> Iterator[tuple[Task, Shortfall | None]]:
    running: defaultdict[str, list[PodInfo]] = defaultdict(list)
    gone_names = set(gone)
    for each in what_if.running:
        if each.pod.node not in gone_names and not each.pod.terminating:
            running[_maker_of(each)].append(each)
    # An upgrade makes all its replicas anew, so those that were lost need not be made first.
    upgraded = {workload.key for workload in workloads if upgrade and workload.kind != "CronJob"}
    for task in take_away(what_if, gone, lambda each: _maker_of(each) in upgraded):
        yield task, task.add()
    for workload in workloads:
        yield plan_workload(what_if, workload, running.pop(workload.key, []), inventory.references, upgrade)


def _maker_of(each: PodInfo) -> str:
    return each.pod.owner.parent if each.pod.owner else each.pod.key.replace("/", "/Pod/", 1)


def _may_fit_later(task: Task, shortfall: Shortfall) -> bool:
    """kube-scheduler tries a pod again when others arrive, and those may be what it needs to be near."""
    constraints = task.pod(0).constraints
    return bool(constraints.affinity or constraints.spreading) and not (
        shortfall.while_rolling or shortfall.nodes
    )


def _try_again(waiting: list[Task]) -> Shortfall | None:
    while True:
        placed = sum(task.placements.total() for task in waiting)
        shortfalls = list(filter(None, [task.add() for task in waiting]))
        if not shortfalls or placed == sum(task.placements.total() for task in waiting):
            return next(iter(shortfalls), None)


def _summed_up(what_if: WhatIf, task: Task) -> WorkloadPlan:
    preferences, placements = task.pod(0).preferences, dict(sorted(task.placements.items()))
    strategies = {
        own_strategy(preferences) or what_if.pools.strategy_of(what_if.column_of[n]) for n in placements
    }
    advised = [*preferences.left_to_stock, *(["strategy none"] if Strategy.NONE in strategies else [])]
    return WorkloadPlan(
        task.name, task.replicas, placements, list(task.unchecked), advised, task.replaced, tuple(task.notes)
    )


def _changes(before: NodeLoads, after: NodeLoads, placements: Counter[str]) -> list[NodeChange]:
    used = before.shares(before.typical_use), after.shares(after.typical_use)
    requested = before.shares(before.requested), after.shares(after.requested)
    changes = []
    for column, name in enumerate(before.names):
        present = [
            resource for row, resource in enumerate(before.resources) if before.allocatable[row, column]
        ]
        tables = (
            {r: Change(points(old[r][column]), points(new[r][column])) for r in present}
            for old, new in (used, requested)
        )
        changes.append(NodeChange(name, placements[name], *tables))
    return changes
