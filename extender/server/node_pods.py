"""What makes one node hot, and which of its pods could be moved, for `plimsoll top NODE`."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from extender.arrays import Floats
from extender.model.admission.object_store import ObjectStore
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.errors import BadInputError, PlimsollError
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.eviction.eligibility import Eligibility, EvictionLimits
from extender.scheduler.overview import overview
from extender.scheduler.pod_info import PodInfo
from extender.scheduler.results.node_pods import NodePods, PodUse
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import own_strategy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.snapshot.snapshot import Snapshot

_NAMES_SUGGESTED = 5

PodsOn = Callable[[str], Snapshot]
"""Reads a node's pods in full, since the cache keeps too little of a pod to say whether it may move."""


def node_pods(scheduler: Scheduler, name: str, pods_on: PodsOn, scheduler_name: str) -> NodePods:
    """The overview of the node that `name` stands for, with its pods."""
    cache = scheduler.cache
    whole = overview(scheduler)
    nodes = {node.name: node for node in whole.nodes}
    name = _full_name(name, list(nodes))
    node = nodes[name]
    pools = tuple(pool for pool in whole.pools if pool.name == node.pool)
    with cache.deciding():
        pods = [pod for pod in cache.pods_on(name) if cache.is_bound_or_gone(pod.uid)]
        uids = [pod.uid for pod in pods]
        used, is_sampled = cache.use_of(uids)
        latest = cache.latest_use_of(uids)
        loads = cache.node_loads()
    try:
        reasons = _reasons_to_stay(cache, pods_on(name), Strategy(pools[0].strategy), scheduler_name)
        why_unread = "it has just come or gone"
    except PlimsollError as error:
        reasons, why_unread = {}, str(error)
    highest = [node.resources[resource].highest if resource in node.resources else 0 for resource in MEASURED]
    use_of_fuller = np.where(is_sampled, latest, used)[int(np.argmax(highest))]
    listed = []
    for index in sorted(range(len(pods)), key=lambda index: (-use_of_fuller[index], pods[index].key)):
        pod = pods[index]
        listed.append(
            PodUse(
                name=pod.key,
                workload=pod.workload.key if pod.workload else pod.key,
                used=_by_resource(used[:, index]),
                latest=_by_resource(latest[:, index]) if is_sampled[index] else None,
                requested=_by_resource(np.array(in_rows(pod.requests))),
                movable=(reasons[pod.uid] is None) if pod.uid in reasons else None,
                stays_because=reasons.get(pod.uid, why_unread),
            )
        )
    outside = loads.typical_use[:, np.isin(loads.names, name)].sum(axis=1) - used.sum(axis=1)
    fields: dict[str, Any] = msgspec.structs.asdict(whole) | {"nodes": [node], "pools": pools}
    return NodePods(**fields, pods=listed, outside_pods=_by_resource(outside.clip(0)))


def _full_name(given: str, names: list[str]) -> str:
    """The node that a name from a table stands for. Tables may drop its domain, and put .. for its middle."""
    if given in names:
        return given
    pattern = re.compile(".+".join(map(re.escape, given.split("..", 1))))
    matches = [name for name in names if pattern.fullmatch(name) or pattern.fullmatch(name.partition(".")[0])]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise BadInputError(f"{given!r} could be any of {', '.join(sorted(matches)[:_NAMES_SUGGESTED])}")
    similar = [name for name in names if given in name][:_NAMES_SUGGESTED]
    suggestion = f"; there is {', '.join(similar)}" if similar else ""
    raise BadInputError(f"there is no node {given!r}{suggestion}")


def _reasons_to_stay(
    cache: ClusterCache, on_node: Snapshot, strategy: Strategy, scheduler_name: str
) -> dict[str, NotEvictable | None]:
    """By UID, why `rebalance` would not evict each pod, or None if it would."""
    siblings: list[Pod] = cache.pods_of({pod.owner.parent for pod in on_node.pods if pod.owner})
    # `rebalance` moves the pods of the chart's scheduler by default, whatever this one is called.
    by_scheduler = {
        name: Eligibility(
            siblings,
            ObjectStore(),
            EvictionLimits(scheduler_name=name, warm_up=cache.settings.warm_up),
            cache.clock(),
        )
        for name in (scheduler_name, EvictionLimits.scheduler_name)
    }
    reasons = {}
    for pod, source in zip(on_node.pods, on_node.pod_objects, strict=True):
        info = PodInfo.of(pod, source, on_node.objects)
        eligibility = by_scheduler.get(info.spec.scheduler_name or "", by_scheduler[scheduler_name])
        reasons[pod.uid] = eligibility.why_not(info, own_strategy(info.preferences) or strategy)
    return reasons


def _by_resource(amounts: Floats) -> dict[str, int]:
    return dict(zip(MEASURED, map(round, amounts.tolist()), strict=True))
