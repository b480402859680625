"""Reading Leases, and holding one so that only one process acts at a time."""

import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from math import inf

import msgspec

from extender import logs
from extender.clients.api_server.client import Client, ClusterError
from extender.clients.api_server.listing import list_if_allowed
from extender.clients.api_server.paths import collection_path, object_path
from extender.model import api
from extender.model.errors import PlimsollError, reading

_ROOT = "/apis/coordination.k8s.io/v1"
LEASE_SECONDS = 30
RENEW_SECONDS = 5
# We stop acting well before another may take the lease, to allow for clocks that differ a little.
_RENEW_DEADLINE_SECONDS = 20
_POLL_SECONDS = 1

Annotations = dict[str, str]


class LeaseSpec(api.Object):
    """The fields of a Lease's spec that are read."""

    holder_identity: str | None = None
    renew_time: api.Time = None
    lease_duration_seconds: int = 15

    @property
    def ends_at(self) -> float:
        """When the lease expires by its holder's clock, in seconds since the epoch. -1 if never renewed."""
        return self.renew_time.timestamp() + self.lease_duration_seconds if self.renew_time else -1


class _Metadata(api.Object):
    namespace: str = ""
    resource_version: str = ""
    annotations: Annotations = {}  # noqa: RUF012


class Lease(api.Object):
    """A coordination.k8s.io/v1 Lease."""

    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class NotHeldError(PlimsollError):
    """The lease is held by another process, or was not renewed in time."""


def get_lease(client: Client, namespace: str, name: str) -> Lease:
    body = client.request("GET", object_path(collection_path(_ROOT, namespace, "leases"), name))
    with reading(f"the lease {name}"):
        return msgspec.json.decode(body, type=Lease)


def leases_named(client: Client, namespace: str, name: str) -> list[Lease] | None:
    """The leases of this name, in all namespaces if `namespace` is empty. None if listing is forbidden."""
    return list_if_allowed(
        client, [collection_path(_ROOT, namespace, "leases")], Lease, f"metadata.name={name}"
    )


class LeaseLock:
    """A lock on a Lease. Every write carries the resourceVersion that was read, so one candidate wins.

    As in client-go, another holder's lease has expired once its record has stayed the same for its duration,
    by our monotonic clock. Its `renewTime` never decides that, since either wall clock may be wrong.
    """

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.key = f"{namespace}/{name}"
        self._lock = threading.Lock()
        self._annotations: Annotations = {}
        self._renewed_at, self._problem = -inf, f"the lease {self.key} has not been taken yet"
        self._observed: LeaseSpec | None = None
        self._observed_at = inf

    def annotations(self) -> Annotations:
        """The annotations as of the last renewal. Raises NotHeldError if the lease may have been lost."""
        if time.monotonic() - self._renewed_at > _RENEW_DEADLINE_SECONDS:
            raise NotHeldError(self._problem)
        return self._annotations

    def renew(self, annotate: Callable[[Annotations], Annotations] = dict) -> None:
        """Take the lease or keep it, and change its annotations in the same write.

        The first call may wait for the lease's duration, if its holder seems to be dead.
        """
        with self._lock:
            try:
                if self._observed is None:
                    self._wait_if_holder_seems_dead()
                began = time.monotonic()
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
    def keep_renewed(self) -> Iterator[None]:
        """Acquire and renew the lease in a background thread during the block, and release it after."""
        done = threading.Event()

        def renew_until_done() -> None:
            while not done.wait(RENEW_SECONDS):
                with suppress(PlimsollError):
                    self.renew()

        renewer = threading.Thread(target=renew_until_done, name="lease", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join(RENEW_SECONDS)
            with suppress(PlimsollError):
                self.annotations()  # Raises if the lease may no longer be ours.
                self._write(None, dict)

    def _wait_if_holder_seems_dead(self) -> None:
        """If `renewTime` is long past or in the future, wait until the holder renews or the lease lapses."""
        spec = self._read().spec
        seconds_left = spec.ends_at - time.time()
        if (
            not self._is_held_by_another(spec)
            or 0 < seconds_left <= spec.lease_duration_seconds + RENEW_SECONDS
        ):
            return
        logs.info("waiting to see whether the lease is renewed", lease=self.key, holder=spec.holder_identity)
        deadline = self._observed_at + LEASE_SECONDS
        while self._is_held_by_another(spec) and time.monotonic() < deadline and self._read().spec == spec:
            time.sleep(_POLL_SECONDS)

    def _read(self) -> Lease:
        try:
            lease = get_lease(self._client, self._namespace, self._name)
        except ClusterError as error:
            if error.status != 404:
                raise
            lease = Lease()
        if lease.spec != self._observed:
            self._observed, self._observed_at = lease.spec, time.monotonic()
        return lease

    def _is_held_by_another(self, spec: LeaseSpec) -> bool:
        """Whether another process holds the lease unexpired. `spec` must be the one last read."""
        has_lapsed = time.monotonic() - self._observed_at >= spec.lease_duration_seconds
        return spec.holder_identity not in (None, "", self._identity) and not has_lapsed

    def _write(self, holder: str | None, annotate: Callable[[Annotations], Annotations]) -> Annotations:
        lease = self._read()
        if self._is_held_by_another(lease.spec):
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
