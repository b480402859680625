"""The record that Plimsoll keeps of a pod. There may be 150,000, so it is small and shares its parts."""

from functools import lru_cache

import msgspec

from extender.model import api
from extender.model.owner import Owner, owner_of
from extender.model.quantity import PODS, Amounts
from extender.model.requests import effective_requests


class Pod(msgspec.Struct, frozen=True, gc=False):
    uid: str
    key: str
    """namespace/name"""
    node: str
    """Empty until the pod is bound."""
    requests: Amounts
    """Those above zero, with one of `pods`."""
    assumed: tuple[int, int]
    """CPU and memory requests, with stand-ins for absent ones."""
    owner: Owner | None
    terminating: bool = False
    finished: bool = False
    rejected: bool = False
    """The kubelet refused or evicted it."""
    ready: bool = False
    changed_at: float | None = None
    """When it was rejected or became Ready, as far as the object tells."""


def read_pod(source: api.Pod) -> Pod:
    metadata, spec, status = api.parts(source)
    namespace = metadata.namespace or "default"
    requests, assumed = effective_requests(spec, status)
    requests, assumed = _shared(tuple(requests.items()), assumed)
    conditions = status.conditions or ()
    readiness = [c for c in conditions if c.type == "Ready" and c.status == "True"]
    rejected = status.phase == "Failed" and status.reason not in (None, "", "DeadlineExceeded")
    if rejected:
        times = [
            metadata.creation_timestamp,
            status.start_time,
            *(c.last_transition_time for c in conditions),
        ]
    else:
        times = [c.last_transition_time for c in readiness]
    return Pod(
        uid=metadata.uid,
        key=f"{namespace}/{metadata.name}",
        node=spec.node_name or "",
        requests=requests,
        assumed=assumed,
        owner=owner_of(namespace, metadata),
        terminating=metadata.deletion_timestamp is not None,
        finished=status.phase in ("Succeeded", "Failed"),
        rejected=rejected,
        ready=bool(readiness),
        changed_at=max((time.timestamp() for time in times if time), default=None),
    )


@lru_cache(maxsize=4096)
def _shared(
    requests: tuple[tuple[str, int], ...], assumed: tuple[int, int]
) -> tuple[dict[str, int], tuple[int, int]]:
    return {resource: amount for resource, amount in requests if amount > 0} | {PODS: 1}, assumed
