"""Pending pods that no scheduler has attempted.

A pod that names a scheduler which is not running gets no Event and no condition, so nothing else reports it.
"""

from collections.abc import Container

from extender.model.pod import Pod


class UnattemptedPods:
    """The pods that wait for their first scheduling attempt.

    A wait counts from when the watch showed it, since a scheduling gate may have held the pod before that.
    """

    def __init__(self) -> None:
        self._pods: dict[str, tuple[str, float]] = {}
        """By pod UID: the scheduler that the pod names, and the time at which its wait began."""

    def observe(self, pod: Pod, now: float) -> None:
        if pod.awaited_scheduler:
            self._pods.setdefault(pod.uid, (pod.awaited_scheduler, now))
        else:
            self.forget(pod.uid)

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def uids(self) -> list[str]:
        return list(self._pods)

    def ages(self, scheduler_name: str, excluded_uids: Container[str], now: float) -> list[float]:
        """The seconds that each pod has waited for the named scheduler."""
        return [
            now - since
            for uid, (named_scheduler, since) in self._pods.items()
            if named_scheduler == scheduler_name and uid not in excluded_uids
        ]
