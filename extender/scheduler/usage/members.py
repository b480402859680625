"""What the members of StatefulSets and their like have used. A primary may use far more than the rest."""

from extender.bounded_dict import BoundedDict
from extender.model.pod import Pod
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.tables import PodUsage

MAX_DEPARTED = 2000
Use = tuple[float, ...]
_NOTHING: Use = (0.0,) * len(MEASURED)


class StatefulSetMembers:
    """The use of pods that keep their namespace/name when they are replaced."""

    def __init__(self, pods: PodUsage) -> None:
        self._pods = pods
        self._column_of: dict[str, int] = {}
        self._departed = BoundedDict[str, Use](MAX_DEPARTED)

    def earlier_use(self, pod: Pod) -> Use:
        """Return what the last pod of this name used, by resource, or zeros."""
        if pod.key not in self._column_of:
            return self._departed.get(pod.key, _NOTHING)
        # kube-scheduler may ask about a new pod before the watch has shown the old one's deletion.
        pods, column = self._pods, self._column_of[pod.key]
        use = pods.smoothed_use[:, column].tolist()
        if pods.seconds_averaged[column]:
            return tuple(use)
        # A pod that never warmed up has not shown what it needs, so its predecessor's use still counts.
        return tuple(map(max, use, pods.earlier_use[:, column]))

    def arrive(self, pod: Pod, column: int) -> None:
        if pod.owner and pod.owner.keeps_names:
            self._pods.earlier_use[:, column] = self.earlier_use(pod)
            self._column_of[pod.key] = column
            self._departed.pop(pod.key, None)

    def leave(self, pod: Pod, column: int) -> None:
        if self._column_of.get(pod.key) == column:
            self._departed.put(pod.key, self.earlier_use(pod))
            del self._column_of[pod.key]
