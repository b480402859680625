"""Will these replicas fit, and where will they land? This is the JSON of `plimsoll plan`, too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from math import inf

import numpy as np
from msgspec.structs import replace

from extender.commands.plan.admission import Admission, Admitted, DryRun
from extender.commands.plan.applying import as_applied
from extender.commands.plan.attempt import attempt
from extender.commands.plan.lost_nodes import comes_back, nodes_meant, pods_on
from extender.commands.plan.shortfall import Shortfall
from extender.commands.plan.stage import Stage
from extender.commands.plan.task import Task
from extender.model import api
from extender.model.admission.manifest import Manifest
from extender.model.errors import BadInputError
from extender.model.quantity import MEMORY
from extender.model.requests import effective_requests
from extender.results import Change, Result, points
from extender.scheduler.cache.queries.node_loads import NodeLoads
from extender.scheduler.scoring.policy import Policy, Strategy, own_strategy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.settings import UsageSettings
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

MAX_REPLICAS = 150_000
# Past this many replicas times nodes, each pod is offered only some nodes, as it is by kube-scheduler.
_MOST_CHOICES = 1_000_000


class Outcome(StrEnum):
    FITS = "fits"
    DOES_NOT_FIT = "does not fit"
    UNCHECKED = "could not be checked"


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
    admission: str | None = None
    """This says whether its pod is that of a dry run, or of a model."""


class NodeChange(Result):
    name: str
    added: int
    used: dict[str, Change]
    requested: dict[str, Change]


class OverLimit(Result):
    node: str
    resource: str
    used: Change
    limit: float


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
    left_out: tuple[str, ...] = ()
    """These would make no pod."""
    gave_way: tuple[str, ...] = ()
    """These pods have a negative priority, and would lose their nodes."""
    over_limit: tuple[OverLimit, ...] = ()
    unchecked: tuple[str, ...] = ()
    """These doubts are about the plan as a whole."""
    verdict: str = ""

    @property
    def doubts(self) -> list[str]:
        about: defaultdict[str, list[str]] = defaultdict(list)
        for each in self.workloads:
            for doubt in each.unchecked:
                about[doubt].append(each.name)
        of_workloads = (
            f"{doubt}, for {' and '.join(names[:2])}{' and others' * bool(names[2:])}"
            for doubt, names in about.items()
        )
        return [*of_workloads, *self.unchecked, *(f"not planned: {each}" for each in self.unplanned)]

    @property
    def outcome(self) -> Outcome:
        if self.shortfall or self.over_limit:
            return Outcome.DOES_NOT_FIT
        return Outcome.UNCHECKED if self.doubts else Outcome.FITS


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
    if (total := sum(workload.replicas for workload in manifest.workloads)) > MAX_REPLICAS:
        raise BadInputError(f"{total:,} replicas are more than the {MAX_REPLICAS:,} that can be planned")
    gone, applied = tuple(nodes_meant(snapshot.nodes, without)), as_applied(snapshot, manifest)
    workloads = list(
        map(Admission(applied, snapshot.catalog, manifest, dry_run, upgrade).admit, manifest.workloads)
    )

    samples_nodes = total * len(snapshot.nodes) > _MOST_CHOICES

    def new_stage() -> Stage:
        return Stage(Simulation(applied, policy, settings or UsageSettings(), samples_nodes), applied)

    stage = new_stage()
    before = stage.simulation.cache.node_loads(policy.resources)
    lost = (
        each for each in pods_on(stage.simulation, gone) if each.pod.is_reschedulable and not comes_back(each)
    )
    result = Plan(
        *({}, [], []),
        *(
            before.measuring,
            int(before.is_sampled[~np.isin(before.names, gone)].sum()),
            points(before.pod_coverage),
        ),
        unplanned=(
            *manifest.unplanned,
            *(f"Pod {each.pod.key}, which nothing would make anew" for each in lost),
        ),
        without=gone,
        left_out=tuple(manifest.left_out),
    )
    played = attempt(stage, workloads, gone, upgrade)
    if played.after is None:
        return replace(result, shortfall=played.shortfall)
    placements = sum((task.placements for task in played.tasks if not task.is_hook), Counter[str]())
    result.placements = dict(sorted(placements.items()))
    result.workloads = [_summed_up(stage.simulation, task) for task in played.tasks]
    result.nodes = [node for node in _changes(before, played.after, placements) if node.name not in gone]
    result.gave_way = tuple(stage.placeholders.gave_way)
    result.over_limit = tuple(_over_limit(played.after, before, max_use))
    result.unchecked = tuple(_unmeasured(before, placements)) if max_use else ()
    del stage, played
    other = _smallest_first(workloads, before)
    is_in_doubt = result.outcome is Outcome.FITS and other != workloads
    if is_in_doubt and (shortfall := attempt(new_stage(), other, gone, upgrade).shortfall):
        result.unchecked += (f"{shortfall.workload} fits only if its pods come before the smaller ones",)
    return result


def _smallest_first(workloads: list[Admitted], loads: NodeLoads) -> list[Admitted]:
    """Controllers work side by side, so pods come in any order. This one breaks the room up most."""

    def size(each: Admitted) -> float:
        requests = effective_requests(api.parts(each.workload.pod)[1], api.PodStatus())[0]
        shares = in_rows(requests) / np.maximum(loads.allocatable[: len(MEASURED)].sum(axis=1), 1)
        # A DaemonSet's pod has only one node to go to, so it suffers most from coming last.
        return inf if each.workload.kind == "DaemonSet" else float(shares.max())

    return sorted(workloads, key=size)


def _over_limit(after: NodeLoads, before: NodeLoads, max_use: float | None) -> Iterator[OverLimit]:
    """A node that is short of CPU slows down, and one that is short of memory kills pods."""
    limits = dict.fromkeys(MEASURED, max_use) if max_use else {MEMORY: 1}
    old, new = before.utilization(before.typical_use), after.utilization(after.typical_use)
    for resource, limit in limits.items() if before.measuring else ():
        (nodes,) = (new[resource] > np.maximum(old[resource], limit) + 1e-6).nonzero()
        for node in nodes[np.argsort(-new[resource][nodes], kind="stable")].tolist():
            used = Change(points(old[resource][node]), points(new[resource][node]))
            yield OverLimit(before.names[node], resource, used, points(limit))


def _unmeasured(before: NodeLoads, placements: Counter[str]) -> Iterator[str]:
    names = [
        name
        for name, is_sampled in zip(before.names, before.is_sampled, strict=True)
        if name in placements and not is_sampled
    ]
    if not before.measuring:
        yield "--max-use needs metrics, and there are none"
    elif names and before.pod_coverage < 1:
        yield f"--max-use needs the use of {names[0]}, which has no fresh sample"


def _summed_up(simulation: Simulation, task: Task) -> WorkloadPlan:
    preferences, placements = task.pod(0).preferences, dict(sorted(task.placements.items()))
    strategies = {
        own_strategy(preferences) or simulation.pools.strategy_of(simulation.column_of[n]) for n in placements
    }
    advised = [*preferences.left_to_stock, *(["strategy none"] if Strategy.NONE in strategies else [])]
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
            {r: Change(points(old[r][column]), points(new[r][column])) for r in present}
            for old, new in (used, requested)
        )
        changes.append(NodeChange(name, placements[name], *tables))
    return changes
