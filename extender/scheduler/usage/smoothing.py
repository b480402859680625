"""A moving average that is the plain mean until it has seen a whole window."""

import numpy as np

from extender.arrays import Floats

# A first sample has no earlier one to measure from, so it is taken to stand for this long.
FIRST_SAMPLE_SECONDS = 30.0


def smooth(
    mean: Floats, seconds_averaged: Floats, sample: Floats, seconds: Floats, window: float
) -> tuple[Floats, Floats]:
    """Add a sample that stands for `seconds` to a mean. Return the new mean, and how long it now covers."""
    weight, seconds_averaged = weight_of_sample(seconds_averaged, seconds, window)
    return mean + (sample - mean) * weight, seconds_averaged


def weight_of_sample(seconds_averaged: Floats, seconds: Floats, window: float) -> tuple[Floats, Floats]:
    """Return the new sample's weight in the mean, and how many seconds the mean then covers."""
    seconds = np.where(seconds_averaged > 0, np.clip(seconds, 0, window), FIRST_SAMPLE_SECONDS)
    seconds_averaged = np.minimum(seconds_averaged + seconds, window)
    return seconds / seconds_averaged, seconds_averaged
