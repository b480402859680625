"""`ClusterCache`, through which every read and write of the cached cluster goes."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from extender.arrays import Flags, Floats, Ints
from extender.model.constraints.preferences import Preferences
from extender.model.constraints.selectors import Selector
from extender.model.disruption.budgets import Budget
from extender.model.node import Node, aliases_of
from extender.model.pod import Pod
from extender.model.pools import POOL_LABELS
from extender.model.quantity import Amounts
from extender.scheduler.cache.holds import HoldOutcome
from extender.scheduler.cache.pools import Pools, most_selected_label
from extender.scheduler.cache.queries import resource_fit
from extender.scheduler.cache.queries.candidates import read_candidates, read_packing
from extender.scheduler.cache.queries.confirmed_use import confirmed_use
from extender.scheduler.cache.queries.node_loads import NodeLoads, node_loads
from extender.scheduler.cache.queries.over_request import MeasuredPods
from extender.scheduler.cache.queries.pool_loads import PoolLoads, pool_loads
from extender.scheduler.cache.queries.scale_down_blockers import BlockingPods
from extender.scheduler.cache.queries.spare import SpareNodeFinder, SpareNodes
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.cache.sync import WatchSync
from extender.scheduler.cache.trouble import TroubledNodes
from extender.scheduler.cache.wait_budget import WaitBudget
from extender.scheduler.results.overview import Trouble
from extender.scheduler.results.scale_down import ScaleDownBlocker
from extender.scheduler.scoring.candidates import Candidates, Packing
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.strategy import Strategy
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings, is_fresh


class ClusterCache:
    """The cluster's nodes, pods, disruption budgets and usage, and the pods that are held on a node.

    It is thread-safe: one lock guards all of it. `clock` gives the time in seconds. A result for some
    `FeasibleNodes` is an array in their order. Use is in millicores and bytes.
    """

    def __init__(self, clock: Callable[[], float], settings: UsageSettings | None = None) -> None:
        self.clock = clock
        self.sync = WatchSync(clock)
        # Re-entrant, so that a decision can keep it from reading the candidates until the pod is held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._state = ClusterState(settings or UsageSettings(), clock())
        self._wait_budget = WaitBudget()
        self._spare_node_finder = SpareNodeFinder(self._state)
        self._troubled_nodes = TroubledNodes(self._state, self.pools)
        self._pool_labels: tuple[str, ...] | None = None

    @property
    def settings(self) -> UsageSettings:
        return self._state.usage.settings

    # Updates from the watches and the metrics pollers.

    def put_node(self, node: Node) -> None:
        with self._lock:
            self._state.put_node(node)
            self._changed.notify_all()

    def remove_node(self, name: str) -> None:
        with self._lock:
            self._state.remove_node(name)

    def node_names(self) -> set[str]:
        with self._lock:
            return set(self._state.nodes.names())

    def put_pod(self, pod: Pod) -> None:
        with self._lock:
            self._state.put_pod(pod, self.clock(), may_be_outdated=self.sync.is_behind("pods"))
            self._changed.notify_all()

    def remove_pod(self, uid: str) -> None:
        with self._lock:
            self._state.remove_pod(uid, self.clock())
            self._changed.notify_all()

    def pod_uids(self) -> set[str]:
        """The UIDs of the pods that are bound, held, or waiting for a first attempt."""
        with self._lock:
            return {*self._state.pods.column_of, *self._state.unattempted_pods.uids()}

    def put_budget(self, budget: Budget) -> None:
        with self._lock:
            self._state.pods.budgets.put(budget)
            self._state.change_count += 1

    def remove_budget(self, key: str) -> None:
        with self._lock:
            self._state.pods.budgets.remove(key)
            self._state.change_count += 1

    def budget_keys(self) -> set[str]:
        """The namespace/name of each disruption budget."""
        with self._lock:
            return self._state.pods.budgets.all_keys()

    def bring_up_to_date(self) -> None:
        """Recompute the usage sums after a batch of changes, so that the next decision need not."""
        with self._lock:
            self._state.usage.bring_up_to_date(self.clock())

    def record(self, samples: Samples) -> None:
        """Add one poll's samples of pod use, node use and node pressure."""
        with self._lock:
            state, now = self._state, self.clock()
            sampler = state.usage.sampler
            sampler.record_pods(state.pods.bound_columns(samples.pods.keys), samples.pods, now)
            sampler.record_nodes(state.nodes.known_columns(samples.nodes.keys), samples.nodes, now)
            shares = np.array(list(samples.pressure.values()), float)
            sampler.record_pressure(state.nodes.known_columns(list(samples.pressure)), shares, now)
            state.usage.recount(now)
            state.change_count += 1

    def start_from_history(self, recent: Readings, longer: Readings) -> None:
        """Before the first samples, load each pod's mean use over the short and long smoothing windows."""
        with self._lock:
            pods, sampler = self._state.pods, self._state.usage.sampler
            sampler.start_pods_from(pods.bound_columns(recent.keys), recent, self.clock())
            sampler.start_demand_from(pods.bound_columns(longer.keys), longer, self.clock())

    # Reads and holds for scheduling decisions.

    def deciding(self, request_nodes: Sequence[Node] = ()) -> AbstractContextManager[object]:
        """A context manager that holds the lock, so that the cache does not change during a decision.

        `request_nodes` are the Node objects that kube-scheduler sent. Any that the watch has not shown yet
        are in the cache until the block ends.
        """
        return self._with_temporary_nodes(request_nodes) if request_nodes else self._lock

    @contextmanager
    def _with_temporary_nodes(self, request_nodes: Sequence[Node]) -> Iterator[None]:
        with self._lock:
            unseen = [node for node in request_nodes if not self._state.nodes.get(node.name)]
            for node in unseen:
                self._state.put_node(node)
            try:
                yield
            finally:
                for node in unseen:
                    self._state.remove_node_from_tables(node.name)

    def feasible_nodes(self, names: Sequence[str]) -> FeasibleNodes:
        """Look up nodes by name.

        The result is valid until a node is added or removed, so use it inside `deciding` on a live cache.
        """
        with self._lock:
            self._expire_holds()
            return self._state.nodes.by_name().feasible_nodes(names)

    def candidates(
        self,
        pod: Pod,
        preferences: Preferences,
        feasible: FeasibleNodes,
        levelled: tuple[str, ...],
        policy: Policy,
    ) -> Candidates:
        """All that scoring needs to know about the pod and its feasible nodes."""
        with self._lock:
            state, now = self._state, self.clock()
            failing = {*self._troubled_nodes.to_avoid(policy, now), *state.holds.failed_nodes(pod.uid)}
            return read_candidates(state, pod, preferences, feasible, levelled, policy.ceiling, failing, now)

    def marked_nodes(self, feasible: FeasibleNodes) -> Flags:
        """Whether Cluster Autoscaler has marked each node for removal."""
        with self._lock:
            return self._state.nodes.is_marked[feasible.columns]

    def packing(self, pod: Pod, candidates: Candidates) -> Packing:
        """The further figures that the `pack` strategy and the ranking of spare nodes need."""
        with self._lock:
            return read_packing(self._state, pod, candidates)

    def has_pool_strategies(self) -> bool:
        """Whether any node has a strategy label. If none does, most decisions need no pools."""
        return self._state.nodes.strategy_label_count > 0

    def pools(self, policy: Policy) -> Pools:
        """The nodes' pools, by the policy's pool label or else by the well-known ones."""
        with self._lock:
            if self._pool_labels is None and self.sync.listed and not policy.pool_label:
                # The label is chosen once, so that a new workload cannot rename every pool.
                pods = self._state.pods
                label = most_selected_label(pods.records[pods.needs_digest != 0].tolist())
                self._pool_labels = (*POOL_LABELS, label) if label else POOL_LABELS
            if policy.pool_label:
                return self._state.nodes.pools((policy.pool_label,), policy.strategy)
            return self._state.nodes.pools(self._pool_labels or POOL_LABELS, policy.strategy)

    def spare_nodes(self, policy: Policy) -> SpareNodes:
        """The nodes that their pools can do without. The result may be a second old."""
        with self._lock:
            return self._spare_node_finder.find(
                self.pools(policy), policy.ceiling, policy.autoscaler_flags, self.clock()
            )

    def times_it_fits(self, requests: Amounts, feasible: FeasibleNodes) -> dict[str, Floats]:
        """By resource: how many times the request fits on each node, beside its bound pods."""
        with self._lock:
            return resource_fit.times_it_fits(self._state.nodes, requests, feasible)

    def fits(self, requests: Amounts, feasible: FeasibleNodes) -> Flags:
        """Whether the requests fit on each node, beside its bound pods."""
        with self._lock:
            return resource_fit.fits(self._state.nodes, requests, feasible)

    def shortages(self, requests: Amounts, feasible: FeasibleNodes) -> dict[str, list[str]]:
        """The insufficient resources of each node that the requests do not fit, by node name."""
        with self._lock:
            return resource_fit.shortages(self._state.nodes, requests, feasible)

    def wait_for_watch(self, satisfied: Callable[[], bool]) -> None:
        """Wait briefly for watch events that make `satisfied` true, if the `WaitBudget` allows.

        kube-scheduler's watch may be ahead of ours, so it may already see room that the cache does not.
        """
        with self._lock:
            if satisfied():
                return
            wait = self._wait_budget.begin_wait(self.clock())
            if wait and self._changed.wait_for(satisfied, wait.seconds):
                wait.end_early(self.clock())

    def needs_events_without_delay(self) -> bool:
        """Whether watch events must be applied without delay, because a filter may have refused a pod.

        kube-scheduler retries a refused pod as soon as another ends, and the cache must show that end too.
        """
        return self._wait_budget.may_have_refused_pods(self.clock())

    def hold(self, pod: Pod, node: str, decided: bool) -> None:
        """Count the pod on the node until the watch shows where it was bound.

        `decided` is true if Plimsoll chose the node, and false if it only scored it highest.
        """
        with self._lock:
            self._state.hold(pod, node, decided, self.clock())

    def release_hold(self, uid: str, binding_failed: bool) -> None:
        """End the pod's hold at the start of a new attempt, so that the pod does not count against itself.

        With `binding_failed`, later attempts avoid the node that was chosen for it.
        """
        with self._lock:
            self._state.holds.supersede(uid, binding_failed)
            self._state.end_hold(uid, HoldOutcome.REPLACED, self.clock())

    def _expire_holds(self) -> None:
        # While the watch is behind, a hold may be the only record of a pod that has been bound.
        if not self.sync.is_behind("pods"):
            self._state.expire_holds(self.clock())

    def count_selected_pods(
        self, selector: Selector, feasible: FeasibleNodes, with_terminating: bool
    ) -> Ints:
        """The number of pods that the selector matches on each node."""
        with self._lock:
            pods = self._state.pods
            selected = pods.selected_by(selector)
            if not with_terminating:
                selected = selected[~pods.is_terminating[selected]]
            return np.bincount(pods.node[selected], minlength=self._state.nodes.capacity)[feasible.columns]

    def domains(self, topology_key: str, feasible: FeasibleNodes) -> Ints:
        """A number for each node's value of the topology key, or 0 if it lacks the label."""
        with self._lock:
            return self._state.nodes.domains(topology_key)[feasible.columns]

    def node(self, name: str) -> Node | None:
        with self._lock:
            return self._state.nodes.get(name)

    def find_pod(self, uid: str) -> Pod | None:
        """The bound or held pod with this UID, if there is one."""
        with self._lock:
            return self._state.pods.get(uid)

    def pod(self, uid: str) -> Pod:
        """Like `find_pod`, but raises KeyError if there is none."""
        with self._lock:
            pod: Pod = self._state.pods.records[self._state.pods.column_of[uid]]
            return pod

    def nodes(self) -> list[Node]:
        with self._lock:
            return list(self._state.nodes.records[self._state.nodes.is_known])

    def pods_on(self, node: str) -> list[Pod]:
        """The pods that are bound to the node or held on it."""
        with self._lock:
            pods, column = self._state.pods, self._state.nodes.column_of.get(node, -1)
            return list(pods.records[pods.node == column])

    def pods_of(self, parents: Iterable[str]) -> list[Pod]:
        """The pods of every revision of the workloads. `parents` are values of `Owner.parent`."""
        with self._lock:
            pods = self._state.pods
            found: list[Pod] = []
            for parent in parents:
                for controller in pods.controllers_of.get(parent, ()):
                    found.extend(pods.records[pods.by_controller.columns((parent, controller))])
            return found

    def pinned_pods(self, node: str) -> list[Pod]:
        """The node's pods that ask for pinned cores. A pod that is only held has no cores yet."""
        with self._lock:
            pods = self._state.pods
            if node not in pods.pinned_by_node:
                return []
            self._expire_holds()
            return list(pods.records[pods.pinned_by_node.columns(node)])

    def is_bound_or_gone(self, uid: str) -> bool:
        """Whether the watch has shown the pod bound, finished or deleted."""
        with self._lock:
            return self._state.is_bound_or_gone(uid)

    # Reads for `top`, the metrics, `rebalance` and the reports.

    def node_aliases(self) -> dict[str, str]:
        """The node name for each other name or address that a metric may give a node."""
        with self._lock:
            nodes = self._state.nodes.records[self._state.nodes.is_known]
        return aliases_of(nodes.tolist())

    def node_loads(self, resources: Sequence[str] = ()) -> NodeLoads:
        """How full each node is, in the measured resources and in any further `resources`."""
        with self._lock:
            self._expire_holds()
            return node_loads(self._state, resources, self.clock())

    def confirmed_use(self) -> Floats:
        """The use that both node and pod samples show. Shape (measured resources, nodes by name)."""
        with self._lock:
            return confirmed_use(self._state, self.clock())

    def workloads_over_requests(self, limit: int) -> dict[str, dict[str, float]]:
        """Measured use divided by requests, by namespace/Kind/name and resource, for those furthest over."""
        furthest = MeasuredPods.read(self._state, self._lock, self.clock()).furthest_over_requests(limit)
        with self._lock:
            return {name: workload.ratios for workload in furthest if (name := workload.name(self._state))}

    def pool_loads(self, policy: Policy) -> PoolLoads:
        with self._lock:
            self._expire_holds()
            return pool_loads(self._state, policy, self.pools(policy), self.spare_nodes(policy), self.clock())

    def scale_down_blockers(
        self, policy: Policy, pool_names: Collection[str] | None = None
    ) -> dict[str, ScaleDownBlocker]:
        """What blocks the removal of each node that its pool can do without. By default, in every pool."""
        with self._lock:
            pools, spare = self.pools(policy), self.spare_nodes(policy)
        pool_shrinks = np.array([strategy is Strategy.SHRINK for strategy in pools.strategies])
        is_pool_included = np.array([pool_names is None or name in pool_names for name in pools.names])
        is_blocked = spare.is_blocked(pool_shrinks) & is_pool_included[spare.pools]
        if not is_blocked.any():
            return {}
        columns, requested = spare.columns[is_blocked], spare.requested[is_blocked]
        with self._lock:
            blocking = BlockingPods.read(
                self._state, columns, requested, policy.autoscaler_flags, self.clock()
            )
        return blocking.by_node(self._budget_names_of)

    def pods_blocking_autoscaler(self, policy: Policy) -> BlockingPods:
        """The pods that their node's autoscaler would not evict, on every node."""
        with self._lock:
            columns = self._state.nodes.by_name().columns
            return BlockingPods.read(
                self._state, columns, np.zeros(len(columns)), policy.autoscaler_flags, self.clock()
            )

    def _budget_names_of(self, pod: Pod) -> list[str]:
        with self._lock:
            return [budget.name for budget in self._state.pods.budgets.selecting(pod.labels)]

    def nodes_in_trouble(self, policy: Policy) -> dict[str, Trouble]:
        with self._lock:
            return self._troubled_nodes.by_name(policy, self.clock())

    def nodes_where_pods_fail(self, policy: Policy) -> set[str]:
        """The nodes in trouble, and those with even one stuck workload.

        One is too little for new pods to avoid a node, but enough that no pod is moved there.
        """
        with self._lock:
            return {
                *self.nodes_in_trouble(policy),
                *self._state.stuck.suspects(self.clock(), min_workloads=1),
            }

    def use_of(self, uids: Sequence[str], figure: int = TYPICAL_USE) -> tuple[Floats, Flags]:
        """The pods' measured or estimated use, and whether each has a fresh sample.

        The use has shape (measured resources, pods). `figure` is a constant of `usage.estimate`.
        """
        with self._lock:
            usage, now = self._state.usage, self.clock()
            usage.bring_up_to_date(now)
            columns = np.array([self._state.pods.column_of[uid] for uid in uids], np.intp)
            return usage.pods.estimate[figure][:, columns], is_fresh(usage.pods.sampled_at[columns], now)

    def latest_use_of(self, uids: Sequence[str]) -> Floats:
        """The pods' latest samples. Shape (measured resources, pods)."""
        with self._lock:
            return self._state.usage.pods.latest_use[:, [self._state.pods.column_of[uid] for uid in uids]]

    def is_use_known(self, uids: Sequence[str]) -> Flags:
        """Whether each pod's typical use was measured or learned, and is not just its requests."""
        with self._lock:
            self._state.usage.bring_up_to_date(self.clock())
            columns = np.array([self._state.pods.column_of[uid] for uid in uids], np.intp)
            return self._state.usage.is_use_known(columns, self.clock())

    def uses_nothing(self, uids: Sequence[str]) -> Flags:
        """Whether each pod has no running container, although it was bound longer ago than the warm-up."""
        with self._lock:
            columns = np.array([self._state.pods.column_of[uid] for uid in uids], np.intp)
            return self._state.usage.pods.uses_nothing(columns, self.clock())

    def dropped_samples(self) -> dict[str, int]:
        """The number of impossible samples so far, by kind: of nodes, of pods and of pressure."""
        with self._lock:
            return dict(self._state.usage.sampler.dropped)

    def hold_counts(self) -> tuple[int, dict[HoldOutcome, int]]:
        """The number of current holds, and the number that have ended with each outcome."""
        with self._lock:
            self._expire_holds()
            return len(self._state.holds.began_at), dict(self._state.holds.outcome_counts)

    def unattempted_pod_ages(self, scheduler_name: str) -> list[float]:
        """The seconds that each pod which names this scheduler has waited for a first attempt."""
        with self._lock:
            return self._state.unattempted_pods.ages(scheduler_name, self._state.holds.began_at, self.clock())

    def wait_for_decision(self) -> None:
        """Wait for any decision in progress. Long loops in other threads call it, to free the CPU."""
        with self._lock:
            pass

    def is_responsive(self, timeout: float) -> bool:
        """Whether the lock can be taken within `timeout` seconds."""
        acquired = self._lock.acquire(timeout=timeout)
        if acquired:
            self._lock.release()
        return acquired
