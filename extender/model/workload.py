"""Which pods are expected to have similar use. What is learned from one run of a workload serves the next."""

from functools import lru_cache

import msgspec

from extender.model import api
from extender.model.owner import Owner

WORKLOAD_ANNOTATION = "plimsoll/workload"
_APP_NAME, _APP = "app.kubernetes.io/name", "app"
_APP_LABELS = (_APP_NAME, "app.kubernetes.io/instance", "app.kubernetes.io/component")
# An annotation may be 256 KiB long, and every pod's record would keep it.
_LONGEST_NAME = 253


class WorkloadName(msgspec.Struct, frozen=True, gc=False):
    """The name under which a pod's use is learned."""

    key: str
    """namespace/Kind/name. Plimsoll's own kinds, such as `app`, are in lower case, unlike any real one."""
    source: str
    """Where the name came from, in words for the user."""


def workload_of(namespace: str, metadata: api.Metadata, owner: Owner | None) -> WorkloadName | None:
    if metadata.annotations and (given := metadata.annotations.get(WORKLOAD_ANNOTATION, "").strip()):
        return _name(f"{namespace}/workload/{given[:_LONGEST_NAME]}", f"the annotation {WORKLOAD_ANNOTATION}")
    if labels := naming_labels(metadata, owner):
        noun = "labels" if len(labels) > 1 else "label"
        source = f"the {noun} {', '.join(labels)}"
        return _name(f"{namespace}/app/{'/'.join(labels.values())}", source)
    if owner:
        return _name(owner.parent, "its owner")
    prefix = (metadata.generate_name or "").rstrip("-")
    return _name(f"{namespace}/generated/{prefix}", "its generateName") if prefix else None


def naming_labels(metadata: api.Metadata, owner: Owner | None) -> dict[str, str]:
    """Return the labels that name the workload of a bare pod, or of a one-off owner such as a Job.

    Any other owner, including a CronJob, names the workload itself, and the result is empty.
    """
    if owner and not (owner.is_one_run and owner.parent == owner.controller):
        return {}
    labels = metadata.labels or {}
    keys = _APP_LABELS if labels.get(_APP_NAME) else (_APP,)
    return {key: labels[key] for key in keys if labels.get(key)}


_name = lru_cache(maxsize=2048)(WorkloadName)
