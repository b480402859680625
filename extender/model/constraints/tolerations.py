"""Whether a pod tolerates a taint. An operator that we do not know tolerates nothing."""

import re
from collections.abc import Iterable

from extender.model import api

# Tolerations are stricter than node affinity: they allow no plus sign, and no leading zero.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def tolerated(taint: api.Taint, tolerations: Iterable[api.Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _tolerates_value(toleration, taint.value)
        for toleration in tolerations
    )


def _tolerates_value(toleration: api.Toleration, value: str) -> bool:
    operator, own = toleration.operator, toleration.value
    if operator in ("Gt", "Lt") and all(map(_PLAIN_INTEGER.fullmatch, (value, own))):
        return int(value) > int(own) if operator == "Gt" else int(value) < int(own)
    return operator == "Exists" or (operator in ("", "Equal") and value == own)
