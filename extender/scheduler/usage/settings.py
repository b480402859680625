"""The settings of the usage model. docs/usage.md gives the reason for each."""

from dataclasses import dataclass

from extender.arrays import Flags, Floats

FRESH_SECONDS = 180
LOW_COVERAGE = 0.8
"""Below this share of pods with a fresh sample, people are told. A few pods are always too new for one."""


@dataclass(frozen=True)
class UsageSettings:
    """The first two have flags. The others are here so that a benchmark can show what each is worth."""

    warm_up: float = 300
    """A pod warms up for this many seconds after its containers start."""
    request_weight: float = 0.2
    pod_smoothing: float = 30 * 60
    demand_smoothing: float = 6 * 3600
    learns_demand: bool = True
    guesses_high: bool = True
    outside_smoothing: float = 30 * 60
    leaves_out_rollouts: bool = True
    """Whether the projection leaves out the pods that a rollout is about to delete."""


def is_fresh(sampled_at: Floats, now: float) -> Flags:
    return sampled_at >= now - FRESH_SECONDS
