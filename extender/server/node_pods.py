"""What makes one node hot, and which of its pods could be moved. This is the JSON of `plimsoll top NODE`."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.model.admission.object_store import ObjectStore
from extender.model.errors import BadInputError, PlimsollError
from extender.model.pod import Pod
from extender.results import Result
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.eviction.eligibility import Eligibility, EvictionLimits
from extender.scheduler.overview import Overview, overview
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import Strategy, own_strategy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.snapshot.snapshot import Snapshot

_NAMES_SUGGESTED = 5

PodsOn = Callable[[str], Snapshot]
"""This reads a node's pods in full, since the scheduler keeps too little of each to say if it may move."""


class PodUse(Result):
    """Amounts are in millicores and bytes."""

    name: str
    workload: str
    used: dict[str, int]
    """This is smoothed, or estimated where there is no sample."""
    latest: dict[str, int] | None
    requested: dict[str, int]
    movable: bool | None
    stays_because: str | None


class NodePods(Overview, kw_only=True):
    pods: list[PodUse]
    """The one that uses most of the node's fuller resource comes first."""
    outside_pods: dict[str, int]


def node_pods(scheduler: Scheduler, name: str, pods_on: PodsOn, scheduler_name: str) -> NodePods:
    cache, whole = scheduler.cache, overview(scheduler)
    nodes = {node.name: node for node in whole.nodes}
    name = _full_name(name, list(nodes))
    node = nodes[name]
    pools = tuple(pool for pool in whole.pools if pool.name == node.pool)
    with cache.deciding():
        pods = [pod for pod in cache.pods_on(name) if cache.is_settled(pod.uid)]
        uids = [pod.uid for pod in pods]
        (used, is_sampled), latest = cache.use_of(uids), cache.latest_use_of(uids)
        loads = cache.node_loads()
    try:
        reasons = _why_each_stays(cache, pods_on(name), Strategy(pools[0].strategy), scheduler_name)
        unread = "it has just come or gone"
    except PlimsollError as error:
        reasons, unread = {}, str(error)
    fuller = int(np.argmax([node.resources[r].highest if r in node.resources else 0 for r in MEASURED]))
    listed = [
        PodUse(
            pod.key,
            pod.workload.key if pod.workload else pod.key,
            _named(used[:, number]),
            _named(latest[:, number]) if is_sampled[number] else None,
            _named(np.array(in_rows(pod.requests))),
            reasons[pod.uid] is None if pod.uid in reasons else None,
            reasons.get(pod.uid, unread),
        )
        for number, pod in sorted(
            enumerate(pods),
            key=lambda pair: (-np.where(is_sampled, latest, used)[fuller, pair[0]], pair[1].key),
        )
    ]
    outside = loads.typical_use[:, np.isin(loads.names, name)].sum(axis=1) - used.sum(axis=1)
    fields: dict[str, Any] = msgspec.structs.asdict(whole) | {"nodes": [node], "pools": pools}
    return NodePods(**fields, pods=listed, outside_pods=_named(outside.clip(0)))


def _full_name(given: str, names: list[str]) -> str:
    """Tables shorten a long name by dropping its domain, or by putting two dots for its middle, or both."""
    if given in names:
        return given
    pattern = re.compile(".+".join(map(re.escape, given.split("..", 1))))
    meant = [name for name in names if pattern.fullmatch(name) or pattern.fullmatch(name.partition(".")[0])]
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise BadInputError(f"{given!r} could be any of {', '.join(sorted(meant)[:_NAMES_SUGGESTED])}")
    like = [name for name in names if given in name][:_NAMES_SUGGESTED]
    suggestion = f"; there is {', '.join(like)}" if like else ""
    raise BadInputError(f"there is no node {given!r}{suggestion}")


def _why_each_stays(
    cache: ClusterCache, read: Snapshot, strategy: Strategy, scheduler_name: str
) -> dict[str, str | None]:
    """A pod that names the chart's scheduler is one that `rebalance` would move, whatever we are called."""
    siblings: list[Pod] = cache.pods_of({pod.owner.parent for pod in read.pods if pod.owner})
    by_scheduler = {
        each: Eligibility(
            siblings,
            ObjectStore(),
            EvictionLimits(scheduler_name=each, warm_up=cache.settings.warm_up),
            cache.clock(),
        )
        for each in (scheduler_name, EvictionLimits.scheduler_name)
    }
    reasons = {}
    for pod, source in zip(read.pods, read.pod_objects, strict=True):
        each = PodInfo.of(pod, source, read.catalog)
        eligibility = by_scheduler.get(each.spec.scheduler_name or "", by_scheduler[scheduler_name])
        reasons[pod.uid] = eligibility.why_not(each, own_strategy(each.preferences) or strategy)
    return reasons


def _named(amounts: Floats) -> dict[str, int]:
    return dict(zip(MEASURED, map(round, amounts.tolist()), strict=True))
