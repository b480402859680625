"""Carrying out moves, one at a time. Only Evictions are written, so there is nothing to clean up."""

import time
from collections.abc import Callable
from urllib.parse import quote

from extender.cluster.client import Client, ClusterError
from extender.cluster.listing import list_pods
from extender.model.errors import PlimsollError
from extender.model.pod import Pod
from extender.planning.rebalance import Move, Rebalancing

# Short of this, the line itself is too much of a guess.
LEAST_COVERAGE = 0.9
POLL_SECONDS = 1

MOVED = "moved"
# 500 is what two budgets on one pod give.
_REFUSALS = {429: "skipped: its disruption budget refuses", 500: "skipped: the API server refuses"}
_GONE = "skipped: it has gone"


def require_fresh_usage(rebalancing: Rebalancing) -> None:
    if rebalancing.unsampled_nodes > (1 - LEAST_COVERAGE) * rebalancing.nodes + 1e-9:
        raise PlimsollError(
            f"refusing to evict on missing or stale usage: {rebalancing.unsampled_nodes} of "
            f"{rebalancing.nodes} nodes have no fresh sample"
        )


def is_refused(client: Client, pod: Pod) -> bool:
    """A dry run spends no budget."""
    return _evict(client, pod, dry_run=True) in _REFUSALS.values()


def apply(client: Client, moves: list[Move], wait_seconds: float, say: Callable[[Move], None]) -> None:
    """Fills in each move's result. Raises if a replacement does not come, leaving the rest untried."""
    for move in moves:
        try:
            move.result = _evict_and_wait(client, move, wait_seconds)
        except PlimsollError:
            move.result = "failed"
            raise
        say(move)


def _evict_and_wait(client: Client, move: Move, wait_seconds: float) -> str:
    """Minutes may have passed since the plan, so the other replicas are looked at again."""
    pods = list_pods(client, move.namespace)
    evicted = next((pod for pod in pods if pod.uid == move.uid and not pod.terminating), None)
    if evicted is None:
        return _GONE
    if not any(pod.serving for pod in pods if pod.owner == evicted.owner and pod is not evicted):
        return "skipped: it is now the last Ready replica"
    if refusal := _evict(client, evicted, dry_run=False):
        return refusal
    move.landed_on = _replacement(client, move, evicted, {pod.uid for pod in pods}, wait_seconds).node
    if move.landed_on == move.source:
        raise PlimsollError(f"stopping: the replacement of {evicted.key} came back to {move.source}")
    return MOVED


def _evict(client: Client, pod: Pod, dry_run: bool) -> str | None:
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
        client.request("POST", path, {"dryRun": "All"} if dry_run else None, eviction)
    except ClusterError as error:
        if error.status not in (404, 409, *_REFUSALS):
            raise
        return _REFUSALS.get(error.status, _GONE)
    return None


def _replacement(client: Client, move: Move, evicted: Pod, earlier: set[str], wait_seconds: float) -> Pod:
    deadline = time.monotonic() + wait_seconds
    while True:
        for pod in list_pods(client, move.namespace):
            if pod.owner == evicted.owner and pod.uid not in earlier and pod.serving:
                return pod
        if time.monotonic() > deadline:
            raise PlimsollError(f"stopping: {evicted.key} has no Ready replacement after {wait_seconds:g} s")
        time.sleep(POLL_SECONDS)
