"""Lengths of time, in flags and annotations."""

import re

from extender.model.errors import BadInputError

_UNIT_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def parse_duration(text: str, with_days: bool = False) -> float:
    """Return the seconds in a Go duration. `with_days` also allows days and weeks, as Prometheus does.

    A bare number could be seconds or minutes, so only 0 may go without a unit.
    """
    if with_days:
        units, examples = "ms|h|m|s|d|w", "36h or 7d"
    else:
        units, examples = "ms|h|m|s", "90s, 5m or 1h30m"
    part = rf"(\d{{1,9}}(?:\.\d+)?)({units})"
    if not re.fullmatch(f"0|({part})+", text.strip()):
        raise BadInputError(f"{text!r} is not a duration, such as {examples}")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(part, text))
