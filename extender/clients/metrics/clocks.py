"""Each node dates its own samples and its pods', and any node's clock may be wrong."""

from extender.scheduler.usage.samples import Readings


class FutureSamples:
    """The cache takes a sample from the future as made just now, so a frozen one would never go stale."""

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
