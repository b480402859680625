"""What each workload's pods have been seen to use."""

from collections import Counter

import numpy as np

from extender.arrays import Flags, Floats, Ints, NumberedTable, sum_by
from extender.bounded_dict import BoundedDict
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.scheduler.usage.resources import MEASURED, ROW, in_rows
from extender.scheduler.usage.smoothing import smooth

# The wait between a CronJob's runs says nothing of its use.
_LONGEST_STEP_SECONDS = 300
# Workloads without pods are remembered for their next run, up to this many.
MAX_IDLE = 2000

DemandKey = tuple[str | None, tuple[int, ...]]
"""A workload's key, or None for a pod of no workload, and its defaulted requests by resource."""


def demand_key(pod: Pod) -> DemandKey:
    """Pods of one workload with different requests are learned separately, since their roles may differ."""
    return pod.workload.key if pod.workload else None, in_rows(pod.defaulted_requests)


class DemandTable(NumberedTable):
    """The learned use of each workload, with a column for each `DemandKey`.

    Pods of no workload share the blank column 0. Changing a workload's requests does not change what its
    program uses, so a new column copies another of the same workload until its own pods have samples.
    """

    def __init__(self, smoothing_seconds: float) -> None:
        super().__init__()
        self._smoothing_seconds = smoothing_seconds
        self.mean_use = self._array("mean_use", float, rows=(len(MEASURED),))
        """The smoothed use of one pod. Shape (resources, columns)."""
        self.seconds_averaged = self._array("seconds_averaged", float)
        """How much time `mean_use` covers. 0 until the column's own pods have samples."""
        self.learned_at = self._array("learned_at", float)
        self._is_copied = self._array("_is_copied", bool)
        self.start_up_peak = self._array("start_up_peak", float, rows=(len(MEASURED),))
        """The most that a pod has used while warming up. Shape (resources, columns)."""
        self._column_of: dict[DemandKey, int] = {}
        self._requests_of: dict[str | None, list[tuple[int, ...]]] = {}
        """For each workload, the sets of requests that have a column."""
        self._unlearned: set[DemandKey] = set()
        self._pods: Counter[DemandKey] = Counter()
        self._idle = BoundedDict[DemandKey, None](MAX_IDLE)
        """The keys that have no pods now, and whose columns are kept for their next run."""

    def find(self, key: DemandKey) -> int:
        """Return the key's column, or else the nearest one of its workload, or else 0."""
        return self._column_of.get(key) or self._nearest_learned(key)

    def join(self, key: DemandKey) -> int:
        """Count one more pod under this key, and return its column."""
        if key[0] is None:
            return 0
        if key not in self._column_of:
            self._column_of[key] = self._take_column()
            self._requests_of.setdefault(key[0], []).append(key[1])
            self._unlearned.add(key)
            self._copy_nearest_learned(key)
        self._pods[key] += 1
        self._idle.pop(key, None)
        return self._column_of[key]

    def leave(self, key: DemandKey) -> None:
        """Count one pod less. After the last, the column is freed unless something was learned in it."""
        if key[0] is None:
            return
        self._pods[key] -= 1
        if self._pods[key]:
            return
        del self._pods[key]
        column = self._column_of[key]
        if self.seconds_averaged[column] or self._start_up_cpu[column]:
            forgotten = self._idle.put(key, None)
            if not forgotten:
                return
            # Keeping this column has pushed out the oldest idle one, which is freed in its place.
            key = forgotten
        self._free_column(self._column_of.pop(key))
        self._unlearned.discard(key)
        self._requests_of[key[0]].remove(key[1])
        if not self._requests_of[key[0]]:
            del self._requests_of[key[0]]

    def is_learned(self, columns: Ints) -> Flags:
        learned: Flags = (self.seconds_averaged[columns] > 0) | self._is_copied[columns]
        return learned

    def demand(self, columns: Ints, requests: Floats) -> Floats:
        """Return the learned use of these columns, or `requests` where nothing is learned."""
        return np.where(self.is_learned(columns), self.mean_use.take(columns, 1), requests)

    def learn(self, workloads: Ints, use: Floats, now: float) -> None:
        """Record the use of warm, Ready pods. `workloads` has each pod's column in this table."""
        columns, mean = self._means(workloads, use)
        seconds = np.minimum(now - self.learned_at[columns], _LONGEST_STEP_SECONDS)
        self.mean_use[:, columns], self.seconds_averaged[columns] = smooth(
            self.mean_use.take(columns, 1),
            self.seconds_averaged[columns],
            mean,
            seconds,
            self._smoothing_seconds,
        )
        self.learned_at[columns] = now
        self._fill_unlearned()

    def start_from_history(self, workloads: Ints, use: Floats, now: float) -> None:
        """Begin from pods' means over a whole window, as if we had been watching."""
        columns, mean = self._means(workloads, use)
        self.mean_use[:, columns] = mean
        self.seconds_averaged[columns], self.learned_at[columns] = self._smoothing_seconds, now
        self._fill_unlearned()

    def note_starting(self, workloads: Ints, cpu: Floats) -> None:
        np.maximum.at(self._start_up_cpu, workloads[workloads > 0], cpu[workloads > 0])

    def note_started(self, workloads: Ints, peak_cpu: Floats) -> None:
        """Move half way to the peak of pods that have just warmed up, so that one unusual start fades."""
        columns, (mean,) = self._means(workloads, peak_cpu[None])
        self._start_up_cpu[columns] = (self._start_up_cpu[columns] + mean) / 2

    def _fill_unlearned(self) -> None:
        self._unlearned = {key for key in self._unlearned if not self.seconds_averaged[self._column_of[key]]}
        for key in self._unlearned:
            self._copy_nearest_learned(key)

    def _copy_nearest_learned(self, key: DemandKey) -> None:
        if source := self._nearest_learned(key):
            column = self._column_of[key]
            self.mean_use[:, column], self._is_copied[column] = self.mean_use[:, source], True
            self._start_up_cpu[column] = self._start_up_cpu[column] or self._start_up_cpu[source]

    def _nearest_learned(self, key: DemandKey) -> int:
        """Of the workload's most recently learned columns, return the one with the nearest requests, or 0."""
        workload, requests = key
        columns = {other: self._column_of[workload, other] for other in self._requests_of.get(workload, ())}
        learned_at = {
            other: self.learned_at[column]
            for other, column in columns.items()
            if self.seconds_averaged[column]
        }
        if not learned_at:
            return 0
        recent_from = max(learned_at.values()) - _LONGEST_STEP_SECONDS

        def distance(other: tuple[int, ...]) -> float:
            return sum(abs(a - b) / max(a, b, 1) for a, b in zip(other, requests, strict=True))

        recent = [other for other, at in learned_at.items() if at >= recent_from]
        return columns[min(recent, key=distance)]

    @property
    def _start_up_cpu(self) -> Floats:
        """Only CPU has a peak to learn. Memory that a pod takes as it starts, it usually keeps."""
        row: Floats = self.start_up_peak[ROW[CPU]]
        return row

    def _means(self, workloads: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        """Return the distinct columns in `workloads`, and the mean of their pods' amounts."""
        pods = np.bincount(workloads, minlength=self.capacity)
        pods[0] = 0
        columns = np.flatnonzero(pods)
        return columns, sum_by(workloads, amounts, self.capacity)[:, columns] / pods[columns]
