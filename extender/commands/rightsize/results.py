"""The JSON of `plimsoll rightsize`.

A count of nodes is a mean over the last day for an autoscaled pool, and so need not be whole. A cost is
monthly, leaves out the nodes that have no price, and is None if none has one.
"""

from datetime import datetime

import msgspec

from extender.results import Range, Result
from extender.scheduler.cache.queries.spare import ScaleDownLimit
from extender.simulation.backtest.utilization import RemainingUtilization


class FromTo(Result):
    """A value now, and as advised."""

    old: int = msgspec.field(name="from")
    to: int


class ContainerAdvice(Result, omit_defaults=True, kw_only=True):
    """One container's new requests, with the evidence. CPU is in millicores, and memory in bytes."""

    container: str
    cpu: FromTo | None = None
    memory: FromTo | None = None
    observed_cpu: int | None = None
    """The use that the advice goes by."""
    observed_memory: int | None = None
    cpu_limit: int | None = None
    """Today's limit."""
    memory_limit: int | None = None
    new_cpu_limit: int | None = None
    """Only where the limit changes too."""
    new_memory_limit: int | None = None
    notes: tuple[str, ...] = ()


class RequestChange(ContainerAdvice, omit_defaults=True, kw_only=True):
    """The advice for one container. A workload's first change carries the saving of all its changes."""

    workload: str
    pods: int
    raised: bool
    needed: bool
    """Whether it is a raise, or a cut that matters to the bill. Only `--all` lists the others."""
    nodes_freed: int
    """Its share of the nodes freed, rounded so that the changes add up to the total."""
    share_of_saving: float
    """In percent."""
    monthly_saving: float | None = None
    hpa_target: FromTo | None = None
    """In percent."""
    held_back_by: str | None = None
    """Why the requests stop short of what the use calls for."""
    no_patch: str | None = None
    """Why `-o patch` has no patch for it."""


class Withheld(Result):
    """Requests that are shown without a patch, and how much more they would save."""

    containers: list[ContainerAdvice]
    nodes: float
    monthly_saving: float | None


class UnchangedWorkload(Result, omit_defaults=True):
    """A workload, or one request of one of its containers, that is left as it is."""

    workload: str
    reason: str
    resource: str | None = None
    container: str | None = None
    detail: str | None = None
    withheld: Withheld | None = None


class Bill(Result):
    """A number of nodes, and what they cost."""

    nodes: float
    monthly_cost: float | None
    cost_ratio: float
    """The cost as a multiple of that of `now`. It needs no prices."""


class BillWithRange(Bill):
    """An estimate, with the range in which the real number of nodes is expected."""

    nodes_range: Range


class NodeRequirement(Result):
    """A requirement for a Karpenter NodePool, whose operator is In."""

    key: str
    values: list[str]


class NodeShape(Bill):
    """The nodes on which a pool would cost least with the new requests."""

    memory_per_core: float
    """In GiB."""
    cores: float
    name: str | None
    """Only for a shape from --node-type."""
    family: str
    """compute-optimized, general-purpose or memory-optimized."""
    karpenter_requirement: NodeRequirement | None
    """What allows that family, if Karpenter runs the pool on a cloud whose labels are known."""


class PoolSaving(Result):
    """What the advice does for one pool."""

    name: str
    nodes: int
    """Today's."""
    spare_nodes: int
    nodes_freed: int
    """`before` less `after`, rounded, or 0 if the pool grows."""
    freed_node_names: list[str]
    """The nodes that would be likely to go first."""
    more_nodes_needed: int
    """`after` less `before`, rounded, or 0 if the pool shrinks."""
    limited_by: ScaleDownLimit
    """What sets the size of `after`."""
    heat: RemainingUtilization
    workloads: list[str]
    """The workloads whose cuts save its nodes, the most useful first."""
    now: Bill
    """The nodes that the pool really had, as a mean over the last day."""
    before: Bill
    """The nodes that today's requests need."""
    after: BillWithRange
    """The nodes that the new requests need, if nothing blocks scale-down."""
    node_shape: NodeShape | None
    memory_per_core: float
    """Of today's nodes, in GiB."""
    autoscaled: bool
    """If not, the pool is sized for the history's busiest hour."""
    karpenter: bool
    blocked_nodes: float
    """How many nodes beyond `after` would stay for `blockers`."""
    unpriced_nodes: int


class NamespaceSaving(Result):
    """One namespace's total requests before and after the listed changes, in millicores and bytes."""

    namespace: str
    changed_workloads: int
    cpu: FromTo
    memory: FromTo
    share_of_saving: float
    """In percent."""
    monthly_saving: float | None


class Blocker(Result):
    """One cause for which a node autoscaler would keep nodes that the pools can do without."""

    cause: str
    """A value of `Cause`."""
    workloads: list[str]
    """Those that are on the most nodes come first. Empty for a node's own annotation."""
    nodes: int
    """How many nodes it is on today."""
    blocked_nodes: float
    """The most nodes that lifting it would free. Causes may share nodes, so these do not add up."""
    monthly_cost: float | None
    annotation: str | None
    """The annotation on the pods that lifts it."""
    flag: str | None
    """Cluster Autoscaler's flag that lifts it."""
    fix: str
    """What to do, as a sentence."""


class SettingsUsed(Result):
    """The settings that the numbers come from, in percent."""

    cpu_percentile: float
    memory_percentile: float
    headroom: float


class Rightsizing(Result):
    """The advice for a cluster, and what it saves. The figures are the sums of those of `by_pool`."""

    nodes_freed: int
    """What the changes themselves free. It does not count the `spare_nodes`."""
    monthly_saving: float | None
    """The cost of `before` less that of `after`. It is negative if the raises outweigh the cuts."""
    nodes: int
    spare_nodes: int
    ceiling: float
    heat: RemainingUtilization
    """How hot the nodes would run in the history's second half. Only `peak_range` has a safety margin."""
    now: Bill
    before: Bill
    after: BillWithRange
    on_node_shapes: Bill | None
    """`after`, with each pool on its recommended shape. None if no pool has one."""
    unpriced_nodes: int
    unpriced_nodes_freed: int
    """How many of `nodes_freed` have no price, and so are missing from `monthly_saving`."""
    changes: list[RequestChange]
    """The cuts in order of their share of the saving, and then the raises."""
    workloads: int
    changed_workloads: int
    other_workloads: int
    """How many more workloads have advice. Together they would free only `more_nodes_with_all`."""
    more_nodes_with_all: int
    left: list[UnchangedWorkload]
    by_pool: list[PoolSaving]
    by_namespace: list[NamespaceSaving]
    blockers: list[Blocker]
    blocked_nodes: float
    mostly_blocked: bool
    """Whether `blocked_nodes` is over half of `now` less `after`."""
    settings: SettingsUsed
    unread: list[str]
    """The kinds of object that may affect the advice, and were not read."""
    lacks_oom_source: bool
    """Whether Prometheus has no metric that shows OOM kills, so that only pods' statuses do."""
    estimated: bool
    """Whether each container's use was estimated from its pod's. Only `report` accepts that."""
    history_hours: float
    judged_hours: float
    end: datetime
