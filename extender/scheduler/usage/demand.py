"""What each workload's pods have been seen to use."""

from collections import Counter

import numpy as np

from extender.arrays import Flags, Floats, Ints, NumberedTable, sum_by
from extender.model.pod import Pod
from extender.model.quantity import CPU
from extender.recent import Recent
from extender.scheduler.usage.resources import MEASURED, ROW, in_rows
from extender.scheduler.usage.smoothing import smooth

# The wait between a CronJob's runs says nothing of its use.
_LONGEST_STEP_SECONDS = 300
# Workloads without pods are remembered for their next run, up to this many.
MAX_IDLE = 2000

DemandKey = tuple[str | None, tuple[int, ...]]


def demand_key(pod: Pod) -> DemandKey:
    """Pods of one workload with other requests are learned apart, since they may have other roles."""
    return pod.workload.key if pod.workload else None, in_rows(pod.defaulted_requests)


class DemandTable(NumberedTable):
    """Each column is one workload with one set of requests. Pods of no workload share the blank column.

    New requests do not change what a program uses. So until its own pods have samples, a column borrows
    from another of its workload's.
    """

    def __init__(self, smoothing_seconds: float) -> None:
        super().__init__()
        self._smoothing_seconds = smoothing_seconds
        self.mean_use = self._array("mean_use", float, rows=(len(MEASURED),))
        self.seconds_averaged = self._array("seconds_averaged", float)
        self.learned_at = self._array("learned_at", float)
        self._has_borrowed = self._array("_has_borrowed", bool)
        self.start_up_peak = self._array("start_up_peak", float, rows=(len(MEASURED),))
        self._column_of: dict[DemandKey, int] = {}
        self._requests_of: dict[str | None, list[tuple[int, ...]]] = {}
        """For each workload, these are the sets of requests that have a column."""
        self._unlearned: set[DemandKey] = set()
        self._pods: Counter[DemandKey] = Counter()
        self._idle = Recent[DemandKey, None](MAX_IDLE)

    def find(self, key: DemandKey) -> int:
        return self._column_of.get(key) or self._lender(key)

    def join(self, key: DemandKey) -> int:
        if key[0] is None:
            return 0
        if key not in self._column_of:
            self._column_of[key] = self._take_column()
            self._requests_of.setdefault(key[0], []).append(key[1])
            self._unlearned.add(key)
            self._borrow(key)
        self._pods[key] += 1
        self._idle.pop(key, None)
        return self._column_of[key]

    def leave(self, key: DemandKey) -> None:
        if key[0] is None:
            return
        self._pods[key] -= 1
        if self._pods[key]:
            return
        del self._pods[key]
        column = self._column_of[key]
        if self.seconds_averaged[column] or self._start_up_cpu[column]:
            if not (forgotten := self._idle.put(key, None)):
                return
            key = forgotten
        self._free_column(self._column_of.pop(key))
        self._unlearned.discard(key)
        self._requests_of[key[0]].remove(key[1])
        if not self._requests_of[key[0]]:
            del self._requests_of[key[0]]

    def is_learned(self, columns: Ints) -> Flags:
        learned: Flags = (self.seconds_averaged[columns] > 0) | self._has_borrowed[columns]
        return learned

    def demand(self, columns: Ints, requests: Floats) -> Floats:
        """Give what has been learned of these workloads, or failing that, these requests."""
        return np.where(self.is_learned(columns), self.mean_use.take(columns, 1), requests)

    def learn(self, workloads: Ints, use: Floats, now: float) -> None:
        """Take in the use of warm, Ready pods, which come with the column of each one's workload."""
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
        self._lend()

    def start_from_history(self, workloads: Ints, use: Floats, now: float) -> None:
        """Begin from pods' means over a whole window, as if we had been watching."""
        columns, mean = self._means(workloads, use)
        self.mean_use[:, columns] = mean
        self.seconds_averaged[columns], self.learned_at[columns] = self._smoothing_seconds, now
        self._lend()

    def note_starting(self, workloads: Ints, cpu: Floats) -> None:
        np.maximum.at(self._start_up_cpu, workloads[workloads > 0], cpu[workloads > 0])

    def note_started(self, workloads: Ints, peak_cpu: Floats) -> None:
        """Go half way to the peak of pods that have just warmed up, so that one freak start fades."""
        columns, (mean,) = self._means(workloads, peak_cpu[None])
        self._start_up_cpu[columns] = (self._start_up_cpu[columns] + mean) / 2

    def _lend(self) -> None:
        self._unlearned = {key for key in self._unlearned if not self.seconds_averaged[self._column_of[key]]}
        for key in self._unlearned:
            self._borrow(key)

    def _borrow(self, key: DemandKey) -> None:
        if lender := self._lender(key):
            column = self._column_of[key]
            self.mean_use[:, column], self._has_borrowed[column] = self.mean_use[:, lender], True
            self._start_up_cpu[column] = self._start_up_cpu[column] or self._start_up_cpu[lender]

    def _lender(self, key: DemandKey) -> int:
        """Of the workload's columns that were learned last, give the one with the nearest requests."""
        workload, requests = key
        columns = {other: self._column_of[workload, other] for other in self._requests_of.get(workload, ())}
        learned_at = {other: self.learned_at[c] for other, c in columns.items() if self.seconds_averaged[c]}
        if not learned_at:
            return 0
        lately = max(learned_at.values()) - _LONGEST_STEP_SECONDS

        def distance(other: tuple[int, ...]) -> float:
            return sum(abs(a - b) / max(a, b, 1) for a, b in zip(other, requests, strict=True))

        return columns[min((other for other, at in learned_at.items() if at >= lately), key=distance)]

    @property
    def _start_up_cpu(self) -> Floats:
        """Only CPU has a peak to learn. Memory that a pod takes as it starts, it usually keeps."""
        row: Floats = self.start_up_peak[ROW[CPU]]
        return row

    def _means(self, workloads: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        pods = np.bincount(workloads, minlength=self.capacity)
        pods[0] = 0
        columns = np.flatnonzero(pods)
        return columns, sum_by(workloads, amounts, self.capacity)[:, columns] / pods[columns]
