"""Nodes whose kubelet keeps rejecting or evicting pods. Such a node stays empty, and so looks best."""

from extender.model.pod import Pod

WINDOW_SECONDS = 600
LIMIT = 3


class Rejections:
    def __init__(self) -> None:
        self._rejected_at: dict[str, dict[str, float]] = {}
        self._ready_at: dict[str, float] = {}

    def observe(self, pod: Pod, before: Pod | None, now: float) -> None:
        """A change that we saw happen is dated now. One that we only find is dated by the pod."""
        at = now if before or pod.changed_at is None else min(pod.changed_at, now)
        if at <= now - WINDOW_SECONDS:
            return
        if pod.rejected:
            if at >= self._ready_at.get(pod.node, at):
                self._rejected_at.setdefault(pod.node, {}).setdefault(pod.uid, at)
        elif pod.ready and (not before.ready if before else pod.changed_at is not None):
            self._ready_at[pod.node] = max(at, self._ready_at.get(pod.node, at))
            self._keep_after(pod.node, at)

    def failing_nodes(self, now: float) -> list[str]:
        for node in list(self._rejected_at):
            self._keep_after(node, now - WINDOW_SECONDS)
        return [node for node, rejected in self._rejected_at.items() if len(rejected) >= LIMIT]

    def forget(self, node: str) -> None:
        self._rejected_at.pop(node, None)
        self._ready_at.pop(node, None)

    def _keep_after(self, node: str, moment: float) -> None:
        kept = {uid: at for uid, at in self._rejected_at.pop(node, {}).items() if at > moment}
        if kept:
            self._rejected_at[node] = kept
