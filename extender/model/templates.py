"""The part of a pod that says where its replacement may go. Replicas share one copy of it."""

from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from extender.bounded_dict import BoundedDict
from extender.model import api
from extender.model.constraints.preferences import STRATEGY_ANNOTATION
from extender.model.disruption.eviction import DO_NOT_DISRUPT, EVICTION_ANNOTATIONS

_ANNOTATIONS = {*EVICTION_ANNOTATIONS, STRATEGY_ANNOTATION}
_REMEMBERED = 20_000


def shared_spec(spec: api.PodSpec, node_name: str | None) -> api.PodSpec:
    """Return the spec with this node name, and without the volumes of which only the name was decoded.

    The volume for a service account's token is one of those, and has another name in each replica.
    """
    volumes = [volume for volume in spec.volumes or () if volume != api.Volume(volume.name)]
    return replace(spec, node_name=node_name, volumes=volumes)


class Templates:
    """A cache that reduces pods to their templates, so that replicas share one object."""

    def __init__(self) -> None:
        self._shared = BoundedDict[bytes, api.Pod](_REMEMBERED)

    def of(self, pod: api.Pod) -> api.Pod:
        """Return the pod's template, which must not be changed. It has no name or node."""
        metadata, spec, status = api.parts(pod)
        annotations = {key: text for key, text in (metadata.annotations or {}).items() if key in _ANNOTATIONS}
        template = api.Pod(
            api.Metadata(namespace=metadata.namespace, labels=metadata.labels, annotations=annotations),
            shared_spec(spec, node_name=None),
            api.PodStatus(start_time=status.start_time) if DO_NOT_DISRUPT in annotations else None,
        )
        key = blake2b(msgspec.json.encode(template), digest_size=16).digest()
        template = self._shared.get(key, template)
        self._shared.put(key, template)
        return template
