"""Playing the pods' use against a placement of them, over days or for one moment.

Pods go by their place in `Simulation.running`, and nodes by theirs in order of name.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from extender.arrays import Flags, Floats, Ints, sum_by
from extender.model.pod import Pod
from extender.model.quantity import Amounts
from extender.scheduler.scoring.policy import Policy
from extender.scheduler.usage.resources import MEASURED, in_rows
from extender.scheduler.usage.samples import Readings, Samples
from extender.simulation.simulation import Simulation
from extender.snapshot.history.node_history import UNITS
from extender.snapshot.history.usage_history import UsageHistory
from extender.snapshot.snapshot import Snapshot

# With fewer steps than this there would be next to nothing to learn from, or to judge by.
LEAST_STEPS = 12


@dataclass(frozen=True)
class Churn:
    """This is how the pods of each step differed from today's, which every placement keeps."""

    scale: Floats
    """This is each row's count of pods at each step, against today's. A service that had none counts 1."""
    ran: Flags
    """This says whether it had any."""
    unmatched: Floats
    """This is what ran of workloads that have no pod today, by resource, node and step."""
    unmatched_pods: Floats


@dataclass(frozen=True)
class Replay:
    series: Floats
    """This is use by resource, row and step. A row is a workload's mean, or one pod's own."""
    rows: Ints
    factors: Floats
    """Each pod uses its row times its factor, wherever it runs."""
    outside_pods: Floats
    learned: Floats
    """This is what Plimsoll may know of each pod, and is NaN for a pod of which it knows nothing."""
    judged: slice
    """Placements are judged on these steps."""
    times: Floats | None = None
    step_hours: float = 0
    churn: Churn | None = None

    @classmethod
    def of_one_moment(cls, simulation: Simulation, snapshot: Snapshot) -> "Replay":
        """A pod that nothing is known of counts its real requests, and no stand-in for an absent one."""
        start, uids = simulation.start, [each.pod.uid for each in simulation.running]
        (estimated, _), is_known = simulation.cache.use_of(uids), simulation.cache.is_use_known(uids)
        use, homes = np.where(is_known, estimated, requests_of(simulation)), homes_of(simulation)
        on_nodes, with_stand_ins = (sum_by(homes, each, len(start.names)) for each in (use, estimated))
        # What a node's own sample shows beyond the rest may be the use of those pods.
        shown = np.minimum(_node_samples(simulation, snapshot), start.typical_use)
        outside = np.maximum(np.maximum(start.typical_use - with_stand_ins, shown - on_nodes), 0)
        rows, learned = np.arange(len(uids)), np.where(is_known, use, np.nan)
        return cls(use[..., None], rows, np.ones_like(use), outside, learned, slice(None))

    @classmethod
    def of_history(cls, simulation: Simulation, history: UsageHistory, moment: "Replay") -> "Replay | None":
        """The first half is learned from, and the second is judged on."""
        steps = history.covered_steps()
        if len(steps) < LEAST_STEPS:
            return None
        half, counts = len(steps) // 2, history.pods[:, steps].astype(np.float32)
        use, ran = history.use[..., steps] * UNITS[:, None, None].astype(np.float32), counts > 0
        row_of = {name: row for row, name in enumerate(history.workloads) if ran[row].any()}
        rows = np.array([row_of.get(each.workload, -1) for each in simulation.running], np.intp)
        # What its workload has used says nothing of a pod that runs no container.
        rows[simulation.cache.uses_nothing([info.pod.uid for info in simulation.running])] = -1
        factors = (
            np.array(
                [history.factors.get(each.pod.key, [1] * len(MEASURED)) for each in simulation.running], float
            )
            .reshape(-1, len(MEASURED))
            .T
        )
        with np.errstate(invalid="ignore"):
            means = use[..., :half].sum(axis=2) / ran[:, :half].sum(axis=1)
        learned = np.where(rows >= 0, means[:, rows] * factors, np.nan)

        # Between its runs a Job uses nothing. Any other workload runs today, so its mean fills its gaps.
        is_batch = (
            np.bincount(rows + 1, [each.pod.is_batch for each in simulation.running], len(ran) + 1)[1:] > 0
        )
        usual = use.sum(axis=2) / np.maximum(ran.sum(axis=1), 1) * ~is_batch
        use = np.where(ran, use, usual[..., None]).astype(np.float32)
        today = np.maximum(np.bincount(rows + 1, minlength=len(ran) + 1)[1:, None], 1)
        scale = np.where(ran | is_batch[:, None], counts / today, 1)

        # A pod with no history gets a row of its own, with what it uses now.
        (new,) = (rows < 0).nonzero()
        rows[new], factors[:, new] = len(ran) + np.arange(len(new)), 1
        series = np.concatenate(
            [use, np.repeat(moment.series[:, new].astype(np.float32), len(steps), axis=2)], axis=1
        )
        more = (0, len(new)), (0, 0)
        churn = Churn(
            np.pad(scale, more, constant_values=1), np.pad(ran, more), *_unmatched(simulation, history, steps)
        )
        outside = [history.outside_pods.get(name, [0] * len(MEASURED)) for name in simulation.start.names]
        timing = history.times()[steps], history.step_seconds / 3600
        return cls(
            series, rows, factors, np.array(outside, float).T, learned, slice(half, None), *timing, churn
        )

    @property
    def has_history(self) -> Flags:
        """Say of each pod whether its workload has any sample in the history."""
        if self.churn is None:
            return np.zeros(len(self.rows), bool)
        return np.asarray(self.churn.ran.any(axis=1))[self.rows]

    def of_pod(self, pod: int) -> Floats:
        """Give its use by resource and judged step."""
        use: Floats = self.series[:, self.rows[pod], self.judged] * self.factors[:, pod, None]
        return use

    def of_nodes(self, homes: Ints) -> Floats:
        """Give their use by resource, node and judged step, with the pods in these homes."""
        total = np.repeat(self.outside_pods[..., None], self.series[..., self.judged].shape[2], axis=2)
        for pod, home in enumerate(homes.tolist()):
            total[:, home] += self.of_pod(pod)
        return total

    def means(self) -> Floats:
        means: Floats = self.series[..., self.judged].mean(axis=2)[:, self.rows] * self.factors
        return means

    def percentile(self, percent: float) -> Floats:
        """Give each pod's, over the whole time."""
        use: Floats = np.percentile(self.series, percent, axis=2)[:, self.rows] * self.factors
        return use

    def as_snapshot(
        self, simulation: Simulation, snapshot: Snapshot, homes: Ints, requests: Floats | None = None
    ) -> Snapshot:
        """Give the cluster with its pods in these homes, long warm, and measured at what may be learned."""
        names, at, is_learned = simulation.start.names, snapshot.at, np.isfinite(self.learned).all(axis=0)
        pods = [
            replace(each.pod, node=names[home], created_at=1, started_at=1)
            for each, home in zip(simulation.running, homes.tolist(), strict=True)
        ]
        if requests is not None:
            pods = list(map(_with_requests, pods, requests.T.tolist()))
        # A replay can put more on a node than it has, and a sample that said so would be dropped.
        capacity = np.array([in_rows(node.capacity) for node in simulation.filters.nodes], float).T
        capacity[capacity == 0] = np.inf
        pod_use = np.minimum(self.learned, capacity[:, homes])
        of_pods = Readings([pod.key for pod in pods], pod_use, np.full(len(pods), at)).where(is_learned)
        defaulted = np.array([in_rows(pod.defaulted_requests) for pod in pods]).reshape(-1, len(MEASURED)).T
        on_nodes = (
            sum_by(homes, np.where(is_learned, self.learned, defaulted), len(names)) + self.outside_pods
        )
        of_nodes = Readings(
            names, np.minimum(on_nodes + _reserved(simulation), capacity), np.full(len(names), at)
        )
        is_measured = is_learned.any() or simulation.start.measuring
        return dataclasses.replace(
            snapshot,
            pods=pods,
            pod_objects=[each.source for each in simulation.running],
            samples=Samples(of_nodes, of_pods) if is_measured else Samples(),
            history=(of_pods, of_pods) if is_measured else None,
        )


def homes_of(simulation: Simulation) -> Ints:
    return np.array([simulation.column_of[each.pod.node] for each in simulation.running], np.intp)


def requests_of(simulation: Simulation) -> Floats:
    return (
        np.array([in_rows(each.pod.requests) for each in simulation.running], float)
        .reshape(-1, len(MEASURED))
        .T
    )


def fullest(policy: Policy, allocatable: Floats, use: Floats) -> Floats:
    """Give utilization by node and step, in points, on the fuller of the resources that have a ceiling."""
    rows = [row for row, resource in enumerate(MEASURED) if resource in policy.resources]
    sizes = np.where(allocatable > 0, allocatable, np.inf)[rows, :, None]
    points: Floats = (100 * use[rows] / sizes).max(axis=0, initial=0)
    return points.round(6)


def _unmatched(simulation: Simulation, history: UsageHistory, steps: Ints) -> tuple[Floats, Floats]:
    rows = np.zeros((len(MEASURED) + 1, len(simulation.start.names), len(steps)))
    for node, name in enumerate(simulation.start.names):
        if name in history.unmatched:
            rows[:, node] = history.unmatched[name][:, steps]
    return rows[:-1] * UNITS[:, None, None], rows[-1]


def _with_requests(pod: Pod, amounts: list[float]) -> Pod:
    given = {
        resource: round(amount) for resource, amount in zip(MEASURED, amounts, strict=True) if amount >= 1
    }
    requests: Amounts = {**pod.requests, **given}
    return replace(pod, requests=requests, defaulted_requests={**pod.defaulted_requests, **given})


def _reserved(simulation: Simulation) -> Floats:
    return np.array([in_rows(node.reserved) for node in simulation.filters.nodes], float).T


def _node_samples(simulation: Simulation, snapshot: Snapshot) -> Floats:
    samples = {name: amounts for name, amounts, _ in snapshot.samples.nodes}
    amounts = np.array([samples.get(name, [0] * len(MEASURED)) for name in simulation.start.names], float).T
    fresh: Floats = (amounts - _reserved(simulation)) * simulation.start.is_sampled
    return fresh
