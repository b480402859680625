"""A moving average that is the plain mean until it has seen a whole window."""

import numpy as np

from extender.placement.candidates import Floats

# What a first sample stands for, with no earlier one to measure from.
FIRST_SAMPLE_SECONDS = 30.0


def smooth(
    mean: Floats, seen: Floats, sample: Floats, seconds: Floats, window: float
) -> tuple[Floats, Floats]:
    """Add a sample that stands for `seconds` to a mean of `seen` seconds. Returns both anew."""
    seconds = np.where(seen > 0, np.clip(seconds, 0, window), FIRST_SAMPLE_SECONDS)
    seen = np.minimum(seen + seconds, window)
    return mean + (sample - mean) * (seconds / seen), seen
