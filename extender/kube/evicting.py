"""The Eviction API, which keeps disruption budgets."""

from extender import logs
from extender.kube.client import Client, ClusterError
from extender.kube.paths import pod_path
from extender.model.pod import Pod

GONE = "it has gone"
FORBIDDEN = "this account may not evict it"
# Admission and authorization share 403. Whichever authorizer refused, the API server says so in these words.
NOT_AUTHORIZED = 'cannot create resource "pods/eviction"'
# Admission answers 400, 403, 422 or 429, as its author chose. 500 is what two budgets on one pod give.
_REFUSALS = (400, 403, 422, 429, 500)


def evict(client: Client, pod: Pod, dry_run: bool) -> str | None:
    """Say why the pod was not evicted, if it was not. A dry run spends no budget."""
    namespace, _, name = pod.key.partition("/")
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    path = pod_path(pod.key, "eviction")
    try:
        client.request("POST", path, {"dryRun": "All"} if dry_run else None, eviction)
    except ClusterError as error:
        if error.status in (404, 409):
            return GONE
        if error.status not in _REFUSALS:
            raise
        if "DisruptionBudget" in error.causes:
            return "its disruption budget refuses"
        if NOT_AUTHORIZED in str(error):
            return FORBIDDEN
        logs.warning("an eviction was refused", pod=pod.key, reason=str(error))
        return "the API server refuses"
    return None
