"""A small cluster on a test's clock, with Plimsoll's scheduler and `rebalance --watch` at work in it."""

import itertools
from dataclasses import dataclass
from math import inf

import msgspec
import numpy as np

from extender.arrays import sum_by
from extender.commands.demo.sandbox.kubelet import running_since, stamp, unready_since
from extender.commands.rebalance import controller
from extender.commands.rebalance.evicting.evictor import Evictor
from extender.commands.rebalance.evicting.journal_store import InMemoryJournalStore
from extender.commands.rebalance.view import LiveView
from extender.model import api
from extender.model.admission.controllers import ControllerSummary
from extender.model.admission.kinds import ReplicaSet
from extender.model.admission.object_store import ObjectStore
from extender.model.node import read_node
from extender.model.pod import DEFAULT_SCHEDULER, read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.extender_args import ExtenderArgs
from extender.scheduler.scheduler import Scheduler
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import in_rows
from extender.scheduler.usage.samples import Readings, Samples
from tests.world import START, replica, sized


@dataclass
class Service:
    replicas: int
    millicores: float
    min_ready_seconds: int = 0
    starts_in: float = 0
    fails_after: float = inf
    """These two are for new pods, and are in seconds."""
    restarts: bool = False
    """A pod that fails is Ready again at once, and fails again as long after."""
    grace_seconds: float = 0
    takes_any_cpu: bool = False
    priority: int = 0


@dataclass(eq=False)
class Replica:
    app: str
    body: dict
    node: str | None = None
    ready_at: float = inf
    fails_at: float = inf
    shown: tuple = ()
    gone_at: float = inf


class Cluster:
    """The `ClusterClient` that `rebalance` asks. Time passes only while somebody sleeps."""

    def __init__(self, nodes=3, tick=60, applies=True, policy=None, spare_for=None, **limits):
        self.time, self.tick, self._applies, self._spare_for = START, tick, applies, spare_for
        self.policy, self.limits = (
            policy or Policy(),
            EvictionLimits(scheduler_name=DEFAULT_SCHEDULER, **limits),
        )
        self.names = [f"M{number}" for number in range(nodes)]
        self.services, self.pods, self.evictions, self.events = {}, [], [], []
        self.broken, self.is_scheduling, self.is_measured, self.is_watched = set(), True, True, True
        self.sends_to = None
        self.before_each_step = lambda: None
        self.after_evicting = lambda: None
        self.store = InMemoryJournalStore()
        self.scheduler = Scheduler(self._cache(), self.policy)
        self.scheduler.cache.sync.freeze()
        self.restart()

    def restart(self):
        """Only the journal outlives the process."""
        self.view = LiveView(self._cache())
        for pod in self.pods:
            self.view.put_pod(*pod.shown)
        evictor = Evictor(self, self.store, self.limits, 300) if self._applies else None
        self.controller = controller.RebalanceController(
            self.view, self, self.store, evictor, self.policy, self.limits, spare_for=self._spare_for
        )

    def add(self, app, homes, millicores, **settings):
        self.services[app] = Service(len(homes), millicores, **settings)
        for home in homes:
            self._show(self._create(app, home, ready_at=START - 3600))

    def run(self, minutes):
        end = self.time + 60 * minutes
        while self.time < end:
            self.sleep(self.tick)
            self.controller.step()

    def homes(self, app):
        return sorted(pod.node for pod in self.pods if pod.app == app and pod.gone_at == inf)

    def percent(self, node):
        return sum(self._use(pod) for pod in self.pods if pod.node == node) / 80

    def lacking(self, app):
        service = self.services[app]
        ready = (pod for pod in self.pods if pod.app == app and self._is_ready(pod) and pod.gone_at == inf)
        return service.replicas - sum(pod.ready_at + service.min_ready_seconds <= self.time for pod in ready)

    def delete(self, pod):
        self.pods.remove(pod)
        uid = pod.body["metadata"]["uid"]
        self.scheduler.cache.remove_pod(uid)
        self.view.remove_pod(uid)

    def replace(self, pod):
        if grace := self.services[pod.app].grace_seconds:
            pod.gone_at, pod.shown = self.time + grace, ()
            self._show(pod)
        else:
            self.delete(pod)
        self._show(self._create(pod.app))

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += max(seconds, self.tick / 2)
        self.before_each_step()
        for pod in list(self.pods):
            if pod.fails_at <= self.time and self.services[pod.app].restarts:
                pod.ready_at, pod.shown = self.time, ()
                pod.fails_at = self.time + self.services[pod.app].fails_after
            self.delete(pod) if pod.gone_at <= self.time else self._show(pod)
        for kind in ("nodes", "pods") if self.is_watched else ():
            self.view.cache.sync.mark_up_to_date(kind)
        if self.is_measured:
            samples = self._samples()
            for cache in (self.scheduler.cache, self.view.cache):
                cache.record(samples)

    def controllers(self, namespaces):
        found = (
            ControllerSummary(
                f"default/ReplicaSet/{app}-a1",
                service.replicas,
                parent=f"default/Deployment/{app}",
                min_ready_seconds=service.min_ready_seconds,
            )
            for app, service in self.services.items()
        )
        return ObjectStore(controllers={owner.key: owner for owner in found}, listed=frozenset([ReplicaSet]))

    def references(self):
        return ObjectStore()

    def pods_in(self, namespace):
        return [pod.shown for pod in self.pods]

    def why_scheduler_is_unfit(self):
        return None if all(pod.node for pod in self.pods) else "is not placing pods"

    def evict(self, record, dry_run):
        if not dry_run:
            (pod,) = (pod for pod in self.pods if pod.shown[1].uid == record.uid)
            self.evictions.append((self.time, pod.app, pod.node, self.lacking(pod.app)))
            self.replace(pod)
            self.after_evicting()

    def record(self, event):
        self.events.append(event)

    def _cache(self):
        cache = ClusterCache(lambda: self.time)
        for name in self.names:
            cache.put_node(read_node(msgspec.convert(sized(name), api.Node)))
        return cache

    def _create(self, app, node=None, ready_at=inf):
        body = replica(app, "100m", "100Mi", priority=self.services[app].priority)
        self.pods.append(Replica(app, body, node, ready_at))
        self.pods[-1].body["metadata"]["creationTimestamp"] = stamp(min(self.time, ready_at))
        return self.pods[-1]

    def _show(self, pod):
        """Schedule the pod if it waits, and tell both caches of any change."""
        if not pod.node and self.is_scheduling:
            _, offered = self.scheduler.select(
                ExtenderArgs.about(msgspec.convert(pod.body, api.Pod), self.names)
            )
            pod.node, service = self.sends_to or offered[0], self.services[pod.app]
            pod.ready_at = inf if pod.node in self.broken else self.time + service.starts_in
            pod.fails_at = pod.ready_at + service.fails_after
        is_ready = self._is_ready(pod)
        if not pod.shown or (pod.shown[1].node or None, pod.shown[1].ready) != (pod.node, is_ready):
            pod.body["spec"]["nodeName"] = pod.node
            pod.body["status"] = running_since(pod.ready_at) if is_ready else unready_since(self.time)
            if pod.gone_at < inf:
                pod.body["metadata"]["deletionTimestamp"] = stamp(pod.gone_at)
                evicted = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
                pod.body["status"]["conditions"].append(evicted)
            source = msgspec.convert(pod.body, api.Pod)
            pod.shown = source, read_pod(source)
            self.scheduler.cache.put_pod(pod.shown[1])
            self.view.put_pod(*pod.shown)

    def _is_ready(self, pod):
        return pod.ready_at <= self.time < pod.fails_at

    def _use(self, pod):
        if self.services[pod.app].takes_any_cpu:
            return 8000 - sum(
                self._use(other) for other in self.pods if other.node == pod.node and other is not pod
            )
        return self.services[pod.app].millicores * self._is_ready(pod)

    def _samples(self):
        ready = [pod for pod in self.pods if self._is_ready(pod)]
        use = np.array([[self._use(pod) for pod in ready], list(itertools.repeat(2.0**20, len(ready)))])
        pods = Readings([pod.shown[1].key for pod in ready], use, np.full(len(ready), self.time))
        homes = np.array([self.names.index(pod.shown[1].node) for pod in ready], np.intp)
        capacity = np.array([in_rows(self.scheduler.cache.node(name).capacity) for name in self.names]).T
        on_nodes = np.minimum(sum_by(homes, use, len(self.names)), capacity)
        return Samples(Readings(self.names, on_nodes, np.full(len(self.names), self.time)), pods)
