"""A pod with its constraints and preferences: one that runs now, or one from a manifest."""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.hard_constraints import HardConstraints, read_hard_constraints
from extender.model.constraints.preferences import Preferences, read_preferences
from extender.model.disruption.eviction import was_created_on_node
from extender.model.disruption.not_evictable import NotEvictable
from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import Pod
from extender.scheduler.strategy import Strategy


@dataclass(frozen=True)
class ParsedPod:
    """A pod's API object, whose constraints and preferences are parsed on first use. Replicas share one."""

    source: api.Pod
    objects: ObjectStore
    """Where to find the claims, volumes and RuntimeClass that the pod refers to."""
    is_bound: bool

    @cached_property
    def spec(self) -> api.PodSpec:
        """The spec that a replacement would have: a bound pod's has no nodeName, and a manifest's is kept."""
        spec = self.source.spec or api.PodSpec()
        return replace(spec, node_name=None) if self.is_bound else spec

    @cached_property
    def constraints(self) -> HardConstraints:
        return read_hard_constraints(replace(self.source, spec=self.spec), self.objects)

    @cached_property
    def preferences(self) -> Preferences:
        return replace(read_preferences(self.source), nominated_node=None)


@dataclass(frozen=True, slots=True)
class PodInfo:
    """A pod as the cache has it, with the rest of what is needed to schedule it."""

    pod: Pod
    template: ParsedPod

    @classmethod
    def of(cls, pod: Pod, source: api.Pod, objects: ObjectStore) -> "PodInfo":
        return cls(pod, ParsedPod(source, objects, bool(pod.node)))

    @property
    def namespace(self) -> str:
        return self.pod.key.partition("/")[0]

    @property
    def workload(self) -> str:
        return self.pod.workload.key if self.pod.workload else self.pod.key

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def source(self) -> api.Pod:
        return self.template.source

    @property
    def objects(self) -> ObjectStore:
        return self.template.objects

    @property
    def spec(self) -> api.PodSpec:
        return self.template.spec

    @property
    def constraints(self) -> HardConstraints:
        return self.template.constraints

    @property
    def preferences(self) -> Preferences:
        return self.template.preferences

    def why_unpredictable(self, strategy: Strategy | None) -> NotEvictable | None:
        """Why a simulation cannot tell where the pod's replacement would go. None if it can."""
        if was_created_on_node(self.source):
            return NotEvictable.TEMPLATE_NODE_NAME
        # A replacement would wait for the old pod to let go of a claim that only one pod can mount.
        if self.constraints.unchecked or any(self.constraints.volumes.exclusive.values()):
            return NotEvictable.UNCHECKED_CONSTRAINT
        if self.preferences.left_to_default_scheduler or strategy is Strategy.NONE:
            return NotEvictable.DEFAULT_SCHEDULER_DECIDES
        return NotEvictable.PINNED_CORES if PIN_CPU in self.pod.requests else None
