"""The flags that choose a live cluster or snapshot files, and the class that reads whichever was chosen."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from extender.clients.api_server.client import Client
from extender.clients.api_server.listing import list_objects
from extender.commands.shared.options import FILE, option, together
from extender.model.admission.kinds import REFERENCED_BY_PODS, Kind
from extender.model.errors import PlimsollError
from extender.snapshot.from_cluster import list_cluster
from extender.snapshot.from_files import read_snapshot
from extender.snapshot.snapshot import Snapshot

# A separate logger, so that the cluster in use is logged whatever the level of the other logs.
_logger = logging.getLogger("plimsoll.cluster")
_logger.setLevel(logging.INFO)

_cluster_option = partial(option, heading="Cluster")

cluster_options = together(
    _cluster_option(
        "--kubeconfig",
        type=FILE,
        metavar="FILE",
        show_default="as kubectl, then the pod's service account",
        help="The kubeconfig file of the cluster.",
    ),
    _cluster_option(
        "--context", metavar="NAME", show_default="the current one", help="The kubeconfig context to use."
    ),
    _cluster_option(
        "--snapshot",
        type=FILE,
        multiple=True,
        metavar="FILE",
        help="Read a file in place of a cluster: the output of `plimsoll snapshot`, or of "
        "`kubectl get nodes,pods -A -o json` (or yaml). Several, or a folder, are read as one cluster.",
    ),
)


@dataclass(frozen=True)
class ClusterSource:
    """Where a command reads Kubernetes objects from: the API server, or snapshot files."""

    kubeconfig: Path | None
    context: str | None
    snapshot: tuple[Path, ...]
    """Files or folders. Empty for a live cluster."""

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "ClusterSource":
        if flags["snapshot"] and (flags["kubeconfig"] or flags["context"]):
            raise PlimsollError("give --snapshot, or --kubeconfig and --context, but not both")
        return cls(flags["kubeconfig"], flags["context"], flags["snapshot"])

    def client(self) -> Client | None:
        return None if self.snapshot else self._client

    def read(self, with_samples: bool, as_templates: bool = False) -> Snapshot:
        """Read the nodes and pods. `with_samples` keeps a file's usage samples; a live listing has none."""
        if self.snapshot:
            return read_snapshot(*self.snapshot, with_usage=with_samples)
        return list_cluster(self._client, as_templates)

    def with_objects(self, snapshot: Snapshot, kinds: Iterable[Kind]) -> Snapshot:
        """Add objects of these kinds from a live cluster. A snapshot from files is returned unchanged."""
        if self.snapshot:
            return snapshot
        more = list_objects(self._client, [kind for kind in kinds if kind not in REFERENCED_BY_PODS])
        return replace(snapshot, objects=snapshot.objects.merged(more))

    @cached_property
    def _client(self) -> Client:
        """One client per command, so that a command cannot read one cluster and then evict in another."""
        client = Client(self.kubeconfig, self.context)
        chosen_by = {"context": client.context} if client.context else {"credentials": "service-account"}
        _logger.info("using the cluster", extra={"fields": chosen_by | {"server": client.host}})
        return client
