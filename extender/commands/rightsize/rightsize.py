"""The changes to requests that would free nodes. This is the JSON of `plimsoll rightsize`."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from math import ceil

import msgspec
import numpy as np

from extender.arrays import Flags, Floats
from extender.commands.rightsize.advice import Advice
from extender.commands.rightsize.advisor import Advisor
from extender.commands.rightsize.freeing import Freeing, free_nodes
from extender.model.admission.kinds import Deployment, LimitRange, ResourceQuota
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import CPU, MEMORY
from extender.results import Result, points
from extender.scheduler.cache.queries.spare import Limit
from extender.scheduler.margins import MOST_REQUESTED_AT_PEAK
from extender.simulation.backtest.backtest import Backtest
from extender.simulation.backtest.heat import HeatWithout, heat_without
from extender.simulation.backtest.prices import total
from extender.simulation.backtest.replay import requests_of
from extender.snapshot.snapshot import Snapshot

_SHAPE_THE_ADVICE = (HorizontalPodAutoscaler, VerticalPodAutoscaler, LimitRange, ResourceQuota, Deployment)


class Step(Result):
    old: int = msgspec.field(name="from")
    to: int


class RequestChange(Result, omit_defaults=True):
    """Amounts are in millicores, bytes and percent."""

    workload: str
    container: str
    pods: int
    raised: bool
    needed: bool
    """It frees nodes, or is a raise. Only `--all` lists the others."""
    nodes_freed: int
    """This many more could go once its workload is changed. The workload's first change has the count."""
    monthly_saving: float | None = None
    cpu: Step | None = None
    memory: Step | None = None
    hpa_target: Step | None = None
    held_back_by: str | None = None
    no_patch: str | None = None


class Left(Result):
    workload: str
    reason: str


class PoolSaving(Result):
    name: str
    nodes: int
    spare_nodes: int
    nodes_freed: int
    freed_node_names: list[str]
    more_nodes_needed: int
    """The raises cost about this many nodes, beyond what the cuts make up for."""
    limited_by: Limit
    heat: HeatWithout
    workloads: list[str]
    """The changes of these free its nodes, and the first matters most."""


class Rightsizing(Result):
    nodes_freed: int
    """These are beyond the `spare_nodes`, which could go with no change."""
    monthly_saving: float | None
    nodes: int
    spare_nodes: int
    ceiling: float
    heat: HeatWithout
    """This is of the nodes that remain, with advice from the first half alone, over the second."""
    changes: list[RequestChange]
    workloads: int
    changed_workloads: int
    other_workloads: int
    """There is advice for this many more, which together would free only the next count of nodes."""
    more_nodes_with_all: int
    left: list[Left]
    by_pool: list[PoolSaving]
    unread: list[str]
    """Objects of these kinds may bear on the advice, and were not read."""
    estimated: bool
    """The history lacks each container's use. Only `report` goes on without that."""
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
    """Also give the advice that is listed. `snapshot` is the backtest's, with what advice needs."""
    today, replay = backtest.today, backtest.replay
    shown = today.pools.members(pool)
    monthly, advisor = (
        backtest.monthly_prices(prices)[: len(shown)],
        Advisor(backtest, snapshot, shown, namespaces),
    )
    freeing = free_nodes(backtest, advisor, shown)
    requests = advisor.requests_with(each for each, _ in freeing.needed)
    by_pool = [_pool(backtest, freeing, requests, name) for name in today.pools.named(pool)]
    freed = [node for _, nodes in freeing.needed for node in nodes]
    others = freeing.others if lists_all else []
    times = np.array([snapshot.at]) if replay.times is None else replay.times
    result = Rightsizing(
        nodes_freed=len(freed),
        monthly_saving=total(monthly[freed]) if prices else None,
        nodes=int(shown.sum()),
        spare_nodes=sum(each.spare_nodes for each in by_pool),
        ceiling=points(today.policy.ceiling),
        heat=heat_without(backtest, freeing.proof.heating, shown),
        changes=[
            *(
                change
                for each, nodes in freeing.needed
                for change in _changes(each, True, len(nodes), total(monthly[nodes]) if prices else None)
            ),
            *(change for each in others for change in _changes(each, False, 0, None)),
        ],
        workloads=len(advisor.subjects),
        changed_workloads=len(freeing.needed),
        other_workloads=len(freeing.others),
        more_nodes_with_all=freeing.more_with_others,
        left=[Left(*each) for each in sorted(advisor.left.items())],
        by_pool=by_pool,
        unread=[kind.__name__ for kind in _SHAPE_THE_ADVICE if not snapshot.catalog.has(kind)],
        estimated=advisor.is_estimated,
        history_hours=round(len(times) * replay.step_hours, 2),
        judged_hours=round(len(times[replay.judged]) * replay.step_hours, 2),
        end=datetime.fromtimestamp(times[-1], UTC),
    )
    return result, [*(each for each, _ in freeing.needed), *others]


def why_no_patch(advice: Advice, container: str) -> str | None:
    subject = advice.subject
    if container in subject.injected:
        return "it is injected, so its injector sets its requests"
    return subject.operator and f"its requests come from {subject.operator}"


def _changes(advice: Advice, is_needed: bool, nodes: int, saving: float | None) -> Iterator[RequestChange]:
    for position, (name, new) in enumerate(advice.requests.items()):
        cpu, memory = (Step(advice.now[name][r], new[r]) if r in new else None for r in (CPU, MEMORY))
        targets = (
            Step(old.percent or 0, to) for old, to in advice.targets.items() if old.container in (None, name)
        )
        yield RequestChange(
            *(advice.subject.key, name, len(advice.subject.pods), advice.raises(name), is_needed),
            *((nodes, saving) if position == 0 else (0, None)),
            *(cpu, memory, next(targets, None) if cpu else None),
            held_back_by=advice.held_back_by,
            no_patch=why_no_patch(advice, name),
        )


def _pool(backtest: Backtest, freeing: Freeing, requests: Floats, name: str) -> PoolSaving:
    today, proof = backtest.today, freeing.proof
    members = today.pools.members(name)
    peers, number = (
        today.pools.groups == today.pools.groups[members.argmax()],
        today.pools.pool[members.argmax()],
    )
    freed = sorted(node for _, nodes in freeing.needed for node in nodes if members[node])
    cuts = (each for each, _ in freeing.needed if freed and backtest.any_runs_on(each.subject.pods, peers))
    # A spare node that the backtest kept must not be added to those that it freed.
    is_spare = backtest.is_spare & ~proof.is_present if freed else backtest.is_spare
    return PoolSaving(
        name=name,
        nodes=int(members.sum()),
        spare_nodes=int((is_spare & members).sum()),
        nodes_freed=len(freed),
        freed_node_names=[today.start.names[node] for node in freed],
        more_nodes_needed=_more_nodes(backtest, requests, peers)
        * bool(members.argmax() == peers.argmax() and not freed),
        limited_by=backtest.limit(int(number), freeing.best),
        heat=heat_without(backtest, proof.heating, members),
        workloads=[each.subject.key for each in cuts],
    )


def _more_nodes(backtest: Backtest, requests: Floats, nodes: Flags) -> int:
    """Say how many more nodes the new requests need than today's, if some peers would have to have them.

    A pool of a fixed size has them already, up to its count less the nodes that could go.
    """
    size = np.maximum(backtest.today.start.allocatable[:, nodes].mean(axis=1), 1)
    old, new = (
        (each[:, nodes[backtest.before.homes]].sum(axis=1) / size).max() / MOST_REQUESTED_AT_PEAK
        for each in (requests_of(backtest.today), requests)
    )
    past = backtest.whole_past
    is_autoscaled = past and past.is_autoscaled(past.with_former(nodes))
    has = old if is_autoscaled else max(old, (nodes & ~backtest.is_spare).sum())
    return max(0, ceil(new) - ceil(has))
