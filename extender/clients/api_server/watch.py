"""Keeping the cache in step with the API server: list, then watch from there, and list again when lost."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import msgspec

from extender import logs
from extender.clients.api_server.client import Client, ClusterError, Identified, Identity, Status
from extender.clients.api_server.outage import Outage
from extender.model import api
from extender.model.disruption.budgets import PodDisruptionBudget, read_budget
from extender.model.errors import BadInputError, reading
from extender.model.node import read_node
from extender.model.pod import Pod, read_pod
from extender.scheduler.cache.cluster_cache import ClusterCache

# Bookmarks are not promised, so in a quiet cluster a watch that ends on time is the sign of life.
WATCH_SECONDS = 15
GRACE_SECONDS = 5
MAX_BACKOFF_SECONDS = 10
GATHER_SECONDS = 0.025
_REFUSED_SECONDS = 300


class _Event(api.Object):
    type: str
    object: msgspec.Raw


@dataclass(frozen=True)
class Kind:
    """How objects of one kind go into the cache."""

    plural: str
    key: Callable[[Identity], str]
    put: Callable[[msgspec.Raw], None]
    remove: Callable[[str], None]
    known: Callable[[], set[str]]
    root: str = "/api/v1"
    is_needed: bool = True
    """No decision waits for a kind that is not needed, and the account need not be allowed to read it."""


def kinds(
    cache: ClusterCache,
    put: Callable[[api.Pod, Pod], None] | None = None,
    remove: Callable[[str], None] | None = None,
) -> list[Kind]:
    """Pods are not filtered: unbound ones end holds when deleted, and failed ones tell of a bad node.

    `put` and `remove` take the place of the cache's own methods for pods, and must call those.
    """
    nodes, pods = msgspec.json.Decoder(api.Node), msgspec.json.Decoder(api.Pod)

    def put_pod(raw: msgspec.Raw) -> None:
        source = pods.decode(raw)
        put(source, read_pod(source)) if put else cache.put_pod(read_pod(source))

    return [
        Kind(
            "nodes",
            key=lambda identity: identity.name,
            put=lambda raw: cache.put_node(read_node(nodes.decode(raw))),
            remove=cache.remove_node,
            known=cache.node_names,
        ),
        Kind(
            "pods",
            key=lambda identity: identity.uid,
            put=put_pod,
            remove=remove or cache.remove_pod,
            known=cache.pod_uids,
        ),
        Kind(
            "poddisruptionbudgets",
            key=lambda identity: f"{identity.namespace}/{identity.name}",
            put=lambda raw: cache.put_budget(read_budget(msgspec.json.decode(raw, type=PodDisruptionBudget))),
            remove=cache.remove_budget,
            known=cache.budget_keys,
            root="/apis/policy/v1",
            is_needed=False,
        ),
    ]


class _LostError(ClusterError):
    """The API server cannot go on from our version."""


class Watch:
    def __init__(self, client: Client, cache: ClusterCache, kind: Kind, outage: Outage) -> None:
        self.kind = kind
        self.lists = self.errors = self.skipped = 0
        self._client = client
        self._cache = cache
        self._outage = outage
        self._path = f"{kind.root}/{kind.plural}"
        self._version = ""
        self._must_list = True
        self._failures_in_a_row = 0
        self._doubts_version = self._is_refused = False

    def run(self) -> NoReturn:
        while True:
            time.sleep(self.step())

    def step(self) -> float:
        """List or watch once. Returns how long to wait before the next step."""
        try:
            if self._must_list:
                self.list_all()
                return 0
            began = time.monotonic()
            if self._doubts_version:
                self._check_version(self._version)
            self._doubts_version = True
            self._follow(self._version)
        except (ClusterError, BadInputError) as error:
            if isinstance(error, ClusterError) and error.status in (403, 404) and not self.kind.is_needed:
                return self._go_without()
            if isinstance(error, _LostError | BadInputError) or error.status == 410:
                self._must_list = True
            self._interrupted()
            self.errors += 1
            self._failures_in_a_row += 1
            self._outage.failed(self.kind.plural, str(error))
            backoff = min(MAX_BACKOFF_SECONDS, 0.1 * 2.0 ** min(self._failures_in_a_row, 10))
            return backoff * random.uniform(0.5, 1)
        self._failures_in_a_row = 0
        # Something in between may end every watch at once. Do not spin on it.
        return max(0, began + 1 - time.monotonic())

    def list_all(self) -> None:
        """Pages go straight into the cache, so that a second copy of the cluster is never in memory."""
        self._interrupted()
        # Read before the list is asked for, since a pod that is held after that may be too young for it.
        unseen, count = self.kind.known(), 0
        for page in self._client.pages(self._path):
            if _is_lower(page.metadata.resource_version, self._version):
                self._went_back()
            for raw in page.items or ():
                unseen.discard(self.kind.key(self._apply("ADDED", raw)))
                count += 1
            if self.kind.is_needed:
                self._cache.sync.page_arrived(self.kind.plural, count)
        for key in unseen:
            self.kind.remove(key)
        self._version = page.metadata.resource_version
        self._must_list = self._doubts_version = False
        self.lists += 1
        logs.info(f"listed {self.kind.plural}", count=count)
        self._heard()

    def _go_without(self) -> float:
        if not self._is_refused:
            logs.info(f"may not list and watch {self.kind.plural}, so a node that one keeps can seem spare")
        self._must_list = self._is_refused = True
        return _REFUSED_SECONDS

    def _check_version(self, version: str) -> None:
        """After a restore of etcd, the API server accepts a watch from the future, and says nothing on it."""
        answer = self._client.request("GET", self._path, {"limit": 1})
        with reading(self._path):
            latest = msgspec.json.decode(answer, type=Identified).metadata.resource_version
        self._require_no_step_back(version, latest)

    def _require_no_step_back(self, version: str, later: str) -> None:
        if _is_lower(later, version):
            self._went_back()
            raise _LostError(f"the versions of {self.kind.plural} went back, as after a restore of etcd")

    def _follow(self, version: str) -> None:
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
        }
        began, had_news = time.monotonic(), False
        for line in self._client.lines(
            self._path, query, WATCH_SECONDS + GRACE_SECONDS, self._let_events_gather
        ):
            had_news |= bool(line.strip()) and self._take_event(line)
        self._doubts_version = not had_news
        if time.monotonic() - began >= WATCH_SECONDS / 2:
            self._heard()
        elif not had_news:
            # The API server would have kept it open, so this says nothing of what has happened there.
            raise ClusterError(f"the watch of {self.kind.plural} was closed early, with nothing in it")

    def _let_events_gather(self) -> None:
        """Waking for each event would cost more than the event does."""
        self._cache.bring_up_to_date()
        if not self._cache.needs_news_at_once():
            time.sleep(GATHER_SECONDS)

    def _take_event(self, line: bytes) -> bool:
        """Say whether it was news, which a bookmark of the version that we have is not."""
        with reading(f"the watch of {self.kind.plural}"):
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=Status)
                raise _LostError(
                    f"the watch of {self.kind.plural} ended with {status.code}: {status.message}"
                )
        version = self._apply(event.type, event.object).resource_version or self._version
        self._require_no_step_back(self._version, version)
        if event.type == "BOOKMARK" and version == self._version:
            return False
        self._version, self._failures_in_a_row = version, 0
        self._heard()
        return True

    def _apply(self, event_type: str, raw: msgspec.Raw) -> Identity:
        identity = Identity()
        try:
            with reading(self.kind.plural.removesuffix("s")):
                identity = msgspec.json.decode(raw, type=Identified).metadata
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

    def _interrupted(self) -> None:
        if self.kind.is_needed:
            self._cache.sync.interrupted(self.kind.plural)

    def _went_back(self) -> None:
        if self.kind.is_needed:
            self._cache.sync.went_back(self.kind.plural)

    def _heard(self) -> None:
        if self.kind.is_needed:
            self._cache.sync.heard(self.kind.plural)
        self._outage.worked(self.kind.plural)


def _is_lower(version: str, other: str) -> bool:
    """Versions are whole numbers, so the shorter of two is the lower. An empty one is unknown."""
    return bool(version) and (len(version), version) < (len(other), other)
