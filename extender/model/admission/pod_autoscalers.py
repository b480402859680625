"""HorizontalPodAutoscalers and VerticalPodAutoscalers, as far as they bear on requests."""

from typing import Any, NamedTuple

import msgspec

from extender.model import api
from extender.model.quantity import CPU, Quantity, parse_resources, round_up

# An HPA with no metrics holds CPU at this share of its requests.
_DEFAULT_PERCENT = 80


class _Target(api.Object):
    average_utilization: int | None = None
    average_value: Quantity | None = None


class _ResourceSource(api.Object):
    name: str = ""
    container: str | None = None
    target: _Target = msgspec.field(default_factory=_Target)


class _Metric(api.Object):
    resource: _ResourceSource | None = None
    container_resource: _ResourceSource | None = None


class ResourceMetric(NamedTuple):
    """One CPU or memory metric of a HorizontalPodAutoscaler."""

    position: int
    """Its index in the HPA's list of metrics."""
    resource: str
    container: str | None
    """None if it measures the whole pod."""
    percent: int | None
    """The target, as a percentage of requests. None if the target is an absolute amount."""
    millicores: int | None = None
    """The target, if that is an amount of CPU for each pod."""

    def covers(self, container: str) -> bool:
        return self.container in (None, container)


class _HorizontalSpec(api.Object):
    scale_target_ref: api.OwnerReference = msgspec.field(default_factory=api.OwnerReference)
    metrics: list[dict[str, Any]] | None = None
    """Kept whole, since a patch must give the whole list again."""
    v1_cpu_percent: int | None = msgspec.field(default=None, name="targetCPUUtilizationPercentage")


class HorizontalPodAutoscaler(api.Object):
    """A HorizontalPodAutoscaler, of autoscaling/v1 or v2."""

    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _HorizontalSpec = msgspec.field(default_factory=_HorizontalSpec)

    @property
    def target(self) -> str:
        """The Kind/name of the workload that it scales."""
        return f"{self.spec.scale_target_ref.kind}/{self.spec.scale_target_ref.name}"

    def metrics(self) -> list[dict[str, Any]]:
        """Its metrics in the form of autoscaling/v2, with the default if it has none."""
        target = {
            "type": "Utilization",
            "averageUtilization": self.spec.v1_cpu_percent or _DEFAULT_PERCENT,
        }
        return self.spec.metrics or [{"type": "Resource", "resource": {"name": CPU, "target": target}}]

    def resource_metrics(self) -> list[ResourceMetric]:
        sources = (
            metric.resource or metric.container_resource
            for metric in msgspec.convert(self.metrics(), list[_Metric])
        )
        return [
            ResourceMetric(
                position,
                source.name,
                source.container,
                source.target.average_utilization,
                _millicores(source),
            )
            for position, source in enumerate(sources)
            if source
        ]


def _millicores(source: _ResourceSource) -> int | None:
    amount = source.target.average_value
    return round_up(parse_resources({CPU: amount}))[CPU] if amount and source.name == CPU else None


class _UpdatePolicy(api.Object):
    # YAML 1.1 reads a bare Off as false.
    update_mode: str | bool | None = None


class _VerticalSpec(api.Object):
    target_ref: api.OwnerReference = msgspec.field(default_factory=api.OwnerReference)
    update_policy: _UpdatePolicy | None = None


class VerticalPodAutoscaler(api.Object):
    """A VerticalPodAutoscaler."""

    metadata: api.Metadata = msgspec.field(default_factory=api.Metadata)
    spec: _VerticalSpec = msgspec.field(default_factory=_VerticalSpec)

    @property
    def target(self) -> str:
        """The Kind/name of the workload that it resizes."""
        return f"{self.spec.target_ref.kind}/{self.spec.target_ref.name}"

    @property
    def changes_requests(self) -> bool:
        """Whether it changes pods' requests. With no update mode, it does."""
        return (self.spec.update_policy or _UpdatePolicy()).update_mode not in ("Off", False)
