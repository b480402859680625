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
    """This is one requirement on one label."""

    key: str
    values: frozenset[str] | None
    """With None, any value will do."""
    negated: bool = False
    between: tuple[float, float] | None = None
    """The value must be a whole number strictly between these."""

    def holds(self, value: str | None) -> bool:
        if self.between:
            return bool(
                value and _INTEGER.fullmatch(value) and self.between[0] < int(value) < self.between[1]
            )
        return (value is not None and (self.values is None or value in self.values)) != self.negated


Selector = tuple[Match, ...]
"""It selects whatever every one of its matches holds of."""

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
    """Give the pods that a term of a pod with `own_labels` is about. None stands for every namespace."""
    matches = list(read_selector(term.label_selector))
    # Only a node's labels may be compared as numbers.
    if term.label_selector is None or any(match.between for match in matches):
        return NOTHING
    # A recent API server has merged these into the selector already, and doing it twice does no harm.
    unlike = term.mismatch_label_keys if isinstance(term, api.PodAffinityTerm) else None
    for keys, negated in [(term.match_label_keys, False), (unlike, True)]:
        matches += [
            Match(key, frozenset([own_labels[key]]), negated) for key in keys or () if key in own_labels
        ]
    if namespaces is not None:
        matches.append(Match(NAMESPACE, frozenset(namespaces)))
    return tuple(dict.fromkeys(matches))


def selects(selector: Iterable[Match], labels: Mapping[str, str]) -> bool:
    return all(match.holds(labels.get(match.key)) for match in selector)


def selects_pod(selector: Selector, labels: str) -> bool:
    """`labels` are as `pod_labels.as_text` gives them."""
    return all(match.holds(value_in(labels, match.key)) for match in selector)


def term_matches(term: api.NodeSelectorTerm | None, node: Node) -> bool:
    """Unlike a label selector, an empty term matches nothing."""
    if term is None or not (term.match_expressions or term.match_fields):
        return False
    by_label, by_field = (map(_match_for, each or ()) for each in (term.match_expressions, term.match_fields))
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
