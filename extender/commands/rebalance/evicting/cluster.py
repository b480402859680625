"""The calls that `rebalance` makes to the API server and the clock. Tests and benchmarks replace them."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from extender.clients.api_server import events, evicting, listing, scaling
from extender.clients.api_server.client import Client
from extender.model import api
from extender.model.admission.controllers import ControllerObject
from extender.model.admission.kinds import (
    FOR_EVICTIONS,
    KINDS,
    REFERENCED_BY_PODS,
    Deployment,
    ReplicaSet,
    ResourceQuota,
)
from extender.model.admission.object_store import ObjectStore
from extender.model.errors import PlimsollError
from extender.model.pod import Pod

# Without these, a replacement that will never come cannot be foreseen.
_NEEDED_TO_EVICT = (ReplicaSet, Deployment, ResourceQuota)


class ClusterReader(Protocol):
    """The calls that planning needs. Only `record` writes, and it writes only Events."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def controllers(self, namespaces: Collection[str]) -> ObjectStore:
        """The controllers and quotas of these namespaces, or with none, of all."""

    def references(self) -> ObjectStore:
        """The claims, volumes and RuntimeClasses that pods refer to."""

    def record(self, event: events.Event) -> None: ...


class ClusterClient(ClusterReader, Protocol):
    """The further calls that are needed to evict pods and to scale a floor."""

    def pods_in(self, namespace: str) -> list[tuple[api.Pod, Pod]]: ...

    def why_scheduler_is_unfit(self) -> str | None:
        """The sign that the scheduler would not place a replacement as planned, if there is one."""

    def evict(self, pod: Pod, dry_run: bool) -> str | None:
        """Evict the pod, or return why the API server refused."""

    def deployment(self, namespace: str, name: str) -> ControllerObject | None: ...

    def scale(self, deployment: ControllerObject, replicas: int, dry_run: bool) -> None: ...


@dataclass(frozen=True)
class FrozenCluster:
    """A `ClusterReader` for a preview, with the cluster as it was read once."""

    at: float
    all_controllers: ObjectStore
    all_references: ObjectStore

    def now(self) -> float:
        return self.at

    def sleep(self, seconds: float) -> None:
        """No time passes."""

    def controllers(self, namespaces: Collection[str]) -> ObjectStore:
        return self.all_controllers

    def references(self) -> ObjectStore:
        return self.all_references

    def record(self, event: events.Event) -> None:
        """A preview changes nothing."""


class ApiServerCluster:
    """The `ClusterClient` that calls a real API server."""

    now = staticmethod(time.time)
    sleep = staticmethod(time.sleep)

    def __init__(self, client: Client, check_scheduler: Callable[[], str | None] | None) -> None:
        """Only a run that is to evict checks the scheduler, and only it needs every permission."""
        self._client = client
        self._check_scheduler = check_scheduler

    def controllers(self, namespaces: Collection[str]) -> ObjectStore:
        controllers = listing.list_objects(self._client, FOR_EVICTIONS, namespaces, as_summaries=True)
        missing = [KINDS[kind].plural for kind in _NEEDED_TO_EVICT if not controllers.has(kind)]
        if missing and self._check_scheduler:
            raise PlimsollError(f"--apply needs the permission to list {', '.join(missing)}")
        return controllers

    def references(self) -> ObjectStore:
        return listing.list_objects(self._client, REFERENCED_BY_PODS)

    def pods_in(self, namespace: str) -> list[tuple[api.Pod, Pod]]:
        return listing.list_pods(self._client, namespace, as_templates=True)

    def why_scheduler_is_unfit(self) -> str | None:
        return self._check_scheduler() if self._check_scheduler else None

    def evict(self, pod: Pod, dry_run: bool) -> str | None:
        return evicting.evict(self._client, pod, dry_run)

    def deployment(self, namespace: str, name: str) -> ControllerObject | None:
        return scaling.find_deployment(self._client, namespace, name)

    def scale(self, deployment: ControllerObject, replicas: int, dry_run: bool) -> None:
        scaling.scale(self._client, deployment, replicas, dry_run)

    def record(self, event: events.Event) -> None:
        events.record(self._client, event)
