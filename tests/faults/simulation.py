"""A cluster and its `rebalance --watch` processes, run together on one clock."""

from extender.clients.metrics.poller import POLL_SECONDS
from extender.model.pod import DEFAULT_SCHEDULER
from extender.scheduler.eviction.eligibility import EvictionLimits
from tests.faults.cluster import Autoscaler
from tests.faults.process import Lease, Process
from tests.world import START

# The default of metrics-server.
SCRAPE_SECONDS = 60


class NoFaults:
    """The places where a fault can come in. A test overrides those that it needs."""

    def before_poll(self):
        """Change the cluster, or kill a process."""

    def is_scraped(self, node):
        return True

    def distort(self, nodes, pods):
        """Change the new samples, which are millicores by name."""

    def after_call(self, process, call):
        """Call `process.freeze` or `process.die`."""

    def note_dry_run(self, pod):
        """The controller is thinking of evicting this pod."""

    def fate_of_eviction(self):
        """Whether it is carried out, and the status of its failed answer, or None."""
        return True, None

    def catches_up_first(self):
        """Whether, after a freeze, the watch and the Lease's renewal run before the controller does."""
        return True


class Simulation:
    """Use it in a `with` block, which ends the processes' threads. Killed processes are restarted."""

    def __init__(self, cluster, replicas=1, is_autoscaled=False, **limits):
        self.cluster, self.limits = cluster, EvictionLimits(scheduler_name=DEFAULT_SCHEDULER, **limits)
        self.faults, self.lease = NoFaults(), Lease()
        self.evictions, self.scalings, self.events = [], [], []
        self.history = []
        """Lines that say what happened, for whoever has to explain a failure."""
        self.after_each_step = lambda: None
        self._autoscaler = Autoscaler(cluster) if is_autoscaled else None
        self.processes = [Process(self) for _ in range(replicas)]
        cluster.scrape(cluster.nodes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def note(self, text):
        minutes, seconds = divmod(round(self.cluster.time - START), 60)
        self.history.append(f"{minutes:3}:{seconds:02} {text}")

    def run(self, minutes):
        cluster, end = self.cluster, self.cluster.time + 60 * minutes
        while cluster.time < end:
            self._run_processes()
            self.after_each_step()
            poll_at = cluster.time + POLL_SECONDS - cluster.time % POLL_SECONDS
            cluster.time = min(poll_at, end, *(p.wakes_at for p in self.processes if not p.is_killed))
            cluster.reconcile()
            if cluster.time == poll_at:
                self._poll()

    def _poll(self):
        cluster = self.cluster
        self.processes = [Process(self) if process.is_killed else process for process in self.processes]
        self.faults.before_poll()
        if self._autoscaler:
            self._autoscaler.step()
        cluster.reconcile()
        if cluster.time % SCRAPE_SECONDS == 0:
            cluster.scrape(list(filter(self.faults.is_scraped, cluster.nodes)), self.faults.distort)

    def _run_processes(self):
        for process in (process for process in self.processes if not process.is_killed):
            is_due = process.wakes_at <= self.cluster.time
            if not process.is_frozen or (is_due and self.faults.catches_up_first()):
                process.run_background_threads()
            if is_due:
                process.resume()
