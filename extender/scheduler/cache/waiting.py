"""Pods that no scheduler has attempted. One that names a scheduler which is not running waits in silence."""

from collections.abc import Container

from extender.model.pod import Pod


class Waiting:
    """A wait counts from when we saw it begin, since a pod may have spent its earlier life behind a gate."""

    def __init__(self) -> None:
        self._pods: dict[str, tuple[str, float]] = {}

    def observe(self, pod: Pod, now: float) -> None:
        if pod.awaits:
            self._pods.setdefault(pod.uid, (pod.awaits, now))
        else:
            self.forget(pod.uid)

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def uids(self) -> list[str]:
        return list(self._pods)

    def ages(self, scheduler_name: str, leaving_out: Container[str], now: float) -> list[float]:
        return [
            now - since
            for uid, (awaited, since) in self._pods.items()
            if awaited == scheduler_name and uid not in leaving_out
        ]
