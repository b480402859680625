"""What the members of StatefulSets and their like have used. A primary may use far more than the rest."""

from extender.model.pod import Pod
from extender.recent import Recent
from extender.scheduler.usage.resources import MEASURED
from extender.scheduler.usage.tables import PodUsage

MAX_AWAY = 2000
Use = tuple[float, ...]
_NOTHING: Use = (0.0,) * len(MEASURED)


class Members:
    """Pods go by namespace/name here, since that is what a member keeps when it is replaced."""

    def __init__(self, pods: PodUsage) -> None:
        self._pods = pods
        self._column_of: dict[str, int] = {}
        self._away = Recent[str, Use](MAX_AWAY)

    def earlier_use(self, pod: Pod) -> Use:
        """kube-scheduler may ask about a new pod before the watch has shown the old one go."""
        if pod.key not in self._column_of:
            return self._away.get(pod.key, _NOTHING)
        pods, column = self._pods, self._column_of[pod.key]
        use = pods.smoothed_use[:, column].tolist()
        # A pod that never got warm has not shown what it needs, and passes on what it inherited.
        return tuple(use if pods.seconds_averaged[column] else map(max, use, pods.earlier_use[:, column]))

    def arrive(self, pod: Pod, column: int) -> None:
        if pod.owner and pod.owner.keeps_names:
            self._pods.earlier_use[:, column] = self.earlier_use(pod)
            self._column_of[pod.key] = column
            self._away.pop(pod.key, None)

    def leave(self, pod: Pod, column: int) -> None:
        if self._column_of.get(pod.key) == column:
            self._away.put(pod.key, self.earlier_use(pod))
            del self._column_of[pod.key]
