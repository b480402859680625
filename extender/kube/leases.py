"""Leases, by which one of several processes shows that it is the one at work."""

import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from math import inf

import msgspec

from extender.kube.client import Client, ClusterError
from extender.kube.listing import list_if_allowed
from extender.kube.paths import collection_path, object_path
from extender.model import api
from extender.model.errors import PlimsollError, reading

_ROOT = "/apis/coordination.k8s.io/v1"
LEASE_SECONDS = 30
RENEW_SECONDS = 5
# We stop acting well before another may take the lease, to allow for clocks that differ a little.
_TRUSTED_SECONDS = 20

Annotations = dict[str, str]


class LeaseSpec(api.Object):
    holder_identity: str | None = None
    renew_time: api.Time = None
    lease_duration_seconds: int = 15

    @property
    def ends_at(self) -> float:
        return self.renew_time.timestamp() + self.lease_duration_seconds if self.renew_time else -1


class _Metadata(api.Object):
    namespace: str = ""
    resource_version: str = ""
    annotations: Annotations = {}  # noqa: RUF012


class Lease(api.Object):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class NotHeldError(PlimsollError):
    pass


def get_lease(client: Client, namespace: str, name: str) -> Lease:
    body = client.request("GET", object_path(collection_path(_ROOT, namespace, "leases"), name))
    with reading(f"the lease {name}"):
        return msgspec.json.decode(body, type=Lease)


def leases_named(client: Client, namespace: str, name: str) -> list[Lease] | None:
    """An empty namespace stands for all. None means that this account may not list leases."""
    return list_if_allowed(
        client, [collection_path(_ROOT, namespace, "leases")], Lease, f"metadata.name={name}"
    )


class OwnLease:
    """Every write names the version that was read, so of two processes only one can succeed."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.key = f"{namespace}/{name}"
        self._lock = threading.Lock()
        self._annotations: Annotations = {}
        self._renewed_at, self._problem = -inf, f"the lease {self.key} has not been taken yet"

    def annotations(self) -> Annotations:
        """Give them as they were at the last renewal, unless the lease may be another's by now."""
        if time.monotonic() - self._renewed_at > _TRUSTED_SECONDS:
            raise NotHeldError(self._problem)
        return self._annotations

    def renew(self, annotate: Callable[[Annotations], Annotations] = dict) -> None:
        """Take the lease or keep it, and change its annotations in the same write."""
        with self._lock:
            began = time.monotonic()
            try:
                self._annotations = self._write(self._identity, annotate)
            except (ClusterError, NotHeldError) as error:
                self._problem = f"cannot hold the lease {self.key}: {error}"
                if isinstance(error, NotHeldError):
                    self._renewed_at = -inf
                elif error.status == 403:
                    raise PlimsollError(self._problem) from None
                raise NotHeldError(self._problem) from None
            self._renewed_at, self._problem = began, f"the lease {self.key} was not renewed in time"

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Meanwhile, keep trying to take it or renew it. Afterwards, give it up."""
        done = threading.Event()

        def keep() -> None:
            while not done.wait(RENEW_SECONDS):
                with suppress(PlimsollError):
                    self.renew()

        keeping = threading.Thread(target=keep, name="lease", daemon=True)
        keeping.start()
        try:
            yield
        finally:
            done.set()
            keeping.join(RENEW_SECONDS)
            with suppress(PlimsollError):
                self.annotations()
                self._write(None, dict)

    def _write(self, holder: str | None, annotate: Callable[[Annotations], Annotations]) -> Annotations:
        try:
            lease = get_lease(self._client, self._namespace, self._name)
        except ClusterError as error:
            if error.status != 404:
                raise
            lease = Lease()
        if lease.spec.holder_identity not in (None, "", self._identity) and lease.spec.ends_at > time.time():
            raise NotHeldError(f"another run has it, {lease.spec.holder_identity}")
        version, annotations = lease.metadata.resource_version, annotate(lease.metadata.annotations)
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        body = {
            "metadata": {"name": self._name, "resourceVersion": version, "annotations": annotations},
            "spec": {"holderIdentity": holder, "renewTime": now, "leaseDurationSeconds": LEASE_SECONDS},
        }
        leases = collection_path(_ROOT, self._namespace, "leases")
        if version:
            self._client.request(
                "PATCH", object_path(leases, self._name), None, body, "application/merge-patch+json"
            )
        else:
            self._client.request("POST", leases, body=body)
        return annotations
