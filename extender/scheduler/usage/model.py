"""Every pod's estimate, and each node's sum of them, kept ready as pods come and go."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.model.node import Node
from extender.model.pod import Pod
from extender.recent import Recent
from extender.scheduler.usage.demand import DemandKey, DemandTable, demand_key
from extender.scheduler.usage.estimate import PEAK_USE, TYPICAL_USE, Evidence, estimate, load_of
from extender.scheduler.usage.guess import BLIND_GUESS, guess_for, guess_without_a_request, lacks_request
from extender.scheduler.usage.members import Members
from extender.scheduler.usage.resources import in_rows
from extender.scheduler.usage.sampling import Sampler
from extender.scheduler.usage.settings import FRESH_SECONDS, UsageSettings, is_fresh
from extender.scheduler.usage.tables import NodeUsage, PodUsage

FADE_HALF_LIFE_SECONDS = 15 * 60
# Samples go stale and pods warm up with no event to say so. Each poll recounts; this is for when none comes.
RECOUNT_SECONDS = 30
_NEW_PODS_REMEMBERED = 1024
_PODS_AT_A_TIME = 20_000


class Basis(StrEnum):
    """What a new pod's load rests on."""

    LEARNED = "learned"
    GUESSED = "guessed"
    REQUESTS = "requests"


class _Likeness(NamedTuple):
    """New pods that agree in these count for the same."""

    key: DemandKey
    guess: tuple[float, ...]
    lacks_request: tuple[bool, ...]
    earlier_use: tuple[float, ...]


class UsageModel:
    """A change adds to its node's sums or takes from them. `recount` sums afresh, so no error builds up."""

    def __init__(self, settings: UsageSettings, now: float) -> None:
        self.settings = settings
        self.nodes, self.pods = NodeUsage(), PodUsage()
        self._demands = DemandTable(settings.demand_smoothing)
        self.sampler = Sampler(self.nodes, self.pods, self._demands, settings)
        self._recounted_at = now
        self._any_estimate_due = False
        self._members = Members(self.pods)
        self._of_new_pods = Recent[_Likeness, tuple[Floats, Basis]](_NEW_PODS_REMEMBERED)
        self._guess_without_a_request = BLIND_GUESS
        self._is_guessing = False
        self.has_pressure = False
        """Whether any node has some. Most decisions are spared looking."""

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
        """Adding and taking away leaves a trace in the last digits, which on an empty node would show."""
        self.nodes.bound[..., column] = self.nodes.counted_outside_pods[..., column]
        self.nodes.held[..., column] = 0

    def put_pod(self, column: int, pod: Pod, before: Pod | None, node: int, held: bool) -> None:
        """`before` is what the column held until now, if it was this pod already."""
        pods = self.pods
        pods.make_room_for(column)
        if not before:
            self._members.arrive(pod, column)
        like = self._likeness(pod)
        self.nodes.make_room_for(node)
        workload = self._demands.join(like.key)
        if before:
            self._withdraw(column, before)
        started_at = np.inf if held else pod.started_at
        pods.node[column], pods.held[column], pods.workload[column] = node, held, workload
        pods.requests[:, column], pods.guess[:, column] = like.key[1], like.guess
        pods.lacks_request[:, column], pods.is_per_node[column] = like.lacks_request, pod.is_per_node
        pods.is_lowest_priority[column] = pod.is_lowest_priority
        pods.is_ready[column] = pod.ready is not False
        pods.is_steady[column] = pod.ready is not False and not pod.terminating
        pods.created_at[column], pods.started_at[column] = pod.created_at, started_at
        pods.warm_at[column] = started_at + (0 if pod.is_batch else self.settings.warm_up)
        unused_from = np.inf if held else pod.not_running_since + self.settings.warm_up
        pods.unused_from[column] = unused_from
        if started_at == np.inf and pods.sampled_at[column] == -np.inf and unused_from > self._recounted_at:
            pods.estimate_due[column] = False
            pods.estimate[..., column] = figures = self._of_new_pod(like)[0][..., 0]
            (self.nodes.held if held else self.nodes.bound)[..., node] += figures
        else:
            # Estimating many pods costs little more than one, so this waits until a node is read.
            pods.estimate_due[column] = self._any_estimate_due = True

    def remove_pod(self, column: int, pod: Pod, now: float) -> None:
        self.sampler.note_departure(column, now)
        self._members.leave(pod, column)
        self._withdraw(column, pod)
        self.pods.clear(column)

    def of_new_pod(self, pod: Pod) -> tuple[Floats, Basis]:
        """Give what this pod will count for once it is held."""
        return self._of_new_pod(self._likeness(pod))

    def held_load_without_guesses(self) -> Floats:
        """Give each node's figure for people to read. A guess is only there to steer the next pod."""
        pods, held = self.pods, np.flatnonzero(self.pods.held)
        loads = load_of(pods.estimate[TYPICAL_USE][:, held], pods.requests[:, held], self.settings)
        return sum_by(pods.node[held], loads, self.nodes.capacity)

    def is_use_known(self, columns: Ints, now: float) -> Flags:
        pods = self.pods
        is_learned = self._demands.is_learned(pods.workload[columns])
        return is_fresh(pods.sampled_at[columns], now) | is_learned | pods.uses_nothing(columns, now)

    def current_use_of(self, columns: Ints, now: float) -> Floats:
        """By resource and pod: its latest sample, or else its estimate. 0 for a pod that is not running."""
        pods = self.pods
        is_sampled = is_fresh(pods.sampled_at[columns], now)
        is_running = (np.isfinite(pods.started_at[columns]) | is_sampled) & np.isinf(
            pods.unused_from[columns]
        )
        use = np.where(
            is_sampled, pods.latest_use.take(columns, 1), pods.estimate[TYPICAL_USE].take(columns, 1)
        )
        return np.asarray(use * is_running)

    def use_of_running_pods(self, now: float) -> Floats:
        """By resource and node: the sum of its pods' current use."""
        columns = self.pods.columns()
        return sum_by(self.pods.node[columns], self.current_use_of(columns, now), self.nodes.capacity)

    def peak_use_kept_for_stopped_pods(self, now: float) -> Floats:
        """By resource and node: the part of its peak use that is for pods which use nothing."""
        pods = self.pods
        (stopped,) = pods.uses_nothing(slice(None), now).nonzero()
        return sum_by(pods.node[stopped], pods.estimate[PEAK_USE][:, stopped], self.nodes.capacity)

    def bring_up_to_date(self, now: float) -> None:
        """Call this before reading any estimate or sum."""
        if abs(now - self._recounted_at) >= RECOUNT_SECONDS:
            self.recount(now)
        elif self._any_estimate_due:
            columns = np.flatnonzero(self.pods.estimate_due)
            # A held pod is never due: it has not started, and has no sample.
            np.add.at(self.nodes.bound.T, self.pods.node[columns], self._estimate(columns, now).T)

    def recount(self, now: float) -> None:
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
        for part in np.array_split(columns, 1 + len(columns) // _PODS_AT_A_TIME):
            self._estimate(part, now)
        sums = np.array([sum_by(groups, figure[:, columns], 2 * nodes.capacity) for figure in pods.estimate])

        # A hot node must not suddenly look cool when its samples stop, nor be shut out for good.
        stale_for = np.clip(now - FRESH_SECONDS - nodes.sampled_at, 0, 50 * FADE_HALF_LIFE_SECONDS)
        fading = 0.5 ** (stale_for / FADE_HALF_LIFE_SECONDS)
        typical = np.maximum(nodes.smoothed_outside, 0) * fading
        peak = np.maximum(typical, nodes.latest_outside * fading)
        nodes.counted_outside_pods[:] = typical, peak, load_of(typical, 0, self.settings), peak
        nodes.bound[:] = sums[..., : nodes.capacity] + nodes.counted_outside_pods
        nodes.held[:] = sums[..., nodes.capacity :]

    def _keep_previous_node_samples(self) -> None:
        nodes = self.nodes
        is_new = nodes.sampled_at != nodes.recounted_sample_at
        nodes.previous_use[:, is_new] = nodes.recounted_use[:, is_new]
        nodes.recounted_use[:], nodes.recounted_sample_at[:] = nodes.latest_use, nodes.sampled_at

    def _estimate(self, columns: Ints, now: float) -> Floats:
        """Estimate these pods. The caller must leave none that is due."""
        pods = self.pods
        requests, workloads = pods.requests.take(columns, 1), pods.workload[columns]
        is_warming, is_sampled = pods.is_warming(columns, now), is_fresh(pods.sampled_at[columns], now)
        # A batch pod does not warm up, but nothing is known of it either until its first sample.
        is_new = is_warming | (~is_sampled & (now < pods.started_at[columns] + self.settings.warm_up))
        guess = self._guess(pods.guess.take(columns, 1), pods.lacks_request.take(columns, 1))
        evidence = Evidence(
            requests,
            np.maximum(self._demands.demand(workloads, requests), pods.earlier_use.take(columns, 1)),
            self._demands.start_up_peak.take(workloads, 1),
            guess * (is_new & self._is_guessed_at(workloads)),
            is_learned=self._demands.is_learned(workloads),
            is_warming=is_warming,
            is_sampled=is_sampled,
            smoothed_use=pods.smoothed_use.take(columns, 1),
            latest_use=pods.latest_use.take(columns, 1),
            uses_nothing=pods.uses_nothing(columns, now),
        )
        pods.estimate[..., columns] = figures = estimate(evidence, self.settings)
        pods.estimate_due[columns] = self._any_estimate_due = False
        return figures

    def _likeness(self, pod: Pod) -> _Likeness:
        return _Likeness(demand_key(pod), guess_for(pod), lacks_request(pod), self._members.earlier_use(pod))

    def _of_new_pod(self, like: _Likeness) -> tuple[Floats, Basis]:
        """Like pods come in bursts, and demand changes only with a poll, so the answer is kept until then."""
        answer = self._of_new_pods.get(like)
        if answer is None:
            requests, guess, lacks, earlier_use = np.array([like.key[1], *like[1:]], float)[..., None]
            workload = np.array([self._demands.find(like.key)])
            is_learned = self._demands.is_learned(workload)
            evidence = Evidence(
                requests,
                np.maximum(self._demands.demand(workload, requests), earlier_use),
                self._demands.start_up_peak[:, workload],
                self._guess(guess, lacks > 0) * self._is_guessed_at(workload),
                is_learned,
            )
            unlearned = Basis.GUESSED if self._is_guessing else Basis.REQUESTS
            basis = Basis.LEARNED if is_learned[0] else unlearned
            answer = estimate(evidence, self.settings), basis
            self._of_new_pods.put(like, answer)
        return answer

    def _guess(self, own: Floats, lacks_request: Flags) -> Floats:
        return np.where(lacks_request, np.minimum(own, self._guess_without_a_request), own)

    def _is_guessed_at(self, workloads: Ints) -> Flags:
        """Without metrics every pod goes by its requests, and doubling some would only skew that."""
        return ~self._demands.is_learned(workloads) & self._is_guessing

    def _withdraw(self, column: int, pod: Pod) -> None:
        pods = self.pods
        self._demands.leave(demand_key(pod))
        if not pods.estimate_due[column]:
            sums = self.nodes.held if pods.held[column] else self.nodes.bound
            sums[..., pods.node[column]] -= pods.estimate[..., column]
