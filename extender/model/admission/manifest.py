"""The workloads in a manifest: what pod each makes, how many, and how it replaces the ones that run."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import reduce
from math import ceil, floor
from operator import getitem
from typing import Annotated, Any, NamedTuple
from uuid import NAMESPACE_URL, UUID, uuid5

import msgspec
from msgspec.structs import replace

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.hard_constraints import of_another_revision
from extender.model.errors import BadInputError, reading
from extender.model.owner import REVISION_LABEL
from extender.model.pod import read_pod

SCALED_KINDS = ("Pod", "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job")
PLANNED_KINDS = (*SCALED_KINDS, "Rollout", "DaemonSet", "CronJob")
# No pod-template-hash has a vowel, so this ReplicaSet cannot be one that exists.
_NEW_REVISION = "planned"
_HASH_LABELS = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}
ARGO_HOOK = "argocd.argoproj.io/hook"
_HOOKS_BEFORE = ("pre-install", "pre-upgrade", "PreSync")
_OWNER_API_VERSIONS = defaultdict(lambda: "apps/v1", Job="batch/v1", ReplicationController="v1")
_NO_UID = str(UUID(int=0))
# The DaemonSet controller adds these to its pods.
_DAEMON_TOLERATIONS = [
    api.Toleration(f"node.kubernetes.io/{key}", "Exists", effect=effect)
    for effect, keys in [
        ("NoExecute", ["not-ready", "unreachable"]),
        ("NoSchedule", ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]),
    ]
    for key in keys
]

_Count = Annotated[int, msgspec.Meta(ge=0)]
_CountOrShare = _Count | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%$")]


class RollingUpdate(NamedTuple):
    """How a workload's pods are replaced: its maxSurge and maxUnavailable."""

    surge: _CountOrShare = "25%"
    unavailable: _CountOrShare = "25%"
    keeps_old: bool = False
    """Whether all old pods run until every new one does, as in a blue-green Argo Rollout."""

    def in_pods(self, replicas: int) -> tuple[int, int]:
        """maxSurge and maxUnavailable as numbers of pods."""
        surge, unavailable = (
            n if isinstance(n, int) else int(n[:-1]) * replicas / 100 for n in (self.surge, self.unavailable)
        )
        # Controllers let one pod be unavailable where both would round to none.
        if not surge and not floor(unavailable):
            return 0, 1
        return ceil(surge), floor(unavailable)


ONE_BY_ONE, ALL_AT_ONCE = RollingUpdate(0, 1), RollingUpdate(0, "100%")


class _Rolling(api.Object):
    max_surge: _CountOrShare | None = None
    max_unavailable: _CountOrShare | None = None


class _Canary(_Rolling):
    traffic_routing: api.Present | None = None
    dynamic_stable_scale: bool = False


class _Strategy(api.Object):
    type: str = ""
    rolling_update: _Rolling | None = None
    canary: _Canary | None = None
    blue_green: api.Present | None = None


class _Spec(api.Object):
    template: api.Pod
    replicas: _Count | None = None
    parallelism: _Count | None = None
    completions: _Count | None = None
    volume_claim_templates: list[api.PersistentVolumeClaim] | None = None
    manual_selector: bool = False
    strategy: _Strategy | None = None
    update_strategy: _Strategy | None = None


class _Controller(api.Object):
    spec: _Spec
    metadata: api.Metadata | None = None


class _CronSpec(api.Object):
    job_template: _Controller


class _CronJob(api.Object):
    spec: _CronSpec
    metadata: api.Metadata | None = None


class Hook(StrEnum):
    """When a Helm or Argo CD hook runs, relative to the rest of its manifest."""

    BEFORE = "before"
    AFTER = "after"


@dataclass(frozen=True)
class ManifestWorkload:
    """One workload of a manifest."""

    kind: str
    replicas: int
    """A DaemonSet has 0 here, since its nodes decide."""
    pod: api.Pod
    """The pod as its controller would create it."""
    rolling_update: RollingUpdate = ALL_AT_ONCE
    max_replicas: float = 0
    """If the manifest leaves the count to an autoscaler, an upgrade keeps as many as run, up to this."""
    claim_templates: Mapping[str, api.ClaimSpec] = field(default_factory=dict)
    hooks: frozenset[Hook] = frozenset()
    raw_spec: Mapping[str, Any] = field(default_factory=dict)
    """The pod's spec as it is written, with the fields that only admission reads."""

    @property
    def namespace(self) -> str:
        return api.parts(self.pod)[0].namespace

    @property
    def name(self) -> str:
        name = api.parts(self.pod)[0].name
        return f"{self.kind}/{name}" if name else self.kind

    @property
    def key(self) -> str:
        """namespace/Kind/name, as in a pod's `Owner`."""
        return f"{self.namespace}/{self.name}"

    def pod_with_ordinal(self, ordinal: int) -> api.Pod:
        """The pod, with the labels and claims of this ordinal if the workload is a StatefulSet."""
        if self.kind != "StatefulSet":
            return self.pod
        pod = of_another_revision(self.pod, _ordinal_labels(api.parts(self.pod)[0].name, ordinal))
        spec = api.parts(pod)[1]
        claims = (api.ClaimName(key.partition("/")[2]) for key in self.claims_of(ordinal))
        volumes = [*(spec.volumes or ()), *(api.Volume(persistent_volume_claim=claim) for claim in claims)]
        return replace(pod, spec=replace(spec, volumes=volumes))

    def claims_of(self, ordinal: int) -> dict[str, api.PersistentVolumeClaim]:
        """The claims of a StatefulSet's pod. Indexed by namespace/name."""
        name = api.parts(self.pod)[0].name
        return {
            f"{self.namespace}/{template}-{name}-{ordinal}": api.PersistentVolumeClaim(spec=spec)
            for template, spec in self.claim_templates.items()
        }

    def dry_run_body(self, defaulted: api.PodSpec) -> dict[str, Any]:
        """The pod that its controller would send, with the containers' resources from `defaulted`."""
        metadata, spec = api.parts(self.pod)[0], dict(self.raw_spec)
        for key, containers in [
            ("containers", defaulted.containers),
            ("initContainers", defaulted.init_containers),
        ]:
            spec[key] = [
                whole | {"resources": whole.get("resources", {}) | msgspec.to_builtins(container.resources)}
                for whole, container in zip(spec.get(key, ()), containers or (), strict=True)
            ]
        if self.kind == "DaemonSet":
            added = (defaulted.tolerations or [])[len(spec.get("tolerations", ())) :]
            spec["tolerations"] = [*spec.get("tolerations", ()), *added]
        own = [volume for volume in spec.get("volumes", ()) if volume.get("name") not in self.claim_templates]
        claims = zip(self.claim_templates, self.claims_of(0), strict=True)
        spec["volumes"] = own + [
            {"name": name, "persistentVolumeClaim": {"claimName": key.partition("/")[2]}}
            for name, key in claims
        ]
        owners = [
            {
                "apiVersion": _OWNER_API_VERSIONS[owner.kind],
                "kind": owner.kind,
                "name": owner.name,
                "uid": _NO_UID,
                "controller": True,
            }
            for owner in metadata.owner_references or ()
            if self.kind != "Pod"
        ]
        # The pod's own name may be in use.
        named = {
            "generateName": f"{metadata.name or 'pod'}-",
            "namespace": metadata.namespace,
            "ownerReferences": owners,
        }
        return {
            "metadata": named | {"labels": metadata.labels, "annotations": metadata.annotations},
            "spec": spec,
        }

    def with_admission(self, admitted: api.Pod) -> api.Pod:
        """Its pod, with all that the API server added to `dry_run_body`."""
        metadata, spec, _ = api.parts(admitted)
        own = replace(api.parts(self.pod)[0], labels=metadata.labels, annotations=metadata.annotations)
        volumes = [volume for volume in spec.volumes or () if volume.name not in self.claim_templates]
        return replace(self.pod, metadata=own, spec=replace(spec, volumes=volumes))


@dataclass
class Manifest:
    """All that `plan` reads from its manifest files."""

    workloads: list[ManifestWorkload] = field(default_factory=list)
    unplanned: list[str] = field(default_factory=list)
    """Other objects that create pods, and that cannot be planned."""
    left_out: list[str] = field(default_factory=list)
    """Workloads that would create no pod, each with the reason."""
    names: list[tuple[str, str]] = field(default_factory=list)
    """The kind and the name of every object."""
    objects: ObjectStore = field(default_factory=ObjectStore)


def read_workload(found: Mapping[str, Any], namespace: str) -> ManifestWorkload:
    """Read an object of one of the PLANNED_KINDS. `namespace` applies if it names none."""
    kind, path = found["kind"], "spec.template.spec"
    if kind == "Pod":
        template = msgspec.convert(found, api.Pod)
        controller, path = _Controller(_Spec(template, replicas=1), template.metadata), "spec"
    elif kind == "CronJob":
        cron_job, path = msgspec.convert(found, _CronJob), f"spec.jobTemplate.{path}"
        controller = replace(cron_job.spec.job_template, metadata=cron_job.metadata)
    else:
        controller = msgspec.convert(found, _Controller)
    metadata = controller.metadata or api.Metadata()
    pod_metadata, spec, _ = api.parts(controller.spec.template)
    if not spec.containers:
        raise BadInputError(f"{path}.containers is missing")
    if kind == "DaemonSet":
        tolerations = [*(spec.tolerations or ()), *_DAEMON_TOLERATIONS]
        if spec.host_network:
            tolerations.append(api.Toleration("node.kubernetes.io/network-unavailable", "Exists"))
        spec = replace(spec, tolerations=tolerations)
    name = metadata.name or (metadata.generate_name or "").rstrip("-")
    identity = {"name": name, "namespace": _valid_namespace(metadata.namespace or namespace), "uid": ""}
    pod_metadata = replace(
        _with_owner(pod_metadata, kind, name, controller.spec), **identity, deletion_timestamp=None
    )
    pod = api.Pod(pod_metadata, spec, api.PodStatus(phase="Pending"))
    with reading(f"resources in {path}"):
        read_pod(pod)
    claims = {
        (claim.metadata or api.Metadata()).name: claim.spec or api.ClaimSpec()
        for claim in controller.spec.volume_claim_templates or ()
    }
    is_scaled_by_others = controller.spec.replicas is None and kind not in ("Job", "CronJob")
    return ManifestWorkload(
        kind,
        _replicas(kind, controller.spec),
        pod,
        _rolling_update(kind, controller.spec),
        float("inf") if is_scaled_by_others else 0,
        claims,
        _hooks(metadata),
        reduce(getitem, path.split("."), found),
    )


def _valid_namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise BadInputError(
            f"the namespace {name[:80]!r} is not a name of up to 63 lower-case letters, digits and '-'"
        )
    return name


def _hooks(metadata: api.Metadata) -> frozenset[Hook]:
    annotations = metadata.annotations or {}
    names = f"{annotations.get('helm.sh/hook', '')} {annotations.get(ARGO_HOOK, '')}".replace(",", " ")
    return frozenset(Hook.BEFORE if name in _HOOKS_BEFORE else Hook.AFTER for name in names.split())


def _replicas(kind: str, spec: _Spec) -> int:
    """The number of pods. For a Job, how many run at once."""
    wanted = spec.parallelism if kind in ("Job", "CronJob") else spec.replicas
    default = 0 if kind == "DaemonSet" else 1
    count = default if wanted is None else wanted
    return count if spec.completions is None else min(count, spec.completions)


def _rolling_update(kind: str, spec: _Spec) -> RollingUpdate:
    strategy = spec.strategy or spec.update_strategy or _Strategy()
    canary = strategy.canary
    if strategy.blue_green or (canary and canary.traffic_routing and not canary.dynamic_stable_scale):
        return RollingUpdate("100%", 0, keeps_old=True)
    if strategy.type == "Recreate" or kind not in (*_HASH_LABELS, "StatefulSet", "DaemonSet"):
        return ALL_AT_ONCE
    given = strategy.rolling_update or strategy.canary or _Rolling()
    default = RollingUpdate() if kind in _HASH_LABELS else ONE_BY_ONE
    return RollingUpdate(
        default.surge if given.max_surge is None else given.max_surge,
        default.unavailable if given.max_unavailable is None else given.max_unavailable,
    )


def _with_owner(metadata: api.Metadata, kind: str, name: str, spec: _Spec) -> api.Metadata:
    """Add the owner, and the labels that its controller would."""
    if kind == "Pod":
        return metadata
    labels = {}
    if hash_label := _HASH_LABELS.get(kind):
        kind, name, labels = "ReplicaSet", f"{name}-{_NEW_REVISION}", {hash_label: _NEW_REVISION}
    elif kind in ("Job", "CronJob"):
        if kind == "CronJob":
            kind, name = "Job", f"{name}-00000000"
        if not spec.manual_selector:
            of_job = {"job-name": name, "controller-uid": str(uuid5(NAMESPACE_URL, name))}
            labels = of_job | {f"batch.kubernetes.io/{key}": value for key, value in of_job.items()}
    elif kind == "StatefulSet":
        labels = {REVISION_LABEL: _NEW_REVISION} | _ordinal_labels(name, 0)
    elif kind == "DaemonSet":
        labels = {REVISION_LABEL: _NEW_REVISION}
    owners = [api.OwnerReference(kind, name, controller=True)]
    return replace(metadata, labels=(metadata.labels or {}) | labels, owner_references=owners)


def _ordinal_labels(name: str, ordinal: int) -> dict[str, str]:
    return {
        "statefulset.kubernetes.io/pod-name": f"{name}-{ordinal}",
        "apps.kubernetes.io/pod-index": str(ordinal),
    }
