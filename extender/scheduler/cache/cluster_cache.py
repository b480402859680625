"""The cache: every change to the tables and every read of them goes through here, under one lock."""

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
from extender.scheduler.cache.holds import Ending
from extender.scheduler.cache.pools import Pools, label_most_selected_by
from extender.scheduler.cache.queries import room
from extender.scheduler.cache.queries.candidates import read_candidates, read_packing
from extender.scheduler.cache.queries.confirmed_use import confirmed_use
from extender.scheduler.cache.queries.node_loads import NodeLoads, node_loads
from extender.scheduler.cache.queries.pool_loads import PoolLoads, pool_loads
from extender.scheduler.cache.queries.scale_down_blockers import BlockingPods, ScaleDownBlocker
from extender.scheduler.cache.queries.spare import Spare, SpareNodes
from extender.scheduler.cache.state import ClusterState
from extender.scheduler.cache.sync import Sync
from extender.scheduler.cache.trouble import Trouble, TroubledNodes
from extender.scheduler.cache.wait_budget import WaitBudget
from extender.scheduler.scoring.candidates import Candidates, Packing
from extender.scheduler.scoring.feasible_nodes import FeasibleNodes
from extender.scheduler.scoring.policy import Policy, Strategy
from extender.scheduler.usage.estimate import TYPICAL_USE
from extender.scheduler.usage.samples import Readings, Samples
from extender.scheduler.usage.settings import UsageSettings, is_fresh


class ClusterCache:
    def __init__(self, clock: Callable[[], float], settings: UsageSettings | None = None) -> None:
        self.clock = clock
        self.sync = Sync(clock)
        # It is re-entrant, so that a decision can hold it from reading the candidates to booking the winner.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._state = ClusterState(settings or UsageSettings(), clock())
        self._wait_budget = WaitBudget()
        self._spare = SpareNodes(self._state)
        self._trouble = TroubledNodes(self._state, self.pools)
        self._pool_labels: tuple[str, ...] | None = None

    @property
    def settings(self) -> UsageSettings:
        return self._state.usage.settings

    # What the cluster tells us.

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
        with self._lock:
            return {*self._state.pods.column_of, *self._state.waiting.uids()}

    def put_budget(self, budget: Budget) -> None:
        with self._lock:
            self._state.pods.budgets.put(budget)
            self._state.changes += 1

    def remove_budget(self, key: str) -> None:
        with self._lock:
            self._state.pods.budgets.remove(key)
            self._state.changes += 1

    def budget_keys(self) -> set[str]:
        with self._lock:
            return self._state.pods.budgets.all_keys()

    def bring_up_to_date(self) -> None:
        """Leave the sums ready after a batch of changes, so that the next decision need not."""
        with self._lock:
            self._state.usage.bring_up_to_date(self.clock())

    def record(self, samples: Samples) -> None:
        with self._lock:
            state, sampler, now = self._state, self._state.usage.sampler, self.clock()
            sampler.record_pods(state.pods.bound_columns(samples.pods.keys), samples.pods, now)
            sampler.record_nodes(state.nodes.known_columns(samples.nodes.keys), samples.nodes, now)
            shares = np.array(list(samples.pressure.values()), float)
            sampler.record_pressure(state.nodes.known_columns(list(samples.pressure)), shares, now)
            state.usage.recount(now)
            state.changes += 1

    def start_from_history(self, recent: Readings, longer: Readings) -> None:
        """Before the first samples, take in each pod's mean use over the two smoothing windows."""
        with self._lock:
            pods, sampler = self._state.pods, self._state.usage.sampler
            sampler.start_pods_from(pods.bound_columns(recent.keys), recent, self.clock())
            sampler.start_demand_from(pods.bound_columns(longer.keys), longer, self.clock())

    # What a decision needs.

    def deciding(self, carried: Sequence[Node] = ()) -> AbstractContextManager[object]:
        """Keep other threads out meanwhile. Nodes that came with a request stand in for any not yet seen."""
        return self._with_stand_ins(carried) if carried else self._lock

    @contextmanager
    def _with_stand_ins(self, carried: Sequence[Node]) -> Iterator[None]:
        with self._lock:
            unseen = [node for node in carried if not self._state.nodes.get(node.name)]
            for node in unseen:
                self._state.put_node(node)
            try:
                yield
            finally:
                for node in unseen:
                    self._state.forget_node(node.name)

    def offer(self, names: Sequence[str]) -> FeasibleNodes:
        """The offer holds until a node comes or goes, so a live cache gives it only while `deciding`."""
        with self._lock:
            self._expire_holds()
            return self._state.nodes.by_name().offer(names)

    def candidates(
        self,
        pod: Pod,
        preferences: Preferences,
        offer: FeasibleNodes,
        levelled: tuple[str, ...],
        policy: Policy,
    ) -> Candidates:
        with self._lock:
            state, now = self._state, self.clock()
            failing = {*self._trouble.to_avoid(policy, now), *state.holds.failed_nodes(pod.uid)}
            return read_candidates(state, pod, preferences, offer, levelled, policy.ceiling, failing, now)

    def marked_nodes(self, offer: FeasibleNodes) -> Flags:
        """Pick out the nodes that an autoscaler means to remove."""
        with self._lock:
            return self._state.nodes.is_marked[offer.columns]

    def packing(self, pod: Pod, candidates: Candidates) -> Packing:
        with self._lock:
            return read_packing(self._state, pod, candidates)

    def has_pool_strategies(self) -> bool:
        """Say whether any node's label names a strategy. If none does, most decisions need no pools."""
        return self._state.nodes.with_a_strategy > 0

    def pools(self, policy: Policy) -> Pools:
        with self._lock:
            if self._pool_labels is None and self.sync.listed and not policy.pool_label:
                # This is chosen once, so that a new workload cannot rename every pool.
                pods = self._state.pods
                selected_by = label_most_selected_by(pods.records[pods.needs != 0].tolist())
                self._pool_labels = (*POOL_LABELS, selected_by) if selected_by else POOL_LABELS
            labels = (policy.pool_label,) if policy.pool_label else self._pool_labels or POOL_LABELS
            return self._state.nodes.pools(labels, policy.strategy)

    def spare_nodes(self, policy: Policy) -> Spare:
        """This may be a second old."""
        with self._lock:
            return self._spare.find(self.pools(policy), policy.ceiling, policy.autoscaler_flags, self.clock())

    def room(self, requests: Amounts, offer: FeasibleNodes) -> dict[str, Floats]:
        """For each resource, say how many times the request fits on each node, beside its bound pods."""
        with self._lock:
            return room.times_it_fits(self._state.nodes, requests, offer)

    def fits(self, requests: Amounts, offer: FeasibleNodes) -> Flags:
        with self._lock:
            return room.fits(self._state.nodes, requests, offer)

    def shortages(self, requests: Amounts, offer: FeasibleNodes) -> dict[str, list[str]]:
        with self._lock:
            return room.shortages(self._state.nodes, requests, offer)

    def wait_for_watch(self, satisfied: Callable[[], bool]) -> None:
        """kube-scheduler's watch may be ahead of ours, so give ours a moment, if the budget allows."""
        with self._lock:
            if satisfied() or not (wait := self._wait_budget.begin_wait(self.clock())):
                return
            if self._changed.wait_for(satisfied, wait.seconds):
                wait.end_early(self.clock())

    def needs_news_at_once(self) -> bool:
        """kube-scheduler retries a refused pod as soon as another ends, and we must have seen that too."""
        return self._wait_budget.is_any_pod_refused(self.clock())

    def hold(self, pod: Pod, node: str, decided: bool) -> None:
        """Book the pod on the node until the watch shows where it went."""
        with self._lock:
            self._state.hold(pod, node, decided, self.clock())

    def reconsider(self, uid: str, binding_failed: bool) -> None:
        """The pod is being asked about again, so its hold must not count against it."""
        with self._lock:
            self._state.holds.supersede(uid, binding_failed)
            self._state.end_hold(uid, Ending.REPLACED, self.clock())

    def _expire_holds(self) -> None:
        # While the watch is behind, a hold may be the only record of a pod that has been bound.
        if not self.sync.is_behind("pods"):
            self._state.expire_holds(self.clock())

    def selected_pods(self, selector: Selector, offer: FeasibleNodes, with_terminating: bool) -> Ints:
        """Count, on each node, the pods that the selector matches."""
        with self._lock:
            pods = self._state.pods
            selected = pods.selected_by(selector)
            selected = selected if with_terminating else selected[~pods.is_terminating[selected]]
            return np.bincount(pods.node[selected], minlength=self._state.nodes.capacity)[offer.columns]

    def domains(self, topology_key: str, offer: FeasibleNodes) -> Ints:
        """Give each node a number for its value of this label, and 0 where it has none."""
        with self._lock:
            return self._state.nodes.domains(topology_key)[offer.columns]

    def node(self, name: str) -> Node | None:
        with self._lock:
            return self._state.nodes.get(name)

    def find_pod(self, uid: str) -> Pod | None:
        with self._lock:
            return self._state.pods.get(uid)

    def pod(self, uid: str) -> Pod:
        with self._lock:
            pod: Pod = self._state.pods.records[self._state.pods.column_of[uid]]
            return pod

    def nodes(self) -> list[Node]:
        with self._lock:
            return list(self._state.nodes.records[self._state.nodes.is_known])

    def pods_on(self, node: str) -> list[Pod]:
        with self._lock:
            pods, column = self._state.pods, self._state.nodes.column_of.get(node, -1)
            return list(pods.records[pods.node == column])

    def pods_of(self, parents: Iterable[str]) -> list[Pod]:
        """Give the pods of every revision of these workloads."""
        with self._lock:
            pods = self._state.pods
            keys = ((parent, each) for parent in parents for each in pods.controllers_of.get(parent, ()))
            return [pod for key in keys for pod in pods.records[pods.by_controller.columns(key)]]

    def pinned_pods(self, node: str) -> list[Pod]:
        """Give the node's pods that ask for pinned cores. Those that are only held have no cores yet."""
        with self._lock:
            pods = self._state.pods
            if node not in pods.pinned_by_node:
                return []
            self._expire_holds()
            return list(pods.records[pods.pinned_by_node.columns(node)])

    def is_settled(self, uid: str) -> bool:
        with self._lock:
            return self._state.is_settled(uid)

    # What people want to see.

    def node_aliases(self) -> dict[str, str]:
        with self._lock:
            nodes = self._state.nodes.records[self._state.nodes.is_known]
        return aliases_of(nodes.tolist())

    def node_loads(self, resources: Sequence[str] = ()) -> NodeLoads:
        with self._lock:
            self._expire_holds()
            return node_loads(self._state, resources, self.clock())

    def confirmed_use(self) -> Floats:
        with self._lock:
            return confirmed_use(self._state, self.clock())

    def pool_loads(self, policy: Policy) -> PoolLoads:
        with self._lock:
            self._expire_holds()
            return pool_loads(self._state, policy, self.pools(policy), self.spare_nodes(policy), self.clock())

    def keepers(
        self, policy: Policy, pool_names: Collection[str] | None = None
    ) -> dict[str, ScaleDownBlocker]:
        """What blocks each node that its pool could do without, by name. By default, in every pool."""
        with self._lock:
            pools, spare = self.pools(policy), self.spare_nodes(policy)
        shrinks = np.array([strategy is Strategy.SHRINK for strategy in pools.strategies])
        is_wanted = np.array([pool_names is None or name in pool_names for name in pools.names])
        is_blocked = spare.blocked(shrinks) & is_wanted[spare.pools]
        if not is_blocked.any():
            return {}
        columns, requested = spare.columns[is_blocked], spare.requested[is_blocked]
        with self._lock:
            blocking = BlockingPods.read(
                self._state, columns, requested, policy.autoscaler_flags, self.clock()
            )
        return blocking.by_node(self._budgets_of)

    def _budgets_of(self, pod: Pod) -> list[str]:
        with self._lock:
            return [budget.name for budget in self._state.pods.budgets.selecting(pod.labels)]

    def nodes_in_trouble(self, policy: Policy) -> dict[str, Trouble]:
        with self._lock:
            return self._trouble.by_name(policy, self.clock())

    def nodes_where_pods_fail(self, policy: Policy) -> set[str]:
        """One stuck workload is too little to shun a node for, and enough not to evict a pod for it."""
        with self._lock:
            return {*self.nodes_in_trouble(policy), *self._state.stuck.suspects(self.clock(), least=1)}

    def use_of(self, uids: Sequence[str], figure: int = TYPICAL_USE) -> tuple[Floats, Flags]:
        """Give what these pods use, measured or estimated, and whether each has a fresh sample."""
        with self._lock:
            usage, now = self._state.usage, self.clock()
            usage.bring_up_to_date(now)
            columns = np.array([self._state.pods.column_of[uid] for uid in uids], np.intp)
            return usage.pods.estimate[figure][:, columns], is_fresh(usage.pods.sampled_at[columns], now)

    def latest_use_of(self, uids: Sequence[str]) -> Floats:
        with self._lock:
            return self._state.usage.pods.latest_use[:, [self._state.pods.column_of[uid] for uid in uids]]

    def is_use_known(self, uids: Sequence[str]) -> Flags:
        """Say of each pod whether its typical use was measured or learned, and is not just its requests."""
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
        """How many impossible samples have come: of nodes, of pods and of pressure."""
        with self._lock:
            return dict(self._state.usage.sampler.dropped)

    def hold_counts(self) -> tuple[int, dict[Ending, int]]:
        """Say how many holds there are, and how many have ended in each way."""
        with self._lock:
            self._expire_holds()
            return len(self._state.holds.began), dict(self._state.holds.endings)

    def unattempted(self, scheduler_name: str) -> list[float]:
        """Say how long each pod that names this scheduler has waited for a first attempt."""
        with self._lock:
            return self._state.waiting.ages(scheduler_name, self._state.holds.began, self.clock())

    def give_way(self) -> None:
        """Wait out any decision. Long loops in other threads call this, so as not to fight it for the CPU."""
        with self._lock:
            pass

    def responsive(self, timeout: float) -> bool:
        acquired = self._lock.acquire(timeout=timeout)
        if acquired:
            self._lock.release()
        return acquired
