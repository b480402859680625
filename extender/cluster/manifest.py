"""Reading a manifest file, such as the output of `helm template`."""

from pathlib import Path
from typing import Any

from extender.cluster.documents import describe, name_of, read_objects
from extender.model.errors import BadInputError, reading
from extender.model.manifest import PLANNED_KINDS, Workload, read_workload

_OTHER_POD_MAKERS = ("DaemonSet", "CronJob", "Rollout")


def read_manifest(path: Path, namespace: str) -> tuple[list[Workload], list[str]]:
    """Its workloads, and the names of what else in it makes pods and is not planned."""
    workloads, left_out = [], []
    with reading(name_of(path)):
        objects = read_objects(path)
        for found in objects:
            if found["kind"] in _OTHER_POD_MAKERS or (
                found["kind"] in PLANNED_KINDS and _is_helm_hook(found)
            ):
                left_out.append(describe(found))
            elif found["kind"] in PLANNED_KINDS:
                with reading(describe(found)):
                    workloads.append(read_workload(found, namespace))
        if not workloads:
            kinds = ", ".join(dict.fromkeys(found["kind"] for found in objects)) or "nothing"
            raise BadInputError(f"there is no {', '.join(PLANNED_KINDS)} to plan; it holds {kinds[:200]}")
    return workloads, left_out


def _is_helm_hook(found: dict[str, Any]) -> bool:
    """A test or a migration runs for a moment, and is not part of the release."""
    metadata = found.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    return isinstance(annotations, dict) and "helm.sh/hook" in annotations
