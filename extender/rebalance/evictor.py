"""Carrying out moves, one at a time. Only Evictions are written, so there is nothing to clean up."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from extender import logs
from extender.kube.client import Client, ClusterError
from extender.kube.listing import list_controllers, list_nodes, list_pods
from extender.kube.scheduler_check import SchedulerCheck
from extender.ledger.inventory import Inventory
from extender.model.controllers import Controllers
from extender.model.errors import PlimsollError
from extender.model.hard_constraints import HardConstraints, read_hard_constraints
from extender.model.owner import Owner
from extender.model.pod import Pod
from extender.model.references import References
from extender.rebalance.eligibility import LAST_REPLICA, Eligibility
from extender.rebalance.moves import Move, Rebalancing
from extender.whatif.pod_info import PodInfo

# Short of this, the line itself is too much of a guess.
LEAST_COVERAGE = 0.9
POLL_SECONDS = 1

MOVED = "moved"
_GONE = "it has gone"
_FORBIDDEN = "this account may not evict it"
# Admission answers 400, 403, 422 or 429, as its author chose. 500 is what two budgets on one pod give.
_REFUSALS = (400, 403, 422, 429, 500)
# Admission and authorization share 403. Whichever authorizer refused, the API server says so in these words.
_NOT_AUTHORIZED = 'cannot create resource "pods/eviction"'


def require_fresh_usage(rebalancing: Rebalancing) -> None:
    if rebalancing.unsampled_nodes > (1 - LEAST_COVERAGE) * rebalancing.nodes + 1e-9:
        raise PlimsollError(
            f"refusing to evict on missing or stale usage: {rebalancing.unsampled_nodes} of "
            f"{rebalancing.nodes} nodes have no fresh sample"
        )


class Evictor:
    def __init__(
        self,
        client: Client,
        scheduler: SchedulerCheck,
        eligibility: Callable[[Inventory, Controllers], Eligibility],
        wait_seconds: float,
        references: References | None = None,
    ) -> None:
        self._references = references or References()
        self._client = client
        self._scheduler = scheduler
        self._eligibility = eligibility
        self._wait_seconds = wait_seconds
        self._refusals: dict[Owner | None, str] = {}
        self._replaced: set[str] = set()

    def why_refused(self, pod: Pod) -> str | None:
        """A dry run spends no budget. A pod that has gone says nothing of its workload."""
        refusal = self._evict(pod, dry_run=True)
        return None if refusal == _GONE else refusal

    def require_permission(self, rebalancing: Rebalancing) -> None:
        """An account may be allowed to evict in some namespaces only, and then the others are just left."""
        if not rebalancing.moves and set(self._refusals.values()) == {_FORBIDDEN}:
            raise PlimsollError(f"this account is forbidden to evict: it {_NOT_AUTHORIZED}")

    def apply(self, moves: list[Move], say: Callable[[Move], None]) -> None:
        """Fills in each move's result. Raises if a replacement does not come, leaving the rest untried."""
        stays_in_use: set[str] = set()
        for move in moves:
            try:
                is_in_vain = move.empties and move.source in stays_in_use
                reason = "its node cannot be emptied after all" if is_in_vain else self._move(move)
            except PlimsollError:
                move.result = "failed"
                raise
            if reason and reason != _GONE:
                stays_in_use.add(move.source)
            move.result = f"skipped: {reason}" if reason else MOVED
            say(move)

    def _move(self, move: Move) -> str | None:
        """Why it was skipped, if it was. Minutes may have passed since the plan, so all is read again."""
        self._scheduler.require_placing()
        controllers = list_controllers(self._client, [move.namespace])
        now = self._surroundings(move)
        pods = map(partial(PodInfo, references=self._references), now.pods, now.pod_objects)
        each = next((each for each in pods if each.pod.uid == move.uid and not each.pod.terminating), None)
        if each is None:
            return _GONE
        if reason := self._eligibility(now, controllers).why_not_to(each, move.to):
            return "it is now the last Ready replica" if reason == LAST_REPLICA else reason
        if refusal := self._refusals.get(each.pod.owner) or self._evict(each.pod, dry_run=False):
            return refusal
        move.landed_on = self._replacement(each, earlier={pod.uid for pod in now.pods}).node
        if move.landed_on == move.source:
            raise PlimsollError(f"stopping: the replacement of {each.pod.key} came back to {move.source}")
        self._replaced.add(move.uid)
        return None

    def _surroundings(self, move: Move) -> Inventory:
        """The destination with its pods, and last, so that they are freshest, the pod and its siblings.

        If one of those has a constraint about pods on other nodes, the whole cluster is read.
        """
        nodes = list_nodes(self._client, f"metadata.name={move.to}")
        pods = list_pods(self._client, fields=f"spec.nodeName={move.to}")
        pods += list_pods(self._client, move.namespace)
        if any(
            _is_tied_to_other_nodes(read_hard_constraints(source, self._references)) for source, _ in pods
        ):
            nodes, pods = list_nodes(self._client), list_pods(self._client)
        # A pod that we saw replaced may still be terminating, but its workload is whole again.
        pods = [(source, pod) for source, pod in pods if pod.uid not in self._replaced]
        return replace(Inventory.of(nodes, pods, time.time()), references=self._references)

    def _evict(self, pod: Pod, dry_run: bool) -> str | None:
        """Why it was not evicted, if it was not."""
        namespace, _, name = pod.key.partition("/")
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        path = f"/api/v1/namespaces/{quote(namespace)}/pods/{quote(name)}/eviction"
        try:
            self._client.request("POST", path, {"dryRun": "All"} if dry_run else None, eviction)
        except ClusterError as error:
            if error.status in (404, 409):
                return _GONE
            if error.status not in _REFUSALS:
                raise
            self._refusals[pod.owner] = _explain(error, pod)
            return self._refusals[pod.owner]
        return None

    def _replacement(self, evicted: PodInfo, earlier: set[str]) -> Pod:
        deadline = time.monotonic() + self._wait_seconds
        while True:
            for _, pod in list_pods(self._client, evicted.namespace):
                if pod.owner == evicted.pod.owner and pod.uid not in earlier and pod.serving:
                    return pod
            if time.monotonic() > deadline:
                raise PlimsollError(
                    f"stopping: {evicted.pod.key} has no Ready replacement after {self._wait_seconds:g} s"
                )
            time.sleep(POLL_SECONDS)


def _is_tied_to_other_nodes(constraints: HardConstraints) -> bool:
    return bool(constraints.affinity or constraints.anti_affinity or constraints.spreading)


def _explain(refusal: ClusterError, pod: Pod) -> str:
    if "DisruptionBudget" in refusal.causes:
        return "its disruption budget refuses"
    if _NOT_AUTHORIZED in str(refusal):
        return _FORBIDDEN
    logs.warning("an eviction was refused", pod=pod.key, reason=str(refusal))
    return "the API server refuses"
