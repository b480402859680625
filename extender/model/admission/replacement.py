"""What the pod that replaces a running one would request."""

from msgspec.structs import replace

from extender.model import api


def replacement_spec(spec: api.PodSpec, template: api.PodSpec | None) -> api.PodSpec:
    """The pod's spec, with each container's resources as its controller's template declares them.

    The pod may have been resized in place. What the template leaves out stays as it is, since admission
    would add it again: an injected sidecar, or a LimitRange's defaults.
    """
    template = template or api.PodSpec()
    declared = {
        container.name: container.resources
        for container in [*(template.containers or ()), *(template.init_containers or ())]
    }

    def as_declared(container: api.Container) -> api.Container:
        return replace(container, resources=_merged(container.resources, declared.get(container.name)))

    return replace(
        spec,
        containers=[as_declared(container) for container in spec.containers or ()],
        init_containers=[as_declared(container) for container in spec.init_containers or ()],
        resources=_merged(spec.resources, template.resources) if template.resources else spec.resources,
    )


def _merged(running: api.Resources | None, declared: api.Resources | None) -> api.Resources:
    running, declared = running or api.Resources(), declared or api.Resources()
    # The API server copies a limit into a request that is missing.
    requests = {**(running.requests or {}), **(declared.limits or {}), **(declared.requests or {})}
    return api.Resources(requests, {**(running.limits or {}), **(declared.limits or {})})
