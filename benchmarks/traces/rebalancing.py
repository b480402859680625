"""`rebalance` beside Plimsoll's scheduler, in its two forms, on the simulation's clock."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.product import PlimsollScheduler
from benchmarks.traces.scenario import BlockerKind
from benchmarks.traces.simulation import Replica
from extender.arrays import Floats
from extender.clients.api_server.events import Event
from extender.commands.rebalance import controller
from extender.commands.rebalance.evicting.cluster import FrozenCluster
from extender.commands.rebalance.evicting.evictor import Evictor
from extender.commands.rebalance.evicting.journal_store import InMemoryJournalStore
from extender.commands.rebalance.single_run import SingleRun
from extender.commands.rebalance.view import ListedView, LiveView
from extender.model import api
from extender.model.admission.controllers import ControllerObject, ControllerSummary
from extender.model.admission.kinds import ReplicaSet
from extender.model.admission.object_store import ObjectStore
from extender.model.pod import DEFAULT_SCHEDULER, Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.eviction.eligibility import EvictionLimits
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.settings import UsageSettings

# A test checks that the limits match the chart's values.
HOURLY_LIMITS, WATCH_LIMITS = EvictionLimits(2, DEFAULT_SCHEDULER), EvictionLimits(10, DEFAULT_SCHEDULER)


class RebalancingScheduler(PlimsollScheduler):
    """Plimsoll's scheduler, with counts of evictions and of replacements that land on the same node."""

    def __init__(self, policy: Policy | None = None) -> None:
        super().__init__(policy=policy)
        self.evicted = self.came_back = 0
        self._evicted_from: int | None = None
        self._replicas: dict[str, Replica] = {}
        """The bound pods, by UID."""

    def _move(self, uid: str, evict: Callable[[Replica], None]) -> None:
        pod = self._replicas[uid]
        self.evicted, self._evicted_from = self.evicted + 1, pod.node
        evict(pod)
        self._evicted_from = None

    def bound(self, pod: Replica) -> None:
        super().bound(pod)
        self._replicas[pod.name] = pod
        self.came_back += pod.node == self._evicted_from

    def deleted(self, pod: Replica) -> None:
        super().deleted(pod)
        del self._replicas[pod.name]


class HourlyRebalancing(RebalancingScheduler):
    """The chart's CronJob: a new process each hour, which knows only the last five minutes."""

    def act(self, step: int, evict: Callable[[Replica], None]) -> None:
        if step % (3600 // STEP_SECONDS) == 0:
            view = ListedView(self.snapshot(), UsageSettings())
            cluster = FrozenCluster(self._now, ObjectStore(), ObjectStore())
            run = SingleRun(
                view, cluster, InMemoryJournalStore(), None, self._scheduler.policy, HOURLY_LIMITS
            )
            run.run()
            for move in run.moves:
                self._move(move.uid, evict)


class Watching(RebalancingScheduler):
    """`rebalance --watch --apply`, with a cache of its own. It also acts as the API server."""

    def __init__(self, policy: Policy | None = None, spare_for: float | None = None) -> None:
        super().__init__(policy)
        self._view, self._slept = LiveView(ClusterCache(lambda: self._now)), 0.0
        self._view.cache.sync.freeze()
        self._caches.append(self._view.cache)
        self._replica_sets: dict[str, ControllerSummary] = {}
        journal_store, limits = InMemoryJournalStore(), WATCH_LIMITS
        evictor = Evictor(self, journal_store, limits, wait_seconds=300)
        self._controller = controller.RebalanceController(
            self._view, self, journal_store, evictor, self._scheduler.policy, limits, spare_for=spare_for
        )

    def act(self, step: int, evict: Callable[[Replica], None]) -> None:
        self._evict, self._slept = evict, 0
        self._controller.step()

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        super().sampled(pods, pod_use, node_use)
        self._view.cache.record(self._samples)

    def bound(self, pod: Replica) -> None:
        super().bound(pod)
        self._view.put_pod(*self._pods[pod])
        self._scale_replica_set(pod, +1)

    def terminating(self, pod: Replica) -> None:
        super().terminating(pod)
        source, record = self._pods[pod]
        self._view.put_pod(source, replace(record, terminating=True, is_evicted=True))

    def deleted(self, pod: Replica) -> None:
        self._scale_replica_set(pod, -1)
        super().deleted(pod)
        self._view.remove_pod(pod.name)

    def _scale_replica_set(self, pod: Replica, change: int) -> None:
        """Each ReplicaSet wants as many pods as it has bound, and is deleted with the last."""
        if owner := self._pods[pod][1].owner:
            key = owner.controller
            before = self._replica_sets.pop(key, None)
            if replicas := (before.replicas if before else 0) + change:
                self._replica_sets[key] = ControllerSummary(key, replicas, parent=owner.parent)

    def now(self) -> float:
        return self._now + self._slept

    def sleep(self, seconds: float) -> None:
        self._slept += seconds

    def controllers(self, namespaces: Collection[str]) -> ObjectStore:
        return ObjectStore(controllers=dict(self._replica_sets), listed=frozenset([ReplicaSet]))

    def references(self) -> ObjectStore:
        return ObjectStore()

    def pods_in(self, namespace: str) -> list[tuple[api.Pod, Pod]]:
        return list(self._pods.values())

    def why_scheduler_is_unfit(self) -> str | None:
        return None

    def evict(self, pod: Pod, dry_run: bool) -> str | None:
        replica = self._replicas.get(pod.uid)
        if replica and replica.workload.blocker is BlockerKind.STRICT_BUDGET:
            return "its disruption budget refuses"
        if not dry_run:
            self._move(pod.uid, self._evict)
        return None

    def deployment(self, namespace: str, name: str) -> ControllerObject | None:
        raise NotImplementedError

    def scale(self, deployment: ControllerObject, replicas: int, dry_run: bool) -> None:
        raise NotImplementedError

    def record(self, event: Event) -> None:
        """Nobody reads Events here."""
