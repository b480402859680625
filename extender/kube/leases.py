"""Leases, by which one of several processes shows that it is the one at work."""

from urllib.parse import quote

import msgspec

from extender.kube.client import Client
from extender.kube.listing import collection, list_if_allowed
from extender.model import api

_ROOT = "/apis/coordination.k8s.io/v1"


class LeaseSpec(api.Object):
    holder_identity: str | None = None
    renew_time: api.Time = None
    lease_duration_seconds: int = 15

    @property
    def ends_at(self) -> float:
        return self.renew_time.timestamp() + self.lease_duration_seconds if self.renew_time else -1


class Lease(api.Object):
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


def get_lease(client: Client, namespace: str, name: str) -> Lease:
    body = client.request("GET", f"{collection(_ROOT, namespace, 'leases')}/{quote(name)}")
    return msgspec.json.decode(body, type=Lease)


def leases_named(client: Client, namespace: str, name: str) -> list[Lease] | None:
    """An empty namespace stands for all. None means that this account may not list leases."""
    return list_if_allowed(client, [collection(_ROOT, namespace, "leases")], Lease, f"metadata.name={name}")
