"""`rebalance --watch --floor`, with the Deployment that the chart would make for it."""

import msgspec
from msgspec.structs import replace

from benchmarks.traces.autoscalers import USUAL_CORES
from benchmarks.traces.rebalancing import Watching
from extender.commands.rebalance.controller import HOT_FOR_SECONDS
from extender.commands.rebalance.floor.floors import Floors, FloorScaler
from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.constraints.preferences import STRATEGY_ANNOTATION
from extender.model.disruption.autoscalers import FLOOR_LABEL
from extender.model.disruption.floor import Floor
from extender.model.node import HOSTNAME, INSTANCE_TYPE
from extender.model.pod import Pod, read_pod
from extender.scheduler.extender_args import ExtenderArgs
from extender.scheduler.margins import FLOOR_TARGET
from extender.scheduler.scoring.policy import Policy

POOL = "pool"
_ONE_POD_A_NODE = api.PodAffinityTerm(HOSTNAME, api.LabelSelector({FLOOR_LABEL: POOL}))
_TEMPLATE = api.Pod(
    api.Metadata(
        labels={FLOOR_LABEL: POOL, "pod-template-hash": "a"},
        annotations={STRATEGY_ANNOTATION: "pack"},
        owner_references=[api.OwnerReference("ReplicaSet", "floor-a", controller=True)],
    ),
    api.PodSpec(
        containers=[api.Container()],
        node_selector={INSTANCE_TYPE: f"c{USUAL_CORES}"},
        affinity=api.Affinity(pod_anti_affinity=api.PodAffinity([_ONE_POD_A_NODE])),
    ),
)


class WatchingWithFloor(Watching):
    """Adds a floor of at most `maximum` pods, and acts as the API server for its Deployment."""

    def __init__(self, policy: Policy, maximum: int, target: float = FLOOR_TARGET) -> None:
        super().__init__(policy)
        floor = Floor(POOL, "default", "floor", maximum)
        scaler = FloorScaler(floor, self, self._view.cache, HOT_FOR_SECONDS, True)
        self._controller.floors = Floors([scaler], target)
        self._floor_pods: dict[int, str] = {}
        self._pods_created = 0

    def deployment(self, namespace: str, name: str) -> ControllerObject:
        deployment = msgspec.convert({"metadata": {"name": name}}, ControllerObject)
        deployment.spec.replicas, deployment.spec.template = self.floor, _TEMPLATE
        return deployment

    def scale(self, deployment: ControllerObject, replicas: int, dry_run: bool) -> None:
        self.floor = replicas

    def evict(self, pod: Pod, dry_run: bool) -> str | None:
        if not pod.is_floor:
            return super().evict(pod, dry_run)
        self.newest_floor_pod = self.fleet.names.index(pod.node)
        return None

    def place_floor_pod(self, feasible: list[int]) -> int:
        self._pods_created += 1
        name = f"floor-a-{self._pods_created}"
        source = replace(_TEMPLATE, metadata=replace(api.parts(_TEMPLATE)[0], name=name, uid=name))
        _, (winner,) = self._scheduler.select(
            ExtenderArgs.about(source, [self.fleet.names[n] for n in feasible])
        )
        record = replace(
            read_pod(source), node=winner, created_at=self._now, started_at=self._now, ready=True
        )
        self._cache.put_pod(record)
        self._view.put_pod(source, record)
        node = self.fleet.names.index(winner)
        self._floor_pods[node] = name
        return node

    def floor_pod_deleted(self, node: int) -> None:
        name = self._floor_pods.pop(node)
        self._cache.remove_pod(name)
        self._view.remove_pod(name)
