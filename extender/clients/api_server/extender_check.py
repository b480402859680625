"""Checking from its pod that the Plimsoll beside a kube-scheduler is ready and in `decide` mode."""

from itertools import pairwise

import msgspec

from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_if_allowed
from extender.clients.api_server.paths import collection_path
from extender.model import api

_CONTAINER = "plimsoll"


class _EnvVar(api.Object):
    name: str = ""
    value: str = ""


class _Container(api.Object):
    name: str = ""
    ready: bool | None = None
    args: list[str] | None = None
    env: list[_EnvVar] | None = None


class _SpecOrStatus(api.Object):
    containers: list[_Container] | None = None
    container_statuses: list[_Container] | None = None


class _Pod(api.Object):
    spec: _SpecOrStatus = msgspec.field(default_factory=_SpecOrStatus)
    status: _SpecOrStatus = msgspec.field(default_factory=_SpecOrStatus)


def why_not_deciding(client: Client, namespace: str, holder: str) -> str | None:
    """Why the Plimsoll of the scheduler that holds the lease is not deciding, or None if nothing shows.

    kube-scheduler's `holder` identity starts with its hostname. That is the pod's name under the Helm chart,
    and the node's name for a static pod.
    """
    host = holder.rpartition("_")[0]
    paths = [collection_path("/api/v1", namespace, "pods")]
    if not host:
        return None
    for name in (host, f"{_CONTAINER}-{host}"):
        for pod in list_if_allowed(client, paths, _Pod, f"metadata.name={name}") or ():
            statuses = pod.status.container_statuses or ()
            if any(status.name == _CONTAINER and not status.ready for status in statuses):
                return f"the Plimsoll in {namespace}/{name} is not ready"
            for container in pod.spec.containers or ():
                if container.name == _CONTAINER and (mode := _mode_of(container)) != "decide":
                    return f"the Plimsoll in {namespace}/{name} has the mode {mode}"
    return None


def _mode_of(container: _Container) -> str:
    """The last `--mode` flag, or else PLIMSOLL_MODE, or else the default."""
    mode = "decide"
    for variable in container.env or ():
        if variable.name == "PLIMSOLL_MODE" and variable.value:
            mode = variable.value
    words = [word for argument in container.args or () for word in argument.split("=", 1)]
    for flag, value in pairwise(words):
        if flag == "--mode":
            mode = value
    return mode
