"""Evicting a pod through the Eviction API, which enforces PodDisruptionBudgets."""

from extender import logs
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import pod_path
from extender.model.pod import Pod

GONE = "it has gone"
FORBIDDEN = "this account may not evict it"
# Admission and authorization share 403. Whichever authorizer refused, the API server says so in these words.
NOT_AUTHORIZED = 'cannot create resource "pods/eviction"'
# A pod with two budgets gets a 500. So may a completed eviction, so it is a refusal only in a dry run.
_SERVER_ERROR = 500
# The checks before an eviction go stale, so do not wait long for a busy server.
_TIMEOUT_SECONDS = 5


def evict(client: Client, pod: Pod, dry_run: bool) -> str | None:
    """Evict the pod, and return None, or the reason for a refusal. A dry run uses up no budget.

    Raises ClusterError after a timeout or a 5xx, when the pod may have been evicted all the same.
    """
    namespace, _, name = pod.key.partition("/")
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    path = pod_path(pod.key, "eviction")
    try:
        client.request(
            "POST", path, {"dryRun": "All"} if dry_run else None, eviction, seconds=_TIMEOUT_SECONDS
        )
    except ClusterError as error:
        if error.status in (404, 409):
            return GONE
        if not (400 <= error.status < 500 or (dry_run and error.status == _SERVER_ERROR)):
            raise
        if "DisruptionBudget" in error.causes:
            return "its disruption budget refuses"
        if NOT_AUTHORIZED in str(error):
            return FORBIDDEN
        logs.warning("an eviction was refused", pod=pod.key, reason=str(error))
        return "the API server refuses"
    return None
