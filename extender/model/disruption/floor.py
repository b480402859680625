"""A floor: a Deployment whose pods must each have a node of their own, and so keep that many nodes."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from extender.model import api
from extender.model.admission.object_store import ObjectStore
from extender.model.constraints.hard_constraints import read_hard_constraints
from extender.model.constraints.selectors import selects_pod
from extender.model.disruption.autoscalers import FLOOR_LABEL
from extender.model.errors import BadInputError
from extender.model.node import HOSTNAME
from extender.model.pod_labels import as_text

_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"


class Floor(NamedTuple):
    """One floor, as the user gives it: POOL=NAMESPACE/DEPLOYMENT:MAX."""

    pool: str
    namespace: str
    name: str
    """The Deployment's name."""
    maximum: int
    """The most replicas, and so nodes, that it may be scaled to."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/Deployment/{self.name}"


def parse_floor(text: str) -> Floor:
    match = re.fullmatch(rf"(\S+)=({_NAME})/({_NAME}):([1-9][0-9]{{0,4}})", text.strip())
    if not match:
        raise BadInputError(
            f"{text!r} is not POOL=NAMESPACE/DEPLOYMENT:MAX, such as general=plimsoll/floor:40. "
            "MAX is the most nodes that you agree to pay for, from 1 to 99999"
        )
    return Floor(match[1], match[2], match[3], int(match[4]))


def why_no_floor(namespace: str, template: api.Pod) -> str | None:
    """Return why a Deployment with this pod template is not a floor, or None if it is one.

    The check keeps a mistyped name from getting a real service scaled.
    """
    metadata = replace(api.parts(template)[0], namespace=namespace)
    constraints = read_hard_constraints(replace(template, metadata=metadata), ObjectStore())
    labels = as_text(namespace, metadata.labels)
    is_one_per_node = any(
        term.topology_key == HOSTNAME and selects_pod(term.selector, labels)
        for term in constraints.anti_affinity
    )
    if not is_one_per_node or constraints.unchecked or constraints.spec.node_name:
        return f"its pods need not each have a node of their own, by a required anti-affinity on {HOSTNAME}"
    return None if FLOOR_LABEL in (metadata.labels or ()) else f"its pods lack the label {FLOOR_LABEL}"
