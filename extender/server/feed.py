"""The threads that keep a ledger current, and what else ties a running scheduler to its cluster."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from extender import logs
from extender.clients.api_server.binding import ApiBinder
from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_pods, list_references
from extender.clients.api_server.outage import Outage
from extender.clients.api_server.scheduler_monitor import MonitorSettings, SchedulerMonitor
from extender.clients.api_server.watch import Kind, Watch, kinds
from extender.clients.metrics.poller import Poller
from extender.model import api
from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import Ledger
from extender.scheduler.pinning.pinner import Pinner
from extender.scheduler.scheduler import Scheduler
from extender.snapshot.snapshot import Inventory


class LedgerFeed:
    """A snapshot needs no client, and requests alone need no poller."""

    def __init__(
        self, ledger: Ledger, client: Client | None, watched: list[Kind], poller: Poller | None
    ) -> None:
        self._ledger, self.poller = ledger, poller
        self._threads: list[threading.Thread] = []
        outage = Outage("the watch is back")
        self.watches = [Watch(client, ledger, kind, outage) for kind in watched] if client else []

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
        return self._ledger.sync.listed and (self.poller is None or self.poller.polls > 0)


class Feed(LedgerFeed):
    def __init__(
        self,
        scheduler: Scheduler,
        client: Client | None = None,
        poller: Poller | None = None,
        monitor: MonitorSettings | None = None,
        snapshot: Inventory | None = None,
    ) -> None:
        def put_pod(_source: api.Pod, pod: Pod) -> None:
            scheduler.note_landing(pod)
            scheduler.ledger.put_pod(pod)

        super().__init__(scheduler.ledger, client, kinds(scheduler.ledger, put_pod), poller)
        self.monitor = SchedulerMonitor(client, monitor) if client and monitor else None
        self.pinner = Pinner(scheduler.ledger, scheduler.policy.max_shared_cores, ApiBinder(client))
        self._client, self._snapshot = client, snapshot or Inventory([], [], 0)

    def pods_on(self, node: str) -> Inventory:
        """Read one node's pods in full. The ledger has only what a decision needs of each."""
        if not self._client:
            pairs = zip(self._snapshot.pod_objects, self._snapshot.pods, strict=True)
            here = Inventory.of([], (pair for pair in pairs if pair[1].node == node), 0)
            return replace(here, references=self._snapshot.references)
        here = Inventory.of([], list_pods(self._client, fields=f"spec.nodeName={node}"), 0)
        has_claims = any(map(here.references.claims_of, here.pod_objects))
        return replace(here, references=list_references(self._client)) if has_claims else here

    def start(self) -> None:
        super().start()
        if self.monitor:
            self.spawn("scheduler-monitor", self.monitor.run)
        if self.watches:
            self.spawn("sync-log", self._log_stepping_aside)

    def _log_stepping_aside(self) -> NoReturn:
        known = self._ledger.sync.problem()
        while True:
            time.sleep(0.5)
            problem = self._ledger.sync.problem()
            if problem and problem != known:
                logs.warning("stepping aside for every pod", reason=problem)
            elif known and not problem:
                logs.info("in step with the cluster")
            known = problem
