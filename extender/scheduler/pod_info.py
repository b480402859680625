"""A pod with its constraints and preferences: one that runs now, or one from a manifest."""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.hard_constraints import HardConstraints, read_hard_constraints
from extender.model.constraints.preferences import Preferences, read_preferences
from extender.model.disruption.eviction import was_created_on_node
from extender.model.pinned_cores import PIN_CPU
from extender.model.pod import Pod
from extender.scheduler.scoring.policy import Strategy

NAMES_ITS_NODE = "nodeName in its template"
UNCHECKED = "a hard constraint that is not checked"


@dataclass(frozen=True)
class Template:
    """This is what is read from a pod's source. Replicas that share a source can share this too."""

    source: api.Pod
    objects: ObjectStore
    is_bound: bool

    @cached_property
    def spec(self) -> api.PodSpec:
        """Give the spec that its replacement would have. A manifest's pod is not bound, and keeps its own."""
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
    pod: Pod
    template: Template

    @classmethod
    def of(cls, pod: Pod, source: api.Pod, objects: ObjectStore) -> "PodInfo":
        return cls(pod, Template(source, objects, bool(pod.node)))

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

    def why_unpredictable(self, strategy: Strategy | None) -> str | None:
        """Say why we cannot tell where its replacement would go, if we cannot."""
        if was_created_on_node(self.source):
            return NAMES_ITS_NODE
        # A replacement would wait for the old pod to let go of a claim that only one pod can mount.
        if self.constraints.unchecked or any(self.constraints.volumes.exclusive.values()):
            return UNCHECKED
        if self.preferences.left_to_stock or strategy is Strategy.NONE:
            return "kube-scheduler would choose"
        return "pinned cores" if PIN_CPU in self.pod.requests else None
