"""The arguments of a call from kube-scheduler, and the modes and outcomes of answering it."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from extender.model import api
from extender.model.constraints.preferences import Preferences, read_preferences
from extender.model.node import Node
from extender.model.pod import Pod, read_pod


class ExtenderArgs(msgspec.Struct, frozen=True):
    """The parsed body of a filter or prioritize call: a pod, and the nodes that it could run on."""

    pod: Pod
    preferences: Preferences
    names: list[str]
    """The names of the nodes that passed kube-scheduler's own filters."""
    nodes: Sequence[Node] = ()
    """The nodes themselves, if the request had them, as it does without `nodeCacheCapable`."""

    @classmethod
    def about(cls, source: api.Pod, names: list[str], nodes: Sequence[Node] = ()) -> "ExtenderArgs":
        """The arguments for a pod as the API server describes it."""
        return cls(pod=read_pod(source), preferences=read_preferences(source), names=names, nodes=nodes)


class Mode(StrEnum):
    """How much Plimsoll influences placement: the value of `serve --mode`."""

    DECIDE = "decide"
    """Choose the node where possible, and otherwise advise."""
    ADVISE = "advise"
    """Only score the nodes. kube-scheduler adds its own scores and chooses."""
    OBSERVE = "observe"
    """Change nothing, and record which node would have been chosen."""


class CallOutcome(StrEnum):
    """What Plimsoll did with a call. The values appear in metrics, logs and `explain`."""

    DECIDED = "decided"
    """It chose the node."""
    ADVISED = "advised"
    """It scored the nodes, and kube-scheduler chose."""
    OBSERVED = "observed"
    """It only recorded which node it would have chosen."""
    STEPPED_ASIDE = "stepped_aside"
    """It fell back to the default scheduler: every node passed, and none was preferred."""
    FILTERED = "filtered"
    """It only filtered out the nodes that the pod does not fit."""
