"""Simulates emptying nodes, whether they fail, are removed, or have their pods evicted one by one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from extender.model.pod import Pod
from extender.scheduler.pod_info import PodInfo
from extender.simulation.simulation import Simulation


@dataclass(frozen=True)
class Drained:
    """The result of a simulated drain."""

    went_to: list[str]
    """The new node of each pod, in order, up to the first pod that found none."""
    stuck: PodInfo | None
    """The first pod that found no node."""
    undo: Callable[[], None]
    """Puts the pods and nodes back as they were."""


def drain(
    simulation: Simulation,
    pods: Sequence[PodInfo],
    place: Callable[[PodInfo], str | None],
    gone: Sequence[int] = (),
) -> Drained:
    """Reschedule each pod with `place`.

    `gone` has the columns of nodes to remove. If there are any, all the pods stop before the first is placed.
    """
    original: list[Pod] = [simulation.cache.pod(info.pod.uid) for info in pods]

    def undo() -> None:
        simulation.filters.is_present[list(gone)] = True
        for pod, info in zip(original, pods, strict=True):
            simulation.put(pod, info)

    simulation.filters.is_present[list(gone)] = False
    if gone:
        for info in pods:
            simulation.stop(info)
    went_to: list[str] = []
    for info in pods:
        if (node := place(info)) is None:
            return Drained(went_to, info, undo)
        went_to.append(node)
    return Drained(went_to, None, undo)
