"""HorizontalPodAutoscalers and VerticalPodAutoscalers, as far as they bear on requests."""

from typing import Any, NamedTuple

import msgspec

from extender.model import api
from extender.model.quantity import CPU

# An HPA with no metrics holds CPU at this share of its requests.
_DEFAULT_PERCENT = 80


class _Target(api.Object):
    average_utilization: int | None = None


class _ResourceSource(api.Object):
    name: str = ""
    container: str | None = None
    target: _Target = msgspec.field(default_factory=_Target)


class _Metric(api.Object):
    resource: _ResourceSource | None = None
    container_resource: _ResourceSource | None = None


class ResourceMetric(NamedTuple):
    position: int
    """This is its place in the HPA's list of metrics."""
    resource: str
    container: str | None
    """With None, it is of the whole pod."""
    percent: int | None
    """With None, its target is an amount, which requests do not bear on."""


class _HorizontalSpec(api.Object):
    scale_target_ref: api.OwnerReference = msgspec.field(default_factory=api.OwnerReference)
    metrics: list[dict[str, Any]] | None = None
    """These are kept whole, since a patch must give the whole list again."""
    first_versions_percent: int | None = msgspec.field(default=None, name="targetCPUUtilizationPercentage")


class HorizontalPodAutoscaler(api.Object):
    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _HorizontalSpec = msgspec.field(default_factory=_HorizontalSpec)

    @property
    def target(self) -> str:
        return f"{self.spec.scale_target_ref.kind}/{self.spec.scale_target_ref.name}"

    def metrics(self) -> list[dict[str, Any]]:
        target = {
            "type": "Utilization",
            "averageUtilization": self.spec.first_versions_percent or _DEFAULT_PERCENT,
        }
        return self.spec.metrics or [{"type": "Resource", "resource": {"name": CPU, "target": target}}]

    def resource_metrics(self) -> list[ResourceMetric]:
        sources = (
            each.resource or each.container_resource
            for each in msgspec.convert(self.metrics(), list[_Metric])
        )
        return [
            ResourceMetric(position, each.name, each.container, each.target.average_utilization)
            for position, each in enumerate(sources)
            if each
        ]


class _UpdatePolicy(api.Object):
    # YAML 1.1 reads a bare Off as false.
    update_mode: str | bool | None = None


class _VerticalSpec(api.Object):
    target_ref: api.OwnerReference = msgspec.field(default_factory=api.OwnerReference)
    update_policy: _UpdatePolicy | None = None


class VerticalPodAutoscaler(api.Object):
    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _VerticalSpec = msgspec.field(default_factory=_VerticalSpec)

    @property
    def target(self) -> str:
        return f"{self.spec.target_ref.kind}/{self.spec.target_ref.name}"

    @property
    def acts(self) -> bool:
        """One with no mode evicts."""
        return (self.spec.update_policy or _UpdatePolicy()).update_mode not in ("Off", False)
