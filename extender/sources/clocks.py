"""Each node dates its own samples and its pods', and any node's clock may be wrong."""

from dataclasses import replace
from statistics import median_low

from extender.ledger.inventory import Inventory
from extender.usage.samples import Readings

# Sources sample at least once a minute, so a node with a good clock is no further ahead of the median.
_AHEAD_SECONDS = 60


def at_its_samples(inventory: Inventory) -> Inventory:
    """Set the moment to that of the newest sample that is not well ahead of most nodes' samples."""
    nodes, pods = inventory.samples.nodes, inventory.samples.pods
    home = {pod.key: pod.node for pod in inventory.pods}
    # A node's own sample has one vote, and its pods have one between them, however many they are.
    voters = [*nodes.keys, *(f"pods on {home.get(key)}" for key in pods.keys)]
    times: list[float] = [*nodes.at.tolist(), *pods.at.tolist()]
    newest: dict[str, float] = {}
    for voter, at in zip(voters, times, strict=True):
        newest[voter] = max(at, newest.get(voter, at))
    if not newest:
        return inventory
    limit = median_low(newest.values()) + _AHEAD_SECONDS
    return replace(inventory, at=max(at for at in times if at <= limit))


class FutureSamples:
    """The ledger takes a sample from the future as made just now, so a frozen one would never go stale."""

    def __init__(self) -> None:
        self._dates: dict[str, float] = {}

    def without_repeats(self, readings: Readings, now: float) -> Readings:
        """Given each poll in turn, this lets a sample from the future through only the first time."""
        if not self._dates and not (readings.at > now).any():
            return readings
        dated = list(zip(readings.keys, readings.at.tolist(), strict=True))
        known = self._dates
        self._dates = {key: at for key, at in dated if at > now or known.get(key) == at}
        return readings.where([known.get(key) != at for key, at in dated])
