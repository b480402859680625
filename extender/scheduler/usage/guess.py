"""What a pod counts for before any pod like it has been measured.

The guess is high. The emptier a node looks, the more pods of a burst it gets, so a low guess would put too
many of them on one node.
"""

from math import inf

import numpy as np

from extender.arrays import Flags, Floats
from extender.model.pod import Pod
from extender.model.quantity import CPU, MEMORY
from extender.scheduler.usage.resources import MEASURED, in_rows

DEFAULT_GUESS = np.array(in_rows({CPU: 1000, MEMORY: 2 * 2**30}), float)[:, None]
"""The guess for a pod without requests, while too few pods are measured. Shape (resources, 1)."""
_ENOUGH_PODS = 3
_HIGH_PERCENTILE = 90


def guess_for(pod: Pod) -> tuple[float, ...]:
    """Return twice the pod's requests, within its limits. With neither, the guess is infinite."""
    if pod.is_floor:
        return (0,) * len(MEASURED)
    guesses = []
    for resource in MEASURED:
        doubled_request = 2 * pod.requests.get(resource, 0) or inf
        guesses.append(min(doubled_request, pod.limits.caps.get(resource, inf)))
    return tuple(guesses)


def lacks_request(pod: Pod) -> tuple[bool, ...]:
    return tuple([resource not in pod.requests for resource in MEASURED])


def guess_without_a_request(use: Floats, lacks_requests: Flags) -> Floats:
    """Return the guess for a pod that requests nothing, with shape (resources, 1).

    It is a high percentile of the measured pods that request nothing either, or else of all measured pods.
    Both arguments have shape (resources, pods).
    """
    guesses = DEFAULT_GUESS.copy()
    for guess, of_all, is_alike in zip(guesses, use, lacks_requests, strict=True):
        if np.count_nonzero(is_alike) >= _ENOUGH_PODS:
            guess[0] = np.percentile(of_all[is_alike], _HIGH_PERCENTILE)
        elif len(of_all) >= _ENOUGH_PODS:
            guess[0] = min(guess[0], np.percentile(of_all, _HIGH_PERCENTILE))
    return guesses
