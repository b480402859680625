"""Nodes whose kubelet keeps rejecting or evicting pods. Such a node stays empty, and so would score best."""

from extender.model.pod import Pod

WINDOW_SECONDS = 600
MIN_REJECTED_PODS = 3


class KubeletRejections:
    """The pods that each kubelet has rejected recently, since a pod last became Ready on its node."""

    def __init__(self) -> None:
        self._rejected_at: dict[str, dict[str, float]] = {}
        """The time of each rejection, by node name and then by pod UID."""
        self._ready_at: dict[str, float] = {}
        """By node name: when a pod last became Ready there."""

    def observe(self, pod: Pod, before: Pod | None, now: float) -> None:
        """Note a bound pod. `before` is its previous version, if the cache has one."""
        # A pod that is seen for the first time may have changed long ago, so its own timestamp counts.
        changed_at = now if before or pod.changed_at is None else min(pod.changed_at, now)
        if changed_at <= now - WINDOW_SECONDS:
            return
        last_ready_at = self._ready_at.get(pod.node, changed_at)
        if pod.rejected:
            if changed_at >= last_ready_at:
                self._rejected_at.setdefault(pod.node, {}).setdefault(pod.uid, changed_at)
        elif _became_ready(pod, before):
            self._ready_at[pod.node] = max(changed_at, last_ready_at)
            self._drop_rejections_until(pod.node, changed_at)

    def failing_nodes(self, now: float) -> list[str]:
        """The nodes that have rejected at least `MIN_REJECTED_PODS` within the window."""
        for node in list(self._rejected_at):
            self._drop_rejections_until(node, now - WINDOW_SECONDS)
        return [node for node, rejected in self._rejected_at.items() if len(rejected) >= MIN_REJECTED_PODS]

    def forget(self, node: str) -> None:
        self._rejected_at.pop(node, None)
        self._ready_at.pop(node, None)

    def _drop_rejections_until(self, node: str, cutoff: float) -> None:
        later = {uid: at for uid, at in self._rejected_at.pop(node, {}).items() if at > cutoff}
        if later:
            self._rejected_at[node] = later


def _became_ready(pod: Pod, before: Pod | None) -> bool:
    if not pod.ready:
        return False
    if before:
        return not before.ready
    return pod.changed_at is not None
