"""Faults and changes of load, drawn at random."""

from collections import Counter
from math import inf

from extender.clients.metrics.poller import POLL_SECONDS
from tests.faults.cluster import NODE_MILLICORES
from tests.faults.simulation import NoFaults
from tests.faults.workloads import Workload

# metrics-server has really reported this many cores.
_IMPOSSIBLE_MILLICORES = 18446744074e3
# The calls just before an eviction are rare and matter most, so a fault follows them more often.
_CHANCE_AFTER_CALL = {"renew": 0.08, "evict": 0.1, "scale": 0.1, "deployment": 0.002}
_CHANCE_AFTER_OTHER_CALLS = 0.015
# An eviction may follow its checks by some seconds, so no client can make up for a shorter freeze.
_FREEZE_SECONDS = (15, 25, 45, 45, 120, 400, 1200)

KINDS = (
    "answer failed after an eviction",
    "answer failed with no eviction",
    "freeze",
    "sibling down during a freeze",
    "kill after a call",
    "kill",
    "stalled watch",
    "stale samples",
    "scheduler down",
    "impossible sample of a node",
    "impossible sample of a pod",
    "wrong sample of a node",
    "wrong sample of a pod",
    "replica down",
    "replica deleted",
    "rescaling",
    "pods that never start",
    "busy loop",
    "BestEffort Job",
    "services that take turns",
)


def break_new_pods(workload, random):
    """Make the workload's new pods crash within the warm-up, start too slowly, or never start."""
    match random.choice(["crash", "crash", "crash", "slow", "never"]):
        case "crash":
            workload.crashes_after = random.choice([15, 15, 60, 200, 290])
        case "slow":
            workload.ready_in = random.choice([400, 900])
        case "never":
            workload.starts_in = inf


class RandomFaults(NoFaults):
    """Each kind is off until a scenario turns it on."""

    def __init__(self, simulation, random):
        self._simulation, self._cluster, self._random = simulation, simulation.cluster, random
        self.counts = Counter()
        """How many of each of `KINDS` there have been."""
        self.hits_plimsoll = False
        """Whether the processes, their calls and their samples have faults."""
        self.services = []
        """The workloads whose load and pods change. With none, no other load comes either."""
        self._later, self._unscraped_until, self._considered = [], {}, None

    def later(self, seconds, action):
        self._later.append((self._cluster.time + seconds, action))

    def is_plimsoll_held_up(self):
        """Whether a freeze, a stalled watch, stale samples or the scheduler's outage is still going on."""
        cluster, processes = self._cluster, self._simulation.processes
        is_stopped = any(p.is_frozen or cluster.time < p.watch_stalled_until for p in processes)
        return is_stopped or not cluster.is_scheduling or not all(map(self.is_scraped, cluster.nodes))

    def before_poll(self):
        now = self._cluster.time
        due = [action for at, action in self._later if at <= now]
        self._later = [(at, action) for at, action in self._later if at > now]
        for action in due:
            action()
        times_an_hour = {}
        if self.hits_plimsoll:
            times_an_hour |= {
                self._kill: 0.4,
                self._stall_watch: 1.5,
                self._stop_scraping: 1,
                self._stop_scheduler: 0.4,
            }
        if self.services:
            times_an_hour |= {
                self._heat_a_node: 5,
                self._go_quiet: 0.6,
                self._change_new_pods: 3,
                self._take_a_replica_down: 3,
                self._delete_a_replica: 2,
                self._rescale: 1.5,
                self._add_pods_that_never_start: 0.4,
                self._add_busy_loop: 0.3,
                self._add_best_effort_job: 0.3,
                self._add_services_that_take_turns: 0.4,
            }
        for fault, rate in times_an_hour.items():
            if self._random.random() < rate * POLL_SECONDS / 3600:
                fault()

    def is_scraped(self, node):
        return self._cluster.time >= self._unscraped_until.get(node, -inf)

    def distort(self, nodes, pods):
        """At most one sample of a scrape is wrong."""
        random = self._random
        if not (self.hits_plimsoll and pods and random.random() < 0.12):
            return
        kind, samples = random.choice([("node", nodes), ("pod", pods)])
        name = random.choice(list(samples))
        samples[name] = random.choice([_IMPOSSIBLE_MILLICORES, NODE_MILLICORES, 0.9 * NODE_MILLICORES, 1])
        quality = "impossible" if samples[name] == _IMPOSSIBLE_MILLICORES else "wrong"
        self._count(f"{quality} sample of a {kind}", f"{name} reads {samples[name]:g}m")

    def note_dry_run(self, pod):
        self._considered = pod

    def after_call(self, process, call):
        random = self._random
        if not self.hits_plimsoll or random.random() >= _CHANCE_AFTER_CALL.get(
            call, _CHANCE_AFTER_OTHER_CALLS
        ):
            return
        if random.random() < 0.2:
            self._count("kill after a call", call)
            process.die()
        seconds = random.choice(_FREEZE_SECONDS)
        self._count("freeze", f"{seconds} s after {call}")
        if (pod := self._considered) and pod.workload in self.services and random.random() < 0.6:
            sibling = random.choice([other for other in pod.workload.pods if other is not pod])
            sibling.fail_readiness(self._cluster.time, seconds + 60)
            self._count("sibling down during a freeze", sibling.name)
        process.freeze(seconds)

    def fate_of_eviction(self):
        if not self.hits_plimsoll or self._random.random() >= 0.25:
            return True, None
        is_carried_out = self._random.random() < 0.65
        self._count("answer failed after an eviction" if is_carried_out else "answer failed with no eviction")
        return is_carried_out, self._random.choice([0, 500, 503])

    def catches_up_first(self):
        return self._random.random() < 0.5

    def _count(self, kind, detail=""):
        self.counts[kind] += 1
        self._simulation.note(f"fault: {kind} {detail}")

    # Faults of Plimsoll and of what it reads.

    def _kill(self):
        self._count("kill")
        self._random.choice(self._simulation.processes).kill()

    def _stall_watch(self):
        seconds = self._random.choice([30, 30, 90, 400])
        self._count("stalled watch", f"for {seconds} s")
        for process in self._simulation.processes:
            process.watch_stalled_until = self._cluster.time + seconds

    def _stop_scraping(self):
        seconds, nodes = self._random.choice([90, 170, 400]), list(self._cluster.nodes)
        nodes = self._random.choice([nodes, [self._random.choice(nodes)]])
        self._count("stale samples", f"of {len(nodes)} nodes for {seconds} s")
        self._unscraped_until |= dict.fromkeys(nodes, self._cluster.time + seconds)

    def _stop_scheduler(self):
        self._count("scheduler down")
        self._cluster.is_scheduling = False
        self.later(self._random.choice([60, 400]), lambda: setattr(self._cluster, "is_scheduling", True))

    # What happens to the workloads.

    def _heat_a_node(self):
        """Two of a node's services get busy enough to take it over the ceiling."""
        cluster, random = self._cluster, self._random
        node = random.choice(list(cluster.nodes))
        pods = [pod for pod in cluster.use_on(node) if pod.workload in self.services]
        busy = [pod.workload for pod in random.sample(pods, min(2, len(pods)))]
        more = (random.uniform(0.87, 1) - cluster.utilization(node)) * NODE_MILLICORES
        if not busy or more <= 0:
            return
        for service in dict.fromkeys(busy):
            service.millicores = min(3800, service.millicores + more // sum(p.workload in busy for p in pods))
            self._simulation.note(f"{service.name} wants {service.millicores:g}m")
            self.later(random.choice([300, 630, 900, 1800, 2400]), lambda s=service: self._calm(s))

    def _calm(self, service):
        service.millicores = self._random.choice([200, 400, 700])
        self._simulation.note(f"{service.name} wants {service.millicores:g}m")

    def _go_quiet(self):
        for service in self.services:
            self._calm(service)

    def _change_new_pods(self):
        service = self._random.choice(self.services)
        service.starts_in, service.ready_in, service.crashes_after = 2, self._random.choice([0, 0, 200]), inf
        if self._random.random() < 0.5:
            break_new_pods(service, self._random)
        self._simulation.note(f"new pods: {service}")

    def _take_a_replica_down(self):
        pod = self._random.choice(self._random.choice(self.services).pods)
        self._count("replica down", pod.name)
        pod.fail_readiness(self._cluster.time, self._random.choice([20, 120, 600]))

    def _delete_a_replica(self):
        """Somebody deletes a pod that is failing, or else any."""
        pods = [pod for service in self.services for pod in service.pods]
        pod = self._random.choice([pod for pod in pods if pod.ready_at > self._cluster.time] or pods)
        self._count("replica deleted", pod.name)
        self._cluster.delete(pod)

    def _rescale(self):
        service = self._random.choice(self.services)
        service.replicas = self._random.choice([n for n in (2, 3, 4) if n != service.replicas])
        self._count("rescaling", f"{service.name} to {service.replicas}")

    def _add_for_a_while(self, kind, workload):
        """Returns False if the last of that name is still there."""
        if (earlier := self._cluster.workloads.get(workload.name)) and earlier.replicas:
            return False
        self._count(kind)
        self._cluster.workloads[workload.name] = workload
        self.later(self._random.choice([1200, 2400]), lambda: setattr(workload, "replicas", 0))
        return True

    def _add_pods_that_never_start(self):
        self._add_for_a_while("pods that never start", Workload("stuck", 12, 0, request=2000, starts_in=inf))

    def _add_busy_loop(self):
        self._add_for_a_while("busy loop", Workload("loop", 1, NODE_MILLICORES, is_busy_loop=True))

    def _add_best_effort_job(self):
        job = Workload("job", 8, NODE_MILLICORES / 2, request=0, is_job=True, is_busy_loop=True)

        def finish_a_pod():
            if job.pods:
                self._cluster.delete(job.pods[0])
                self.later(180, finish_a_pod)

        if self._add_for_a_while("BestEffort Job", job):
            self.later(180, finish_a_pod)

    def _add_services_that_take_turns(self):
        """They get a node of their own, which stays at 70% although each service peaks at 65%."""
        cluster, seconds = self._cluster, self._random.choice([60, 180, 300])
        if "day" in cluster.workloads:
            return
        self._count("services that take turns")
        node = cluster.add_node()
        day, night = cluster.add("day", [node] * 2, 2600), cluster.add("night", [node] * 2, 150)

        def swap():
            day.millicores, night.millicores = night.millicores, day.millicores
            self.later(seconds, swap)

        self.later(seconds, swap)
