"""List and watch, as in client-go's reflector, to keep the cluster cache in step with the API server."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import msgspec

from extender import logs
from extender.clients.api_server.client import (
    Client,
    ClusterError,
    ObjectIdentity,
    PartialObjectMetadata,
    Status,
)
from extender.clients.api_server.outage import OutageLog
from extender.model import api
from extender.model.disruption.budgets import PodDisruptionBudget, read_budget
from extender.model.errors import BadInputError, reading
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache

# Bookmarks are not guaranteed, so in a quiet cluster only a watch that ends on time shows that it works.
WATCH_SECONDS = 15
GRACE_SECONDS = 5
MAX_BACKOFF_SECONDS = 10
GATHER_SECONDS = 0.025
_FORBIDDEN_RETRY_SECONDS = 300


class _WatchEvent(api.Object):
    type: str
    object: msgspec.Raw


@dataclass(frozen=True)
class WatchedKind:
    """A kind of object to watch, and how its objects go into the cache."""

    plural: str
    key: Callable[[ObjectIdentity], str]
    """Returns an object's key in the cache."""
    put: Callable[[msgspec.Raw], None]
    remove: Callable[[str], None]
    known: Callable[[], set[str]]
    """Returns the keys that are in the cache now."""
    root: str = "/api/v1"
    is_required: bool = True
    """Whether decisions wait for this kind. If not, the account may lack permission to read it."""


def kinds(
    cache: ClusterCache,
    put: Callable[[api.Pod, Pod], None] | None = None,
    remove: Callable[[str], None] | None = None,
) -> list[WatchedKind]:
    """Nodes, pods and PodDisruptionBudgets, in that order.

    Pods have no field selector: deleting an unbound pod ends its hold, and failed pods show a node in
    trouble.

    `put` and `remove` replace the cache's own methods for pods, and must call them.
    """
    nodes, pods = msgspec.json.Decoder(api.Node), msgspec.json.Decoder(api.Pod)

    def put_pod(raw: msgspec.Raw) -> None:
        source = pods.decode(raw)
        if put:
            put(source, read_pod(source))
        else:
            cache.put_pod(read_pod(source))

    return [
        WatchedKind(
            "nodes",
            key=lambda identity: identity.name,
            put=lambda raw: cache.put_node(read_node(nodes.decode(raw))),
            remove=cache.remove_node,
            known=cache.node_names,
        ),
        WatchedKind(
            "pods",
            key=lambda identity: identity.uid,
            put=put_pod,
            remove=remove or cache.remove_pod,
            known=cache.pod_uids,
        ),
        WatchedKind(
            "poddisruptionbudgets",
            key=lambda identity: f"{identity.namespace}/{identity.name}",
            put=lambda raw: cache.put_budget(read_budget(msgspec.json.decode(raw, type=PodDisruptionBudget))),
            remove=cache.remove_budget,
            known=cache.budget_keys,
            root="/apis/policy/v1",
            is_required=False,
        ),
    ]


class _MustRelistError(ClusterError):
    """The watch cannot resume from our resourceVersion."""


class Watch:
    """The list-and-watch loop for one kind. `lists`, `errors` and `skipped` are counters for metrics."""

    def __init__(self, client: Client, cache: ClusterCache, kind: WatchedKind, outage: OutageLog) -> None:
        self.kind = kind
        self.lists = self.errors = self.skipped = 0
        self._client = client
        self._cache = cache
        self._outage = outage
        self._path = f"{kind.root}/{kind.plural}"
        self._version = ""
        self._must_list = True
        self._failures_in_a_row = 0
        self._must_check_version = self._is_forbidden = False

    def run(self) -> NoReturn:
        while True:
            time.sleep(self.step())

    def step(self) -> float:
        """List or watch once. Returns the seconds to wait before the next step."""
        try:
            if self._must_list:
                self.list_all()
                return 0
            began = time.monotonic()
            if self._must_check_version:
                self._check_version(self._version)
            self._must_check_version = True
            self._watch_from(self._version)
        except (ClusterError, BadInputError) as error:
            if isinstance(error, ClusterError) and error.status in (403, 404) and not self.kind.is_required:
                return self._retry_much_later()
            if isinstance(error, _MustRelistError | BadInputError) or error.status == 410:
                self._must_list = True
            self._mark_interrupted()
            self.errors += 1
            self._failures_in_a_row += 1
            self._outage.failed(self.kind.plural, str(error))
            backoff = min(MAX_BACKOFF_SECONDS, 0.1 * 2.0 ** min(self._failures_in_a_row, 10))
            return backoff * random.uniform(0.5, 1)
        self._failures_in_a_row = 0
        # A proxy may end every watch immediately, so start at most one a second.
        return max(0, began + 1 - time.monotonic())

    def list_all(self) -> None:
        """Pages go straight into the cache, so that a second copy of the cluster is never in memory."""
        self._mark_interrupted()
        # Read the keys first: a pod that is held after the list starts may be too new to be in it.
        unseen, count = self.kind.known(), 0
        for page in self._client.pages(self._path):
            if _is_lower(page.metadata.resource_version, self._version):
                self._mark_rolled_back()
            for raw in page.items or ():
                unseen.discard(self.kind.key(self._apply("ADDED", raw)))
                count += 1
            if self.kind.is_required:
                self._cache.sync.page_arrived(self.kind.plural, count)
        for key in unseen:
            self.kind.remove(key)
        self._version = page.metadata.resource_version
        self._must_list = self._must_check_version = False
        self.lists += 1
        logs.info(f"listed {self.kind.plural}", count=count)
        self._mark_in_sync()

    def _retry_much_later(self) -> float:
        """Do without an optional kind that cannot be read. Returns the seconds until the next attempt."""
        if not self._is_forbidden:
            logs.info(f"may not list and watch {self.kind.plural}, so a node that one keeps can seem spare")
        self._must_list = self._is_forbidden = True
        return _FORBIDDEN_RETRY_SECONDS

    def _check_version(self, version: str) -> None:
        """Detect a restore of etcd, after which a watch from a future version is accepted but silent."""
        answer = self._client.request("GET", self._path, {"limit": 1})
        with reading(self._path):
            latest = msgspec.json.decode(answer, type=PartialObjectMetadata).metadata.resource_version
        self._require_not_older(version, latest)

    def _require_not_older(self, version: str, later: str) -> None:
        if _is_lower(later, version):
            self._mark_rolled_back()
            raise _MustRelistError(
                f"the versions of {self.kind.plural} went back, as after a restore of etcd"
            )

    def _watch_from(self, version: str) -> None:
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
        }
        began, had_changes = time.monotonic(), False
        for line in self._client.lines(
            self._path, query, WATCH_SECONDS + GRACE_SECONDS, self._wait_to_batch_events
        ):
            if line.strip() and self._handle_event(line):
                had_changes = True
        self._must_check_version = not had_changes
        if time.monotonic() - began >= WATCH_SECONDS / 2:
            self._mark_in_sync()
        elif not had_changes:
            # The API server would have kept it open, so this says nothing of what has happened there.
            raise ClusterError(f"the watch of {self.kind.plural} was closed early, with nothing in it")

    def _wait_to_batch_events(self) -> None:
        """Sleep briefly, since waking for every event would cost more than handling it."""
        self._cache.bring_up_to_date()
        if not self._cache.needs_events_without_delay():
            time.sleep(GATHER_SECONDS)

    def _handle_event(self, line: bytes) -> bool:
        """Apply one event. Returns False for a bookmark of the version that we already have."""
        with reading(f"the watch of {self.kind.plural}"):
            event = msgspec.json.decode(line, type=_WatchEvent)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=Status)
                raise _MustRelistError(
                    f"the watch of {self.kind.plural} ended with {status.code}: {status.message}"
                )
        version = self._apply(event.type, event.object).resource_version or self._version
        self._require_not_older(self._version, version)
        if event.type == "BOOKMARK" and version == self._version:
            return False
        self._version, self._failures_in_a_row = version, 0
        self._mark_in_sync()
        return True

    def _apply(self, event_type: str, raw: msgspec.Raw) -> ObjectIdentity:
        identity = ObjectIdentity()
        try:
            with reading(self.kind.plural.removesuffix("s")):
                identity = msgspec.json.decode(raw, type=PartialObjectMetadata).metadata
                if event_type == "BOOKMARK":
                    return identity
                if not self.kind.key(identity):
                    raise BadInputError("it has no name or UID")
                if event_type == "DELETED":
                    self.kind.remove(self.kind.key(identity))
                else:
                    self.kind.put(raw)
        except BadInputError as error:
            self.skipped += 1
            logs.warning("skipped an object", name=identity.name, reason=str(error))
        return identity

    def _mark_interrupted(self) -> None:
        if self.kind.is_required:
            self._cache.sync.mark_interrupted(self.kind.plural)

    def _mark_rolled_back(self) -> None:
        if self.kind.is_required:
            self._cache.sync.mark_etcd_restored(self.kind.plural)

    def _mark_in_sync(self) -> None:
        if self.kind.is_required:
            self._cache.sync.mark_up_to_date(self.kind.plural)
        self._outage.worked(self.kind.plural)


def _is_lower(version: str, other: str) -> bool:
    """Compare resourceVersions as whole numbers. An empty version is unknown, and never lower."""
    return bool(version) and (len(version), version) < (len(other), other)
