"""What must hold whatever goes wrong. It is judged by the simulation's truth, never by Plimsoll's figures."""

from collections import deque
from math import ceil

from tests.faults.cluster import NODE_MILLICORES, SYSTEM_MILLICORES, utilization_of

# The documented defaults. They are not imported, so that a change to one of them shows here.
CEILING, FLOOR_TARGET, WARM_UP, HOT_FOR, MAX_MOVES, FRESH_SECONDS = 0.85, 0.74, 300, 600, 5, 180
# A restart, the wait that the dead process left behind, one slow replacement and --hot-for all fit in this.
COOLED_WITHIN = 1800

TWO_SHORT = "a workload is more than one replica short"
COOL_NODE = "relief of a node that is under the ceiling"
NEEDLESS_RISE = "the floor rose for nothing"
NOT_COOLED = "a node that could be cooled was not"
OVER_ALLOWANCE = "more evictions for relief than --max-moves"
NO_LEASE = "an eviction without the Lease"


class Invariants:
    """Call `check` after each step of the simulation."""

    def __init__(self, simulation):
        self._simulation, self._cluster = simulation, simulation.cluster
        self.broken = {}
        """For each invariant that has been broken, how that first happened."""
        self.must_cool = None
        """A healthy workload. While it is set, no node may stay hot that one of its pods could cool."""
        self._evictions_seen = self._scalings_seen = 0
        self._called_for = deque()
        """The floor that real use has lately called for, as (time, nodes)."""
        self._coolable_since = {}

    def check(self):
        simulation = self._simulation
        self._check_replicas()
        for number in range(self._evictions_seen, len(simulation.evictions)):
            self._check_eviction(simulation.evictions[number], simulation.evictions[:number])
        self._note_real_use()
        for scaling in simulation.scalings[self._scalings_seen :]:
            self._check_scaling(scaling)
        self._evictions_seen, self._scalings_seen = len(simulation.evictions), len(simulation.scalings)
        if self.must_cool:
            self._check_cooling()

    def _fail(self, invariant, detail):
        if invariant not in self.broken:
            self._simulation.note(f"BROKEN: {invariant}: {detail}")
            self.broken[invariant] = self._simulation.history[-1].strip()

    def _check_replicas(self):
        for workload in self._cluster.workloads.values():
            lacking = [
                pod.name
                for pod in workload.pods
                if not pod.is_available(self._cluster.time) and is_owed_to_an_eviction(pod)
            ]
            if len(lacking) > 1 and not workload.is_floor:
                self._fail(TWO_SHORT, f"{' and '.join(lacking)} replace evicted pods, and are not available")

    def _check_eviction(self, eviction, earlier):
        pod = eviction.pod
        if pod.workload.is_floor:
            return
        if eviction.short_before:
            self._fail(TWO_SHORT, f"{pod.name} was evicted while a sibling was not available")
        if not eviction.held_lease:
            self._fail(NO_LEASE, pod.name)
        if eviction.purpose != "relief":
            return
        # A pod that has been evicted already is as good as gone, however long it takes to stop.
        gone, use = {other.pod for other in earlier}, eviction.scrape.use if eviction.scrape else {}
        utilization = utilization_of(cpu for other, cpu in use.items() if other not in gone)
        if utilization <= CEILING:
            self._fail(COOL_NODE, f"{pod.name} was evicted from {pod.node}, at {utilization:.1%}")
        if sum(other.purpose == "relief" and other.at > eviction.at - 3600 for other in earlier) >= MAX_MOVES:
            self._fail(OVER_ALLOWANCE, pod.name)

    def _note_real_use(self):
        """BestEffort pods call for no node."""
        cluster = self._cluster
        if self._called_for and self._called_for[-1][0] >= max(s.at for s in cluster.scrapes.values()):
            return
        use = sum(
            cpu for node in cluster.nodes for pod, cpu in cluster.use_on(node).items() if pod.workload.request
        )
        room_of_one = FLOOR_TARGET * NODE_MILLICORES - SYSTEM_MILLICORES
        self._called_for.append((cluster.time, ceil(use / room_of_one)))
        while self._called_for[0][0] < cluster.time - HOT_FOR - FRESH_SECONDS:
            self._called_for.popleft()

    def _check_scaling(self, scaling):
        """Real use must have called for that many nodes within --hot-for and the age of a fresh sample."""
        most = max(nodes for _, nodes in self._called_for)
        if scaling.after > max(scaling.before, most):
            self._fail(
                NEEDLESS_RISE, f"from {scaling.before} to {scaling.after}, where use called for {most}"
            )

    def _check_cooling(self):
        now = self._cluster.time
        nodes = {pod.node for pod in self.must_cool.pods if pod.node and self._could_cool_its_node(pod)}
        self._coolable_since = {node: self._coolable_since.get(node, now) for node in nodes}
        for node, since in self._coolable_since.items():
            if now - since > COOLED_WITHIN:
                self._fail(NOT_COOLED, f"{node} is still at {self._cluster.utilization(node):.0%}")

    def restart_cooling_time(self):
        """A fault of Plimsoll's own may hold relief up, so the time to cool a node begins again."""
        self._coolable_since = {}

    def _could_cool_its_node(self, pod):
        """Its node is hot, would not be without it, and another would stay 10 points under the ceiling."""
        cluster, share = self._cluster, pod.workload.millicores / NODE_MILLICORES
        if not CEILING < cluster.lasting_utilization(pod.node) <= CEILING + share:
            return False
        # A pod that is not running may start, so it keeps its room.
        wanted = (utilization_of(p.workload.millicores for p in cluster.pods_on(n)) for n in cluster.nodes)
        return min(wanted) + share <= CEILING - 0.1


def is_owed_to_an_eviction(pod):
    """Whether it stands in for an evicted pod, and no pod in that place has yet been Ready for a warm-up."""
    if pod.longest_ready >= WARM_UP or pod.replaces is None:
        return False
    return pod.replaces.is_evicted or is_owed_to_an_eviction(pod.replaces)
