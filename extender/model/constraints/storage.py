"""Where a claim's volume is or could be made, and which driver would attach it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.model import api
from extender.model.admission.kinds import CSIDriver, CSINode, StorageClass
from extender.model.node import ZONE, Node

DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
# Older volumes say where they are by a label, in its first form or its present one.
_PRESENT_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
PLACE_LABELS = (*_PRESENT_LABELS, *_PRESENT_LABELS.values())
_DRIVERS_OF_OLD_PLUGINS = {
    "aws-ebs": "ebs.csi.aws.com",
    "azure-disk": "disk.csi.azure.com",
    "gce-pd": "pd.csi.storage.gke.io",
    "cinder": "cinder.csi.openstack.org",
}


class Attachment(NamedTuple):
    driver: str
    claim: str
    """This is namespace/name. It is empty for an ephemeral volume, which no other pod shares."""


@dataclass(frozen=True)
class Storage:
    classes: Mapping[str, StorageClass] = field(default_factory=dict)
    """These are the classes that make a volume for any claim."""
    default_class: str = ""
    limits: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each driver, this is how many of its volumes each node can attach."""
    knows_limits: bool = False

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
        scarce = {each.metadata.name for each in drivers if each.spec.storage_capacity}
        defaults = [
            c for c in classes if "true" in map((c.metadata.annotations or {}).get, DEFAULT_CLASS_ANNOTATIONS)
        ]
        # Of several defaults the newest counts, and one from a manifest has no time yet.
        defaults.sort(
            key=lambda c: c.metadata.creation_timestamp.timestamp() if c.metadata.creation_timestamp else 1e18
        )
        return cls(
            {
                c.metadata.name: c
                for c in classes
                if c.provisioner not in ("kubernetes.io/no-provisioner", *scarce)
            },
            defaults[-1].metadata.name if defaults else "",
            limits,
            csi_nodes is not None,
        )

    def class_name_of(self, claim: api.ClaimSpec) -> str:
        return self.default_class if claim.storage_class_name is None else claim.storage_class_name

    def class_that_makes(self, claim: api.ClaimSpec) -> StorageClass | None:
        """A claim that names a volume, selects one or copies one is not simply given a new one."""
        is_plain = not (claim.volume_name or claim.selector or claim.data_source or claim.data_source_ref)
        return self.classes.get(self.class_name_of(claim)) if is_plain else None


def _limits(csi_nodes: Sequence[CSINode], nodes: Sequence[Node]) -> Iterator[tuple[str, str, int]]:
    for node in nodes:
        for resource, count in node.allocatable.items():
            if resource.startswith("attachable-volumes-"):
                plugin = resource.removeprefix("attachable-volumes-")
                yield _DRIVERS_OF_OLD_PLUGINS.get(plugin, plugin.removeprefix("csi-")), node.name, count
    for each in csi_nodes:
        for driver in each.spec.drivers or ():
            if driver.allocatable and driver.allocatable.count is not None:
                yield driver.name, each.metadata.name, driver.allocatable.count


def driver_of_volume(spec: api.PersistentVolumeSpec) -> str | None:
    old = spec.aws_elastic_block_store, spec.azure_disk, spec.gce_persistent_disk, spec.cinder
    drivers = (driver for driver, source in zip(_DRIVERS_OF_OLD_PLUGINS.values(), old, strict=True) if source)
    return spec.csi.driver if spec.csi else next(drivers, None)


def driver_of_class(made_by: StorageClass) -> str:
    return _DRIVERS_OF_OLD_PLUGINS.get(
        made_by.provisioner.removeprefix("kubernetes.io/"), made_by.provisioner
    )


def reach_of_class(made_by: StorageClass) -> list[api.NodeSelector]:
    terms = [
        api.NodeSelectorTerm(
            [api.Requirement(r.key, "In", r.values) for r in each.match_label_expressions or ()]
        )
        for each in made_by.allowed_topologies or ()
    ]
    return [api.NodeSelector(terms)] if terms else []


def reach_of_volume(volume: api.PersistentVolume) -> Iterator[api.NodeSelector]:
    if volume.spec and volume.spec.node_affinity and volume.spec.node_affinity.required:
        yield volume.spec.node_affinity.required
    labels = (volume.metadata and volume.metadata.labels) or {}
    for key in filter(labels.__contains__, PLACE_LABELS):
        values = labels[key].split("__")
        # kube-scheduler lets a node pass that has none of these labels.
        ways = [
            [api.Requirement(key, "In", values)],
            [
                api.Requirement(key, "DoesNotExist"),
                api.Requirement(_PRESENT_LABELS.get(key, key), "In", values),
            ],
            [api.Requirement(each, "DoesNotExist") for each in PLACE_LABELS],
        ]
        yield api.NodeSelector(list(map(api.NodeSelectorTerm, ways)))
