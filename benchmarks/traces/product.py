"""Plimsoll's own ledger and decision code, on the simulation's clock."""

import msgspec
import numpy as np

from benchmarks.traces.data import STEP_SECONDS
from benchmarks.traces.scenario import NAMES, NODES
from benchmarks.traces.simulation import Model, Replica
from extender.ledger import Ledger
from extender.model import api
from extender.model.node import read_node
from extender.model.pod import read_pod
from extender.model.quantity import CPU, MEMORY
from extender.model.samples import Readings, Samples
from extender.placement.candidates import Floats, Ints
from extender.placement.policy import Policy
from extender.scheduling import Question, Scheduler


class Plimsoll(Model):
    def __init__(self, sees_usage: bool = True) -> None:
        self._sees_usage = sees_usage
        self._now = 0.0
        self._ledger = Ledger(lambda: self._now)
        self._scheduler = Scheduler(self._ledger, Policy())
        self._keys: dict[Replica, str] = {}
        for node in msgspec.convert(NODES, list[api.Node]):
            self._ledger.put_node(read_node(node))
        self._ledger.sync.freeze()

    def tick(self, step: int) -> None:
        self._now = float(step * STEP_SECONDS)

    def sampled(self, pods: list[Replica], pod_use: Floats, node_use: Floats) -> None:
        if self._sees_usage:
            nodes = Readings(NAMES, node_use, np.full(len(NAMES), self._now))
            keys = [self._keys[pod] for pod in pods]
            self._ledger.record(Samples(nodes, Readings(keys, pod_use, np.full(len(pods), self._now))))

    def choose(self, pod: Replica, feasible: Ints, requested: Floats, siblings: Ints) -> int | None:
        _, (winner,) = self._scheduler.select(
            Question.about(_source(pod), [NAMES[node] for node in feasible])
        )
        return NAMES.index(winner)

    def bound(self, pod: Replica) -> None:
        record = read_pod(_source(pod))
        self._keys[pod] = record.key
        self._ledger.put_pod(
            msgspec.structs.replace(record, node=NAMES[pod.node], started_at=self._now, ready=True)
        )

    def deleted(self, pod: Replica) -> None:
        del self._keys[pod]
        self._ledger.remove_pod(pod.name)


def _source(pod: Replica) -> api.Pod:
    cpu, memory = pod.workload.requests
    owner = api.OwnerReference("ReplicaSet", f"app{pod.workload.number}-r{pod.revision}", controller=True)
    labels = {"pod-template-hash": f"r{pod.revision}"}
    resources = api.Resources({CPU: f"{cpu:.0f}m", MEMORY: f"{memory:.0f}"})
    return api.Pod(
        api.Metadata(name=pod.name, uid=pod.name, labels=labels, owner_references=[owner]),
        api.PodSpec(containers=[api.Container(resources=resources)]),
    )
