"""What the pod that replaces a running one would request. `plan`, `rebalance` and `rightsize` all ask."""

from msgspec.structs import replace

from extender.model import api
from extender.model.quantity import nano_units


def replacement_spec(
    spec: api.PodSpec, template: api.PodSpec | None, may_be_resized: bool = True
) -> api.PodSpec:
    """The pod's spec, with each container's resources as its controller's template declares them.

    An in-place resize changes the pod and not the template, so the replacement loses it. What the template
    leaves out stays as it is, since admission would add it again: an injected sidecar, or a LimitRange's
    defaults. If the pod was never resized, a request above the template's came from admission, and stays too.
    """
    template = template or api.PodSpec()
    declared = {
        container.name: container.resources
        for container in [*(template.containers or ()), *(template.init_containers or ())]
    }

    def as_declared(container: api.Container) -> api.Container:
        resources = _merged(container.resources, declared.get(container.name), may_be_resized)
        return replace(container, resources=resources)

    pod_level = spec.resources
    if template.resources:
        pod_level = _merged(spec.resources, template.resources, may_be_resized)
    return replace(
        spec,
        containers=[as_declared(container) for container in spec.containers or ()],
        init_containers=[as_declared(container) for container in spec.init_containers or ()],
        resources=pod_level,
    )


def _merged(
    running: api.Resources | None, declared: api.Resources | None, may_be_resized: bool
) -> api.Resources:
    running, declared = running or api.Resources(), declared or api.Resources()
    requests = dict(running.requests or {})
    # The API server copies a limit into a request that is missing.
    for resource, amount in {**(declared.limits or {}), **(declared.requests or {})}.items():
        if may_be_resized or nano_units(amount) > nano_units(requests.get(resource, 0)):
            requests[resource] = amount
    return api.Resources(requests, {**(running.limits or {}), **(declared.limits or {})})
