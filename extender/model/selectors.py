"""Label selectors, node selector terms and tolerations. An operator that we do not know matches nothing."""

import re
from collections.abc import Iterable, Mapping

from extender.model import api
from extender.model.node import Node

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def selects(selector: api.LabelSelector | None, labels: Mapping[str, str]) -> bool:
    """An absent selector selects nothing, and an empty one everything."""
    return (
        selector is not None
        and (selector.match_labels or {}).items() <= labels.items()
        and all(_holds(requirement, labels) for requirement in selector.match_expressions or ())
    )


def term_matches(term: api.NodeSelectorTerm | None, node: Node) -> bool:
    """Unlike a label selector, an empty term matches nothing."""
    if term is None or not (term.match_expressions or term.match_fields):
        return False
    return all(_holds(r, node.labels) for r in term.match_expressions or ()) and all(
        _holds(r, {"metadata.name": node.name}) for r in term.match_fields or ()
    )


def tolerated(taint: api.Taint, tolerations: Iterable[api.Toleration]) -> bool:
    return any(
        t.effect in ("", taint.effect)
        and t.key in ("", taint.key)
        and (t.operator == "Exists" or (t.operator in ("", "Equal") and t.value == taint.value))
        for t in tolerations
    )


def _holds(requirement: api.Requirement, labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement.key)
    values = requirement.values or []
    match requirement.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value and len(values) == 1 and all(map(_INTEGER.fullmatch, (value, *values))):
            return (
                int(value) > int(values[0]) if requirement.operator == "Gt" else int(value) < int(values[0])
            )
    return False
