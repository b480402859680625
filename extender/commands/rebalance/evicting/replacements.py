"""Following each replacement after it is available, until it has been Ready for a whole warm-up."""

from extender.model.pod import Pod
from extender.scheduler.cache.cluster_cache import ClusterCache
from extender.scheduler.eviction.eligibility import has_been_ready_for, ready_since
from extender.scheduler.eviction.journal import HOUR, WEEK, Journal, Replacement

# The watch may show a replacement this much later than a list did.
WATCH_LAG_SECONDS = 40


def review_replacements(journal: Journal, cache: ClusterCache, warm_up: float, now: float) -> dict[str, Pod]:
    """Bring the journal up to date. Returns, by workload, the replacements that have just failed."""
    failed = {}
    for workload, replacement in list(journal.replacements.items()):
        if replacement.warm_at is not None:
            if pod := _review(journal, workload, replacement, cache, now):
                failed[workload] = pod
        elif _may_be_forgotten(workload, replacement, cache, warm_up, now):
            del journal.replacements[workload]
    journal.backoffs = {
        workload: backoff for workload, backoff in journal.backoffs.items() if now < backoff.ends_at + WEEK
    }
    return failed


def _review(
    journal: Journal, workload: str, replacement: Replacement, cache: ClusterCache, now: float
) -> Pod | None:
    """Update the record of a replacement that is warming up. Returns its pod if that has failed."""
    pod = cache.find_pod(replacement.uid or "")
    watch_has_caught_up = now - replacement.at >= WATCH_LAG_SECONDS
    if pod is None or pod.terminating:
        # A scale-down or a rollout has taken it, which says nothing of its health.
        if pod or watch_has_caught_up:
            replacement.uid = replacement.warm_at = None
        return None
    if pod.serving and now >= (replacement.warm_at or 0) and not _restarted_while_warming(pod, replacement):
        replacement.warm_at = None
        journal.note_success(workload)
    elif _restarted_while_warming(pod, replacement) or (watch_has_caught_up and not pod.serving):
        replacement.uid = replacement.warm_at = None
        journal.note_failure(workload, f"{pod.key} did not stay Ready", now)
        return pod
    return None


def _restarted_while_warming(pod: Pod, replacement: Replacement) -> bool:
    """Whether the pod became Ready again within its warm-up. A later restart is not due to the eviction."""
    return pod.serving and replacement.ready_since < ready_since(pod) <= (replacement.warm_at or 0)


def _may_be_forgotten(
    workload: str, replacement: Replacement, cache: ClusterCache, warm_up: float, now: float
) -> bool:
    """Whether the record is no longer needed. The journal must stay small enough for an annotation."""
    if now - replacement.at < HOUR:
        return False
    replicas = (pod for pod in cache.pods_of([workload]) if not pod.terminating)
    return now - replacement.at >= WEEK or all(has_been_ready_for(pod, warm_up, now) for pod in replicas)
