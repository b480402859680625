"""One process of `rebalance --watch --apply`: the real controller, with simulated calls to the API server."""

import json
import threading
from dataclasses import dataclass, field
from math import ceil, inf

import msgspec

from extender.clients.api_server.client import ClusterError
from extender.clients.api_server.evicting import GONE
from extender.clients.api_server.leases import LEASE_SECONDS, NotHeldError
from extender.clients.metrics.poller import POLL_SECONDS
from extender.commands.rebalance.controller import HOT_FOR_SECONDS, RebalanceController
from extender.commands.rebalance.evicting.evictor import Evictor
from extender.commands.rebalance.evicting.journal_store import ANNOTATION, LeaseJournalStore
from extender.commands.rebalance.floor.floors import Floors, FloorScaler
from extender.commands.rebalance.view import LiveView
from extender.model.admission import kinds
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.object_store import ObjectStore
from extender.model.disruption.floor import Floor
from extender.scheduler.cache.cluster_cache import ClusterCache
from tests.faults.cluster import POOL, Scrape, Watch
from tests.faults.workloads import Pod
from tools.testbed import floor_deployment

WAIT_SECONDS = 300
MOST_FLOOR_NODES = 14
_TRUSTED_SECONDS = 20


@dataclass
class Lease:
    """The Lease in the API server."""

    holder: "Process | None" = None
    renewed_at: float = -inf
    annotations: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Eviction:
    """An eviction that the API server carried out, with the truth of that moment."""

    at: float
    pod: Pod
    purpose: str | None
    """What the journal gives as its purpose. None for a floor pod."""
    short_before: int
    """How many replicas its workload lacked already."""
    scrape: Scrape | None
    """The latest of its node that the process had been sent."""
    held_lease: bool


@dataclass(frozen=True)
class Scaling:
    """A change of the floor's replicas."""

    at: float
    before: int
    after: int


class _Killed(BaseException):
    """Unwinds the thread of a process that was killed."""


class _OwnLease:
    """What `LeaseLock` does, on the test's clock."""

    key = "default/plimsoll-rebalance"

    def __init__(self, process, lease):
        self._process, self._lease = process, lease
        self._renewed_at, self._annotations = -inf, {}

    def annotations(self):
        if self._process.now() - self._renewed_at > _TRUSTED_SECONDS:
            raise NotHeldError("the lease was not renewed in time")
        return self._annotations

    def renew(self, annotate):
        if not self.try_to_renew(annotate):
            raise NotHeldError("another run has it")
        self._process.answered("renew")

    def try_to_renew(self, annotate=dict):
        lease, now = self._lease, self._process.now()
        if lease.holder is not self._process and now < lease.renewed_at + LEASE_SECONDS:
            self._renewed_at = -inf
            return False
        lease.annotations = self._annotations = annotate(lease.annotations)
        lease.holder, lease.renewed_at, self._renewed_at = self._process, now, now
        return True


class Process:
    """A `ClusterClient`, and the controller that calls it.

    The controller has a thread, so that it can stop in any call while the cluster and other processes go on.
    Only one thread runs at a time, so a run is repeatable.
    """

    def __init__(self, simulation):
        self._simulation, self._cluster = simulation, simulation.cluster
        cluster, limits = simulation.cluster, simulation.limits
        self.view, self._lease = LiveView(ClusterCache(self.now)), _OwnLease(self, simulation.lease)
        self.store, self._watch = LeaseJournalStore(self._lease), Watch(cluster, self.view.cache, self.view)
        scalers = [
            FloorScaler(
                Floor(POOL, "default", workload.name, MOST_FLOOR_NODES),
                self,
                self.view.cache,
                HOT_FOR_SECONDS,
                True,
            )
            for workload in cluster.workloads.values()
            if workload.is_floor
        ]
        evictor = Evictor(self, self.store, limits, WAIT_SECONDS)
        self.controller = RebalanceController(
            self.view, self, self.store, evictor, cluster.policy, limits, floors=Floors(scalers)
        )
        self.wakes_at, self.watch_stalled_until = cluster.time, -inf
        self.is_frozen = self.is_killed = False
        self._samples, self._scrapes, self._error = None, {}, None
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._main, daemon=True).start()

    # What the simulation calls.

    def run_background_threads(self):
        """Renew the Lease, and take in the watch's events and any new samples."""
        self._lease.try_to_renew()
        # A process may have been frozen while it held the cache's lock.
        if not self.view.cache.is_responsive(timeout=0):
            return
        if self.now() >= self.watch_stalled_until:
            self._watch.catch_up()
        if self._samples is not self._cluster.samples:
            self._samples, self._scrapes = self._cluster.samples, dict(self._cluster.scrapes)
            self.view.cache.record(self._samples)

    def resume(self):
        """Run the controller until it next sleeps, is frozen or dies."""
        self.is_frozen = False
        self._resumed.release()
        self._paused.acquire()
        if self._error:
            raise self._error

    def kill(self):
        if not self.is_killed:
            self.is_killed = True
            self.resume()

    # What a fault may call, in the controller's thread.

    def freeze(self, seconds):
        self.is_frozen = True
        self.sleep(seconds)

    def die(self):
        raise _Killed

    # What the controller calls.

    def now(self):
        return self._cluster.time

    def sleep(self, seconds):
        self.wakes_at = self.now() + ceil(seconds)
        self._paused.release()
        self._resumed.acquire()
        if self.is_killed:
            raise _Killed

    def controllers(self, namespaces):
        found = (found for workload in self._cluster.workloads.values() for found in workload.controllers())
        listed = frozenset([kinds.ReplicaSet, kinds.Deployment, kinds.ResourceQuota])
        return self.answered(
            "controllers", ObjectStore(controllers={one.key: one for one in found}, listed=listed)
        )

    def references(self):
        return self.answered("references", ObjectStore())

    def pods_in(self, namespace):
        return self.answered("pods_in", [pod.shown for pod in self._cluster.pods])

    def why_scheduler_is_unfit(self):
        return self.answered("scheduler", None if self._cluster.is_scheduling else "is not placing pods")

    def evict(self, record, dry_run=False):
        pod = next((pod for pod in self._cluster.pods if pod.name == record.uid), None)
        if dry_run or pod is None:
            self._simulation.faults.note_dry_run(pod)
            return self.answered("dry_run", None if pod else GONE)
        is_carried_out, status = self._simulation.faults.fate_of_eviction()
        if is_carried_out and pod.gone_at == inf:
            self._simulation.evictions.append(self._eviction_of(pod))
            self._simulation.note(f"evicted {pod.name} from {pod.node}")
            self._cluster.delete(pod, is_evicted=True)
        self.answered("evict")
        if status is not None:
            raise ClusterError("the answer to an eviction failed", status)
        return None

    def deployment(self, namespace, name):
        body = floor_deployment(self._cluster.workloads[name].replicas, name)
        body["metadata"]["uid"] = name
        return self.answered("deployment", msgspec.convert(body, ControllerObject))

    def scale(self, deployment, replicas, dry_run):
        if not dry_run:
            floor = self._cluster.workloads[deployment.metadata.name]
            self._simulation.scalings.append(Scaling(self.now(), floor.replicas, replicas))
            floor.replicas = replicas
            self._cluster.reconcile()
        self.answered("scale")

    def record(self, event):
        self._simulation.events.append(event)
        self._simulation.note(f"{event.reason}: {event.message}")
        self.answered("record")

    def answered(self, call, answer=None):
        """The call has taken effect. A fault may come before the controller reads the answer."""
        self._simulation.faults.after_call(self, call)
        return answer

    def _eviction_of(self, pod):
        lease, purpose = self._simulation.lease, None
        if not pod.workload.is_floor:
            entries = json.loads(lease.annotations[ANNOTATION])["evictions"]
            key = f"default/Deployment/{pod.workload.name}"
            purpose = [entry["purpose"] for entry in entries if entry["workload"] == key][-1]
        short, scrape = pod.workload.short(self.now()), self._scrapes.get(pod.node)
        return Eviction(self.now(), pod, purpose, short, scrape, lease.holder is self)

    def _main(self):
        self._resumed.acquire()
        try:
            while not self.is_killed:
                self.controller.step()
                # Waking with the simulation's own polls saves it a step.
                self.sleep(POLL_SECONDS - self.now() % POLL_SECONDS)
        except _Killed:
            pass
        except Exception as error:
            self._error = error
        finally:
            self.is_killed = True
            self._paused.release()
