"""How full each node is, for people: `top`, the metrics and the planners read this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.arrays import Flags, Floats, sum_by
from extender.ledger.indexes.tally import USUAL
from extender.ledger.queries.candidates import by_requests_where_unmeasured
from extender.ledger.state import ClusterState
from extender.usage.estimate import PEAK_USE, TYPICAL_USE
from extender.usage.resources import MEASURED, ROW
from extender.usage.settings import is_fresh


@dataclass(frozen=True)
class NodeLoads:
    """Each table has a row for each resource, the measured ones first, and a column for each node."""

    names: list[str]
    resources: tuple[str, ...]
    allocatable: Floats
    requested: Floats
    typical_use: Floats
    peak_use: Floats
    """This is of the measured resources. Load outside pods is smoothed: its latest is mostly noise."""
    latest_use: Floats
    """This is each node's own latest sample, or 0 if that is not fresh."""
    staying_use: Floats
    """This much of the typical use would go away with the node."""
    held_load: Floats
    sample_age: Floats
    """This is infinite for a node that has had no sample."""
    is_sampled: Flags
    is_in_use: Flags
    """The node has more than the pods that belong to it, such as those of DaemonSets."""
    running_pods: int
    sampled_pods: int

    @property
    def measuring(self) -> bool:
        return bool(self.is_sampled.any()) or self.sampled_pods > 0

    @property
    def pod_coverage(self) -> float:
        """Give the share of running pods with a fresh sample. With no pods, none is missing."""
        return self.sampled_pods / self.running_pods if self.running_pods else 1.0

    def is_over(self, ceiling: float, resources: Sequence[str], or_latest: bool = False) -> Flags:
        """Pick out the nodes whose use of one of these is over the ceiling. Only measured resources count."""
        rows = [ROW[resource] for resource in resources if resource in ROW]
        use = np.maximum(self.typical_use[rows], self.latest_use[rows] * or_latest)
        return np.asarray((use > ceiling * self.allocatable[rows] + 1e-6).any(axis=0))

    def shares(self, amounts: Floats) -> dict[str, Floats]:
        """Give each resource's row as shares of allocatable, with NaN where the node lacks it."""
        shares = amounts / np.where(self.allocatable > 0, self.allocatable, np.nan)
        return dict(zip(self.resources, shares, strict=True))


def staying_use(state: ClusterState) -> Floats:
    """Give, for each column, the typical use of the pods that belong to the node, and of its host."""
    usage, staying = state.usage, np.flatnonzero(state.pods.is_per_node)
    of_pods = sum_by(
        state.pods.node[staying], usage.pods.estimate[TYPICAL_USE][:, staying], state.nodes.capacity
    )
    of_pods += usage.nodes.counted_outside_pods[TYPICAL_USE]
    return of_pods


def node_loads(state: ClusterState, resources: Sequence[str], now: float) -> NodeLoads:
    nodes, usage = state.nodes, state.usage
    usage.bring_up_to_date(now)
    names = sorted(nodes.names())
    columns, rows = nodes.known_columns(names), tuple(dict.fromkeys([*MEASURED, *resources]))
    requested, held = (
        nodes.table(each, rows, columns) for each in (nodes.bound_requests, nodes.held_requests)
    )
    outside = usage.nodes.counted_outside_pods
    # A floor pod uses nothing, so no sample of it is missed.
    counted = ~state.pods.is_floor
    sampled_pods = is_fresh(usage.pods.sampled_at, now) & counted
    return NodeLoads(
        names=names,
        resources=rows,
        allocatable=nodes.table(nodes.allocatable, rows, columns),
        requested=requested,
        typical_use=by_requests_where_unmeasured(
            usage.nodes.bound[TYPICAL_USE][:, columns].clip(0), requested
        ),
        peak_use=(usage.nodes.bound[PEAK_USE] - outside[PEAK_USE] + outside[TYPICAL_USE])[:, columns].clip(0),
        latest_use=usage.nodes.latest_use[:, columns] * is_fresh(usage.nodes.sampled_at[columns], now),
        staying_use=staying_use(state)[:, columns],
        held_load=by_requests_where_unmeasured(usage.held_load_without_guesses()[:, columns], held),
        sample_age=now - usage.nodes.sampled_at[columns],
        is_sampled=is_fresh(usage.nodes.sampled_at[columns], now),
        is_in_use=nodes.pod_count[columns] > nodes.table(nodes.per_node_requests, USUAL, columns)[-1],
        running_pods=int((np.isfinite(usage.pods.started_at) & counted | sampled_pods).sum()),
        sampled_pods=int(sampled_pods.sum()),
    )
