"""A bounded history of recent decisions, and of the nodes that those pods were then bound to."""

from collections.abc import Iterator
from dataclasses import dataclass

from extender.bounded_dict import BoundedDict
from extender.model.pod import Pod
from extender.scheduler.extender_args import CallOutcome
from extender.scheduler.results.overview import ChoiceComparison
from extender.scheduler.shortlist import Shortlist
from extender.scheduler.strategy import Strategy

MAX_DECISIONS = 2000
# Two projections that differ by fewer percentage points than this print the same.
_SAME_POINTS = 0.05
# kubectl's short names.
_KINDS_BY_SHORT_NAME = {
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
}


@dataclass
class Decision:
    """What Plimsoll did in one attempt to schedule a pod."""

    pod: Pod
    at: float
    """When the attempt began, in seconds on the cache's clock."""
    outcome: CallOutcome
    strategy: Strategy
    candidate_count: int
    """How many feasible nodes kube-scheduler sent."""
    reason: str | None = None
    """Why Plimsoll only advised, or fell back to the default scheduler."""
    choice: str | None = None
    """The name of the best node, or None if nothing was ranked."""
    shortlist: Shortlist | None = None
    """The best few nodes. It is filled in after kube-scheduler has had its reply."""
    landed_on: str | None = None
    """The node that the pod was bound to, once the watch has shown it."""
    points_cooler: float | None = None
    """For an observed pod: the projected utilization of `landed_on` minus that of `choice`, in points."""


class DecisionHistory:
    """The latest decision for each of the last `MAX_DECISIONS` pods."""

    def __init__(self) -> None:
        self._decisions = BoundedDict[str, Decision](MAX_DECISIONS)

    def add(self, decision: Decision) -> None:
        self._decisions.put(decision.pod.key, decision)

    def of(self, pod: Pod) -> Decision | None:
        """The decision for this pod, and not for an earlier pod of the same name."""
        decision = self._decisions.get(pod.key)
        return decision if decision and decision.pod.uid == pod.uid else None

    def named(self, name: str, namespace: str | None) -> list[Decision]:
        """The decisions for pods of this name, in `namespace` or, without one, in any."""
        if namespace:
            decision = self._decisions.get(f"{namespace}/{name}")
            return [decision] if decision else []
        return [decision for key, decision in self._decisions.items() if key.partition("/")[2] == name]

    def of_workload(self, kind: str, name: str, namespace: str | None) -> list[Decision]:
        """The decisions for the pods of a workload or a controller, the latest first.

        `kind` may be written in any way that kubectl accepts: Deployment, deploy or deployments.apps.
        """
        kind = kind.lower().partition(".")[0]
        kinds = {kind, kind.removesuffix("s"), _KINDS_BY_SHORT_NAME.get(kind)}

        def matches(key: str) -> bool:
            key_namespace, key_kind, key_name = key.split("/", 2)
            if namespace and key_namespace != namespace:
                return False
            return key_name == name and key_kind.lower() in kinds

        return [
            decision
            for decision in reversed(self._decisions.values())
            if any(matches(key) for key in _workload_keys(decision.pod))
        ]


def _workload_keys(pod: Pod) -> Iterator[str]:
    """The NAMESPACE/KIND/NAME of the pod's workload and of its owners."""
    if pod.workload:
        yield pod.workload.key
    if pod.owner:
        yield pod.owner.parent
        yield pod.owner.controller


class Observations:
    """Running totals, in observe mode, of how Plimsoll's choices compare with the default scheduler's."""

    def __init__(self) -> None:
        self.pods = dict.fromkeys(ChoiceComparison, 0)
        """The number of pods, by comparison."""
        self.points = dict.fromkeys(ChoiceComparison, 0.0)
        """The sum of the absolute differences in projected utilization, in points, by comparison."""

    def add(self, points_cooler: float) -> None:
        if abs(points_cooler) < _SAME_POINTS:
            comparison = ChoiceComparison.SAME
        elif points_cooler > 0:
            comparison = ChoiceComparison.COOLER
        else:
            comparison = ChoiceComparison.WARMER
        self.pods[comparison] += 1
        self.points[comparison] += abs(points_cooler)
