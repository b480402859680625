"""The settings of the usage model. docs/choosing-a-node.md gives the reason for each."""

from dataclasses import dataclass

from extender.arrays import Flags, Floats

FRESH_SECONDS = 180
"""A sample that is older than this is stale."""


@dataclass(frozen=True)
class UsageSettings:
    """How samples become estimates.

    `warm_up` and `request_weight` have flags. The rest exist so that a benchmark can measure their effect.
    """

    warm_up: float = 300
    """A pod warms up for this many seconds after its containers start."""
    request_weight: float = 0.2
    """The weight of requests in a pod's load, from 0 to 1. Typical use has the rest."""
    pod_smoothing: float = 30 * 60
    """The window over which a pod's use is averaged, in seconds."""
    demand_smoothing: float = 6 * 3600
    """The window over which a workload's demand is averaged, in seconds."""
    learns_demand: bool = True
    guesses_high: bool = True
    """Whether a new pod of an unmeasured workload counts for more than its requests."""
    outside_smoothing: float = 30 * 60
    """The window over which a node's use outside pods is averaged, in seconds."""
    leaves_out_rollouts: bool = True
    """Whether the projection leaves out the pods that a rollout is about to delete."""


def is_fresh(sampled_at: Floats, now: float) -> Flags:
    return sampled_at >= now - FRESH_SECONDS
