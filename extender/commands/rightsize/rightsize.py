"""The changes to requests that would free nodes: the JSON of `plimsoll rightsize`."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from math import ceil

import msgspec
import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.freeing import Freeing, free_nodes
from extender.commands.rightsize.settings import AdviceSettings
from extender.model.admission.kinds import Deployment, LimitRange, ResourceQuota
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import CPU, MEMORY
from extender.results import Result, points
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.scheduler.margins import MOST_REQUESTED_AT_PEAK
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.prices import total
from extender.simulation.backtest.replay import requests_of
from extender.simulation.backtest.utilization import RemainingUtilization, remaining_utilization
from extender.snapshot.snapshot import Snapshot

_KINDS_THAT_AFFECT_ADVICE = (
    HorizontalPodAutoscaler,
    VerticalPodAutoscaler,
    LimitRange,
    ResourceQuota,
    Deployment,
)


class FromTo(Result):
    """A value now, and as advised."""

    old: int = msgspec.field(name="from")
    to: int


class RequestChange(Result, omit_defaults=True):
    """The advice for one container.

    `cpu` is in millicores, `memory` in bytes, and `hpa_target` in percent.
    """

    workload: str
    container: str
    pods: int
    raised: bool
    needed: bool
    """Whether it frees nodes or is a raise. Only `--all` lists the others."""
    nodes_freed: int
    """How many more nodes can be removed once the workload is changed.

    Only its first change has the count.
    """
    monthly_saving: float | None = None
    cpu: FromTo | None = None
    memory: FromTo | None = None
    hpa_target: FromTo | None = None
    held_back_by: str | None = None
    """Why the requests stop short of what the use calls for."""
    no_patch: str | None = None
    """Why `-o patch` has no patch for it."""


class UnchangedWorkload(Result):
    """A workload whose requests are left as they are, and why."""

    workload: str
    reason: str


class PoolSaving(Result):
    """What the advice does for one pool."""

    name: str
    nodes: int
    spare_nodes: int
    nodes_freed: int
    freed_node_names: list[str]
    more_nodes_needed: int
    """About how many nodes the raises cost, beyond what the cuts make up for."""
    limited_by: ScaleDownLimit
    heat: RemainingUtilization
    workloads: list[str]
    """The workloads whose changes free its nodes, the most useful first."""


class Rightsizing(Result):
    """The advice for a cluster, and what it saves."""

    nodes_freed: int
    """Not counting the `spare_nodes`, which can be removed with no change."""
    monthly_saving: float | None
    nodes: int
    spare_nodes: int
    ceiling: float
    heat: RemainingUtilization
    """How hot the remaining nodes run in the history's second half, with advice from the first half alone."""
    changes: list[RequestChange]
    workloads: int
    changed_workloads: int
    other_workloads: int
    """How many more workloads have advice. Together they would free only `more_nodes_with_all`."""
    more_nodes_with_all: int
    left: list[UnchangedWorkload]
    by_pool: list[PoolSaving]
    unread: list[str]
    """The kinds of object that may affect the advice, and were not read."""
    lacks_oom_source: bool
    """Whether Prometheus has no metric that shows OOM kills, so that only pods' statuses do."""
    estimated: bool
    """Whether each container's use was estimated from its pod's. Only `report` accepts that."""
    history_hours: float
    judged_hours: float
    end: datetime


def rightsize(
    backtest: Backtest,
    snapshot: Snapshot,
    pool: str | None = None,
    namespaces: Collection[str] = (),
    prices: Mapping[str, float] = {},
    lists_all: bool = False,
) -> tuple[Rightsizing, list[Advice]]:
    """The result, and the advice that it lists. `snapshot` is the backtest's, plus what advice needs."""
    today, replay = backtest.today, backtest.replay
    shown = today.pools.members(pool)
    monthly = backtest.monthly_prices(prices)[: len(shown)]
    advisor = Advisor(backtest, snapshot, shown, AdviceSettings(namespaces=tuple(namespaces)))
    freeing = free_nodes(backtest, advisor, shown)
    needed = [advice for advice, _ in freeing.needed]
    requests = advisor.requests_with(needed)
    by_pool = [_pool_saving(backtest, freeing, requests, name) for name in today.pools.named(pool)]
    freed = [node for _, nodes in freeing.needed for node in nodes]
    others = freeing.others if lists_all else []
    times = np.array([snapshot.at]) if replay.times is None else replay.times
    containers = snapshot.usage_history and snapshot.usage_history.containers
    changes: list[RequestChange] = []
    for advice, nodes in freeing.needed:
        saving = total(monthly[nodes]) if prices else None
        changes += _changes(advice, is_needed=True, nodes=len(nodes), saving=saving)
    for advice in others:
        changes += _changes(advice, is_needed=False, nodes=0, saving=None)
    result = Rightsizing(
        nodes_freed=len(freed),
        monthly_saving=total(monthly[freed]) if prices else None,
        nodes=int(shown.sum()),
        spare_nodes=sum(pool_saving.spare_nodes for pool_saving in by_pool),
        ceiling=points(today.policy.ceiling),
        heat=remaining_utilization(backtest, freeing.confirmed.remaining_nodes, shown),
        changes=changes,
        workloads=len(advisor.workloads),
        changed_workloads=len(freeing.needed),
        other_workloads=len(freeing.others),
        more_nodes_with_all=freeing.more_with_others,
        left=[UnchangedWorkload(left.workload.key, left.reason.value) for left in advisor.left],
        by_pool=by_pool,
        unread=[kind.__name__ for kind in _KINDS_THAT_AFFECT_ADVICE if not snapshot.objects.has(kind)],
        lacks_oom_source=bool(containers and containers.lacks_oom_source),
        estimated=advisor.is_estimated,
        history_hours=round(len(times) * replay.step_hours, 2),
        judged_hours=round(len(times[replay.judged]) * replay.step_hours, 2),
        end=datetime.fromtimestamp(times[-1], UTC),
    )
    return result, needed + others


def why_no_patch(advice: Advice, container: str) -> str | None:
    workload = advice.workload
    if container in workload.injected:
        return "it is injected, so its injector sets its requests"
    return workload.operator and f"its requests come from {workload.operator}"


def _changes(advice: Advice, is_needed: bool, nodes: int, saving: float | None) -> Iterator[RequestChange]:
    """A change for each container. The first carries the whole workload's `nodes` and `saving`."""
    for position, (name, new) in enumerate(advice.requests.items()):
        steps = {resource: FromTo(advice.now[name][resource], amount) for resource, amount in new.items()}
        hpa_targets = (
            FromTo(target.percent or 0, percent)
            for target, percent in advice.targets.items()
            if target.container in (None, name)
        )
        yield RequestChange(
            workload=advice.workload.key,
            container=name,
            pods=len(advice.workload.pods),
            raised=advice.raises(name),
            needed=is_needed,
            nodes_freed=nodes if position == 0 else 0,
            monthly_saving=saving if position == 0 else None,
            cpu=steps.get(CPU),
            memory=steps.get(MEMORY),
            hpa_target=next(hpa_targets, None) if CPU in steps else None,
            held_back_by=str(advice.held_back_by) if advice.held_back_by else None,
            no_patch=why_no_patch(advice, name),
        )


def _pool_saving(backtest: Backtest, freeing: Freeing, requests: Floats, name: str) -> PoolSaving:
    today, confirmed = backtest.today, freeing.confirmed
    members = today.pools.members(name)
    first = members.argmax()
    peers = today.pools.groups == today.pools.groups[first]
    freed = sorted(node for _, nodes in freeing.needed for node in nodes if members[node])
    cuts = (
        advice for advice, _ in freeing.needed if freed and backtest.any_runs_on(advice.workload.pods, peers)
    )
    # A spare node that the backtest kept must not be added to those that it freed.
    is_spare = backtest.is_spare & ~confirmed.is_present if freed else backtest.is_spare
    # Peer pools share their extra nodes, so only the first of them reports those.
    is_first_peer = first == peers.argmax()
    return PoolSaving(
        name=name,
        nodes=int(members.sum()),
        spare_nodes=int((is_spare & members).sum()),
        nodes_freed=len(freed),
        freed_node_names=[today.start.names[node] for node in freed],
        more_nodes_needed=_more_nodes(backtest, requests, peers) if is_first_peer and not freed else 0,
        limited_by=backtest.limit(int(today.pools.pool[first]), freeing.best),
        heat=remaining_utilization(backtest, confirmed.remaining_nodes, members),
        workloads=[advice.workload.key for advice in cuts],
    )


def _more_nodes(backtest: Backtest, requests: Floats, nodes: Flags) -> int:
    """How many nodes the new requests would add to a group of peer pools.

    A pool of a fixed size already has room, up to its number of nodes less the spare ones.
    """
    size = np.maximum(backtest.today.start.allocatable[:, nodes].mean(axis=1), 1)
    old, new = (
        (amounts[:, nodes[backtest.before.node_of_pod]].sum(axis=1) / size).max() / MOST_REQUESTED_AT_PEAK
        for amounts in (requests_of(backtest.today), requests)
    )
    history = backtest.whole_history
    is_autoscaled = history and history.is_autoscaled(history.with_deleted(nodes))
    available = old if is_autoscaled else max(old, (nodes & ~backtest.is_spare).sum())
    return max(0, ceil(new) - ceil(available))
