"""A rollout on paper: the order in which a controller starts new pods and stops old ones."""

from collections import Counter
from collections.abc import Callable

from extender.model.admission.manifest import RollingUpdate
from extender.scheduler.pod_info import PodInfo


def roll(
    old: int, replicas: int, pace: RollingUpdate, start: Callable[[int], object], stop: Callable[[int], None]
) -> int:
    """Replace `old` pods with `replicas` new ones, and say how many started. Each call gets a pod's number.

    An old pod is stopped only when no new one can start, so the new ones meet the cluster at its fullest.
    """
    surge, unavailable = pace.in_pods(replicas)
    started = stopped = 0
    while started < replicas:
        running = old - stopped + started
        if running < replicas + surge and start(started):
            started += 1
        elif stopped < old and running > replicas - unavailable and not pace.keeps_old:
            stop(stopped)
            stopped += 1
        else:
            return started
    for number in range(stopped, old):
        stop(number)
    return started


def in_order_of_deletion(pods: list[PodInfo]) -> list[PodInfo]:
    """A ReplicaSet deletes from its most crowded nodes first."""
    crowd = Counter(each.pod.node for each in pods)
    return sorted(pods, key=lambda each: (-crowd[each.pod.node], each.pod.key))
