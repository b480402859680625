"""How each event changes the tables. `ClusterCache` holds the lock around all of it.

A pod goes through these states, and is in the tables in the two in the middle:

    waiting --decided--> held --seen bound--> bound --deleted or finished--> gone
       ^                  |
       +------------------+  asked about again, failed, or held too long
"""

from math import inf

import msgspec

from extender import logs
from extender.model.node import Node
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.recent import Recent
from extender.scheduler.cache.holds import Ending, Holds
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.cache.pods import PodTable
from extender.scheduler.cache.rejections import Rejections
from extender.scheduler.cache.rollouts import Rollouts
from extender.scheduler.cache.stuck import StuckNodes
from extender.scheduler.cache.waiting import Waiting
from extender.scheduler.usage.model import UsageModel
from extender.scheduler.usage.settings import UsageSettings

# Some write an enormous limit to mean none, and a sum of those would overflow.
_LARGEST_LIMIT = 2**45
REPLACED_WITHIN_SECONDS = 120


class ClusterState:
    def __init__(self, settings: UsageSettings, now: float) -> None:
        self.nodes, self.pods = NodeTable(), PodTable()
        self.usage = UsageModel(settings, now)
        self.rollouts = Rollouts(self.pods)
        self.holds = Holds()
        self.rejections = Rejections()
        self.stuck = StuckNodes(self.nodes, self.pods)
        self.waiting = Waiting()
        # The watch can report a pod's end before kube-scheduler's question about it arrives.
        self.gone = Recent[str, None](4096)
        self._evicted_from = Recent[str, tuple[str, float]](1000)
        self.changes = 0
        """This rises whenever a node's requests or use may have changed."""

    def put_node(self, node: Node) -> None:
        before = self.nodes.get(node.name)
        if before and before.uid != node.uid:
            # It was replaced while the watch was away.
            self.remove_node(node.name)
        if before != node:
            column = self.nodes.claim(node.name)
            self.nodes.describe(column, node)
            self.usage.put_node(column, node)
            self.changes += 1

    def remove_node(self, name: str) -> None:
        self.rejections.forget(name)
        self.stuck.forget(name)
        self.forget_node(name)

    def forget_node(self, name: str) -> None:
        if self.nodes.get(name):
            column = self.nodes.column_of[name]
            self.nodes.describe(column, None)
            self.usage.forget_node(column)
            self._release_if_unused(name)

    def put_pod(self, pod: Pod, now: float, may_be_outdated: bool = False) -> None:
        """`may_be_outdated` says that kube-scheduler may have asked about a later version of the pod."""
        self.waiting.observe(pod, now)
        if pod.node:
            self._put_bound_pod(pod, now)
        elif pod.finished or pod.terminating:
            self.remove_pod(pod.uid, now)
        elif self.is_settled(pod.uid):
            # Only a restore of etcd makes a pod wait again that was bound or gone.
            self.gone.pop(pod.uid, None)
            self._unbook(pod.uid, now)
        elif pod.failed_attempt is not None and pod.uid in self.holds.began:
            # A pod that is being tried again still shows the failure before, which must not end its hold.
            # An outdated version may show a still earlier one.
            held = self.pods.get(pod.uid)
            before = held.failed_attempt if held else None
            if before is None or (before != pod.failed_attempt and not may_be_outdated):
                self.end_hold(pod.uid, Ending.FAILED, now)

    def remove_pod(self, uid: str, now: float) -> None:
        # A StatefulSet makes the replacement only now.
        if (pod := self.pods.get(uid)) and pod.owner and pod.owner.keeps_names:
            self._note_eviction(pod, now)
        self.gone.put(uid, None)
        self.waiting.forget(uid)
        self.holds.forget(uid)
        self.end_hold(uid, Ending.DELETED, now)
        self._unbook(uid, now)

    def hold(self, pod: Pod, node: str, decided: bool, now: float) -> None:
        self.end_hold(pod.uid, Ending.REPLACED, now)
        if pod.uid and not self.is_settled(pod.uid):
            self.holds.begin(pod.uid, node if decided else None, now, pod.in_group)
            self._book(msgspec.structs.replace(pod, node=node), now, held=True)

    def end_hold(self, uid: str, ending: Ending, now: float) -> None:
        if uid in self.holds.began:
            self.holds.end(uid, ending)
            self._unbook(uid, now)

    def expire_holds(self, now: float) -> None:
        for uid in self.holds.expire(now):
            self.end_hold(uid, Ending.EXPIRED, now)

    def is_settled(self, uid: str) -> bool:
        """Say whether the watch has shown the pod bound or gone."""
        return uid in self.gone or (uid in self.pods.column_of and uid not in self.holds.began)

    def just_evicted_from(self, owner: Owner | None, now: float) -> str | None:
        """Name the node that a pod of this owner has just been evicted from, if there is one."""
        node, at = self._evicted_from.get(owner.controller if owner else "", ("", -inf))
        return node if now - at < REPLACED_WITHIN_SECONDS else None

    def _note_eviction(self, pod: Pod, now: float) -> None:
        if pod.is_evicted and pod.owner:
            self._evicted_from.put(pod.owner.controller, (pod.node, now))

    def _put_bound_pod(self, pod: Pod, now: float) -> None:
        before = self.pods.get(pod.uid)
        self.holds.forget(pod.uid)
        if before and before.cores:
            # The pod goes on running on the cores that it was given, whatever is done to its annotations.
            pod = msgspec.structs.replace(pod, cores=before.cores, claims_too_many_cores=False)
        if pod.claims_too_many_cores and not (before and before.claims_too_many_cores):
            logs.warning("ignoring a claim to more cores than the pod requests", pod=pod.key, node=pod.node)
        if before and pod.uid in self.holds.began:
            self.holds.end(pod.uid, Ending.LANDED if before.node == pod.node else Ending.ELSEWHERE)
        elif before == pod:
            return
        self.rejections.observe(pod, before, now)
        self._note_eviction(pod, now)
        if pod.finished:
            self.remove_pod(pod.uid, now)
        else:
            self._book(pod, now, held=False)

    def _book(self, pod: Pod, now: float, held: bool) -> None:
        before = self.pods.get(pod.uid)
        if before:
            self._count(before, -1)
        node = self.nodes.claim(pod.node)
        self.usage.put_pod(self.pods.put(pod, node, held, now), pod, before, node, held)
        self._count(pod, +1)
        self.stuck.observe(pod, before, now)
        self._note_change(pod)
        if before:
            self._note_change(before)
            self._release_if_unused(before.node)

    def _unbook(self, uid: str, now: float) -> None:
        if pod := self.pods.get(uid):
            self._count(pod, -1)
            self.usage.remove_pod(self.pods.column_of[uid], pod, now)
            self.pods.remove(uid, now)
            self._note_change(pod)
            self._release_if_unused(pod.node)

    def _count(self, pod: Pod, sign: int) -> None:
        held = self.pods.is_held[self.pods.column_of[pod.uid]]
        column = self.nodes.column_of[pod.node]
        (self.nodes.held_requests if held else self.nodes.bound_requests).add(column, pod.requests, sign)
        if pod.is_per_node:
            self.nodes.per_node_requests.add(column, pod.requests, sign)
        self.changes += 1
        self.nodes.pod_count[column] += sign
        self.nodes.memory_limits[column] += sign * min(pod.limits.memory, _LARGEST_LIMIT)

    def _note_change(self, pod: Pod) -> None:
        if pod.owner:
            self.rollouts.note_change(pod.owner)

    def _release_if_unused(self, name: str) -> None:
        column = self.nodes.column_of[name]
        if not self.nodes.pod_count[column]:
            self.usage.note_empty_node(column)
            if not self.nodes.is_known[column]:
                self.nodes.release(name)
