"""What the API server's admission plugins add to a pod for its RuntimeClass and its devices."""

from msgspec.structs import replace

from extender.model import api
from extender.model.pinned_cores import PIN_CPU
from extender.model.requests import effective_requests


def with_runtime_class(spec: api.PodSpec, runtime_class: api.RuntimeClass | None) -> api.PodSpec:
    """The spec with the overhead, node selector and tolerations of its RuntimeClass."""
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
    """The tolerations that the admission plugin ExtendedResourceToleration adds, as on GKE and EKS."""
    requests, *_ = effective_requests(spec, api.PodStatus())
    devices = (resource for resource in requests if "/" in resource and resource != PIN_CPU)
    return [api.Toleration(device, "Exists", effect="NoSchedule") for device in devices]
