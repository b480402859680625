"""Where a claim's volume is or could be made, and which driver would attach it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from extender.model import api
from extender.model.admission.kinds import CSIDriver, CSINode, StorageClass
from extender.model.node import ZONE, Node

DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
# Older volumes say where they are by a label, in its beta form or its current one.
_CURRENT_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
PLACE_LABELS = (*_CURRENT_LABELS, *_CURRENT_LABELS.values())
_DRIVERS_OF_OLD_PLUGINS = {
    "aws-ebs": "ebs.csi.aws.com",
    "azure-disk": "disk.csi.azure.com",
    "gce-pd": "pd.csi.storage.gke.io",
    "cinder": "cinder.csi.openstack.org",
}


class Attachment(NamedTuple):
    """One volume that a CSI driver attaches to a pod's node."""

    driver: str
    claim: str
    """The claim's namespace/name. Empty for an ephemeral volume, which no other pod shares."""


@dataclass(frozen=True)
class Storage:
    """What the cluster's StorageClasses, CSIDrivers and CSINodes say about new volumes."""

    classes: Mapping[str, StorageClass] = field(default_factory=dict)
    """By name, the classes that provision a volume for any claim, with no limit on capacity."""
    default_class: str = ""
    limits: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By driver and then by node name, how many volumes can be attached."""
    knows_limits: bool = False
    """Whether CSINodes could be listed."""

    @classmethod
    def of(
        cls,
        classes: Sequence[StorageClass],
        drivers: Sequence[CSIDriver],
        csi_nodes: Sequence[CSINode] | None,
        nodes: Sequence[Node],
    ) -> "Storage":
        """`csi_nodes` is None if they could not be listed."""
        limits: dict[str, dict[str, int]] = {}
        for driver, node, count in _limits(csi_nodes or (), nodes):
            limits.setdefault(driver, {})[node] = count
        capacity_limited = {csi.metadata.name for csi in drivers if csi.spec.storage_capacity}
        # Of several default classes, the newest counts.
        defaults = sorted(filter(_is_default, classes), key=_created_at)
        return cls(
            {
                storage_class.metadata.name: storage_class
                for storage_class in classes
                if storage_class.provisioner not in ("kubernetes.io/no-provisioner", *capacity_limited)
            },
            defaults[-1].metadata.name if defaults else "",
            limits,
            csi_nodes is not None,
        )

    def class_name_of(self, claim: api.ClaimSpec) -> str:
        return self.default_class if claim.storage_class_name is None else claim.storage_class_name

    def class_that_makes(self, claim: api.ClaimSpec) -> StorageClass | None:
        """Return the class that would provision the claim's volume, or None if that cannot be told.

        A claim that names a volume, selects one or copies one is not simply given a new one.
        """
        is_plain = not (claim.volume_name or claim.selector or claim.data_source or claim.data_source_ref)
        return self.classes.get(self.class_name_of(claim)) if is_plain else None


def _is_default(storage_class: StorageClass) -> bool:
    annotations = storage_class.metadata.annotations or {}
    return any(annotations.get(key) == "true" for key in DEFAULT_CLASS_ANNOTATIONS)


def _created_at(storage_class: StorageClass) -> float:
    """A class from a manifest has not been created yet, and so is newer than any other."""
    created = storage_class.metadata.creation_timestamp
    return created.timestamp() if created else inf


def _limits(csi_nodes: Sequence[CSINode], nodes: Sequence[Node]) -> Iterator[tuple[str, str, int]]:
    for node in nodes:
        for resource, count in node.allocatable.items():
            if resource.startswith("attachable-volumes-"):
                plugin = resource.removeprefix("attachable-volumes-")
                yield _DRIVERS_OF_OLD_PLUGINS.get(plugin, plugin.removeprefix("csi-")), node.name, count
    for csi_node in csi_nodes:
        for driver in csi_node.spec.drivers or ():
            if driver.allocatable and driver.allocatable.count is not None:
                yield driver.name, csi_node.metadata.name, driver.allocatable.count


def driver_of_volume(spec: api.PersistentVolumeSpec) -> str | None:
    old = spec.aws_elastic_block_store, spec.azure_disk, spec.gce_persistent_disk, spec.cinder
    drivers = (driver for driver, source in zip(_DRIVERS_OF_OLD_PLUGINS.values(), old, strict=True) if source)
    return spec.csi.driver if spec.csi else next(drivers, None)


def driver_of_class(storage_class: StorageClass) -> str:
    return _DRIVERS_OF_OLD_PLUGINS.get(
        storage_class.provisioner.removeprefix("kubernetes.io/"), storage_class.provisioner
    )


def node_selectors_of_class(storage_class: StorageClass) -> list[api.NodeSelector]:
    terms = []
    for topology in storage_class.allowed_topologies or ():
        allowed = topology.match_label_expressions or ()
        terms.append(
            api.NodeSelectorTerm([api.Requirement(label.key, "In", label.values) for label in allowed])
        )
    return [api.NodeSelector(terms)] if terms else []


def node_selectors_of_volume(volume: api.PersistentVolume) -> Iterator[api.NodeSelector]:
    if volume.spec and volume.spec.node_affinity and volume.spec.node_affinity.required:
        yield volume.spec.node_affinity.required
    labels = (volume.metadata and volume.metadata.labels) or {}
    for key in PLACE_LABELS:
        if key not in labels:
            continue
        values = labels[key].split("__")
        # kube-scheduler lets a node pass that has none of these labels.
        alternatives = [
            [api.Requirement(key, "In", values)],
            [
                api.Requirement(key, "DoesNotExist"),
                api.Requirement(_CURRENT_LABELS.get(key, key), "In", values),
            ],
            [api.Requirement(label, "DoesNotExist") for label in PLACE_LABELS],
        ]
        yield api.NodeSelector(list(map(api.NodeSelectorTerm, alternatives)))
