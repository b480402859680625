"""The claims, volumes and RuntimeClasses that pods refer to. An account need not be able to list them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.model import api
from extender.model.constraints.storage import Storage
from extender.model.pinned_cores import PIN_CPU
from extender.model.requests import effective_requests


@dataclass(frozen=True)
class References:
    claims: Mapping[str, api.PersistentVolumeClaim] = field(default_factory=dict)
    """These go by namespace/name, and the next two by name."""
    volumes: Mapping[str, api.PersistentVolume] = field(default_factory=dict)
    runtime_classes: Mapping[str, api.RuntimeClass] = field(default_factory=dict)
    label_keys: frozenset[str] | None = None
    """A snapshot has only these of its pods' labels. With None, the pods have all of theirs."""
    storage: Storage = field(default_factory=Storage)
    new_claims: frozenset[str] = frozenset()
    """Only a plan has these two. The second names the claims that its manifest would create."""

    @classmethod
    def of(
        cls,
        claims: Iterable[api.PersistentVolumeClaim],
        volumes: Iterable[api.PersistentVolume],
        runtime_classes: Iterable[api.RuntimeClass],
        label_keys: frozenset[str] | None = None,
    ) -> "References":
        return cls(
            {f"{c.metadata.namespace or 'default'}/{c.metadata.name}": c for c in claims if c.metadata},
            {each.metadata.name: each for each in volumes if each.metadata},
            {each.metadata.name: each for each in runtime_classes if each.metadata},
            label_keys,
        )

    def claims_of(self, pod: api.Pod) -> list[tuple[str, api.ClaimSpec | None]]:
        """Give each claim's namespace/name, which is empty for an ephemeral volume, and its spec if known."""
        metadata, spec, _ = api.parts(pod)
        found: list[tuple[str, api.ClaimSpec | None]] = []
        for volume in spec.volumes or ():
            if volume.persistent_volume_claim:
                key = f"{metadata.namespace or 'default'}/{volume.persistent_volume_claim.claim_name}"
                found.append((key, self.claims[key].spec if key in self.claims else None))
            elif volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                found.append(("", template.spec if template else None))
        return found


def admitted(spec: api.PodSpec, runtime_class: api.RuntimeClass | None) -> api.PodSpec:
    """Give a template's spec with what the API server adds to a pod for its RuntimeClass."""
    if runtime_class is None:
        return spec
    scheduling = runtime_class.scheduling or api.Scheduling()
    return replace(
        spec,
        overhead=spec.overhead or (runtime_class.overhead or api.Overhead()).pod_fixed,
        node_selector=(spec.node_selector or {}) | (scheduling.node_selector or {}),
        tolerations=[*(spec.tolerations or ()), *(scheduling.tolerations or ())],
    )


def tolerations_for_devices(spec: api.PodSpec) -> list[api.Toleration]:
    """Give those that the admission plugin ExtendedResourceToleration adds, as it does on GKE and EKS."""
    requests, *_ = effective_requests(spec, api.PodStatus())
    devices = (resource for resource in requests if "/" in resource and resource != PIN_CPU)
    return [api.Toleration(device, "Exists", effect="NoSchedule") for device in devices]
