"""What a rule may know of a workload, and of one of its containers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.rightsize.workloads import Workload
from extender.model import api
from extender.model.admission.heaps import DeclaredHeap, declared_heaps
from extender.model.admission.pod_autoscalers import HorizontalPodAutoscaler, VerticalPodAutoscaler
from extender.model.quantity import MEMORY, Amounts
from extender.snapshot.history.container_history import ContainerUse

Finding = bool | str
"""Whether a rule applies. A rule that has figures to show returns those, as a short phrase, for True."""


@dataclass(frozen=True)
class ContainerFacts:
    """A long-running container whose use was measured. Amounts are in millicores and bytes."""

    workload: Workload
    name: str
    requests: Amounts
    limits: Amounts
    use: ContainerUse
    settings: AdviceSettings
    use_that_scales: int = 0
    """Its part of the CPU use at which its HPA adds a pod."""

    @property
    def memory_equals_limit(self) -> bool:
        return 0 < self.requests[MEMORY] == self.limits.get(MEMORY)

    @cached_property
    def heap(self) -> DeclaredHeap:
        """What the workload's newest pod declares for this container."""
        metadata = api.parts(self.workload.infos[-1].source)[0]
        return declared_heaps(metadata).get(self.name, DeclaredHeap())


@dataclass(frozen=True)
class WorkloadFacts:
    """A workload, with its autoscalers and its use."""

    workload: Workload
    settings: AdviceSettings
    hpas: Sequence[HorizontalPodAutoscaler]
    vpas: Sequence[VerticalPodAutoscaler]
    hours_of_data: float
    containers: Sequence[ContainerFacts]
    pod_means: Sequence[Amounts]
    """Each pod's mean use, only if the history is too old to compare pods container by container."""
