"""One workload's part of a plan: adding its replicas, covering its nodes, or replacing what runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags
from extender.model import api
from extender.model.errors import reading
from extender.model.manifest import Workload
from extender.model.pod import Pod, read_pod
from extender.model.references import References, admitted, tolerations_for_devices
from extender.model.tolerations import tolerated
from extender.plan.shortfall import Shortfall, shortfall_of
from extender.whatif.placing import feasible, place, room_for
from extender.whatif.pod_info import PodInfo
from extender.whatif.rolling import in_order_of_deletion, roll
from extender.whatif.whatif import WhatIf

_serial = count()


@dataclass
class Task:
    what_if: WhatIf
    name: str
    replicas: int
    pod: Callable[[int], PodInfo]
    """Given how many have been placed, this gives the next."""
    placements: Counter[str] = field(default_factory=Counter)
    replaced: int = 0
    unchecked: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def place(self, number: int, among: Flags | None = None) -> str | None:
        like = self.pod(number)
        self.unchecked |= dict.fromkeys(like.constraints.unchecked)
        if node := place(self.what_if, like, f"planned-{next(_serial)}", among):
            self.placements[node] += 1
        return node

    def add(self) -> Shortfall | None:
        """Place the replicas that are still to be placed."""
        for number in range(self.placements.total(), self.replicas):
            if not self.place(number):
                return self.shortfall(number, self.pod(number))
        return None

    def shortfall(self, fit: int, like: PodInfo, among: Flags | None = None) -> Shortfall:
        return shortfall_of(self.what_if, self.name, like, self.replicas, fit, among)


def plan_workload(
    what_if: WhatIf, workload: Workload, running: list[PodInfo], references: References, upgrade: bool
) -> tuple[Task, Shortfall | None]:
    """`running` are the pods that this workload has already."""
    is_upgrade = bool(running) and upgrade and workload.kind != "CronJob"
    replicas = max(workload.replicas, int(min(len(running), workload.most_replicas)) * is_upgrade)
    # A StatefulSet adds its new ordinals first, and then replaces the others.
    ordinals = range(len(running), replicas if is_upgrade else len(running) + replicas)

    @cache
    def pod_with(ordinal: int) -> PodInfo:
        with reading(workload.name):
            like = as_created(workload.pod_with_ordinal(ordinal), references)
        return (
            like if is_upgrade else PodInfo.of(_as_more_replicas(like.pod, running), like.source, references)
        )

    def pod(number: int) -> PodInfo:
        ordinal = ordinals[number] if number < len(ordinals) else replicas - 1 - number
        return pod_with(ordinal if workload.claim_templates else 0)

    task = Task(what_if, workload.name, replicas, pod)
    _note_assumptions(task, what_if, api.parts(workload.pod)[1], references)
    if workload.kind == "DaemonSet":
        return task, _cover_nodes(task, what_if, workload, running)
    return task, _upgrade(task, what_if, workload, running) if is_upgrade else _add(task, what_if, workload)


def _add(task: Task, what_if: WhatIf, workload: Workload) -> Shortfall | None:
    like = task.pod(0)
    if not (like.constraints.is_about_other_pods or workload.claim_templates):
        # Such pods do not affect where the next may go, so a shortfall shows without placing any.
        capacity = np.minimum.reduce(list(room_for(what_if, like.pod, task.replicas).values()))
        fit = int(capacity[what_if.filters.allowed(like.pod, like.constraints)].sum())
        if fit < task.replicas:
            return task.shortfall(fit, like)
    return task.add()


def _upgrade(task: Task, what_if: WhatIf, workload: Workload, running: list[PodInfo]) -> Shortfall | None:
    """A manifest does not show whether its template has changed, so it is taken to have."""
    if workload.kind == "StatefulSet":
        old = sorted(running, key=lambda each: (len(each.pod.key), each.pod.key), reverse=True)
    else:
        old = in_order_of_deletion(running)

    def stop(number: int) -> None:
        what_if.remove(old[number].pod.uid)
        task.replaced += 1

    started = roll(len(old), task.replicas, workload.pace, task.place, stop)
    if started == task.replicas:
        return None
    shortfall = task.shortfall(started, task.pod(started))
    return replace(shortfall, while_rolling=task.replaced < len(old))


def _cover_nodes(task: Task, what_if: WhatIf, workload: Workload, running: list[PodInfo]) -> Shortfall | None:
    """A node never has two pods of a DaemonSet for long, so one that runs is replaced, upgrade or not."""
    like, wanted = task.pod(0), what_if.filters.is_present.copy()
    for _, nodes in what_if.filters.by_labels_and_taints(like.spec):
        wanted &= ~nodes
    task.replicas, task.replaced = int(wanted.sum()), len(running)
    task.unchecked |= dict.fromkeys(like.constraints.unchecked)
    surges = workload.pace.in_pods(task.replicas)[0] > 0
    for each in () if surges else running:
        what_if.remove(each.pod.uid)
    lacking = wanted & ~feasible(what_if, like)
    if lacking.any():
        shortfall = task.shortfall(task.replicas - int(lacking.sum()), like, lacking)
        return replace(shortfall, nodes=tuple(what_if.filters.everywhere.where(lacking).names()))
    for column in np.flatnonzero(wanted):
        if not task.place(0, np.arange(len(wanted)) == column):
            return task.shortfall(task.placements.total(), like, wanted)
    for each in running if surges else ():
        what_if.remove(each.pod.uid)
    return None


def as_created(template: api.Pod, references: References) -> PodInfo:
    """Give the pod that the API server would make of this."""
    spec = api.parts(template)[1]
    spec = admitted(spec, references.runtime_classes.get(spec.runtime_class_name or ""))
    tolerations = [*(spec.tolerations or ()), *tolerations_for_devices(spec)]
    source = replace(template, spec=replace(spec, tolerations=tolerations))
    return PodInfo.of(replace(read_pod(source), node=""), source, references)


def _note_assumptions(task: Task, what_if: WhatIf, spec: api.PodSpec, references: References) -> None:
    if spec.runtime_class_name and spec.runtime_class_name not in references.runtime_classes:
        task.unchecked[f"the RuntimeClass {spec.runtime_class_name}"] = None
    if spec.scheduling_gates:
        task.unchecked["scheduling gates"] = None
    for added in tolerations_for_devices(spec):
        taints = (taint for node in what_if.filters.nodes for taint in node.hard_taints)
        if any(
            tolerated(taint, [added]) and not tolerated(taint, spec.tolerations or ()) for taint in taints
        ):
            task.notes.append(
                f"The taint {added.key} is taken as tolerated, as GKE and EKS do for such a pod."
            )


def _as_more_replicas(pod: Pod, running: Sequence[PodInfo]) -> Pod:
    """If the workload runs already with these requests, this is a scale-up. It is never a rollout."""
    if pod.owner is None:
        return pod
    same = (each.pod.owner for each in running if each.pod.defaulted_requests == pod.defaulted_requests)
    owners = Counter(filter(None, same))
    owner = max(owners, key=owners.__getitem__, default=pod.owner)
    return replace(pod, owner=replace(owner, rolls=False))
