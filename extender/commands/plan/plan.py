"""Planning a manifest. The result classes here are also the JSON of `plimsoll plan`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from math import inf

import numpy as np
from msgspec.structs import replace

from extender.commands.plan.admission import AdmittedWorkload, DryRun, PodAdmission
from extender.commands.plan.applying import as_applied
from extender.commands.plan.attempt import attempt
from extender.commands.plan.lost_nodes import is_replaced_elsewhere, matching_nodes, pods_on
from extender.commands.plan.planned_cluster import PlannedCluster
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.task import PlacementTask
from extender.model import api
from extender.model.admission.manifest import Manifest
from extender.model.errors import BadInputError
from extender.model.quantity import MEMORY
from extender.model.requests import effective_requests
from extender.results import Change, Result, points
from extender.scheduler.cache.queries.node_loads import NodeLoads
from extender.scheduler.scoring.policy import Policy, own_strategy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

MAX_REPLICAS = 150_000
# Past this many replicas times nodes, only some nodes are scored for each pod, as in kube-scheduler.
_MAX_POD_NODE_PAIRS = 1_000_000


class PlanOutcome(StrEnum):
    """The verdict on a plan."""

    FITS = "fits"
    DOES_NOT_FIT = "does not fit"
    UNCHECKED = "could not be checked"


class WorkloadPlan(Result):
    """Where one workload's pods would run."""

    name: str
    replicas: int
    placements: dict[str, int]
    """The number of pods on each node."""
    unchecked: list[str]
    """Hard constraints that may send pods elsewhere, or keep them Pending."""
    advised: list[str]
    """Why kube-scheduler, and not Plimsoll, would choose the node."""
    replaced: int = 0
    """How many running pods the new ones replace."""
    notes: tuple[str, ...] = ()
    admission: str | None = None
    """Whether its pod came from a dry run or from a model of admission."""


class NodeChange(Result):
    """One node before and after the plan."""

    name: str
    added: int
    """The number of new pods."""
    used: dict[str, Change]
    """Percent of the node, indexed by resource."""
    requested: dict[str, Change]
    """Percent of the node, indexed by resource."""


class OverLimit(Result):
    """A node whose use of a resource would rise past --max-use."""

    node: str
    resource: str
    used: Change
    limit: float
    """Percent of the node."""


class Plan(Result):
    """The result of `plimsoll plan`. With a shortfall, no pod at all is placed."""

    placements: dict[str, int]
    """The number of new pods on each node."""
    workloads: list[WorkloadPlan]
    nodes: list[NodeChange]
    measured: bool
    sampled_nodes: int
    pod_coverage: float
    """The percentage of running pods with a fresh sample."""
    shortfall: Shortfall | None = None
    unplanned: tuple[str, ...] = ()
    """Objects that create or have pods, and that could not be planned."""
    without: tuple[str, ...] = ()
    """The nodes that --without removed."""
    left_out: tuple[str, ...] = ()
    """Workloads that would create no pod."""
    gave_way: tuple[str, ...] = ()
    """Pods of negative priority that would be preempted, or lose their nodes."""
    over_limit: tuple[OverLimit, ...] = ()
    unchecked: tuple[str, ...] = ()
    """What could not be checked about the plan as a whole."""
    verdict: str = ""

    @property
    def all_unchecked(self) -> list[str]:
        """Everything that could not be checked, for a workload or for the whole plan."""
        workloads_by_reason: defaultdict[str, list[str]] = defaultdict(list)
        for workload in self.workloads:
            for reason in workload.unchecked:
                workloads_by_reason[reason].append(workload.name)
        reasons = []
        for reason, names in workloads_by_reason.items():
            others = " and others" if len(names) > 2 else ""
            reasons.append(f"{reason}, for {' and '.join(names[:2])}{others}")
        return [*reasons, *self.unchecked, *(f"not planned: {name}" for name in self.unplanned)]

    @property
    def outcome(self) -> PlanOutcome:
        if self.shortfall or self.over_limit:
            return PlanOutcome.DOES_NOT_FIT
        return PlanOutcome.UNCHECKED if self.all_unchecked else PlanOutcome.FITS


def plan(
    snapshot: Snapshot,
    manifest: Manifest,
    policy: Policy,
    settings: UsageSettings | None = None,
    *,
    upgrade: bool = False,
    without: Sequence[str] = (),
    max_use: float | None = None,
    dry_run: DryRun | None = None,
) -> Plan:
    """Simulate applying the manifest. `max_use` is a share of a node, from 0 to 1."""
    if (total := sum(workload.replicas for workload in manifest.workloads)) > MAX_REPLICAS:
        raise BadInputError(f"{total:,} replicas are more than the {MAX_REPLICAS:,} that can be planned")
    removed_nodes, applied = tuple(matching_nodes(snapshot.nodes, without)), as_applied(snapshot, manifest)
    admission = PodAdmission(applied, snapshot.objects, manifest, dry_run, upgrade)
    workloads = [admission.admit(workload) for workload in manifest.workloads]
    samples_nodes = total * len(snapshot.nodes) > _MAX_POD_NODE_PAIRS

    def new_cluster() -> PlannedCluster:
        return PlannedCluster(
            Simulation(applied, policy, settings or UsageSettings(), samples_nodes), applied
        )

    cluster = new_cluster()
    before = cluster.simulation.cache.node_loads(policy.resources)
    lost = (
        info
        for info in pods_on(cluster.simulation, removed_nodes)
        if info.pod.is_reschedulable and not is_replaced_elsewhere(info)
    )
    result = Plan(
        placements={},
        workloads=[],
        nodes=[],
        measured=before.measuring,
        sampled_nodes=int(before.is_sampled[~np.isin(before.names, removed_nodes)].sum()),
        pod_coverage=points(before.pod_coverage),
        unplanned=(
            *manifest.unplanned,
            *(f"Pod {info.pod.key}, which nothing would recreate" for info in lost),
        ),
        without=removed_nodes,
        left_out=tuple(manifest.left_out),
    )
    tried = attempt(cluster, workloads, removed_nodes, upgrade)
    if tried.after is None:
        return replace(result, shortfall=tried.shortfall)
    placements = sum((task.placements for task in tried.tasks if not task.is_hook), Counter[str]())
    result.placements = dict(sorted(placements.items()))
    result.workloads = [_workload_plan(cluster.simulation, task) for task in tried.tasks]
    result.nodes = [
        node for node in _changes(before, tried.after, placements) if node.name not in removed_nodes
    ]
    result.gave_way = tuple(cluster.placeholders.preempted)
    result.over_limit = tuple(_over_limit(tried.after, before, max_use))
    result.unchecked = tuple(_unmeasured(before, placements)) if max_use else ()
    del cluster, tried
    reordered = _smallest_first(workloads, before)
    order_may_matter = result.outcome is PlanOutcome.FITS and reordered != workloads
    if order_may_matter and (
        shortfall := attempt(new_cluster(), reordered, removed_nodes, upgrade).shortfall
    ):
        result.unchecked += (f"{shortfall.workload} fits only if its pods come before the smaller ones",)
    return result


def _smallest_first(workloads: list[AdmittedWorkload], loads: NodeLoads) -> list[AdmittedWorkload]:
    """The order that fragments free room most. Controllers run concurrently, so any order can happen."""

    def size(admitted: AdmittedWorkload) -> float:
        requests = effective_requests(api.parts(admitted.workload.pod)[1], api.PodStatus())[0]
        shares = in_rows(requests) / np.maximum(loads.allocatable[: len(MEASURED)].sum(axis=1), 1)
        # A DaemonSet's pod has only one node to go to, so it suffers most from coming last.
        return inf if admitted.workload.kind == "DaemonSet" else float(shares.max())

    return sorted(workloads, key=size)


def _over_limit(after: NodeLoads, before: NodeLoads, max_use: float | None) -> Iterator[OverLimit]:
    """Without --max-use only memory is limited, since running out of it kills pods."""
    if not before.measuring:
        return
    limits = dict.fromkeys(MEASURED, max_use) if max_use else {MEMORY: 1}
    old, new = before.utilization(before.typical_use), after.utilization(after.typical_use)
    for resource, limit in limits.items():
        (nodes,) = (new[resource] > np.maximum(old[resource], limit) + 1e-6).nonzero()
        for node in nodes[np.argsort(-new[resource][nodes], kind="stable")].tolist():
            used = Change(points(old[resource][node]), points(new[resource][node]))
            yield OverLimit(before.names[node], resource, used, points(limit))


def _unmeasured(before: NodeLoads, placements: Counter[str]) -> Iterator[str]:
    """Why --max-use cannot be checked, if it cannot."""
    names = [
        name
        for name, is_sampled in zip(before.names, before.is_sampled, strict=True)
        if name in placements and not is_sampled
    ]
    if not before.measuring:
        yield "--max-use needs metrics, and there are none"
    elif names and before.pod_coverage < 1:
        yield f"--max-use needs the use of {names[0]}, which has no fresh sample"


def _workload_plan(simulation: Simulation, task: PlacementTask) -> WorkloadPlan:
    preferences, placements = task.pod(0).preferences, dict(sorted(task.placements.items()))
    strategies = {
        own_strategy(preferences) or simulation.pools.strategy_of(simulation.column_of[n]) for n in placements
    }
    advised = list(preferences.left_to_default_scheduler)
    if Strategy.NONE in strategies:
        advised.append("strategy none")
    return WorkloadPlan(
        task.name,
        task.replicas,
        placements,
        list(task.unchecked),
        advised,
        task.replaced,
        tuple(task.notes),
        task.admission,
    )


def _changes(before: NodeLoads, after: NodeLoads, placements: Counter[str]) -> list[NodeChange]:
    used = before.utilization(before.typical_use), after.utilization(after.typical_use)
    requested = before.requested_shares(), after.requested_shares()
    changes = []
    for column, name in enumerate(before.names):
        present = [
            resource for row, resource in enumerate(before.resources) if before.allocatable[row, column]
        ]
        tables = (
            {
                resource: Change(points(old[resource][column]), points(new[resource][column]))
                for resource in present
            }
            for old, new in (used, requested)
        )
        changes.append(NodeChange(name, placements[name], *tables))
    return changes
