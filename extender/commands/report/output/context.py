"""What the output needs to know besides the `Report`."""

from dataclasses import dataclass
from datetime import datetime

from extender.commands.shared.given_flags import GivenFlag


@dataclass(frozen=True)
class ReportContext:
    """How the report was asked for, which the suggested commands repeat."""

    cluster: str
    at: datetime
    flags: list[GivenFlag]
    reads_prometheus: bool
    chart_values: dict[str, str]
    """The Helm values that make Plimsoll place pods as the report did."""
    has_short_history: bool
    """Whether there was a history that was too short to replay."""
    monthly_cost: float | None
    """Of today's nodes that have a price. None if none has."""
    unpriced_nodes: int
