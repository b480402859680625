"""How each event changes the tables. `ClusterCache` holds the lock around all of it.

A pod goes through these states, and is in the tables while it is held or bound:

    waiting --decided--> held --seen bound--> bound --deleted or finished--> gone
       ^                  |
       +------------------+  attempted again, failed, or held too long
"""

from math import inf

import msgspec

from extender import logs
from extender.bounded_dict import BoundedDict
from extender.model.node import Node
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.scheduler.cache.holds import HoldOutcome, Holds
from extender.scheduler.cache.nodes import NodeTable
from extender.scheduler.cache.pods import PodTable
from extender.scheduler.cache.rejections import KubeletRejections
from extender.scheduler.cache.rollouts import Rollouts
from extender.scheduler.cache.stuck import StuckNodes
from extender.scheduler.cache.unattempted import UnattemptedPods
from extender.scheduler.usage.model import UsageModel
from extender.scheduler.usage.settings import UsageSettings

# Some manifests set an enormous limit to mean none, and a sum of those would overflow.
_MAX_MEMORY_LIMIT_BYTES = 2**45
# A pod that is scheduled this soon after an eviction from its controller is taken to be the replacement.
REPLACED_WITHIN_SECONDS = 120


class ClusterState:
    """All the cache's tables, kept consistent with each other. It is not thread-safe."""

    def __init__(self, settings: UsageSettings, now: float) -> None:
        self.nodes = NodeTable()
        self.pods = PodTable()
        self.usage = UsageModel(settings, now)
        self.rollouts = Rollouts(self.pods)
        self.holds = Holds()
        self.rejections = KubeletRejections()
        self.stuck = StuckNodes(self.nodes, self.pods)
        self.unattempted_pods = UnattemptedPods()
        # The watch can report a pod's end before kube-scheduler's call for it arrives.
        self._gone_uids = BoundedDict[str, None](4096)
        self._evicted_from = BoundedDict[str, tuple[str, float]](1000)
        """By controller: the node and the time of its latest eviction."""
        self.change_count = 0
        """Rises whenever a node's requests or use may have changed."""

    def put_node(self, node: Node) -> None:
        before = self.nodes.get(node.name)
        if before and before.uid != node.uid:
            # The node was deleted and created again while the watch was interrupted.
            self.remove_node(node.name)
        if before != node:
            column = self.nodes.ensure_column(node.name)
            self.nodes.set_node(column, node)
            self.usage.put_node(column, node)
            self.change_count += 1

    def remove_node(self, name: str) -> None:
        """Remove a deleted node, and the record of its trouble."""
        self.rejections.forget(name)
        self.stuck.forget(name)
        self.remove_node_from_tables(name)

    def remove_node_from_tables(self, name: str) -> None:
        """Mark the node as not known. Its column stays for as long as pods are on it."""
        if self.nodes.get(name):
            column = self.nodes.column_of[name]
            self.nodes.set_node(column, None)
            self.usage.forget_node(column)
            self._release_if_unused(name)

    def put_pod(self, pod: Pod, now: float, may_be_outdated: bool = False) -> None:
        """Apply a pod from the watch. With `may_be_outdated`, kube-scheduler may have a later version."""
        self.unattempted_pods.observe(pod, now)
        if pod.node:
            self._put_bound_pod(pod, now)
        elif pod.finished or pod.terminating:
            self.remove_pod(pod.uid, now)
        elif self.is_bound_or_gone(pod.uid):
            # A pod that was bound or deleted becomes pending again only after a restore of etcd.
            self._gone_uids.pop(pod.uid, None)
            self._remove_from_tables(pod.uid, now)
        elif pod.failed_attempt is not None and pod.uid in self.holds.began_at:
            # A pod that is being retried still shows its previous failure, which must not end its hold.
            # An outdated version may show a still earlier one.
            held_pod = self.pods.get(pod.uid)
            known_failure = held_pod.failed_attempt if held_pod else None
            if known_failure is None or (known_failure != pod.failed_attempt and not may_be_outdated):
                self.end_hold(pod.uid, HoldOutcome.FAILED, now)

    def remove_pod(self, uid: str, now: float) -> None:
        pod = self.pods.get(uid)
        # A StatefulSet creates the replacement only after the evicted pod is deleted.
        if pod and pod.owner and pod.owner.keeps_names:
            self._note_eviction(pod, now)
        self._gone_uids.put(uid, None)
        self.unattempted_pods.forget(uid)
        self.holds.forget(uid)
        self.end_hold(uid, HoldOutcome.DELETED, now)
        self._remove_from_tables(uid, now)

    def hold(self, pod: Pod, node: str, decided: bool, now: float) -> None:
        self.end_hold(pod.uid, HoldOutcome.REPLACED, now)
        if pod.uid and not self.is_bound_or_gone(pod.uid):
            self.holds.begin(pod.uid, node if decided else None, now, pod.in_group)
            self._add_to_tables(msgspec.structs.replace(pod, node=node), now, held=True)

    def end_hold(self, uid: str, outcome: HoldOutcome, now: float) -> None:
        if uid in self.holds.began_at:
            self.holds.end(uid, outcome)
            self._remove_from_tables(uid, now)

    def expire_holds(self, now: float) -> None:
        for uid in self.holds.expire(now):
            self.end_hold(uid, HoldOutcome.EXPIRED, now)

    def is_bound_or_gone(self, uid: str) -> bool:
        """Whether the watch has shown the pod bound, finished or deleted."""
        return uid in self._gone_uids or (uid in self.pods.column_of and uid not in self.holds.began_at)

    def just_evicted_from(self, owner: Owner | None, now: float) -> str | None:
        """The node that a pod of this owner has just been evicted from, if there is one."""
        controller = owner.controller if owner else ""
        node, evicted_at = self._evicted_from.get(controller, ("", -inf))
        return node if now - evicted_at < REPLACED_WITHIN_SECONDS else None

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
        if before and pod.uid in self.holds.began_at:
            self.holds.end(pod.uid, HoldOutcome.LANDED if before.node == pod.node else HoldOutcome.ELSEWHERE)
        elif before == pod:
            return
        self.rejections.observe(pod, before, now)
        self._note_eviction(pod, now)
        if pod.finished:
            self.remove_pod(pod.uid, now)
        else:
            self._add_to_tables(pod, now, held=False)

    def _add_to_tables(self, pod: Pod, now: float, held: bool) -> None:
        before = self.pods.get(pod.uid)
        if before:
            self._update_node_sums(before, -1)
        node_column = self.nodes.ensure_column(pod.node)
        pod_column = self.pods.put(pod, node_column, held, now)
        self.usage.put_pod(pod_column, pod, before, node_column, held)
        self._update_node_sums(pod, +1)
        self.stuck.observe(pod, before, now)
        self._update_rollouts(pod)
        if before:
            self._update_rollouts(before)
            self._release_if_unused(before.node)

    def _remove_from_tables(self, uid: str, now: float) -> None:
        if pod := self.pods.get(uid):
            self._update_node_sums(pod, -1)
            self.usage.remove_pod(self.pods.column_of[uid], pod, now)
            self.pods.remove(uid, now)
            self._update_rollouts(pod)
            self._release_if_unused(pod.node)

    def _update_node_sums(self, pod: Pod, sign: int) -> None:
        """Add the pod to its node's sums with `sign` +1, or subtract it with -1."""
        held = self.pods.is_held[self.pods.column_of[pod.uid]]
        column = self.nodes.column_of[pod.node]
        requests = self.nodes.held_requests if held else self.nodes.bound_requests
        requests.add(column, pod.requests, sign)
        if pod.is_per_node:
            self.nodes.per_node_requests.add(column, pod.requests, sign)
        self.change_count += 1
        self.nodes.pod_count[column] += sign
        self.nodes.memory_limits[column] += sign * min(pod.limits.memory, _MAX_MEMORY_LIMIT_BYTES)

    def _update_rollouts(self, pod: Pod) -> None:
        if pod.owner:
            self.rollouts.note_change(pod.owner)

    def _release_if_unused(self, name: str) -> None:
        column = self.nodes.column_of[name]
        if not self.nodes.pod_count[column]:
            self.usage.note_empty_node(column)
            if not self.nodes.is_known[column]:
                self.nodes.release_column(name)
