"""What blocks the removal of a node, as `top` and `report` show it."""

from extender.model.disruption.autoscalers import Cause
from extender.results import Result


class BlockingCause(Result):
    """The pods of one node that block its removal for one cause, or the node's own annotation."""

    cause: str
    """A value of `Cause` or of `Immovable`."""
    pod: str | None = None
    """The first of the pods, by namespace/name."""
    name: str | None = None
    """That pod's disruption budgets, or the node's annotation."""
    freed_by: str | None = None
    """The annotation with which a pod would no longer block for this cause."""
    pods: int = 0
    """The number of pods."""


class ScaleDownBlocker(BlockingCause):
    """All that blocks a node's removal. Inherited fields repeat the first cause, but `pods` counts all."""

    by_cause: tuple[BlockingCause, ...] = ()
    requested: float | None = None
    """The requested share of the node in percent, if it is too high for Cluster Autoscaler to remove it."""

    @property
    def besides_floor(self) -> list[BlockingCause]:
        """The causes other than floor pods."""
        return [blocker for blocker in self.by_cause if blocker.cause != Cause.FLOOR]
