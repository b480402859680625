"""Selectors of pods and of nodes, all in one form. An operator that we do not know matches nothing."""

import re
from collections.abc import Iterable, Mapping
from math import inf

import msgspec

from extender.model import api
from extender.model.node import Node
from extender.model.pod_labels import NAMESPACE, value_in

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Match(msgspec.Struct, frozen=True):
    """One requirement on one label."""

    key: str
    values: frozenset[str] | None
    """The values that match. With None, any value does."""
    negated: bool = False
    between: tuple[float, float] | None = None
    """For Gt and Lt: the exclusive bounds of the value, which must be an integer."""

    def holds(self, value: str | None) -> bool:
        if self.between:
            return bool(
                value and _INTEGER.fullmatch(value) and self.between[0] < int(value) < self.between[1]
            )
        return (value is not None and (self.values is None or value in self.values)) != self.negated


Selector = tuple[Match, ...]
"""A selector matches the labels that meet all of its requirements."""

NOTHING: Selector = (Match(NAMESPACE, frozenset()),)


def read_selector(selector: api.LabelSelector | None) -> Selector:
    """An absent selector selects nothing, and an empty one everything."""
    if selector is None:
        return NOTHING
    equal = (Match(key, frozenset([value])) for key, value in (selector.match_labels or {}).items())
    return (*equal, *map(_match_for, selector.match_expressions or ()))


def pod_selector(
    term: api.PodAffinityTerm | api.SpreadConstraint,
    own_labels: Mapping[str, str],
    namespaces: Iterable[str] | None,
) -> Selector:
    """Return the selector for a term of a pod that has `own_labels`. `namespaces` is None for all."""
    matches = list(read_selector(term.label_selector))
    # Only a node's labels may be compared as numbers.
    if term.label_selector is None or any(match.between for match in matches):
        return NOTHING
    # A recent API server has merged these into the selector already, and doing it twice does no harm.
    mismatch_keys = term.mismatch_label_keys if isinstance(term, api.PodAffinityTerm) else None
    for keys, negated in [(term.match_label_keys, False), (mismatch_keys, True)]:
        matches += [
            Match(key, frozenset([own_labels[key]]), negated) for key in keys or () if key in own_labels
        ]
    if namespaces is not None:
        matches.append(Match(NAMESPACE, frozenset(namespaces)))
    return tuple(dict.fromkeys(matches))


def selects(selector: Iterable[Match], labels: Mapping[str, str]) -> bool:
    return all(match.holds(labels.get(match.key)) for match in selector)


def selects_pod(selector: Selector, labels: str) -> bool:
    """Whether the selector matches a pod's labels, as `pod_labels.as_text` encodes them."""
    return all(match.holds(value_in(labels, match.key)) for match in selector)


def term_matches(term: api.NodeSelectorTerm | None, node: Node) -> bool:
    """Unlike a label selector, an empty term matches nothing."""
    if term is None or not (term.match_expressions or term.match_fields):
        return False
    by_label = map(_match_for, term.match_expressions or ())
    by_field = map(_match_for, term.match_fields or ())
    return selects(by_label, node.labels) and selects(by_field, {"metadata.name": node.name})


def _match_for(requirement: api.Requirement) -> Match:
    key, operator, values = requirement.key, requirement.operator, requirement.values or []
    if operator in ("In", "NotIn"):
        return Match(key, frozenset(values), operator == "NotIn")
    if operator in ("Exists", "DoesNotExist"):
        return Match(key, None, operator == "DoesNotExist")
    if operator in ("Gt", "Lt") and len(values) == 1 and _INTEGER.fullmatch(values[0]):
        return Match(key, None, between=(int(values[0]), inf) if operator == "Gt" else (-inf, int(values[0])))
    return NOTHING[0]
