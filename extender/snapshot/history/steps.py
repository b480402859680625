"""The evenly spaced times at which a range query is evaluated."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from extender.arrays import Ints

# A week has this many steps of 30 minutes. A shorter history has shorter steps, down to 5 minutes.
MAX_STEPS = 336
SHORTEST_STEP_SECONDS = 300


@dataclass(frozen=True)
class Steps:
    """Intervals of `seconds` each. A step is identified by the time at which it ends."""

    origin: int
    """The end of step 0, in seconds since the epoch."""
    seconds: int
    numbers: range

    @classmethod
    def ending_by(cls, moment: float, span: float) -> "Steps":
        """The steps of a history that covers `span` seconds, and ends at or before `moment`."""
        seconds = SHORTEST_STEP_SECONDS * ceil(span / MAX_STEPS / SHORTEST_STEP_SECONDS)
        count = ceil(span / seconds)
        return cls((int(moment // seconds) - count + 1) * seconds, seconds, range(count))

    @classmethod
    def between(cls, first: float, last: float, seconds: int) -> "Steps":
        """Steps that end at `first`, and then every `seconds` up to `last`."""
        return cls(round(first), seconds, range((round(last) - round(first)) // seconds + 1))

    @classmethod
    def aligned(cls, after: float, until: float, seconds: int) -> "Steps":
        """Steps that end at the multiples of `seconds` after one time and up to another, if any."""
        return cls.between((after // seconds + 1) * seconds, until, seconds)

    @property
    def first(self) -> int:
        """The end of the first step."""
        return self.origin + self.numbers[0] * self.seconds

    @property
    def last(self) -> int:
        """The end of the last step."""
        return self.origin + self.numbers[-1] * self.seconds

    def times(self, numbers: Ints) -> NDArray[np.uint32]:
        """The end of each of these steps."""
        return (self.origin + self.seconds * numbers).astype(np.uint32)

    def only(self, numbers: range) -> "Steps":
        return replace(self, numbers=numbers)

    def in_batches(self, length: int) -> list["Steps"]:
        starts = range(0, len(self.numbers), length)
        return [self.only(self.numbers[start : start + length]) for start in starts]
