"""The cluster as a plan changes it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

from extender.arrays import Flags
from extender.commands.plan.preemption import PlaceholderPods
from extender.commands.plan.volumes import Mounts
from extender.model import api
from extender.model.admission.quotas import Charge, Quotas, charge_of_claim, charge_of_pod
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import place
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

_serial = count()


class PlannedCluster:
    """A `Simulation` that also tracks quotas, mounted claims and preemption."""

    def __init__(self, simulation: Simulation, snapshot: Snapshot) -> None:
        self.simulation, self.snapshot = simulation, snapshot
        self.quotas = Quotas(snapshot.objects, self._existing_charges)
        self.placeholders = PlaceholderPods(simulation)
        self.mounts = Mounts(simulation, snapshot.objects.storage)
        self.running: defaultdict[str, list[PodInfo]] = defaultdict(list)
        """The pods that ran at the start. Indexed by top owner, as namespace/Kind/name."""
        for info in simulation.running:
            if not info.pod.terminating:
                self.running[info.pod.top_owner].append(info)
        self._last_charge: tuple[PodInfo, Charge] | None = None

    def has(self, info: PodInfo) -> bool:
        """Whether a pod that ran at the start is still there."""
        return (
            self.simulation.filters.is_present[self.simulation.column_of[info.pod.node]]
            and info.pod.key not in self.placeholders.preempted
        )

    def why_no_quota(self, new_pod: PodInfo) -> str | None:
        """Why a ResourceQuota would refuse the pod, if one would."""
        if not self.quotas.has_quota(new_pod.namespace):
            return None
        refusal = self.quotas.why_refused(new_pod.namespace, new_pod.spec)
        return refusal or self.quotas.why_no_room(new_pod.namespace, new_pod.spec, self._charge_of(new_pod))

    def create(self, new_pod: PodInfo, among: Flags | None = None) -> PodInfo | None:
        """Place a copy of the pod, if its quota and some node have room."""
        if self.why_no_quota(new_pod):
            return None
        uid = f"planned-{next(_serial)}"
        node = place(self.simulation, new_pod, uid, among)
        if not node and (room := self.placeholders.make_room(new_pod, among)) is not None:
            node = place(self.simulation, new_pod, uid, room)
        if not node:
            return None
        placed = PodInfo(self.simulation.cache.pod(uid), new_pod.template)
        self._count(new_pod, +1)
        self.mounts.add(placed)
        return placed

    def remove(self, info: PodInfo) -> None:
        self.simulation.remove(info.pod.uid)
        self.release(info)

    def release(self, info: PodInfo) -> None:
        """Stop counting the pod against its quota and its volumes."""
        self._count(info, -1)
        self.placeholders.forget(info)
        self.mounts.remove(info)

    def charge(self, namespace: str, charges: list[Charge]) -> str | None:
        """Count objects other than pods, or say why they would be refused."""
        total = sum(map(Counter, charges), Counter[str]())
        if not (refusal := self.quotas.why_no_room(namespace, None, total)):
            self.quotas.add(namespace, None, total)
        return refusal

    def _count(self, info: PodInfo, sign: int) -> None:
        if self.quotas.has_quota(info.namespace):
            self.quotas.add(info.namespace, info.spec, self._charge_of(info), sign)

    def _charge_of(self, info: PodInfo) -> Charge:
        if not (self._last_charge and self._last_charge[0] is info):
            charge, storage = Counter(charge_of_pod(info.spec)), info.objects.storage
            # The claim of an ephemeral volume comes and goes with its pod.
            for key, claim in info.objects.claims_of(info.source):
                if claim and not key:
                    charge.update(charge_of_claim(claim, storage.class_name_of(claim)))
            self._last_charge = info, charge
        return self._last_charge[1]

    def _existing_charges(self, namespace: str) -> Iterator[tuple[api.PodSpec | None, Charge]]:
        """What the namespace's existing pods and claims count against a quota."""
        snapshot, prefix = self.snapshot, f"{namespace}/"
        for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=True):
            if pod.key.startswith(prefix) and not pod.finished:
                yield api.parts(source)[1], charge_of_pod(api.parts(source)[1])
        objects = snapshot.objects
        for key, claim in objects.claims.items():
            if key.startswith(prefix) and claim.spec and key not in objects.new_claims:
                yield None, charge_of_claim(claim.spec, objects.storage.class_name_of(claim.spec))
