"""A simulated rollout: the order in which a controller starts new pods and stops old ones."""

from collections import Counter
from collections.abc import Callable

from extender.model.admission.manifest import RollingUpdate
from extender.scheduler.pod_info import PodInfo


def roll(
    old: int,
    replicas: int,
    strategy: RollingUpdate,
    start: Callable[[int], object],
    stop: Callable[[int], None],
) -> int:
    """Replace `old` pods with `replicas` new ones, and return how many started.

    `start` and `stop` take a pod's index, and `start` returns whether the pod found a node. An old pod is
    stopped only when no new one can start, so the new ones meet the cluster at its fullest.
    """
    surge, unavailable = strategy.in_pods(replicas)
    started = stopped = 0
    while started < replicas:
        running = old - stopped + started
        if running < replicas + surge and start(started):
            started += 1
        elif stopped < old and running > replicas - unavailable and not strategy.keeps_old:
            stop(stopped)
            stopped += 1
        else:
            return started
    for number in range(stopped, old):
        stop(number)
    return started


def in_order_of_deletion(pods: list[PodInfo]) -> list[PodInfo]:
    """Sort as a ReplicaSet deletes: first from the nodes that have most of its pods."""
    pods_on_node = Counter(info.pod.node for info in pods)
    return sorted(pods, key=lambda info: (-pods_on_node[info.pod.node], info.pod.key))
