"""What is kept of each pod's and each node's usage. The cache chooses their column numbers."""

import numpy as np

from extender.arrays import Flags, Floats, Ints, Table
from extender.scheduler.usage.estimate import FIGURES
from extender.scheduler.usage.resources import MEASURED

_BY_RESOURCE = (len(MEASURED),)
_BY_FIGURE = (len(FIGURES), len(MEASURED))


class PodUsage(Table):
    """Each pod's samples and estimate, a column for each pod. Amounts are millicores and bytes.

    Times are Unix seconds. An array with `_BY_RESOURCE` has shape (resources, pods), and one with
    `_BY_FIGURE` has shape (figures, resources, pods).
    """

    def __init__(self) -> None:
        super().__init__()
        # What the pod's own object says. `workload` is a column of the table of demand.
        self.node = self._array("node", np.intp)
        """Its node's column, or 0 if the pod's column is free."""
        self.held = self._array("held", bool)
        self.requests = self._array("requests", float, rows=_BY_RESOURCE)
        self.guess = self._array("guess", float, rows=_BY_RESOURCE)
        self.lacks_request = self._array("lacks_request", bool, rows=_BY_RESOURCE)
        self.is_per_node = self._array("is_per_node", bool)
        self.is_lowest_priority = self._array("is_lowest_priority", bool)
        self.workload = self._array("workload", np.intp)
        self.is_steady = self._array("is_steady", bool)
        """Whether it is Ready and not terminating."""
        self.is_ready = self._array("is_ready", bool)
        self.created_at = self._array("created_at", float)
        self.started_at = self._array("started_at", float, np.inf)
        self.warm_at = self._array("warm_at", float, np.inf)
        self.unused_from = self._array("unused_from", float, np.inf)
        """The time from which it counts as using nothing, because none of its containers is running."""
        # What its samples say.
        self.sampled_at = self._array("sampled_at", float, -np.inf)
        self.latest_use = self._array("latest_use", float, rows=_BY_RESOURCE)
        self.smoothed_use = self._array("smoothed_use", float, rows=_BY_RESOURCE)
        self.smoothed_at = self._array("smoothed_at", float)
        self.seconds_averaged = self._array("seconds_averaged", float)
        self.start_up_cpu = self._array("start_up_cpu", float)
        """Its highest CPU sample while it warms up."""
        self.earlier_use = self._array("earlier_use", float, rows=_BY_RESOURCE)
        """The use of the pod of the same name that it replaces."""
        # What it counts for in its node's sums. That is nothing while an estimate is due.
        self.estimate = self._array("estimate", float, rows=_BY_FIGURE)
        self.estimate_due = self._array("estimate_due", bool)

    def columns(self) -> Ints:
        """Return the columns that hold a pod."""
        return np.flatnonzero(self.node)

    def is_warming(self, columns: Ints, at: float | Floats) -> Flags:
        """Whether each pod is warming up. So is one that is held, or has not started."""
        warming: Flags = at < self.warm_at[columns]
        return warming

    def uses_nothing(self, columns: Ints | slice, at: float) -> Flags:
        """Whether each pod has no running container, although it was bound longer ago than the warm-up."""
        return np.asarray(self.unused_from[columns] <= at)


class NodeUsage(Table):
    """Each node's samples and summed estimates, a column for each node. Amounts are millicores and bytes.

    Times are Unix seconds. An array with `_BY_RESOURCE` has shape (resources, nodes), and one with
    `_BY_FIGURE` has shape (figures, resources, nodes).
    """

    def __init__(self) -> None:
        super().__init__()
        self.reserved = self._array("reserved", float, rows=_BY_RESOURCE)
        """Capacity − allocatable."""
        self.machine_size = self._array("machine_size", float, rows=_BY_RESOURCE)
        """The node's `status.capacity`."""
        self.pressure = self._array("pressure", float)
        """The latest pressure, from 0 to 1."""
        self.pressure_at = self._array("pressure_at", float, -np.inf)
        # The latest sample, less what the system uses within its reservation.
        self.sampled_at = self._array("sampled_at", float, -np.inf)
        self.latest_use = self._array("latest_use", float, rows=_BY_RESOURCE)
        # The previous sample. A recount detects a new sample by comparing with the one that it last saw.
        self.previous_use = self._array("previous_use", float, rows=_BY_RESOURCE)
        self.recounted_use = self._array("recounted_use", float, rows=_BY_RESOURCE)
        self.recounted_sample_at = self._array("recounted_sample_at", float, -np.inf)
        # Use outside pods: the sample, less the reservation and the pods' use.
        # It may be below 0, so that noise cancels out.
        self.latest_outside = self._array("latest_outside", float, rows=_BY_RESOURCE)
        self.smoothed_outside = self._array("smoothed_outside", float, rows=_BY_RESOURCE)
        self.seconds_averaged = self._array("seconds_averaged", float)
        self.weight_of_latest = self._array("weight_of_latest", float)
        # The sums of estimates, ready for a decision to copy. `bound` includes `counted_outside_pods`.
        self.bound = self._array("bound", float, rows=_BY_FIGURE)
        self.held = self._array("held", float, rows=_BY_FIGURE)
        self.counted_outside_pods = self._array("counted_outside_pods", float, rows=_BY_FIGURE)
