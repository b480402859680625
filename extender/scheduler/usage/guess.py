"""What a pod counts for before any pod like it has been measured.

The guess is high. The cooler a node looks, the more of a burst it gets, so a low guess would pile it up.
"""

from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.pod import Pod
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED, in_rows

BLIND_GUESS = np.array(in_rows({CPU: 1000, MEMORY: 2 * 2**30}), float)[:, None]
_ENOUGH_PODS = 3
_HIGH_PERCENTILE = 90


def guess_for(pod: Pod) -> tuple[float, ...]:
    """Give twice its requests, within its limits. Without a request, only a limit bounds the guess."""
    if pod.is_floor:
        return (0,) * len(MEASURED)
    return tuple([min(2 * pod.requests.get(r, 0) or inf, pod.limits.caps.get(r, inf)) for r in MEASURED])


def lacks_request(pod: Pod) -> tuple[bool, ...]:
    return tuple([resource not in pod.requests for resource in MEASURED])


def guess_without_a_request(use: Floats, lack_it: Flags) -> Floats:
    """Go by the busier of the measured pods that request none either, or else by the busier of all."""
    guesses = BLIND_GUESS.copy()
    for guess, of_all, is_alike in zip(guesses, use, lack_it, strict=True):
        if np.count_nonzero(is_alike) >= _ENOUGH_PODS:
            guess[0] = np.percentile(of_all[is_alike], _HIGH_PERCENTILE)
        elif len(of_all) >= _ENOUGH_PODS:
            guess[0] = min(guess[0], np.percentile(of_all, _HIGH_PERCENTILE))
    return guesses
