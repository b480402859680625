"""Events, which `kubectl describe` shows under the object that they are about."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from extender import logs
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.paths import collection_path

_REPORTER = "plimsoll-rebalance"
_MAX_MESSAGE_LENGTH = 1024


class Event(NamedTuple):
    """A core/v1 Event to create, with only the fields that vary."""

    about: str
    """The involved object, as namespace/Kind/name. A node's namespace is empty."""
    uid: str
    """The involved object's UID."""
    reason: str
    message: str
    is_warning: bool = False


def record(client: Client, event: Event) -> None:
    """Create the Event. It is only informative, so a failure is logged and not raised."""
    namespace, kind, name = event.about.split("/", 2)
    version = "v1" if kind in ("Pod", "Node") else "apps/v1"
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    about = {"apiVersion": version, "kind": kind, "namespace": namespace, "name": name, "uid": event.uid}
    body = {
        "metadata": {"name": f"{name[:200].rstrip('.-')}.{time.time_ns():x}"},
        "involvedObject": about,
        "type": "Warning" if event.is_warning else "Normal",
        "reason": event.reason,
        "message": event.message[:_MAX_MESSAGE_LENGTH],
        "source": {"component": _REPORTER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        client.request("POST", collection_path("/api/v1", namespace or "default", "events"), body=body)
    except ClusterError as error:
        logs.warning("cannot record an event", about=event.about, reason=str(error))
