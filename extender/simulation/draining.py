"""Emptying nodes on paper, whether they fail, are removed, or have their pods evicted one by one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from extender.model.pod import Pod
from extender.scheduler.pod_info import PodInfo
from extender.simulation.simulation import Simulation


@dataclass(frozen=True)
class Drained:
    went_to: list[str]
    """This has a node for each of the pods, in order, up to the first that found none."""
    stuck: PodInfo | None
    undo: Callable[[], None]


def drain(
    simulation: Simulation,
    pods: Sequence[PodInfo],
    place: Callable[[PodInfo], str | None],
    gone: Sequence[int] = (),
) -> Drained:
    """Have `place` book each pod anew. If their nodes are `gone`, they all stop before any is placed."""
    before: list[Pod] = [simulation.cache.pod(each.pod.uid) for each in pods]

    def undo() -> None:
        simulation.filters.is_present[list(gone)] = True
        for pod, each in zip(before, pods, strict=True):
            simulation.put(pod, each)

    simulation.filters.is_present[list(gone)] = False
    for each in pods if gone else ():
        simulation.stop(each)
    went_to: list[str] = []
    for each in pods:
        if (node := place(each)) is None:
            return Drained(went_to, each, undo)
        went_to.append(node)
    return Drained(went_to, None, undo)
