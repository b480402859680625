"""What a pod's claims ask of its node."""

from dataclasses import dataclass, field

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints import storage
from extender.model.constraints.storage import Attachment


@dataclass
class VolumeNeeds:
    """The constraints that a pod's PersistentVolumeClaims and ephemeral volumes put on its node."""

    node_selectors: list[api.NodeSelector] = field(default_factory=list)
    """The node must match every one of these."""
    attachments: list[Attachment] = field(default_factory=list)
    exclusive: dict[str, bool] = field(default_factory=dict)
    """By namespace/name, the claims that only one node can mount. The value is whether only one pod can."""
    binds_immediately: bool = False
    """Whether one of its volumes would be provisioned before the pod has a node."""
    is_known: bool = True
    """False if a claim has neither a known volume nor a class that would provision one."""


def volume_needs(pod: api.Pod, objects: ObjectStore) -> VolumeNeeds:
    needs = VolumeNeeds()
    for key, claim in objects.claims_of(pod):
        if volume := objects.get(api.PersistentVolume, (claim and claim.volume_name) or ""):
            needs.node_selectors += storage.node_selectors_of_volume(volume)
            driver = volume.spec and storage.driver_of_volume(volume.spec)
        elif storage_class := claim and objects.storage.class_that_makes(claim):
            needs.node_selectors += storage.node_selectors_of_class(storage_class)
            needs.binds_immediately |= storage_class.volume_binding_mode == "Immediate"
            driver = storage.driver_of_class(storage_class)
        else:
            needs.is_known = False
            continue
        if driver and (not key or Attachment(driver, key) not in needs.attachments):
            needs.attachments.append(Attachment(driver, key))
        modes = {*((claim and claim.access_modes) or ())}
        if key and modes and modes <= {"ReadWriteOnce", "ReadWriteOncePod"}:
            needs.exclusive[key] = "ReadWriteOncePod" in modes
    return needs
