"""The one store of a cluster's objects other than nodes, pods and PodDisruptionBudgets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast

from extender.model import api
from extender.model.admission.controllers import ControllerSummary
from extender.model.admission.kinds import KINDS, Kind, ReplicaSet, ResourceQuota, StatefulSet, StoredObject
from extender.model.constraints.storage import Storage

_Object = TypeVar("_Object", bound=StoredObject)


@dataclass(frozen=True)
class ObjectStore:
    """Objects of the kinds in `KINDS`, read once from a cluster, a snapshot or a manifest.

    Each command reads only the kinds that it needs, and an account may be forbidden some of those. So an
    object that is missing here is known not to exist only if `has` is true for its kind.
    """

    by_kind: Mapping[Kind, Mapping[str, StoredObject]] = field(default_factory=dict)
    """Indexed by kind, and then by namespace/name, or by name alone for a cluster-scoped kind."""
    listed: frozenset[Kind] = frozenset()
    """The kinds of which every object was read."""
    forbidden: frozenset[Kind] = frozenset()
    """The kinds that a live cluster did not let this account list."""
    controllers: Mapping[str, ControllerSummary] = field(default_factory=dict)
    """Summaries that `rebalance` reads instead of whole controllers. Indexed by namespace/Kind/name."""
    label_keys: frozenset[str] | None = None
    """The only pod labels that a snapshot has kept. None if pods have all of their labels."""
    storage: Storage = field(default_factory=Storage)
    """How new volumes would be provisioned and attached. Only `plan` sets it."""
    new_claims: frozenset[str] = frozenset()
    """The namespace/name of each claim that a manifest would create. Only `plan` sets it."""

    @classmethod
    def of(cls, objects: Iterable[StoredObject], listed: Iterable[Kind] = ()) -> "ObjectStore":
        """A store in which each object's kind counts as listed too. The last of two duplicates is kept."""
        by_kind: dict[Kind, dict[str, StoredObject]] = {kind: {} for kind in listed}
        for stored in objects:
            if metadata := stored.metadata:
                kind = type(stored)
                by_kind.setdefault(kind, {})[_key(kind, metadata.name, metadata.namespace)] = stored
        return cls(by_kind, frozenset(by_kind))

    def merged(self, other: "ObjectStore") -> "ObjectStore":
        """A copy that also has the objects of `other`, which replace any of the same name."""
        by_kind = dict(self.by_kind)
        for kind, objects in other.by_kind.items():
            by_kind[kind] = {**by_kind.get(kind, {}), **objects}
        controllers = {**self.controllers, **other.controllers}
        listed = self.listed | other.listed
        forbidden = (self.forbidden | other.forbidden) - listed
        return replace(self, by_kind=by_kind, listed=listed, forbidden=forbidden, controllers=controllers)

    def __iter__(self) -> Iterator[StoredObject]:
        for objects in self.by_kind.values():
            yield from objects.values()

    def has(self, kind: Kind) -> bool:
        """Whether every object of this kind was read."""
        return kind in self.listed

    def get(self, kind: type[_Object], name: str, namespace: str = "") -> _Object | None:
        return self.by_key(kind).get(_key(cast("Kind", kind), name, namespace))

    def all(self, kind: type[_Object], namespace: str | None = None) -> list[_Object]:
        prefix = "" if namespace is None else f"{namespace}/"
        return [stored for key, stored in self.by_key(kind).items() if key.startswith(prefix)]

    @property
    def claims(self) -> Mapping[str, api.PersistentVolumeClaim]:
        """Indexed by namespace/name."""
        return self.by_key(api.PersistentVolumeClaim)

    @cached_property
    def namespaces_over_quota(self) -> frozenset[str]:
        """The namespaces in which a quota would refuse the replacement of an evicted pod."""
        quotas = self.all(ResourceQuota)
        return frozenset(quota.metadata.namespace for quota in quotas if quota.is_exceeded_by_pods())

    def claims_of(self, pod: api.Pod) -> list[tuple[str, api.ClaimSpec | None]]:
        """Each claim's namespace/name, which is empty for an ephemeral volume, and its spec if known."""
        metadata, spec, _ = api.parts(pod)
        found: list[tuple[str, api.ClaimSpec | None]] = []
        for volume in spec.volumes or ():
            if volume.persistent_volume_claim:
                key = f"{metadata.namespace or 'default'}/{volume.persistent_volume_claim.claim_name}"
                claim = self.claims.get(key)
                found.append((key, claim.spec if claim else None))
            elif volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                found.append(("", template.spec if template else None))
        return found

    def template_of(self, controller: str) -> api.Pod | None:
        """The pod template of a ReplicaSet or a StatefulSet, given as namespace/Kind/name."""
        namespace, kind_name, name = controller.split("/", 2)
        kind = {"ReplicaSet": ReplicaSet, "StatefulSet": StatefulSet}.get(kind_name)
        found = self.get(kind, name, namespace) if kind else None
        return found.spec.template if found else None

    def by_key(self, kind: type[_Object]) -> Mapping[str, _Object]:
        return cast("Mapping[str, _Object]", self.by_kind.get(cast("Kind", kind), {}))


def _key(kind: Kind, name: str, namespace: str) -> str:
    return f"{namespace or 'default'}/{name}" if KINDS[kind].is_namespaced else name
