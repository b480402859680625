"""When a container's request may not be cut at all (`CUT_RULES`), and how low it may go (`LOWER_BOUNDS`).

Neither stops a raise.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from extender.commands.rightsize.reasons import Exemption, Note
from extender.commands.rightsize.rules.facts import ContainerFacts, Finding
from extender.commands.rightsize.workloads import Workload, in_words
from extender.model import api
from extender.model.quantity import CPU, MEMORY

MOST_THROTTLED_SHARE = 0.25
# Memory is growing if its maximum rose in each of this many last periods, and by over this share in all.
GROWING_PERIODS = 3
MOST_GROWTH = 0.1
# On a busy node a container gets CPU in proportion to its request. With less than this share of its start-up
# use, it could start too slowly and fail its probes.
SHARE_OF_START_UP = 0.25
MILLICORES_FOR_AN_UNSEEN_START = 100
# A runtime needs memory beside its heap, for code, stacks and buffers.
MEMORY_PER_HEAP = 1.25


class CutRule(NamedTuple):
    """A reason not to cut a request."""

    reason: Exemption
    applies: Callable[[ContainerFacts], Finding]
    note: Note | None = None
    """What to say instead, if the request is raised."""


class LowerBound(NamedTuple):
    """An amount below which no request is cut."""

    amount: Callable[[ContainerFacts], float]
    note: Note
    reason: Exemption | None = None
    """What to say instead, if it leaves nothing to cut. None if that is not worth saying."""


def is_throttled(container: ContainerFacts) -> Finding:
    """Its limit holds its use down, so the use does not show what it needs."""
    share = container.use.throttled_share or 0
    return share > MOST_THROTTLED_SHARE and f"in {share:.0%} of its periods"


def was_oom_killed(container: ContainerFacts) -> Finding:
    return container.name in oom_killed_containers(container.workload, [container])


def oom_killed_containers(workload: Workload, measured: Sequence[ContainerFacts]) -> set[str]:
    """Those whose history shows a kill, and those whose status does in any of the workload's pods."""
    names = {container.name for container in measured if container.use.was_oom_killed}
    for info in workload.infos:
        _, _, pod_status = api.parts(info.source)
        for status in [*(pod_status.container_statuses or ()), *(pod_status.init_container_statuses or ())]:
            if _is_oom_kill(status.state) or _is_oom_kill(status.last_state):
                names.add(status.name)
    return names


def _is_oom_kill(state: api.ContainerState | None) -> bool:
    return bool(state and state.terminated and state.terminated.reason == "OOMKilled")


def is_still_growing(container: ContainerFacts) -> Finding:
    peaks = [peak for peak in container.use.peak_memory_by_period[-GROWING_PERIODS - 1 :] if peak]
    rises = sum(later > earlier for earlier, later in pairwise(peaks))
    if rises < GROWING_PERIODS or peaks[-1] <= (1 + MOST_GROWTH) * peaks[0]:
        return False
    return f"from {in_words(MEMORY, peaks[0])} to {in_words(MEMORY, peaks[-1])}"


def heap_follows_its_limit(container: ContainerFacts) -> Finding:
    """The limit would go down with the request, and take the heap with it."""
    return container.memory_equals_limit and container.heap.percent_of_limit > 0


def for_start_up(container: ContainerFacts) -> float:
    return SHARE_OF_START_UP * (container.use.start_up_cpu or 0)


def for_an_unseen_start(container: ContainerFacts) -> float:
    return MILLICORES_FOR_AN_UNSEEN_START if container.use.start_up_cpu is None else 0


def for_its_hpa(container: ContainerFacts) -> float:
    """An HPA lets a pod's use climb this far before it adds another."""
    return container.use_that_scales


def for_its_heap(container: ContainerFacts) -> float:
    """A runtime grows into its heap when it likes, however little it has used so far."""
    heap = container.heap
    return MEMORY_PER_HEAP * (heap.size or heap.percent_of_limit / 100 * container.limits.get(MEMORY, 0))


CUT_RULES: Mapping[str, Sequence[CutRule]] = {
    CPU: (CutRule(Exemption.THROTTLED, is_throttled, Note.THROTTLED),),
    MEMORY: (
        CutRule(Exemption.OOM_KILLED, was_oom_killed, Note.OOM_KILLED),
        CutRule(Exemption.MEMORY_GROWING, is_still_growing, Note.MEMORY_GROWING),
        CutRule(Exemption.HEAP_FOLLOWS_LIMIT, heap_follows_its_limit),
    ),
}
"""By resource. The first that applies is named."""

LOWER_BOUNDS: Mapping[str, Sequence[LowerBound]] = {
    CPU: (
        LowerBound(for_its_hpa, Note.HPA_SCALES_HERE),
        LowerBound(for_start_up, Note.START_UP),
        LowerBound(for_an_unseen_start, Note.NO_START_SEEN),
    ),
    MEMORY: (LowerBound(for_its_heap, Note.DECLARED_HEAP, Exemption.DECLARED_HEAP),),
}
"""By resource. The highest is named."""
