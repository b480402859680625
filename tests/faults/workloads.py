"""Workloads and their pods as they really are, and the objects that the API server shows for them.

Times are in whole seconds, as in the API, and CPU is in millicores.
"""

from dataclasses import dataclass, field
from math import inf

import msgspec

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.kubelet import stamp
from extender.model import api
from extender.model.admission.controllers import ControllerSummary
from extender.model.pod import read_pod
from tools.testbed import floor_deployment

_LONGEST_RESTART_DELAY = 300


@dataclass(eq=False)
class Workload:
    """A Deployment, or a Job that keeps this many pods running."""

    name: str
    replicas: int
    millicores: float
    """What each running pod wants now."""
    request: int = 200
    """With 0, its pods are BestEffort."""
    is_job: bool = False
    is_floor: bool = False
    is_busy_loop: bool = False
    """Its pods get only the CPU that others leave, up to `millicores`."""
    min_ready_seconds: int = 0
    grace_seconds: int = 30
    starts_in: float = 2
    """For new pods, from being bound to running. Infinite if the image cannot be pulled."""
    ready_in: float = 0
    """For new pods, from running to being Ready."""
    crashes_after: float = inf
    """For new pods, how long they stay Ready after each start."""
    pods: list["Pod"] = field(default_factory=list, repr=False)
    """Those that are not terminating, the oldest first."""

    def short(self, now):
        """How many replicas are not available."""
        return self.replicas - sum(pod.is_available(now) for pod in self.pods)

    def template(self):
        if self.is_floor:
            return floor_deployment(self.replicas, self.name)["spec"]["template"]
        requests = (f"{self.request}m", "100Mi") if self.request else ()
        grace = {"terminationGracePeriodSeconds": self.grace_seconds}
        return objects.deployment(self.name, self.replicas, *requests, **grace)["spec"]["template"]

    def controllers(self):
        if self.is_job:
            return []
        deployment, seconds = f"default/Deployment/{self.name}", self.min_ready_seconds
        replica_set = f"default/ReplicaSet/{self.name}-a1"
        return [
            ControllerSummary(deployment, self.replicas, deployment, min_ready_seconds=seconds),
            ControllerSummary(replica_set, self.replicas, replica_set, deployment, min_ready_seconds=seconds),
        ]


@dataclass(eq=False)
class Pod:
    """One pod. Its name is also its UID."""

    name: str
    workload: Workload = field(repr=False)
    created_at: float
    replaces: "Pod | None" = field(default=None, repr=False)
    node: str | None = None
    bound_at: float = inf
    started_at: float = inf
    ready_at: float = inf
    """These two are in the future while it waits to start, or to be Ready."""
    unready_at: float = inf
    crashes_after: float = inf
    restarts: int = 0
    longest_ready: float = 0
    """The longest that it has stayed Ready."""
    gone_at: float = inf
    """Finite once it is terminating."""
    is_evicted: bool = False
    shown: tuple = field(default=(), repr=False)
    """Its object, and Plimsoll's record of that."""
    _shown_state: tuple = ()

    def bind(self, node, now):
        self.node, self.bound_at, self.unready_at = node, now, now
        self.started_at = now + self.workload.starts_in
        self.ready_at = self.started_at + self.workload.ready_in
        self.crashes_after = self.workload.crashes_after

    def fail_readiness(self, now, seconds):
        if self.ready_at <= now:
            self.unready_at, self.ready_at = now, now + seconds

    def is_available(self, now):
        return self.ready_at + self.workload.min_ready_seconds <= now

    def update(self, now):
        """Do the kubelet's work up to this time. Returns whether the pod's object has changed."""
        while self.ready_at + self.crashes_after <= now:
            self.unready_at = self.ready_at + self.crashes_after
            delay = min(10 << self.restarts, _LONGEST_RESTART_DELAY)
            self.started_at = self.ready_at = self.unready_at + delay
            self.restarts += 1
        self.longest_ready = max(self.longest_ready, now - self.ready_at)
        state = self.node, self.started_at <= now, self.ready_at <= now, self.ready_at, self.gone_at
        if state == self._shown_state:
            return False
        source = msgspec.convert(self._object(now), api.Pod)
        self.shown, self._shown_state = (source, read_pod(source)), state
        return True

    def _object(self, now):
        workload, body = self.workload, self.workload.template()
        kind, owner = ("Job", workload.name) if workload.is_job else ("ReplicaSet", f"{workload.name}-a1")
        body["metadata"] |= {
            "name": self.name,
            "uid": self.name,
            "creationTimestamp": stamp(self.created_at),
            "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
        }
        if not workload.is_job:
            body["metadata"]["labels"]["pod-template-hash"] = "a1"
        if self.gone_at < inf:
            body["metadata"]["deletionTimestamp"] = stamp(self.gone_at)
        body["spec"]["nodeName"] = self.node
        return body | {"status": self._status(now) if self.node else {"phase": "Pending"}}

    def _status(self, now):
        is_running, is_ready = self.started_at <= now, self.ready_at <= now
        changed_at = self.ready_at if is_ready else self.unready_at
        conditions = [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(self.bound_at)},
            {"type": "Ready", "status": str(is_ready), "lastTransitionTime": stamp(changed_at)},
        ]
        if self.is_evicted:
            conditions.append(
                {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            )
        state = {"running": {"startedAt": stamp(self.started_at)}} if is_running else {"waiting": {}}
        container = {"name": "app", "ready": is_ready, "state": state, "restartCount": self.restarts}
        if self.restarts:
            container["lastState"] = {"terminated": {"reason": "Error"}}
        return {
            "phase": "Running" if is_running or self.restarts else "Pending",
            "startTime": stamp(self.bound_at),
            "conditions": conditions,
            "containerStatuses": [container],
        }
