"""A bounded record of recent decisions, and of where those pods then landed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from extender.model.pod import Pod
from extender.recent import Recent
from extender.scheduler.extender_args import Outcome
from extender.scheduler.scoring.policy import Strategy
from extender.scheduler.shortlist import Shortlist

MAX_RECORDS = 2000
# Closer than this, two projections print the same.
_SAME_POINTS = 0.05
_SHORT_NAMES = {
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
}


@dataclass
class Record:
    pod: Pod
    at: float
    outcome: Outcome
    strategy: Strategy
    candidate_count: int
    reason: str | None = None
    choice: str | None = None
    """This is None if nothing was ranked."""
    shortlist: Shortlist | None = None
    landed_on: str | None = None
    points_cooler: float | None = None
    """For an observed pod: the projection where it landed, less that of the winner."""


class History:
    """The latest attempt for each of the latest pods."""

    def __init__(self) -> None:
        self._records = Recent[str, Record](MAX_RECORDS)

    def add(self, record: Record) -> None:
        self._records.put(record.pod.key, record)

    def of(self, pod: Pod) -> Record | None:
        record = self._records.get(pod.key)
        return record if record and record.pod.uid == pod.uid else None

    def named(self, name: str, namespace: str | None) -> list[Record]:
        if namespace:
            record = self._records.get(f"{namespace}/{name}")
            return [record] if record else []
        return [record for key, record in self._records.items() if key.partition("/")[2] == name]

    def of_workload(self, kind: str, name: str, namespace: str | None) -> list[Record]:
        """Give the records of a workload's or a controller's pods, the latest first."""
        kind = kind.lower().partition(".")[0]
        kinds = {kind, kind.removesuffix("s"), _SHORT_NAMES.get(kind)}

        def is_meant(key: str) -> bool:
            its_namespace, its_kind, its_name = key.split("/", 2)
            return its_name == name and its_kind.lower() in kinds and namespace in (None, "", its_namespace)

        return [
            record for record in reversed(self._records.values()) if any(map(is_meant, _groups(record.pod)))
        ]


def _groups(pod: Pod) -> Iterator[str]:
    if pod.workload:
        yield pod.workload.key
    if pod.owner:
        yield from (pod.owner.parent, pod.owner.controller)


class Verdict(StrEnum):
    """How Plimsoll's choice compares with the node that an observed pod got."""

    COOLER = "cooler"
    SAME = "same"
    WARMER = "warmer"


class Observations:
    def __init__(self) -> None:
        self.pods = dict.fromkeys(Verdict, 0)
        self.points = dict.fromkeys(Verdict, 0.0)

    def add(self, points_cooler: float) -> None:
        verdict = Verdict.COOLER if points_cooler > 0 else Verdict.WARMER
        if abs(points_cooler) < _SAME_POINTS:
            verdict = Verdict.SAME
        self.pods[verdict] += 1
        self.points[verdict] += abs(points_cooler)
