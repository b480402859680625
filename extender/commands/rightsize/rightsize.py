"""Builds the result of `plimsoll rightsize` from the advice and the bill."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import asdict

from extender.arrays import Flags
from extender.commands.rightsize.advice import Advice, LeftAlone
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.bill.blockers import find_blockers
from extender.commands.rightsize.bill.cluster_bill import ClusterBill, RankedAdvice
from extender.commands.rightsize.bill.heat import heat_of, heat_of_all
from extender.commands.rightsize.bill.pool_bill import PoolBill, PoolEstimate
from extender.commands.rightsize.bill.ranking import in_whole_parts
from extender.commands.rightsize.bill.shapes import NodeType, memory_per_core
from extender.commands.rightsize.results import (
    ContainerAdvice,
    FromTo,
    NamespaceSaving,
    PoolSaving,
    RequestChange,
    Rightsizing,
    SettingsUsed,
    UnchangedWorkload,
    Withheld,
)
from extender.commands.rightsize.settings import AdviceSettings
from extender.model.admission.kinds import Deployment, LimitRange, ResourceQuota
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import CPU, MEMORY
from extender.results import points
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.prices import total_or_none
from extender.snapshot.snapshot import Snapshot

_KINDS_THAT_AFFECT_ADVICE = (
    HorizontalPodAutoscaler,
    VerticalPodAutoscaler,
    LimitRange,
    ResourceQuota,
    Deployment,
)
_DEFAULTS = AdviceSettings()


def rightsize(
    backtest: Backtest,
    snapshot: Snapshot,
    settings: AdviceSettings = _DEFAULTS,
    pool: str | None = None,
    prices: Mapping[str, float] = {},
    node_types: Sequence[NodeType] = (),
    lists_all: bool = False,
) -> tuple[Rightsizing, list[Advice]]:
    """The result, and the advice that it lists. `snapshot` is the backtest's, plus what advice needs.

    `prices` are hourly, by pool or instance type.
    """
    today, replay = backtest.today, backtest.replay
    advisor = Advisor(backtest, snapshot, today.pools.members(pool), settings)
    bill = ClusterBill(backtest, advisor, today.pools.named(pool), prices, node_types)
    pools = list(zip(bill.pools, bill.estimates, strict=True))
    blockers, blocked = find_blockers(today, pools)
    by_pool = [_pool_saving(*pair, bill.listed, nodes) for pair, nodes in zip(pools, blocked, strict=True)]
    nodes_freed = sum(saving.nodes_freed for saving in by_pool)
    # The cuts share what the pools that shrink save. A pool that the raises make grow is no part of it.
    saved_by_cuts = total_or_none(
        pool_bill.cost(max(estimate.nodes_saved, 0)) for pool_bill, estimate in pools
    )
    changes: list[RequestChange] = []
    parts = in_whole_parts(nodes_freed, [ranked.share for ranked in bill.listed])
    for ranked, nodes in zip(bill.listed, parts, strict=True):
        changes += _changes(ranked, is_needed=True, nodes=nodes, saving=_part_of(saved_by_cuts, ranked.share))
    others = bill.others if lists_all else []
    for ranked in others:
        changes += _changes(ranked, is_needed=False, nodes=0, saving=None)
    now, after = bill.total(saving.now for saving in by_pool), bill.total_after()
    has_a_shape = any(saving.node_shape for saving in by_pool)
    times = np.array([snapshot.at]) if replay.times is None else replay.times
    containers = snapshot.usage_history and snapshot.usage_history.containers
    result = Rightsizing(
        nodes_freed=nodes_freed,
        monthly_saving=total_or_none(pool_bill.cost(estimate.nodes_saved) for pool_bill, estimate in pools),
        nodes=sum(saving.nodes for saving in by_pool),
        spare_nodes=sum(saving.spare_nodes for saving in by_pool),
        ceiling=points(today.policy.ceiling),
        heat=heat_of_all([saving.heat for saving in by_pool]),
        now=now,
        before=bill.total(saving.before for saving in by_pool),
        after=after,
        on_node_shapes=bill.total(saving.node_shape or saving.after for saving in by_pool)
        if has_a_shape
        else None,
        unpriced_nodes=sum(saving.unpriced_nodes for saving in by_pool),
        unpriced_nodes_freed=sum(
            round(saving.nodes_freed * saving.unpriced_nodes / saving.nodes) for saving in by_pool
        ),
        changes=changes,
        workloads=len(advisor.workloads),
        changed_workloads=len(bill.listed),
        other_workloads=len(bill.others),
        more_nodes_with_all=bill.more_nodes_with_all,
        left=_left(advisor.left, bill),
        by_pool=by_pool,
        by_namespace=_by_namespace(advisor, bill, saved_by_cuts),
        blockers=blockers,
        blocked_nodes=round(sum(blocked), 2),
        mostly_blocked=2 * sum(blocked) > max(now.nodes - after.nodes, 0),
        settings=SettingsUsed(settings.cpu_percentile, settings.memory_percentile, points(settings.headroom)),
        unread=[kind.__name__ for kind in _KINDS_THAT_AFFECT_ADVICE if not snapshot.objects.has(kind)],
        lacks_oom_source=bool(containers and containers.lacks_oom_source),
        estimated=advisor.is_estimated,
        history_hours=round(len(times) * replay.step_hours, 2),
        judged_hours=round(len(times[replay.judged]) * replay.step_hours, 2),
        end=datetime.fromtimestamp(times[-1], UTC),
    )
    return result, [ranked.advice for ranked in [*bill.listed, *others]]


def why_no_patch(advice: Advice, container: str) -> str | None:
    workload = advice.workload
    if container in workload.injected:
        return "it is injected, so its injector sets its requests"
    return workload.operator and f"its requests come from {workload.operator}"


def _part_of(saving: float | None, share: float) -> float | None:
    return None if saving is None else round(saving * share, 2)


def _container_advice(advice: Advice, name: str) -> ContainerAdvice:
    new, observed = advice.requests[name], advice.observed.get(name, {})
    limits, new_limits = advice.limits_now.get(name, {}), advice.limits.get(name, {})
    steps = {resource: FromTo(advice.now[name][resource], amount) for resource, amount in new.items()}
    return ContainerAdvice(
        container=name,
        cpu=steps.get(CPU),
        memory=steps.get(MEMORY),
        observed_cpu=observed.get(CPU),
        observed_memory=observed.get(MEMORY),
        cpu_limit=limits.get(CPU),
        memory_limit=limits.get(MEMORY),
        new_cpu_limit=new_limits.get(CPU),
        new_memory_limit=new_limits.get(MEMORY),
        notes=tuple(note.value for note in advice.notes.get(name, ())),
    )


def _changes(
    ranked: RankedAdvice, is_needed: bool, nodes: int, saving: float | None
) -> Iterator[RequestChange]:
    """A change for each container. The first carries the whole workload's share, `nodes` and `saving`."""
    advice = ranked.advice
    for position, (name, new) in enumerate(advice.requests.items()):
        hpa_targets = (
            FromTo(target.percent or 0, percent)
            for target, percent in advice.targets.items()
            if target.container in (None, name)
        )
        yield RequestChange(
            **asdict(_container_advice(advice, name)),
            workload=advice.workload.key,
            pods=len(advice.workload.pods),
            raised=advice.raises(name),
            needed=is_needed,
            nodes_freed=nodes if position == 0 else 0,
            share_of_saving=points(ranked.share) if position == 0 else 0.0,
            monthly_saving=saving if position == 0 else None,
            hpa_target=next(hpa_targets, None) if CPU in new else None,
            held_back_by=str(advice.held_back_by) if advice.held_back_by else None,
            no_patch=why_no_patch(advice, name),
        )


def _left(entries: list[LeftAlone], bill: ClusterBill) -> list[UnchangedWorkload]:
    entries = sorted(entries, key=lambda entry: entry.workload.key)
    savings = iter(bill.further_savings([entry.withheld for entry in entries if entry.withheld]))

    def withheld(advice: Advice) -> Withheld:
        return Withheld([_container_advice(advice, name) for name in advice.requests], *next(savings))

    return [
        UnchangedWorkload(
            workload=entry.workload.key,
            reason=entry.reason.value,
            resource=entry.resource,
            container=entry.container,
            detail=entry.detail,
            withheld=withheld(entry.withheld) if entry.withheld else None,
        )
        for entry in entries
    ]


def _by_namespace(advisor: Advisor, bill: ClusterBill, saving: float | None) -> list[NamespaceSaving]:
    """The namespaces that have a listed change, the largest saving first."""
    shares, pods = defaultdict(list), defaultdict[str, list[int]](list)
    for ranked in bill.listed:
        shares[ranked.advice.workload.namespace].append(ranked.share)
    for workload in advisor.workloads:
        pods[workload.namespace] += workload.pods
    totals = []
    for namespace, its_shares in shares.items():
        old, new = (
            requests[:, pods[namespace]].sum(axis=1) for requests in (bill.old_requests, bill.new_requests)
        )
        cpu, memory = (FromTo(round(before), round(after)) for before, after in zip(old, new, strict=True))
        share = sum(its_shares)
        totals.append(
            NamespaceSaving(namespace, len(its_shares), cpu, memory, points(share), _part_of(saving, share))
        )
    return sorted(totals, key=lambda total: (-total.share_of_saving, total.namespace))


def _pool_saving(
    bill: PoolBill, estimate: PoolEstimate, listed: list[RankedAdvice], blocked_nodes: float
) -> PoolSaving:
    totals, backtest = bill.totals, bill.totals.backtest
    freed, count = max(round(estimate.nodes_saved), 0), len(totals.nodes)
    spare = int((backtest.is_spare & totals.members).sum())
    if freed:
        # The backtest may call a node spare that is among those freed, and none is counted twice.
        spare = min(spare, max(count - round(estimate.before.nodes), 0))
    return PoolSaving(
        name=totals.name,
        nodes=count,
        spare_nodes=spare,
        nodes_freed=freed,
        freed_node_names=sorted(_in_order_of_removal(backtest, totals.members)[spare : spare + freed]),
        more_nodes_needed=max(round(-estimate.nodes_saved), 0),
        limited_by=estimate.limit,
        heat=heat_of(totals, estimate),
        workloads=[ranked.advice.workload.key for ranked in listed if freed and totals.name in ranked.pools],
        now=estimate.now,
        before=estimate.before,
        after=estimate.after,
        node_shape=estimate.node_shape,
        memory_per_core=memory_per_core(totals.size),
        autoscaled=totals.is_autoscaled,
        karpenter=totals.is_karpenters,
        blocked_nodes=blocked_nodes,
        unpriced_nodes=bill.unpriced_nodes,
    )


def _in_order_of_removal(backtest: Backtest, members: Flags) -> list[str]:
    """The spare nodes, and then the least used."""
    order = np.lexsort([backtest.before.points.mean(axis=1), ~backtest.is_spare])
    return [backtest.today.start.names[node] for node in order[members[order]].tolist()]
