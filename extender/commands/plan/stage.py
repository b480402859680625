"""The cluster as a plan changes it: a what-if, with quotas, new claims and the pods that give way."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

from extender.arrays import Flags
from extender.commands.plan.giving_way import Placeholders
from extender.commands.plan.volumes import Mounts
from extender.model import api
from extender.model.admission.quotas import Charge, Quotas, charge_of_claim, charge_of_pod
from extender.scheduler.pod_info import PodInfo
from extender.simulation.placing import place
from extender.simulation.simulation import Simulation
from extender.snapshot.snapshot import Snapshot

_serial = count()


class Stage:
    def __init__(self, simulation: Simulation, snapshot: Snapshot) -> None:
        self.simulation, self.snapshot = simulation, snapshot
        self.quotas = Quotas(snapshot.catalog, self._charged)
        self.placeholders = Placeholders(simulation)
        self.mounts = Mounts(simulation, snapshot.catalog.storage)
        self.running: defaultdict[str, list[PodInfo]] = defaultdict(list)
        """These go by what made them, and are as they were at the start."""
        for each in simulation.running:
            if not each.pod.terminating:
                self.running[each.pod.top_owner].append(each)
        self._last_charge: tuple[PodInfo, Charge] | None = None

    def has(self, each: PodInfo) -> bool:
        """Say whether a pod that ran at the start is still there."""
        return (
            self.simulation.filters.is_present[self.simulation.column_of[each.pod.node]]
            and each.pod.key not in self.placeholders.gave_way
        )

    def why_no_quota(self, like: PodInfo) -> str | None:
        if not self.quotas.apply_in(like.namespace):
            return None
        refusal = self.quotas.why_refused(like.namespace, like.spec)
        return refusal or self.quotas.why_no_room(like.namespace, like.spec, self._charge_of(like))

    def create(self, like: PodInfo, among: Flags | None = None) -> PodInfo | None:
        """Place a new pod like this one, if its quota and some node have room."""
        if self.why_no_quota(like):
            return None
        uid = f"planned-{next(_serial)}"
        node = place(self.simulation, like, uid, among)
        if not node and (room := self.placeholders.make_room(like, among)) is not None:
            node = place(self.simulation, like, uid, room)
        if not node:
            return None
        placed = PodInfo(self.simulation.cache.pod(uid), like.template)
        self._count(like, +1)
        self.mounts.add(placed)
        return placed

    def remove(self, each: PodInfo) -> None:
        self.simulation.remove(each.pod.uid)
        self.release(each)

    def release(self, each: PodInfo) -> None:
        """The pod no longer counts against its quota or holds its volumes."""
        self._count(each, -1)
        self.placeholders.forget(each)
        self.mounts.remove(each)

    def charge(self, namespace: str, charges: list[Charge]) -> str | None:
        """Count objects other than pods, or say why they would be refused."""
        total = sum(map(Counter, charges), Counter[str]())
        if not (refusal := self.quotas.why_no_room(namespace, None, total)):
            self.quotas.add(namespace, None, total)
        return refusal

    def _count(self, each: PodInfo, sign: int) -> None:
        if self.quotas.apply_in(each.namespace):
            self.quotas.add(each.namespace, each.spec, self._charge_of(each), sign)

    def _charge_of(self, each: PodInfo) -> Charge:
        if not (self._last_charge and self._last_charge[0] is each):
            charge, storage = Counter(charge_of_pod(each.spec)), each.objects.storage
            # The claim of an ephemeral volume comes and goes with its pod.
            for key, claim in each.objects.claims_of(each.source):
                charge.update(
                    charge_of_claim(claim, storage.class_name_of(claim)) if claim and not key else {}
                )
            self._last_charge = each, charge
        return self._last_charge[1]

    def _charged(self, namespace: str) -> Iterator[tuple[api.PodSpec | None, Charge]]:
        snapshot, prefix = self.snapshot, f"{namespace}/"
        for pod, source in zip(snapshot.pods, snapshot.pod_objects, strict=True):
            if pod.key.startswith(prefix) and not pod.finished:
                yield api.parts(source)[1], charge_of_pod(api.parts(source)[1])
        for key, claim in snapshot.catalog.claims.items():
            if key.startswith(prefix) and claim.spec and key not in snapshot.catalog.new_claims:
                yield (
                    None,
                    charge_of_claim(claim.spec, snapshot.catalog.storage.class_name_of(claim.spec)),
                )
