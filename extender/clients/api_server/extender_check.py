"""Whether the Plimsoll beside a kube-scheduler is deciding, as far as its pod shows."""

from itertools import pairwise

import msgspec

from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_if_allowed
from extender.clients.api_server.paths import collection_path
from extender.model import api

_CONTAINER = "plimsoll"


class _Variable(api.Object):
    name: str = ""
    value: str = ""


class _Container(api.Object):
    name: str = ""
    ready: bool | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None


class _Containers(api.Object):
    containers: list[_Container] | None = None
    container_statuses: list[_Container] | None = None


class _Pod(api.Object):
    spec: _Containers = msgspec.field(default_factory=_Containers)
    status: _Containers = msgspec.field(default_factory=_Containers)


def why_not_deciding(client: Client, namespace: str, holder: str) -> str | None:
    """kube-scheduler signs with its host's name, which is the chart's pod or a static pod's node."""
    host, pods = holder.rpartition("_")[0], [collection_path("/api/v1", namespace, "pods")]
    for name in (host, f"{_CONTAINER}-{host}") if host else ():
        for pod in list_if_allowed(client, pods, _Pod, f"metadata.name={name}") or ():
            if any(
                each.name == _CONTAINER and not each.ready for each in pod.status.container_statuses or ()
            ):
                return f"the Plimsoll in {namespace}/{name} is not ready"
            for container in pod.spec.containers or ():
                if container.name == _CONTAINER and (mode := _mode_of(container)) != "decide":
                    return f"the Plimsoll in {namespace}/{name} has the mode {mode}"
    return None


def _mode_of(container: _Container) -> str:
    words = [word for argument in container.args or () for word in argument.split("=", 1)]
    by_variable = (each.value for each in container.env or () if each.name == "PLIMSOLL_MODE" and each.value)
    return ["decide", *by_variable, *(value for flag, value in pairwise(words) if flag == "--mode")][-1]
