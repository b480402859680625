"""The threads that keep a cache current, and what else ties a running scheduler to its cluster."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from extender import logs
from extender.clients.api_server.binding import ApiBinder
from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_objects, list_pods
from extender.clients.api_server.outage import OutageLog
from extender.clients.api_server.scheduler_monitor import MonitorSettings, SchedulerMonitor
from extender.clients.api_server.watch import Watch, WatchedKind, kinds
from extender.clients.metrics.poller import Poller
from extender.model import api
from extender.model.admission.kinds import REFERENCED_BY_PODS
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.pinning.pinner import Pinner
from extender.scheduler.scheduler import Scheduler
from extender.snapshot.snapshot import Snapshot


class CacheFeed:
    """The watches and the usage poller that keep a cache current, each in a thread."""

    def __init__(
        self, cache: ClusterCache, client: Client | None, watched: list[WatchedKind], poller: Poller | None
    ) -> None:
        """With no client nothing is watched, as for a snapshot. With no poller, requests stand for use."""
        self._cache = cache
        self.poller = poller
        self._threads: list[threading.Thread] = []
        outage = OutageLog("the watch is back")
        self.watches = [Watch(client, cache, kind, outage) for kind in watched] if client else []

    def start(self) -> None:
        for watch in self.watches:
            self.spawn(f"watch-{watch.kind.plural}", watch.run)
        if self.poller:
            self.spawn("usage", self.poller.run)

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        """Run `work` for the life of the process. If it ever ends, the process is unhealthy."""

        def run() -> None:
            try:
                work()
            except Exception:
                logs.crash("a background thread died", thread=name)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def dead_threads(self) -> list[str]:
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def ready(self) -> bool:
        """Whether the first list and the first poll have finished."""
        return self._cache.sync.listed and (self.poller is None or self.poller.polls > 0)


class ServerFeed(CacheFeed):
    """The server's `CacheFeed`, which also monitors kube-scheduler and binds pods with pinned cores."""

    def __init__(
        self,
        scheduler: Scheduler,
        client: Client | None = None,
        poller: Poller | None = None,
        monitor: MonitorSettings | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        def put_pod(_source: api.Pod, pod: Pod) -> None:
            scheduler.note_landing(pod)
            scheduler.cache.put_pod(pod)

        super().__init__(scheduler.cache, client, kinds(scheduler.cache, put_pod), poller)
        self.monitor = SchedulerMonitor(client, monitor) if client and monitor else None
        self.pinner = Pinner(scheduler.cache, scheduler.policy.max_shared_cores, ApiBinder(client))
        self._client = client
        self._snapshot = snapshot or Snapshot([], [], 0)

    def pods_on(self, node: str) -> Snapshot:
        """Read one node's pods in full. The cache has only what a decision needs of each."""
        if not self._client:
            pairs = zip(self._snapshot.pod_objects, self._snapshot.pods, strict=True)
            on_node = Snapshot.of([], ((source, pod) for source, pod in pairs if pod.node == node), 0)
            return replace(on_node, objects=self._snapshot.objects)
        on_node = Snapshot.of([], list_pods(self._client, fields=f"spec.nodeName={node}"), 0)
        has_claims = any(map(on_node.objects.claims_of, on_node.pod_objects))
        return (
            replace(on_node, objects=list_objects(self._client, REFERENCED_BY_PODS))
            if has_claims
            else on_node
        )

    def start(self) -> None:
        super().start()
        if self.monitor:
            self.spawn("scheduler-monitor", self.monitor.run)
        if self.watches:
            self.spawn("sync-log", self._log_sync_changes)

    def _log_sync_changes(self) -> NoReturn:
        """Log each time that the cache falls behind the cluster, or catches up."""
        last_problem = self._cache.sync.problem()
        while True:
            time.sleep(0.5)
            problem = self._cache.sync.problem()
            if problem and problem != last_problem:
                logs.warning("falling back to the default scheduler for every pod", reason=problem)
            elif last_problem and not problem:
                logs.info("in step with the cluster")
            last_problem = problem
