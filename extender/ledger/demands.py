"""What each workload's pods have been seen to use."""

from collections import Counter, OrderedDict

import numpy as np

from extender.ledger.columns import Columns, sum_by
from extender.ledger.smoothing import smooth
from extender.model.pod import Pod
from extender.placement.candidates import Floats, Ints

SMOOTHING_SECONDS = 6 * 3600
# The wait between a CronJob's runs says nothing of its use.
_LONGEST_STEP_SECONDS = 300
# Workloads without pods are remembered for their next run, up to this many.
MAX_IDLE = 2000

_Key = tuple[str, tuple[int, int]]


class DemandTable(Columns):
    """A column is a workload with one set of requests: new requests say that it has changed."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = self._array("mean", float, rows=2)
        self.seen = self._array("seen", float)
        self.learned_at = self._array("learned_at", float)
        self.start_up_cpu = self._array("start_up_cpu", float)
        self._column_of: dict[_Key, int] = {}
        self._pods: Counter[_Key] = Counter()
        self._idle: OrderedDict[_Key, None] = OrderedDict()

    def find(self, pod: Pod) -> int:
        return self._column_of.get((pod.owner.workload, pod.assumed), 0) if pod.owner else 0

    def join(self, pod: Pod) -> int:
        if not pod.owner:
            return 0
        key = (pod.owner.workload, pod.assumed)
        if key not in self._column_of:
            self._column_of[key] = self._take_column()
        self._pods[key] += 1
        self._idle.pop(key, None)
        return self._column_of[key]

    def leave(self, pod: Pod) -> None:
        if not pod.owner:
            return
        key = (pod.owner.workload, pod.assumed)
        self._pods[key] -= 1
        if self._pods[key]:
            return
        del self._pods[key]
        column = self._column_of[key]
        if self.seen[column] or self.start_up_cpu[column]:
            self._idle[key] = None
            if len(self._idle) <= MAX_IDLE:
                return
            key, _ = self._idle.popitem(last=False)
        self._free_column(self._column_of.pop(key))

    def demand(self, columns: Ints, assumed: Floats) -> Floats:
        """What has been learned, else the requests."""
        return np.where(self.seen[columns] > 0, self.mean.take(columns, 1), assumed)

    def learn(self, workloads: Ints, use: Floats, now: float) -> None:
        """From the use of warm, Ready pods, given with the column of each one's workload."""
        columns, mean = self._means(workloads, use)
        seconds = np.minimum(now - self.learned_at[columns], _LONGEST_STEP_SECONDS)
        self.mean[:, columns], self.seen[columns] = smooth(
            self.mean.take(columns, 1), self.seen[columns], mean, seconds, SMOOTHING_SECONDS
        )
        self.learned_at[columns] = now

    def recall(self, workloads: Ints, use: Floats, now: float) -> None:
        """Begin from pods' means over a whole window, as if we had been watching."""
        columns, mean = self._means(workloads, use)
        self.mean[:, columns], self.seen[columns], self.learned_at[columns] = mean, SMOOTHING_SECONDS, now

    def saw_starting(self, workloads: Ints, cpu: Floats) -> None:
        np.maximum.at(self.start_up_cpu, workloads[workloads > 0], cpu[workloads > 0])

    def saw_started(self, workloads: Ints, peak_cpu: Floats) -> None:
        """Go half way to the peak of pods that have just warmed up, so that one freak start fades."""
        columns, (mean,) = self._means(workloads, peak_cpu[None])
        self.start_up_cpu[columns] = (self.start_up_cpu[columns] + mean) / 2

    def _means(self, workloads: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        pods = np.bincount(workloads, minlength=self.capacity)
        pods[0] = 0
        columns = np.flatnonzero(pods)
        return columns, sum_by(workloads, amounts, self.capacity)[:, columns] / pods[columns]
