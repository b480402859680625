"""Every pod's estimate, and each node's sum of them, kept ready as pods come and go."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.bounded_dict import BoundedDict
from extender.model.node import Node
from extender.model.pod import Pod
from extender.scheduler.results.explanation import Basis
from extender.scheduler.usage.demand import DemandKey, DemandTable, demand_key
from extender.scheduler.usage.estimate import HIGH_ESTIMATE, TYPICAL_USE, EstimateInputs, estimate, load_of
from extender.scheduler.usage.guess import DEFAULT_GUESS, guess_for, guess_without_a_request, lacks_request
from extender.scheduler.usage.members import StatefulSetMembers
from extender.scheduler.usage.resources import in_rows
from extender.scheduler.usage.sampling import Sampler
from extender.scheduler.usage.settings import FRESH_SECONDS, UsageSettings, is_fresh
from extender.scheduler.usage.tables import NodeUsage, PodUsage

FADE_HALF_LIFE_SECONDS = 15 * 60
# Samples go stale and pods warm up with no event to say so. Each poll recounts; this is for when none comes.
RECOUNT_SECONDS = 30
_NEW_PODS_REMEMBERED = 1024
_PODS_PER_BATCH = 20_000


class _NewPodKey(NamedTuple):
    """Everything that a new pod's estimate depends on. Pods with equal keys share one estimate."""

    demand: DemandKey
    guess: tuple[float, ...]
    lacks_request: tuple[bool, ...]
    earlier_use: tuple[float, ...]

    @property
    def requests(self) -> tuple[int, ...]:
        return self.demand[1]


class UsageModel:
    """The estimated use of every pod and node. The cluster cache supplies the column numbers.

    A pod that comes or goes is added to its node's sums or subtracted from them. `recount` computes the sums
    afresh, so that no error builds up.
    """

    def __init__(self, settings: UsageSettings, now: float) -> None:
        self.settings = settings
        self.nodes, self.pods = NodeUsage(), PodUsage()
        self._demands = DemandTable(settings.demand_smoothing)
        self.sampler = Sampler(self.nodes, self.pods, self._demands, settings)
        self._recounted_at = now
        self._any_estimate_due = False
        self._members = StatefulSetMembers(self.pods)
        self._of_new_pods = BoundedDict[_NewPodKey, tuple[Floats, Basis]](_NEW_PODS_REMEMBERED)
        self._guess_without_a_request = DEFAULT_GUESS
        self._is_guessing = False
        self.has_pressure = False
        """Whether any node has pressure. If none has, a decision need not read it."""

    def put_node(self, column: int, node: Node) -> None:
        self.nodes.make_room_for(column)
        self.nodes.reserved[:, column] = in_rows(node.reserved)
        self.nodes.machine_size[:, column] = in_rows(node.capacity)

    def forget_node(self, column: int) -> None:
        """Forget its samples, since a node that comes back under this name is another machine."""
        nodes = self.nodes
        nodes.bound[..., column] -= nodes.counted_outside_pods[..., column]
        nodes.counted_outside_pods[..., column] = nodes.seconds_averaged[column] = 0
        nodes.latest_outside[:, column] = nodes.smoothed_outside[:, column] = 0
        nodes.latest_use[:, column] = nodes.recounted_use[:, column] = nodes.previous_use[:, column] = 0
        nodes.machine_size[:, column] = nodes.pressure[column] = 0
        nodes.sampled_at[column] = nodes.pressure_at[column] = -np.inf

    def note_empty_node(self, column: int) -> None:
        """Reset the node's sums, since the rounding errors of earlier pods would show on an empty node."""
        self.nodes.bound[..., column] = self.nodes.counted_outside_pods[..., column]
        self.nodes.held[..., column] = 0

    def put_pod(self, column: int, pod: Pod, before: Pod | None, node: int, held: bool) -> None:
        """Add or update a pod. `before` is its previous record, if any, and `node` is its node's column."""
        pods = self.pods
        if before and not held and not pods.held[column] and _has_same_estimate(pod, before):
            self._move_pod(column, pod, node)
            return
        pods.make_room_for(column)
        if not before:
            self._members.arrive(pod, column)
        pod_key = self._new_pod_key(pod)
        self.nodes.make_room_for(node)
        workload = self._demands.join(pod_key.demand)
        if before:
            self._subtract_pod(column, before)
        started_at = np.inf if held else pod.started_at
        pods.node[column], pods.held[column], pods.workload[column] = node, held, workload
        pods.requests[:, column] = pod_key.requests
        pods.guess[:, column] = pod_key.guess
        pods.lacks_request[:, column] = pod_key.lacks_request
        pods.is_per_node[column] = pod.is_per_node
        pods.is_lowest_priority[column] = pod.is_lowest_priority
        pods.is_ready[column] = pod.ready is not False
        pods.is_steady[column] = pod.ready is not False and not pod.terminating
        pods.created_at[column], pods.started_at[column] = pod.created_at, started_at
        pods.warm_at[column] = started_at + (0 if pod.is_batch else self.settings.warm_up)
        unused_from = np.inf if held else pod.not_running_since + self.settings.warm_up
        pods.unused_from[column] = unused_from
        if started_at == np.inf and pods.sampled_at[column] == -np.inf and unused_from > self._recounted_at:
            # It has not started and has no sample, so it counts as any new pod of its kind does.
            pods.estimate_due[column] = False
            pods.estimate[..., column] = figures = self._of_new_pod(pod_key)[0][..., 0]
            sums = self.nodes.held if held else self.nodes.bound
            sums[..., node] += figures
        else:
            # Estimating many pods costs little more than one, so this waits until a node is read.
            pods.estimate_due[column] = self._any_estimate_due = True

    def _move_pod(self, column: int, pod: Pod, node: int) -> None:
        """Update a bound pod whose estimate stands. A simulation does this for every move that it tries."""
        nodes, pods = self.nodes, self.pods
        nodes.make_room_for(node)
        if node != pods.node[column] and not pods.estimate_due[column]:
            nodes.bound[..., pods.node[column]] -= pods.estimate[..., column]
            nodes.bound[..., node] += pods.estimate[..., column]
        pods.node[column], pods.created_at[column] = node, pod.created_at
        pods.is_steady[column] = pods.is_ready[column] and not pod.terminating

    def remove_pod(self, column: int, pod: Pod, now: float) -> None:
        self.sampler.note_departure(column, now)
        self._members.leave(pod, column)
        self._subtract_pod(column, pod)
        self.pods.clear(column)

    def of_new_pod(self, pod: Pod) -> tuple[Floats, Basis]:
        """Return what the pod will count for once it is held, with shape (figures, resources, 1)."""
        return self._of_new_pod(self._new_pod_key(pod))

    def held_load_without_guesses(self) -> Floats:
        """Return the held pods' load for display, with shape (resources, nodes).

        Guesses are left out, because they are high on purpose and serve only to place the next pod.
        """
        pods, held = self.pods, np.flatnonzero(self.pods.held)
        loads = load_of(pods.estimate[TYPICAL_USE][:, held], pods.requests[:, held], self.settings)
        return sum_by(pods.node[held], loads, self.nodes.capacity)

    def is_use_known(self, columns: Ints, now: float) -> Flags:
        pods = self.pods
        is_learned = self._demands.is_learned(pods.workload[columns])
        return is_fresh(pods.sampled_at[columns], now) | is_learned | pods.uses_nothing(columns, now)

    def current_use_of(self, columns: Ints, now: float) -> Floats:
        """Return each pod's fresh sample, or else its typical use, with shape (resources, pods).

        A pod that is not running has 0.
        """
        pods = self.pods
        is_sampled = is_fresh(pods.sampled_at[columns], now)
        has_started = np.isfinite(pods.started_at[columns]) | is_sampled
        is_running = has_started & np.isinf(pods.unused_from[columns])
        use = np.where(
            is_sampled, pods.latest_use.take(columns, 1), pods.estimate[TYPICAL_USE].take(columns, 1)
        )
        return np.asarray(use * is_running)

    def use_of_running_pods(self, now: float) -> Floats:
        """Return the sum of each node's pods' current use, with shape (resources, nodes)."""
        columns = self.pods.columns()
        return sum_by(self.pods.node[columns], self.current_use_of(columns, now), self.nodes.capacity)

    def high_estimate_of_stopped_pods(self, now: float) -> Floats:
        """Return the high estimate of the pods that run no container, with shape (resources, nodes)."""
        pods = self.pods
        (stopped,) = pods.uses_nothing(slice(None), now).nonzero()
        return sum_by(pods.node[stopped], pods.estimate[HIGH_ESTIMATE][:, stopped], self.nodes.capacity)

    def bring_up_to_date(self, now: float) -> None:
        """Compute the estimates that are due. Call it before reading any estimate or sum."""
        if abs(now - self._recounted_at) >= RECOUNT_SECONDS:
            self.recount(now)
        elif self._any_estimate_due:
            columns = np.flatnonzero(self.pods.estimate_due)
            # A held pod is never due: it has not started, and has no sample.
            np.add.at(self.nodes.bound.T, self.pods.node[columns], self._estimate(columns, now).T)

    def recount(self, now: float) -> None:
        """Estimate every pod again, and rebuild every node's sums."""
        nodes, pods, columns = self.nodes, self.pods, self.pods.columns()
        self._recounted_at = now
        self._of_new_pods.clear()
        self._keep_previous_node_samples()
        nodes.pressure[~is_fresh(nodes.pressure_at, now)] = 0
        self.has_pressure = bool(nodes.pressure.any())
        is_measuring = is_fresh(nodes.sampled_at, now).any() or is_fresh(pods.sampled_at, now).any()
        self._is_guessing = bool(is_measuring) and self.settings.guesses_high
        (warm,) = (is_fresh(pods.sampled_at, now) & (pods.seconds_averaged > 0) & ~pods.is_per_node).nonzero()
        self._guess_without_a_request = guess_without_a_request(
            pods.smoothed_use.take(warm, 1), pods.lacks_request.take(warm, 1)
        )
        # Held pods are summed in a second set of groups, after the bound ones.
        groups = pods.node[columns] + nodes.capacity * pods.held[columns]
        # An estimate takes some dozens of arrays, so a large cluster's pods are taken a part at a time.
        for part in np.array_split(columns, 1 + len(columns) // _PODS_PER_BATCH):
            self._estimate(part, now)
        sums = np.array([sum_by(groups, figure[:, columns], 2 * nodes.capacity) for figure in pods.estimate])

        # When a node's samples stop, its use outside pods fades. The node must neither look idle at once,
        # nor be avoided for ever.
        stale_for = np.clip(now - FRESH_SECONDS - nodes.sampled_at, 0, 50 * FADE_HALF_LIFE_SECONDS)
        fading = 0.5 ** (stale_for / FADE_HALF_LIFE_SECONDS)
        typical = np.maximum(nodes.smoothed_outside, 0) * fading
        high = np.maximum(typical, nodes.latest_outside * fading)
        nodes.counted_outside_pods[:] = typical, high, load_of(typical, 0, self.settings), high
        nodes.bound[:] = sums[..., : nodes.capacity] + nodes.counted_outside_pods
        nodes.held[:] = sums[..., nodes.capacity :]

    def _keep_previous_node_samples(self) -> None:
        nodes = self.nodes
        is_new = nodes.sampled_at != nodes.recounted_sample_at
        nodes.previous_use[:, is_new] = nodes.recounted_use[:, is_new]
        nodes.recounted_use[:], nodes.recounted_sample_at[:] = nodes.latest_use, nodes.sampled_at

    def _estimate(self, columns: Ints, now: float) -> Floats:
        """Estimate these pods. The caller must go on until no pod's estimate is due."""
        pods = self.pods
        requests, workloads = pods.requests.take(columns, 1), pods.workload[columns]
        is_warming, is_sampled = pods.is_warming(columns, now), is_fresh(pods.sampled_at[columns], now)
        # A batch pod does not warm up, but nothing is known of it either until its first sample.
        is_new = is_warming | (~is_sampled & (now < pods.started_at[columns] + self.settings.warm_up))
        guess = self._guess(pods.guess.take(columns, 1), pods.lacks_request.take(columns, 1))
        inputs = EstimateInputs(
            requests,
            np.maximum(self._demands.demand(workloads, requests), pods.earlier_use.take(columns, 1)),
            self._demands.start_up_peak.take(workloads, 1),
            guess * (is_new & self._needs_guess(workloads)),
            is_learned=self._demands.is_learned(workloads),
            is_warming=is_warming,
            is_sampled=is_sampled,
            smoothed_use=pods.smoothed_use.take(columns, 1),
            latest_use=pods.latest_use.take(columns, 1),
            uses_nothing=pods.uses_nothing(columns, now),
        )
        pods.estimate[..., columns] = figures = estimate(inputs, self.settings)
        pods.estimate_due[columns] = self._any_estimate_due = False
        return figures

    def _new_pod_key(self, pod: Pod) -> _NewPodKey:
        return _NewPodKey(demand_key(pod), guess_for(pod), lacks_request(pod), self._members.earlier_use(pod))

    def _of_new_pod(self, pod_key: _NewPodKey) -> tuple[Floats, Basis]:
        """Replicas come in bursts, and demand changes only with a poll, so the answer is kept until then."""
        answer = self._of_new_pods.get(pod_key)
        if answer is None:
            by_resource = [pod_key.requests, pod_key.guess, pod_key.lacks_request, pod_key.earlier_use]
            requests, guess, lacks, earlier_use = np.array(by_resource, float)[..., None]
            workload = np.array([self._demands.find(pod_key.demand)])
            is_learned = self._demands.is_learned(workload)
            inputs = EstimateInputs(
                requests,
                np.maximum(self._demands.demand(workload, requests), earlier_use),
                self._demands.start_up_peak[:, workload],
                self._guess(guess, lacks > 0) * self._needs_guess(workload),
                is_learned,
            )
            unlearned = Basis.GUESSED if self._is_guessing else Basis.REQUESTS
            basis = Basis.LEARNED if is_learned[0] else unlearned
            answer = estimate(inputs, self.settings), basis
            self._of_new_pods.put(pod_key, answer)
        return answer

    def _guess(self, own: Floats, lacks_request: Flags) -> Floats:
        return np.where(lacks_request, np.minimum(own, self._guess_without_a_request), own)

    def _needs_guess(self, workloads: Ints) -> Flags:
        """Without metrics every pod goes by its requests, and doubling some would only skew that."""
        return ~self._demands.is_learned(workloads) & self._is_guessing

    def _subtract_pod(self, column: int, pod: Pod) -> None:
        pods = self.pods
        self._demands.leave(demand_key(pod))
        if not pods.estimate_due[column]:
            sums = self.nodes.held if pods.held[column] else self.nodes.bound
            sums[..., pods.node[column]] -= pods.estimate[..., column]


def _has_same_estimate(pod: Pod, before: Pod) -> bool:
    """Whether the records differ only in fields that no estimate depends on."""
    return pod == replace(before, node=pod.node, terminating=pod.terminating, created_at=pod.created_at)
