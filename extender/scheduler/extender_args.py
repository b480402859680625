"""What kube-scheduler asks, and what Plimsoll can make of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from extender.model import api
from extender.model.constraints.preferences import Preferences, read_preferences
from extender.model.node import Node
from extender.model.pod import Pod, read_pod


@dataclass(frozen=True)
class ExtenderArgs:
    pod: Pod
    preferences: Preferences
    names: list[str]
    """The candidates."""
    carried: Sequence[Node] = ()
    """Their descriptions, where the request had them."""

    @classmethod
    def about(cls, source: api.Pod, names: list[str], carried: Sequence[Node] = ()) -> "ExtenderArgs":
        return cls(read_pod(source), read_preferences(source), names, carried)


class Mode(StrEnum):
    DECIDE = "decide"
    ADVISE = "advise"
    OBSERVE = "observe"


class Outcome(StrEnum):
    DECIDED = "decided"
    ADVISED = "advised"
    OBSERVED = "observed"
    STEPPED_ASIDE = "stepped_aside"
    FILTERED = "filtered"
