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
_OWNERS = defaultdict(lambda: "apps/v1", Job="batch/v1", ReplicationController="v1")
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
    """While its pods are replaced, a workload may have `surge` too many, and `unavailable` too few."""

    surge: _CountOrShare = "25%"
    unavailable: _CountOrShare = "25%"
    keeps_old: bool = False
    """No old pod stops until every new one runs."""

    def in_pods(self, replicas: int) -> tuple[int, int]:
        surge, unavailable = (
            n if isinstance(n, int) else int(n[:-1]) * replicas / 100 for n in (self.surge, self.unavailable)
        )
        # Controllers let one pod be unavailable where both would round to none.
        return ceil(surge), floor(unavailable) or int(not surge)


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
    """A hook runs for a moment, on one side of the rest of its manifest."""

    BEFORE = "before"
    AFTER = "after"


@dataclass(frozen=True)
class ManifestWorkload:
    kind: str
    replicas: int
    """A DaemonSet has 0 here, since its nodes decide."""
    pod: api.Pod
    """As its controller would make it."""
    pace: RollingUpdate = ALL_AT_ONCE
    most_replicas: float = 0
    """If the manifest leaves the count to an autoscaler, an upgrade keeps as many as run, up to this."""
    claim_templates: Mapping[str, api.ClaimSpec] = field(default_factory=dict)
    hooks: frozenset[Hook] = frozenset()
    whole_spec: Mapping[str, Any] = field(default_factory=dict)
    """This is the pod's spec as it is written, with the fields that only admission reads."""

    @property
    def namespace(self) -> str:
        return api.parts(self.pod)[0].namespace

    @property
    def name(self) -> str:
        name = api.parts(self.pod)[0].name
        return f"{self.kind}/{name}" if name else self.kind

    @property
    def key(self) -> str:
        """This is namespace/Kind/name, as in a pod's `Owner`."""
        return f"{self.namespace}/{self.name}"

    def pod_with_ordinal(self, ordinal: int) -> api.Pod:
        """Each pod of a StatefulSet has labels of its own, and claims that outlive it."""
        if self.kind != "StatefulSet":
            return self.pod
        pod = of_another_revision(self.pod, _labels_of_member(api.parts(self.pod)[0].name, ordinal))
        spec, claims = (
            api.parts(pod)[1],
            (api.ClaimName(key.partition("/")[2]) for key in self.claims_of(ordinal)),
        )
        volumes = [*(spec.volumes or ()), *(api.Volume(persistent_volume_claim=claim) for claim in claims)]
        return replace(pod, spec=replace(spec, volumes=volumes))

    def claims_of(self, ordinal: int) -> dict[str, api.PersistentVolumeClaim]:
        """These go by namespace/name."""
        name = api.parts(self.pod)[0].name
        return {
            f"{self.namespace}/{template}-{name}-{ordinal}": api.PersistentVolumeClaim(spec=spec)
            for template, spec in self.claim_templates.items()
        }

    def request(self, defaulted: api.PodSpec) -> dict[str, Any]:
        """Give the body that its controller would send, with the containers' resources from `defaulted`."""
        metadata, spec = api.parts(self.pod)[0], dict(self.whole_spec)
        for key, containers in [
            ("containers", defaulted.containers),
            ("initContainers", defaulted.init_containers),
        ]:
            spec[key] = [
                whole | {"resources": whole.get("resources", {}) | msgspec.to_builtins(each.resources)}
                for whole, each in zip(spec.get(key, ()), containers or (), strict=True)
            ]
        if self.kind == "DaemonSet":
            added = (defaulted.tolerations or [])[len(spec.get("tolerations", ())) :]
            spec["tolerations"] = [*spec.get("tolerations", ()), *added]
        own = [each for each in spec.get("volumes", ()) if each.get("name") not in self.claim_templates]
        claims = zip(self.claim_templates, self.claims_of(0), strict=True)
        spec["volumes"] = own + [
            {"name": name, "persistentVolumeClaim": {"claimName": key.partition("/")[2]}}
            for name, key in claims
        ]
        owners = [
            {
                "apiVersion": _OWNERS[each.kind],
                "kind": each.kind,
                "name": each.name,
                "uid": _NO_UID,
                "controller": True,
            }
            for each in metadata.owner_references or ()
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
        """Give its pod with all that a dry run of `request` added."""
        metadata, spec, _ = api.parts(admitted)
        own = replace(api.parts(self.pod)[0], labels=metadata.labels, annotations=metadata.annotations)
        volumes = [each for each in spec.volumes or () if each.name not in self.claim_templates]
        return replace(self.pod, metadata=own, spec=replace(spec, volumes=volumes))


@dataclass
class Manifest:
    workloads: list[ManifestWorkload] = field(default_factory=list)
    unplanned: list[str] = field(default_factory=list)
    """This names what else in it makes pods."""
    left_out: list[str] = field(default_factory=list)
    """This names the workloads that would make none."""
    names: list[tuple[str, str]] = field(default_factory=list)
    """This has the kind and the name of every object."""
    objects: ObjectStore = field(default_factory=ObjectStore)


def read_workload(found: Mapping[str, Any], namespace: str) -> ManifestWorkload:
    """`found` is of one of the PLANNED_KINDS. `namespace` is for one that names none."""
    kind, path = found["kind"], "spec.template.spec"
    if kind == "Pod":
        template = msgspec.convert(found, api.Pod)
        controller, path = _Controller(_Spec(template, replicas=1), template.metadata), "spec"
    elif kind == "CronJob":
        cron_job, path = msgspec.convert(found, _CronJob), f"spec.jobTemplate.{path}"
        controller = replace(cron_job.spec.job_template, metadata=cron_job.metadata)
    else:
        controller = msgspec.convert(found, _Controller)
    metadata, (pod_metadata, spec, _) = (
        controller.metadata or api.Metadata(),
        api.parts(controller.spec.template),
    )
    if not spec.containers:
        raise BadInputError(f"{path}.containers is missing")
    if kind == "DaemonSet":
        networked = (
            [api.Toleration("node.kubernetes.io/network-unavailable", "Exists")] if spec.host_network else []
        )
        spec = replace(spec, tolerations=[*(spec.tolerations or ()), *_DAEMON_TOLERATIONS, *networked])
    name = metadata.name or (metadata.generate_name or "").rstrip("-")
    identity = {"name": name, "namespace": _valid_namespace(metadata.namespace or namespace), "uid": ""}
    pod_metadata = replace(
        _owned(pod_metadata, kind, name, controller.spec), **identity, deletion_timestamp=None
    )
    pod = api.Pod(pod_metadata, spec, api.PodStatus(phase="Pending"))
    with reading(f"resources in {path}"):
        read_pod(pod)
    claims = {
        (each.metadata or api.Metadata()).name: each.spec or api.ClaimSpec()
        for each in controller.spec.volume_claim_templates or ()
    }
    is_scaled_by_others = controller.spec.replicas is None and kind not in ("Job", "CronJob")
    return ManifestWorkload(
        kind,
        _replicas(kind, controller.spec),
        pod,
        _pace(kind, controller.spec),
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
    names = ",".join(
        (metadata.annotations or {}).get(key, "") for key in ("helm.sh/hook", ARGO_HOOK)
    ).replace(",", " ")
    return frozenset(Hook.BEFORE if name in _HOOKS_BEFORE else Hook.AFTER for name in names.split())


def _replicas(kind: str, spec: _Spec) -> int:
    """For a Job, how many run at once."""
    wanted = spec.parallelism if kind in ("Job", "CronJob") else spec.replicas
    count = int(kind != "DaemonSet") if wanted is None else wanted
    return count if spec.completions is None else min(count, spec.completions)


def _pace(kind: str, spec: _Spec) -> RollingUpdate:
    strategy = spec.strategy or spec.update_strategy or _Strategy()
    canary = strategy.canary
    if strategy.blue_green or (canary and canary.traffic_routing and not canary.dynamic_stable_scale):
        return RollingUpdate("100%", 0, keeps_old=True)
    if strategy.type == "Recreate" or kind not in (*_HASH_LABELS, "StatefulSet", "DaemonSet"):
        return ALL_AT_ONCE
    given, usual = (
        strategy.rolling_update or strategy.canary or _Rolling(),
        RollingUpdate() if kind in _HASH_LABELS else ONE_BY_ONE,
    )
    return RollingUpdate(
        usual.surge if given.max_surge is None else given.max_surge,
        usual.unavailable if given.max_unavailable is None else given.max_unavailable,
    )


def _owned(metadata: api.Metadata, kind: str, name: str, spec: _Spec) -> api.Metadata:
    """Add the owner, and the labels that its controller would."""
    if kind == "Pod":
        return metadata
    labels = {}
    if hash_label := _HASH_LABELS.get(kind):
        kind, name, labels = "ReplicaSet", f"{name}-{_NEW_REVISION}", {hash_label: _NEW_REVISION}
    elif kind in ("Job", "CronJob"):
        kind, name = "Job", f"{name}-00000000" if kind == "CronJob" else name
        of_job = (
            {}
            if spec.manual_selector
            else {"job-name": name, "controller-uid": str(uuid5(NAMESPACE_URL, name))}
        )
        labels = of_job | {f"batch.kubernetes.io/{key}": value for key, value in of_job.items()}
    elif kind in ("StatefulSet", "DaemonSet"):
        labels = {REVISION_LABEL: _NEW_REVISION} | (
            _labels_of_member(name, 0) if kind == "StatefulSet" else {}
        )
    owners = [api.OwnerReference(kind, name, controller=True)]
    return replace(metadata, labels=(metadata.labels or {}) | labels, owner_references=owners)


def _labels_of_member(name: str, ordinal: int) -> dict[str, str]:
    return {
        "statefulset.kubernetes.io/pod-name": f"{name}-{ordinal}",
        "apps.kubernetes.io/pod-index": str(ordinal),
    }
